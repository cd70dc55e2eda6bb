"""Every rule, with its harm and its fix. docs/rules.md adds the sources."""

from dataclasses import dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True)
class Rule:
    # An error breaks something, and its source does not allow it. A warning is advice.
    severity: Literal["error", "warning"]
    harm: str
    fix: str


_error = partial(Rule, "error")
_warning = partial(Rule, "warning")

_BEFORE_THE_SUBRESOURCE = (
    "First find each write of status to the main endpoint: with the subresource, the server drops "
    "it without an error. It must go to /status, and `specstatus probe --run` checks that."
)
_AFTER_THE_SUBRESOURCE = (
    "Stop the operator, change the CRD, and start it again: one that keeps running may still use "
    "the main endpoint. From then on a restore drops the status, unless it also writes /status."
)
_ADD_THE_DEFAULT = (
    "give status `default: {observedGeneration: -1}`. The server checks a default against the "
    "schema, so remove any `required` list of status and any `minimum` of observedGeneration."
)

# Seen in a manifest, and again on a live object.
_OF_BOTH = {
    "status-subresource-missing": _error(
        "Writes to /status get 404, whoever may edit the spec may forge the status, and each "
        "status write raises the generation.",
        f"{_BEFORE_THE_SUBRESOURCE} Then add `subresources: {{status: {{}}}}` to the version. "
        f"{_AFTER_THE_SUBRESOURCE}",
    ),
    "replicas-no-default": _error(
        "Reading /scale is an internal error for an object that leaves the field out, so no "
        "autoscaler can scale it.",
        "Give the field and each of its parents a default, or require them. A parent's default "
        "must hold each field that the parent requires.",
    ),
    "selector-missing": _warning(
        "A HorizontalPodAutoscaler stops with InvalidSelector.",
        "Point labelSelectorPath at a string in status, and write the pods' selector there.",
    ),
    "observed-generation-absent": _warning(
        "kstatus takes a status about an earlier spec for the current one.",
        "Declare status.observedGeneration as an int64, and set it in every status write. Once "
        f"the operator does, {_ADD_THE_DEFAULT}",
    ),
    "observed-generation-type": _warning(
        "Clients read it as an int64, like metadata.generation.",
        "Write an integer, and declare it with `type: integer` and `format: int64`.",
    ),
    "finished-before-observed": _warning(
        "Tools that wait by kstatus, such as Flux, report success even with no operator running.",
        "Check that the operator sets status.observedGeneration, or kstatus would wait for ever. "
        f"Then {_ADD_THE_DEFAULT}",
    ),
}

_OF_MANIFESTS = {
    "unreadable-file": _error(
        "Nothing in it is judged.", "Fix the file, or leave it out of the paths."
    ),
    "removed-api": _error(
        "Kubernetes 1.22 and later refuse the manifest.",
        "Use apiextensions.k8s.io/v1, with schema, subresources and columns under each version.",
    ),
    "status-subresource-null": _error(
        "The server accepts the CRD and leaves the subresource off, so writes to /status get 404.",
        f"{_BEFORE_THE_SUBRESOURCE} Then write `status: {{}}`, and check that no tool on the way "
        f"drops empty maps. {_AFTER_THE_SUBRESOURCE}",
    ),
    "status-pruned": _error(
        "Each status write succeeds and stores nothing.",
        "Declare status and its fields in the schema.",
    ),
    "status-required": _error(
        "The server drops status on create and then misses it, so no object can be created.",
        "Take status out of the root's `required` list.",
    ),
    "scale-path-invalid": _error(
        "The server refuses the CRD, or /scale never finds the field.",
        "Use plain dotted paths: specReplicasPath under .spec, statusReplicasPath under .status, "
        "labelSelectorPath under either.",
    ),
    "scale-path-unresolved": _error(
        "The value is pruned or refused, so `kubectl scale` changes nothing or /scale reports "
        "nothing.",
        "Declare the field: an integer for each count, a string for the selector.",
    ),
    "replicas-minimum": _warning("Scaling to zero, as KEDA does, is refused.", "Set `minimum: 0`."),
    "top-level-status": _warning(
        "The server ignores it, so the manifest never equals what is stored.",
        "Delete the manifest's own `status`.",
    ),
    "extra-root-field": _warning(
        "Readers and tools cannot tell whether it is wanted or observed state.",
        "Move it under spec or status.",
    ),
    "status-phase": _warning(
        "A new phase breaks clients that list the old ones, and neither kstatus nor "
        "`kubectl wait --for=condition` reads it.",
        "Report conditions instead.",
    ),
    "status-field-required": _warning(
        "A first write of any other status field is refused.",
        "Make each direct child of status optional.",
    ),
    "conditions-missing": _warning(
        "`kubectl wait --for=condition` has nothing to wait for, and failures have no usual place.",
        "Declare status.conditions as a list of metav1.Condition.",
    ),
    "conditions-not-map-list": _warning(
        "Two managers cannot each apply their own conditions, and a type can stand twice.",
        "Set `x-kubernetes-list-type: map` and `x-kubernetes-list-map-keys: [type]`.",
    ),
    "conditions-not-standard": _warning(
        "The server prunes parts of a standard condition, or stores ones that clients cannot read.",
        "Use the schema of metav1.Condition for the items.",
    ),
    "printer-column-unresolved": _warning(
        "The column stays empty in `kubectl get`.",
        "Point jsonPath at a declared field of the column's type. Write a filter as "
        '`[?(@.type=="Ready")]`.',
    ),
    "printer-column-no-status": _warning(
        "`kubectl get` shows a broken object just like a healthy one.",
        'Add a column for `.status.conditions[?(@.type=="Ready")].status`.',
    ),
}

_OF_OPERATORS = {
    "status-write-dropped": _error(
        "With the status subresource, the server reports success and keeps the old status.",
        "Send status to /status. In a kopf handler of this object, use `patch.status`. With the "
        "kubernetes client, call `patch_namespaced_custom_object_status`. With kr8s or pykube-ng, "
        'pass `subresource="status"`. The operator needs permission for that subresource.',
    ),
    "observed-generation-lags": _error(
        "Whoever waits for this spec waits until their timeout, and learns no reason.",
        "Write the generation that was read on every attempt, failed ones too. If the operator "
        "never writes status.observedGeneration, remove that field's default from the schema.",
    ),
    "observed-generation-ahead": _error(
        "`kubectl wait` accepts this status for specs that do not exist yet.",
        "Copy metadata.generation from the object that the status was computed from.",
    ),
    "observed-generation-went-back": _error(
        "A status about an older spec has replaced a newer one.",
        "Send the resourceVersion that the status was computed from, and read again on a conflict.",
    ),
    "stale-ready": _error(
        "Whoever applies a spec and waits takes the last spec's success for this one's.",
        "Set observedGeneration in status and in each condition, all in one write.",
    ),
    "ready-withdrawn": _error(
        "A pipeline that waits in that moment goes on before the rollout has ended.",
        "Write the new observedGeneration and the conditions in one request, and trust a child's "
        "status only once its own observedGeneration has caught up.",
    ),
    "ready-before-rollout": _error(
        "A pipeline goes on, and reports success, while the new pods do not run.",
        "Say Ready only when each workload has observed its own generation, and all of its pods "
        "are updated and available.",
    ),
    "change-ignored": _error(
        "An edit is accepted, and nothing shows that it takes effect.",
        "Reconcile on every change of the spec, not only on create, and set observedGeneration.",
    ),
    "never-ready": _warning(
        "The probe cannot tell whether the operator reports success at the right time.",
        "Use a sample and a change that can work in this cluster, or raise --timeout.",
    ),
    "bad-change-ready": _error(
        "A deployment that has failed is reported as a success.",
        "Compute the status from what is observed, and report each failure in it.",
    ),
    "bad-change-unexplained": _warning(
        "Users need the operator's log to learn what is wrong.",
        "Put the cause in the reason and message of the summary condition.",
    ),
    "bad-change-not-recovered": _error(
        "A rollback does not bring the object back.",
        "Reconcile each new generation afresh, whatever failed before it. If the object rightly "
        "waits for a person, as a StatefulSet does after a bad image, choose another --bad-change.",
    ),
    "ready-absent": _warning(
        "`kubectl wait --for=condition` can only time out.",
        "Write the summary condition from the first visit on. If it has another name, pass "
        "--ready TYPE. For a field, pass --ready 'jsonpath={.status.phase}=Running'.",
    ),
    "transition-time-moved": _warning(
        "Nobody can tell how long the condition has held, and each such write wakes every watcher.",
        "Keep the stored lastTransitionTime unless the condition's status flips.",
    ),
    "transition-time-stuck": _warning(
        "A fresh change looks old, so alerts on its age fire at once.",
        "Set lastTransitionTime whenever the condition's status flips.",
    ),
    "conditions-contradict": _error(
        "What a tool concludes depends on which condition it reads first.",
        "Derive all conditions from one state, and write them in one request.",
    ),
    "condition-malformed": _error(
        "Clients fail to decode the status, or disagree on what it says.",
        'Write a list with one entry for each type, whose status is "True", "False" or "Unknown".',
    ),
    "condition-incomplete": _warning(
        "Programs cannot tell why or since when it holds, and metav1.Condition's schema refuses "
        "it.",
        "Give each condition a CamelCase reason and an RFC 3339 lastTransitionTime.",
    ),
    "foreign-condition-erased": _error(
        "Other controllers lose what they report, or fight the operator for ever.",
        "Send other types back unchanged, or use server-side apply on a map list.",
    ),
    "status-not-rebuilt": _warning(
        "A lost or false status stays, and tools go on believing it.",
        "Reconcile on status changes too, and compute the whole status from what is observed.",
    ),
    "writes-at-rest": _warning(
        "Each write loads etcd, wakes every watcher and makes other writers conflict.",
        "Keep clocks and counters out of status, and write only when it differs.",
    ),
    "spec-written": _error(
        "The object differs from what its owner applied, and GitOps tools may fight the operator.",
        "Put defaults in the schema, and results in status.",
    ),
    "state-in-annotations": _warning(
        "`kubectl replace` loses that state, and on a custom resource the operator needs "
        "permission to edit the spec.",
        "Work the state out from the spec and the children.",
    ),
    "selector-invalid": _error(
        "A HorizontalPodAutoscaler stops with InvalidSelector.",
        "Write the selector as `kubectl get -l` takes it, such as `app=web,tier=front`.",
    ),
}

_OF_CLUSTERS = {
    "status-missing": _warning(
        "kstatus calls it Current, though no operator may ever have seen it.",
        "Check that the operator watches its namespace and labels, and read the operator's log.",
    ),
    "deletion-stuck": _warning(
        "Its name cannot be used again, and its namespace cannot be deleted.",
        "Check that the controller of each finalizer runs, and read its log.",
    ),
}

LINT_RULES = _OF_BOTH | _OF_MANIFESTS
PROBE_RULES = _OF_BOTH | _OF_OPERATORS
RULES = LINT_RULES | PROBE_RULES | _OF_CLUSTERS

KOPF_ANNOTATIONS_FIX = (
    "These are kopf's own, so leave them there: if they move, a wiped status runs on.create "
    "again. Pass --ignore state-in-annotations. For a true status beside them, call "
    "specstatus.kopf.report_status (docs/kopf.md), unless you already do."
)


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    subject: str
    fact: str
    file: str | None = None
    line: int | None = None
    event: int | None = None  # An index into History.moments.
    downgraded: bool = False  # Its rule is an error, but this case is only a warning.
    own_fix: str | None = None

    @property
    def severity(self) -> str:
        return "warning" if self.downgraded else RULES[self.rule].severity

    @property
    def message(self) -> str:
        return f"{self.fact} {RULES[self.rule].harm}"

    @property
    def fix(self) -> str:
        return self.own_fix or RULES[self.rule].fix


@dataclass(frozen=True, slots=True)
class NotJudged:
    rule: str
    subject: str
    reason: str


# What a checker says about one rule. It says nothing about a rule that was kept.
Judgement = Finding | NotJudged
