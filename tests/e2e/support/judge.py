"""The rules on an object's history: those of `specstatus probe`, and those that know its kind.

Nothing here comes from the operator's own code, so that the two cannot share a mistake.
"""

import yaml
from lupa.lua51 import LuaRuntime

from specstatus.check.rules.fields import kstatus_result
from specstatus.check.rules.history import judge_history
from tests.e2e.support.space import DEPLOYMENT, EXAMPLES, FOO, conditions, container

COUNTS = ("replicas", "readyReplicas", "updatedReplicas", "availableReplicas")
UNOBSERVED = ("InternalError", "Unreadable", "StatusRejected")
STATES = {
    (("Ready", "True"),): "Current",
    (("Ready", "False"), ("Reconciling", "True")): "InProgress",
    (("Ready", "False"), ("Stalled", "True")): "Failed",
}
ARGO = {
    "Current": "Healthy",
    "InProgress": "Progressing",
    "Terminating": "Progressing",
    "Failed": "Degraded",
}

_lua = LuaRuntime()
[_script] = yaml.safe_load((EXAMPLES / "argocd/health-patch.yaml").read_bytes())["data"].values()
_health = _lua.eval(f"function(obj) {_script} end")


def argo_health(body):
    return _health(_lua.table_from(body, recursive=True))["status"]


def version(body):
    return int(body["metadata"]["resourceVersion"])


class FooRules:
    kind, operator, child_kinds = FOO, "foo-operator", (DEPLOYMENT,)
    condition_types = ()

    def fields(self, foo):
        status = foo["status"]
        if any(name not in status for name in COUNTS):
            yield "a count is omitted"
        if status.get("selector") != f"try.com/foo={foo['metadata']['name']}":
            yield "the selector is wrong"

    def truth(self, foo, children):
        counts = [foo["status"].get(name) for name in COUNTS]
        fitting = [c for c in children if [c["status"].get(name, 0) for name in COUNTS] == counts]
        if any(counts) and not fitting:
            yield "its Deployment never had these counts"
        spec = foo["spec"]
        if is_ready(foo) and not any(_has_env(spec, c) and is_rolled_out(spec, c) for c in fitting):
            yield "Ready, but no Deployment of this spec had finished its rollout"


def is_ready(body):
    return _state(body) == "Current"


def judge(rules, history, children, blind_spells):
    found = judge_history(history, rules.operator.__eq__)
    faults = [(finding.event, str(finding)) for finding in found]
    genuine, before = True, None
    # A status may rest on no child that was already outdated at the last generation's last write.
    last_write = earlier_generation_ended = 0
    written_generation = None
    for event, moment in enumerate(history.moments):
        foo, problems = moment.body, []
        if moment.writer == rules.operator:
            genuine = True
            if written_generation != foo["metadata"]["generation"]:
                earlier_generation_ended = last_write
            written_generation, last_write = foo["metadata"]["generation"], version(foo)
            problems += _shape(rules, foo, before)
            is_blind = any(a < last_write and b > earlier_generation_ended for a, b in blind_spells)
            if not _crashed(foo):
                problems += rules.fields(foo)
            if not _crashed(foo) and not is_blind:
                current = _between(children, earlier_generation_ended, last_write)
                problems += rules.truth(foo, [c for c in current if _owns(foo, c)])
        elif moment.gap or (before and _ours(foo) != _ours(before)):
            genuine = False
        if genuine:
            problems += _readers(foo)
        faults += [(event, problem) for problem in problems]
        before = foo
    metadata = history.moments[0].body["metadata"]
    return [
        f"{metadata['namespace']}/{metadata['name']}, event {event}: {fault}\n"
        f"  {history.moments[event].body['status']}"
        for event, fault in faults
    ]


def _own_conditions(foo):
    return {t: c for t, c in conditions(foo).items() if t in ("Ready", "Reconciling", "Stalled")}


def _ours(foo):
    fields = {name: value for name, value in foo["status"].items() if name != "hello"}
    return fields | {"conditions": _own_conditions(foo)}


def _state(foo):
    return STATES.get(tuple(sorted((t, c["status"]) for t, c in _own_conditions(foo).items())))


def _crashed(foo):
    """A pass that could not run has observed nothing, so only the conditions are written."""
    return conditions(foo).get("Stalled", {}).get("reason") in UNOBSERVED


def _shape(rules, foo, before):
    status, metadata = foo["status"], foo["metadata"]
    if _state(foo) is None:
        yield "the conditions are none of the three states"
    # The write carried the resourceVersion that it was computed from.
    generations = {entry.get("observedGeneration") for entry in _own_conditions(foo).values()}
    if generations | {status["observedGeneration"]} != {metadata["generation"]}:
        yield "not all of it is about the current generation"
    if status.get("hello") != before["status"].get("hello"):
        yield "hello was touched"
    foreign = [
        {
            t: c
            for t, c in conditions(body).items()
            if t not in (*_own_conditions(body), *rules.condition_types)
        }
        for body in (before, foo)
    ]
    if foreign[0] != foreign[1]:
        yield "a condition that is not ours was touched"
    entries = (
        entry for entry in metadata.get("managedFields", ()) if entry["manager"] == rules.operator
    )
    if any(entry.get("subresource") != "status" for entry in entries):
        yield "the operator wrote outside /status"


def _between(children, start, end):
    """The versions that were current at some time in this span."""
    older = {child["kind"]: child for child in children if version(child) <= start}
    return [*older.values()] + [child for child in children if start < version(child) < end]


def _owns(parent, child):
    owners = child["metadata"].get("ownerReferences", [])
    return any(owner["uid"] == parent["metadata"]["uid"] for owner in owners)


def _has_env(spec, child):
    variables = {entry["name"]: entry.get("value", "") for entry in container(child).get("env", [])}
    return all(variables.get(e["name"]) == e.get("value", "") for e in spec.get("env", []))


def is_rolled_out(spec, child, name="main"):
    status = child["status"]
    reasons = {entry["reason"] for entry in status.get("conditions", [])}
    image = container(child, name)["image"].removeprefix("mirror/")  # The tests' webhook adds it.
    return (
        (image, child["spec"]["replicas"]) == (spec["image"], spec["replicas"])
        and status.get("observedGeneration") == child["metadata"]["generation"]
        and all(status.get(count, 0) == spec["replicas"] for count in COUNTS)
        and "MinimumReplicasAvailable" in reasons
        and ("NewReplicaSetAvailable" in reasons or child["spec"].get("paused"))
    )


def _readers(foo):
    if "deletionTimestamp" in foo["metadata"]:
        expected = "Terminating"
    elif foo["status"]["observedGeneration"] != foo["metadata"]["generation"]:
        expected = "InProgress"
    else:
        expected = _state(foo)
    if kstatus_result(foo) != expected:
        yield f"kstatus says {kstatus_result(foo)}, not {expected}"
    if argo_health(foo) != ARGO.get(expected):
        yield f"the Argo CD script says {argo_health(foo)} where kstatus should say {expected}"
