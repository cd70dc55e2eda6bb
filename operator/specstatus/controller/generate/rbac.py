"""The least permissions for what the controllers of one process declare."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from specstatus.controller.definition import Definition
from specstatus.controller.settings import CLUSTER_EVENTS
from specstatus.controller.traits import traits_of
from specstatus.resources import Json, Kind

_RBAC = "rbac.authorization.k8s.io"
_CLUSTER = ""  # In place of a namespace.


def make_rbac(
    name: str, controllers: Sequence[Definition], namespaces: Sequence[str], home: str
) -> list[Json]:
    """`home` is the namespace of the ServiceAccount and the Lease. No `namespaces` means all."""
    account = {"kind": "ServiceAccount", "name": name, "namespace": home}
    metadata = {"name": name, "namespace": home}
    documents: list[Json] = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}]
    for place, rules in _rules_by_place(controllers, namespaces or [_CLUSTER], home).items():
        role = "Role" if place else "ClusterRole"
        # Several installs, each for its own namespaces, must not overwrite each other's.
        role_name = f"{name}-{home}" if namespaces and not place else name
        head: Json = {"apiVersion": f"{_RBAC}/v1", "kind": role}
        head["metadata"] = {"name": role_name} | ({"namespace": place} if place else {})
        reference = {"apiGroup": _RBAC, "kind": role, "name": role_name}
        binding = {"kind": f"{role}Binding", "roleRef": reference, "subjects": [account]}
        documents += [head | {"rules": rules}, head | binding]
    return documents


def _rules_by_place(
    controllers: Sequence[Definition], served: Sequence[str], home: str
) -> dict[str, list[Json]]:
    rules: dict[str, list[Json]] = defaultdict(list)
    verbs_granted: dict[tuple[str, str, str], list[str]] = {}

    def grant(places: Sequence[str], group: str, resource: str, verbs: str) -> None:
        for place in places:
            known = verbs_granted.setdefault((place, group, resource), [])
            if not known:
                rules[place].append({"apiGroups": [group], "resources": [resource], "verbs": known})
            known += [verb for verb in verbs.split() if verb not in known]

    for definition in controllers:
        for kind, resource, verbs in _needs(definition):
            grant(served if kind.namespaced else [_CLUSTER], kind.group, resource, verbs)
        places_of_events = served if definition.kind.namespaced else [CLUSTER_EVENTS]
        grant(places_of_events, "", "events", "create patch")
        for rule in definition.permissions:
            for place in [_CLUSTER] if "nonResourceURLs" in rule else served:
                if rule not in rules[place]:
                    rules[place].append(dict(rule))
    grant([home], "coordination.k8s.io", "leases", "get create update")
    return rules


def _needs(definition: Definition) -> Iterator[tuple[Kind, str, str]]:
    parent = definition.kind
    yield parent, parent.plural, "list watch patch" if definition.finalize else "list watch"
    yield parent, f"{parent.plural}/status", "patch"
    if definition.owns:  # The server asks for this before it accepts blockOwnerDeletion.
        yield parent, f"{parent.plural}/finalizers", "update"
    for kind in definition.owned_kinds.values():
        yield kind, kind.plural, "get list watch create patch delete"
        for evidence in traits_of(kind).pod_evidence:
            yield evidence, evidence.plural, "list"
    for kind in definition.read_kinds.values():
        yield kind, kind.plural, "get list watch"
