"""From a sample file and the server's discovery to the object that the probe will create."""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass

from specstatus.check.files.documents import Unreadable
from specstatus.check.files.manifests import read_objects
from specstatus.check.rules.fields import as_dict, dig, leaves, wanted_state
from specstatus.check.server import list_objects
from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")  # It goes into URLs.


class ProbeError(Exception):
    """The probe cannot go on."""


class NoStatusError(ProbeError):
    """The operator has stored no status that the probe could judge."""


@dataclass(frozen=True)
class Target:
    kind: Kind
    namespace: str | None  # None for a cluster-scoped kind
    name: str
    body: Json
    subresources: frozenset[str]

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace, self.name)

    @property
    def collection(self) -> str:
        return self.kind.path(self.namespace)

    @property
    def status_subresource(self) -> str | None:
        return "status" if "status" in self.subresources else None

    def path_of(self, subresource: str | None) -> str:
        return f"{self.path}/{subresource}" if subresource else self.path

    def __str__(self) -> str:
        return f"{self.kind.qualified}/{self.name}"


def read_sample(file: str) -> Json:
    try:
        found = [entry.value for entry in read_objects(file)]
    except Unreadable as error:
        raise ProbeError(f"{file}{f':{error.line}' if error.line else ''}: {error}") from error
    if len(found) != 1:
        raise ProbeError(f"{file} holds {len(found)} objects. A sample is exactly one.")
    sample: Json = found[0]
    api_version, kind = sample.get("apiVersion"), sample.get("kind")
    if not (isinstance(api_version, str) and _API_VERSION.fullmatch(api_version) and kind):
        raise ProbeError(f"{file} needs a kind, and an apiVersion such as example.com/v1.")
    if kind == "CustomResourceDefinition":
        raise ProbeError(f"{file} is a CRD. Give one object of its kind, or use `specstatus lint`.")
    return sample


def find_target(api: Client, sample: Json, namespace: str) -> Target:
    api_version, name = sample["apiVersion"], sample["kind"]
    served = (api.find(Kind(api_version, name, "").api_path) or {}).get("resources", [])
    main = [entry for entry in served if entry["kind"] == name and "/" not in entry["name"]]
    if not main:
        raise ProbeError(f"The server has no kind {name} in {api_version}. Is its CRD installed?")
    plural = main[0]["name"]
    paths = (entry["name"].partition("/") for entry in served)
    subresources = frozenset(sub for parent, _, sub in paths if parent == plural and sub)

    # The sample may be a copy of a live object, whose identity, owners and status are not ours.
    given = as_dict(sample.get("metadata"))
    own_name = f"specstatus-probe-{secrets.token_hex(4)}"
    metadata = {key: given[key] for key in ("labels", "annotations") if key in given}
    return Target(
        Kind(api_version, name, plural),
        namespace if main[0]["namespaced"] else None,
        own_name,
        wanted_state(sample) | {"metadata": metadata | {"name": own_name}},
        subresources,
    )


def live_objects_like(api: Client, target: Target, sample: Json) -> list[str]:
    """The live objects with the sample's spec. They may share children or outside things."""
    wanted = target.body
    with suppress(ApiError):  # The real create will say why.
        wanted = api.create(target.collection, target.body, dryRun="All")  # with its defaults
    fields = _fields(wanted)

    def is_alike(live: Json) -> bool:
        if live["metadata"]["name"] == dig(sample, "metadata", "name"):
            return fields <= _fields(live)  # Its operator may have filled in more.
        return fields == _fields(live)

    for collection in dict.fromkeys((target.kind.path(), target.collection)):
        with suppress(ApiError):  # Not everybody may list all namespaces.
            alike = (live["metadata"] for live in list_objects(api, collection) if is_alike(live))
            return [f"{one.get('namespace', '')}/{one['name']}".lstrip("/") for one in alike]
    return []


def _fields(body: Json) -> set[tuple[str, object]]:
    return set(leaves(wanted_state(body) | {"apiVersion": None, "kind": None}))
