"""From a sample file and the server's discovery to the object that the probe will create."""

import re
import secrets
from dataclasses import dataclass

from specstatus.check.files.documents import Unreadable
from specstatus.check.lint.linter import objects, read_file
from specstatus.check.lint.schema import Place
from specstatus.check.rules.reading import as_dict, wanted_state
from specstatus.client import Client
from specstatus.resources import Json, Kind

# Both go into URLs.
_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class ProbeError(Exception):
    """The probe cannot go on."""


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

    def __str__(self) -> str:
        return f"{self.kind.qualified}/{self.name}"


def read_sample(file: str) -> Json:
    try:
        found = [entry.value for entry in objects(Place(read_file(file), 1))]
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
    if not _NAMESPACE.fullmatch(namespace):
        raise ProbeError(f"{namespace!r} is not the name of a namespace.")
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
