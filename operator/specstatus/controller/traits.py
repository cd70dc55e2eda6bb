"""All that is special about a kind of child, in one table."""

from dataclasses import dataclass

from specstatus.names import is_custom_group
from specstatus.resources import Kind

REPLICA_SETS = Kind("apps/v1", "ReplicaSet", "replicasets")
PODS = Kind("v1", "Pod", "pods")
EVENTS = Kind("v1", "Event", "events")


@dataclass(frozen=True)
class Traits:
    # It is defined by a CRD. Such a kind stores an empty list, where a built-in one drops it.
    is_custom: bool = False
    # Its values are redacted from all that we say, and no hash of them is stored.
    holds_secrets: bool = False
    # Maps in which other writers keep data beside ours. An apply that drops such a map also
    # drops each key that has no owner, so we always send the map, if need be empty.
    shared_maps: tuple[str, ...] = ()
    # The map in which bytes mean text. Everywhere else they are sent as base64.
    text_map: str | None = None
    # Its spec holds no data. Only there may we remove a field that somebody else has set.
    may_remove_from_spec: bool = False
    # To delete it destroys data, so `prune` never does.
    is_never_pruned: bool = False
    # Its replica count stays when it leaves the manifest.
    holds_replicas: bool = False
    # The field of its spec after which Kubernetes deletes it.
    ttl_field: str = ""
    # A field of its spec, and a value that the server keeps when it leaves the manifest.
    sticky_value: tuple[str, str] | None = None
    # The kinds that we list to learn why its pods do not start. `rbac` grants that.
    pod_evidence: tuple[Kind, ...] = ()


_BUILT_IN = Traits()
_CUSTOM = Traits(is_custom=True)
_NEVER_PRUNED = Traits(is_never_pruned=True)
_SPECIAL = {
    "customresourcedefinitions.apiextensions.k8s.io": _NEVER_PRUNED,
    "namespaces": _NEVER_PRUNED,
    "persistentvolumeclaims": _NEVER_PRUNED,
    "persistentvolumes": _NEVER_PRUNED,
    "configmaps": Traits(shared_maps=("data", "binaryData"), text_map="data"),
    "secrets": Traits(holds_secrets=True, shared_maps=("data",), text_map="stringData"),
    "services": Traits(may_remove_from_spec=True, sticky_value=("clusterIP", "None")),
    "jobs.batch": Traits(ttl_field="ttlSecondsAfterFinished", pod_evidence=(PODS, EVENTS)),
    "cronjobs.batch": Traits(may_remove_from_spec=True),
    "daemonsets.apps": Traits(may_remove_from_spec=True, pod_evidence=(PODS, EVENTS)),
    "deployments.apps": Traits(
        holds_replicas=True, may_remove_from_spec=True, pod_evidence=(REPLICA_SETS,)
    ),
    "statefulsets.apps": Traits(
        holds_replicas=True, may_remove_from_spec=True, pod_evidence=(PODS, EVENTS)
    ),
}


def traits_of(kind: Kind) -> Traits:
    if special := _SPECIAL.get(kind.qualified):
        return special
    return _CUSTOM if is_custom_group(kind.group) else _BUILT_IN
