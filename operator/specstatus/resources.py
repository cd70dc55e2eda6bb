"""Typed, immutable projections of Kubernetes objects.

A projection declares only the fields that somebody reads. The rest of a body is dropped as it
arrives, which keeps a cache of ten thousand objects small.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, ClassVar

import msgspec

Json = dict[str, Any]
"""A JSON object, such as a manifest or a body from the server."""

Key = tuple[str, str]  # The namespace, which is empty for a cluster-scoped object, and the name.


@dataclass(frozen=True)
class Kind:
    """A kind of object, as in `Kind("apps/v1", "Deployment", "deployments")`.

    Attributes:
        api_version: The group and the version, as in a manifest's `apiVersion`.
        name: As in a manifest's `kind`.
        plural: The name in URLs and in RBAC rules.
        namespaced: False for a cluster-scoped kind.
    """

    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @cached_property
    def group(self) -> str:
        """The API group, such as `apps`. It is empty for the core group."""
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        """The version without the group, such as `v1`."""
        return self.api_version.rpartition("/")[2]

    @cached_property
    def qualified(self) -> str:
        """The name that RBAC and kubectl know it by, such as `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def api_path(self) -> str:
        """The URL path of its group and version, such as `/apis/apps/v1`."""
        return f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        """The URL path of one object, or without `name` that of a list.

        Without `namespace`, the list covers all namespaces. A cluster-scoped kind ignores it.
        """
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{self.api_path}{scope}/{self.plural}" + (f"/{name}" if name else "")


class Model(msgspec.Struct, frozen=True, rename="camel"):
    """The base of every model: a frozen msgspec struct.

    Its fields are snake_case in Python, and camelCase on the server. Declare only the fields that
    you read, because the others are dropped. In your own kind, the types, defaults, docstrings and
    `msgspec.Meta` become the CRD.

    camelCase does not know acronyms: `cluster_ip` becomes `clusterIp`, and never sees `clusterIP`.
    Name such a field yourself: `cluster_ip: str = msgspec.field(name="clusterIP", default="")`.
    """


class Owner(Model, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False

    def is_a(self, kind: Kind) -> bool:
        """Whether the owner is of this kind, at any API version."""
        return (self.api_version.rpartition("/")[0], self.kind) == (kind.group, kind.name)


class Metadata(Model, frozen=True):
    """The `metadata` of every object. Its `creation_timestamp` is in UTC, in whole seconds.

    It leaves out `annotations`, which can be large. To read them, add that field in a subclass,
    and declare the subclass as the `metadata` of your model.
    """

    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None
    finalizers: tuple[str, ...] = ()
    # A datetime takes less memory than its text.
    creation_timestamp: datetime | None = None

    @property
    def key(self) -> Key:
        """The namespace and the name."""
        return self.namespace, self.name


class Condition(Model, frozen=True):
    """One entry of `status.conditions`. Its `status` is "True", "False" or "Unknown"."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int | None = None
    last_transition_time: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class Status(Model, frozen=True):
    """The base for the status of your kind. Subclass it to add your own fields.

    Give each field the default None, which means absent. With a default such as 0, the controller
    could not notice that somebody has removed a 0.

    Attributes:
        observed_generation: The generation that this status describes. It is -1 before the first
            pass.
        conditions: The conditions as they are stored. Read one with `condition`.
    """

    observed_generation: int = -1
    # Not parsed, because every write must send other writers' conditions back unchanged.
    conditions: tuple[Json, ...] = ()

    def condition(self, type: str) -> Condition | None:
        """The condition of this type, at any generation. None if it is absent or malformed."""
        for entry in self.conditions:
            if entry.get("type") == type:
                with suppress(msgspec.ValidationError):
                    return msgspec.convert(entry, Condition)
        return None


class Object(Model, frozen=True):
    """The base for a kind that you own or read. Subclass it, and set `KIND`."""

    KIND: ClassVar[Kind]

    metadata: Metadata


class Resource(Object, frozen=True, kw_only=True):
    """The base for your own kind, whose status the controller writes.

    Subclass it with `frozen=True, kw_only=True`, set `KIND`, and add a `spec`. For status fields of
    your own, also declare `status` with a subclass of `Status`.
    """

    status: Status = Status()

    def current_condition(self, type: str) -> Condition | None:
        """The condition of this type, or None if it is absent or about an earlier generation."""
        found = self.status.condition(type)
        return found if found and found.observed_generation == self.metadata.generation else None
