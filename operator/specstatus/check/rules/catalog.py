"""Every rule, with its harm and its fix. docs/rules.md adds the sources."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Rule:
    severity: Literal["error", "warning"]  # An error breaks something; a warning is advice.
    harm: str
    fix: str


# Seen in a manifest, and again on a live object.
_OF_BOTH = {
    "status-subresource-missing": Rule(
        "error",
        "Writes to /status get 404, whoever may edit the spec may forge the status, and each "
        "status write raises the generation.",
        "Add `subresources: {status: {}}` to the version.",
    ),
    "replicas-no-default": Rule(
        "error",
        "Reading /scale is an internal error for an object that leaves the field out, so no "
        "autoscaler can scale it.",
        "Give the field and each of its parents a default, or require them.",
    ),
    "selector-missing": Rule(
        "warning",
        "A HorizontalPodAutoscaler stops with InvalidSelector.",
        "Point labelSelectorPath at a string in status, and write the pods' selector there.",
    ),
    "observed-generation-absent": Rule(
        "warning",
        "kstatus takes a status about an earlier spec for the current one.",
        "Declare status.observedGeneration as an int64, and set it in every status write.",
    ),
    "finished-before-observed": Rule(
        "warning",
        "Tools that wait by kstatus, such as Flux, report success even with no operator running.",
        "Give status `default: {observedGeneration: -1}` in the schema.",
    ),
}

_OF_MANIFESTS = {
    "unreadable-file": Rule(
        "error",
        "Any CRD in it goes unjudged.",
        "Mend the file, or leave it out of the paths.",
    ),
    "removed-api": Rule(
        "error",
        "Kubernetes 1.22 and later refuse the manifest.",
        "Use apiextensions.k8s.io/v1, with schema, subresources and columns under each version.",
    ),
    "status-subresource-null": Rule(
        "error",
        "The server accepts the CRD and leaves the subresource off, so writes to /status get 404.",
        "Write `status: {}`, and check that no tool on the way drops empty maps.",
    ),
    "status-pruned": Rule(
        "error",
        "Each status write succeeds and stores nothing.",
        "Declare status and its fields in the schema.",
    ),
    "status-required": Rule(
        "error",
        "The server drops status on create and then misses it, so no object can be created.",
        "Take status out of the root's `required` list.",
    ),
    "scale-path-invalid": Rule(
        "error",
        "The server refuses the CRD, or /scale never finds the field.",
        "Use plain dotted paths: specReplicasPath under .spec, statusReplicasPath under .status, "
        "labelSelectorPath under either.",
    ),
    "scale-path-unresolved": Rule(
        "error",
        "The value is pruned or refused, so `kubectl scale` changes nothing or /scale reports "
        "nothing.",
        "Declare the field: an integer for each count, a string for the selector.",
    ),
    "replicas-minimum": Rule(
        "warning",
        "Scaling to zero, as KEDA does, is refused.",
        "Set `minimum: 0`.",
    ),
    "top-level-status": Rule(
        "warning",
        "The server ignores it, so the manifest never equals what is stored.",
        "Delete the manifest's own `status`.",
    ),
    "extra-root-field": Rule(
        "warning",
        "Readers and tools cannot tell whether it is wanted or observed state.",
        "Move it under spec or status.",
    ),
    "status-phase": Rule(
        "warning",
        "A new phase breaks clients that list the old ones, and neither kstatus nor "
        "`kubectl wait --for=condition` reads it.",
        "Report conditions instead.",
    ),
    "status-field-required": Rule(
        "warning",
        "A first write of any other status field is refused.",
        "Make each direct child of status optional.",
    ),
    "observed-generation-type": Rule(
        "warning",
        "Clients read it as an int64, like metadata.generation.",
        "Set `type: integer` and `format: int64`.",
    ),
    "conditions-missing": Rule(
        "warning",
        "`kubectl wait --for=condition` has nothing to wait for, and failures have no usual place.",
        "Declare status.conditions as a list of metav1.Condition.",
    ),
    "conditions-not-map-list": Rule(
        "warning",
        "Two managers cannot each apply their own conditions, and a type can stand twice.",
        "Set `x-kubernetes-list-type: map` and `x-kubernetes-list-map-keys: [type]`.",
    ),
    "conditions-not-standard": Rule(
        "warning",
        "The server prunes parts of a standard condition, or stores ones that clients cannot read.",
        "Use the schema of metav1.Condition for the items.",
    ),
    "printer-column-unresolved": Rule(
        "warning",
        "The column stays empty in `kubectl get`.",
        "Point jsonPath at a declared field of the column's type.",
    ),
    "printer-column-no-status": Rule(
        "warning",
        "`kubectl get` shows a broken object just like a healthy one.",
        'Add a column for `.status.conditions[?(@.type=="Ready")].status`.',
    ),
}

_OF_OPERATORS = {
    "observed-generation-lags": Rule(
        "error",
        "Whoever waits for this spec waits until their timeout, and learns no reason.",
        "Write the generation that was read on every attempt, failed ones too.",
    ),
    "observed-generation-ahead": Rule(
        "error",
        "`kubectl wait` accepts this status for specs that do not exist yet.",
        "Copy metadata.generation from the object that the status was computed from.",
    ),
    "observed-generation-went-back": Rule(
        "error",
        "A status about an older spec has replaced a newer one.",
        "Send the resourceVersion that the status was computed from, and read again on a conflict.",
    ),
    "stale-ready": Rule(
        "error",
        "`kubectl apply` followed by `kubectl wait` succeeds before the operator has looked.",
        "Set observedGeneration in status and in each condition.",
    ),
    "ready-withdrawn": Rule(
        "error",
        "A pipeline that waits in that moment goes on before the rollout has ended.",
        "Write the new observedGeneration and the conditions in one request, and trust a child's "
        "status only once its own observedGeneration has caught up.",
    ),
    "ready-absent": Rule(
        "warning",
        "`kubectl wait --for=condition` can only time out.",
        "Write the summary condition from the first visit on. If it has another name, pass "
        "--ready TYPE.",
    ),
    "transition-time-moved": Rule(
        "warning",
        "Nobody can tell how long the condition has held, and each such write wakes every watcher.",
        "Keep the stored lastTransitionTime unless the condition's status flips.",
    ),
    "transition-time-stuck": Rule(
        "warning",
        "A fresh change looks old, so alerts on its age fire at once.",
        "Set lastTransitionTime whenever the condition's status flips.",
    ),
    "conditions-contradict": Rule(
        "error",
        "What a tool concludes depends on which condition it reads first.",
        "Derive all conditions from one state, and write them in one request.",
    ),
    "condition-malformed": Rule(
        "error",
        "Clients fail to decode the status, or disagree on what it says.",
        'Write a list with one entry for each type, whose status is "True", "False" or "Unknown".',
    ),
    "condition-incomplete": Rule(
        "warning",
        "Programs cannot tell why or since when it holds, and metav1.Condition's schema refuses "
        "it.",
        "Give each condition a CamelCase reason and an RFC 3339 lastTransitionTime.",
    ),
    "foreign-condition-erased": Rule(
        "error",
        "Other controllers lose what they report, or fight the operator for ever.",
        "Send other types back unchanged, or use server-side apply on a map list.",
    ),
    "status-not-rebuilt": Rule(
        "error",
        "A lost or false status stays, and tools go on believing it.",
        "Reconcile on status changes too, and compute the whole status from what is observed.",
    ),
    "writes-at-rest": Rule(
        "warning",
        "Each write loads etcd, wakes every watcher and makes other writers conflict.",
        "Keep clocks and counters out of status, and write only when it differs.",
    ),
    "spec-written": Rule(
        "error",
        "The object no longer says what its owner applied, and GitOps tools fight the operator.",
        "Put defaults in the schema, and results in status.",
    ),
    "state-in-annotations": Rule(
        "warning",
        "`kubectl replace` loses that state, and on a custom resource the operator needs the right "
        "to edit the spec.",
        "Keep state in status, or work it out from the children.",
    ),
    "selector-invalid": Rule(
        "error",
        "A HorizontalPodAutoscaler stops with InvalidSelector.",
        "Write the selector as `kubectl get -l` takes it, such as `app=web,tier=front`.",
    ),
}

LINT_RULES = _OF_BOTH | _OF_MANIFESTS
PROBE_RULES = _OF_BOTH | _OF_OPERATORS
RULES = LINT_RULES | PROBE_RULES


@dataclass(frozen=True)
class Finding:
    rule: str
    subject: str
    fact: str
    file: str | None = None
    line: int | None = None
    event: int | None = None  # An index into History.moments.

    @property
    def severity(self) -> str:
        return RULES[self.rule].severity

    @property
    def message(self) -> str:
        return f"{self.fact} {RULES[self.rule].harm}"

    @property
    def fix(self) -> str:
        return RULES[self.rule].fix


@dataclass(frozen=True)
class NotJudged:
    rule: str
    subject: str
    reason: str
