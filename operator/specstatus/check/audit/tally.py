"""What the objects of one kind add up to. It keeps no object."""

from dataclasses import dataclass, field, replace

from specstatus.check.rules.catalog import Finding, Judgement, NotJudged
from specstatus.check.rules.fields import (
    conditions,
    described_generation,
    dig,
    generation,
    holds,
    kstatus_result,
    observed_generation,
    observed_generations,
)
from specstatus.check.rules.snapshot import (
    faults_of_object,
    is_behind,
    is_deleted,
    last_observed,
    mistyped_generation,
)
from specstatus.conditions import OWN_TYPES
from specstatus.names import is_custom_group
from specstatus.resources import Json

# An object's uid, and the generations that it has observed: equal at two looks if nothing moved.
Standing = tuple[object, ...]
_SOME_LACK_READY = "some have no Ready"


@dataclass
class Tally:
    kind: str
    group: str
    objects: int = 0
    ready: int = 0
    not_ready: int = 0
    behind: int = 0
    _found: list[tuple[Finding, Standing]] = field(default_factory=list)
    _without_status: list[tuple[Finding, Standing]] = field(default_factory=list)
    _with_status: int = 0
    _condition_types: set[str] = field(default_factory=set)
    _some_claim_nothing: bool = False
    _why_wait_misleads: str | None = None
    _why_kstatus_misleads: str | None = None
    _unjudged: dict[str, None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind

    def add(self, body: Json, file: str | None = None, line: int | None = None) -> None:
        namespace, name = (dig(body, "metadata", key) for key in ("namespace", "name"))
        parts = filter(None, (self.kind, namespace, name or "unnamed"))
        subject = "/".join(part if isinstance(part, str) else repr(part) for part in parts)
        standing = (str(dig(body, "metadata", "uid")), *observed_generations(body))
        faults = dict(faults_of_object(body))
        for rule, fact in faults.items():
            self._found.append((Finding(rule, subject, fact, file, line), standing))
        if body.get("status"):
            self._with_status += 1
        elif not is_deleted(body):
            fact = "It has no status, and others of its kind have one."
            missing = Finding("status-missing", subject, fact, file, line)
            self._without_status.append((missing, standing))
        self._count(body)
        self._note_what_misleads(body, faults)

    def findings(self) -> list[tuple[Finding, Standing]]:
        return self._found + (self._without_status if self._with_status else [])

    def not_judged(self) -> list[Judgement]:
        rules = ("observed-generation-lags", "observed-generation-ahead", "stale-ready")
        return [NotJudged(rule, self.name, reason) for reason in self._unjudged for rule in rules]

    def row(self) -> Json:
        wait, kstatus = self._why_wait_misleads, self._why_kstatus_misleads
        if "Ready" not in self._condition_types:
            wait = "no Ready condition"
        elif self._some_claim_nothing:  # `kubectl wait` times out, and kstatus says Current.
            wait, kstatus = wait or _SOME_LACK_READY, kstatus or _SOME_LACK_READY
        if not self._condition_types:
            kstatus = kstatus or "no Ready condition"
        # kstatus has rules of its own for built-in kinds.
        knows_kstatus = self.objects > 0 and is_custom_group(self.group)
        return {
            "kind": self.kind,
            "group": self.group,
            "objects": self.objects,
            "ready": self.ready,
            "not_ready": self.not_ready,
            "behind": self.behind,
            "wait_trusted": not wait if self.objects else None,
            "wait_reason": wait if self.objects else None,
            "kstatus_trusted": not kstatus if knows_kstatus else None,
            "kstatus_reason": kstatus if knows_kstatus else None,
        }

    def _count(self, body: Json) -> None:
        self.objects += 1
        if is_behind(body):
            self.behind += 1
        elif holds(body, "Ready"):
            self.ready += 1
        elif "Ready" in conditions(body):
            self.not_ready += 1

    def _note_what_misleads(self, body: Json, faults: dict[str, str]) -> None:
        """One object that would mislead a reader shows that the kind can."""
        types = conditions(body).keys() & set(OWN_TYPES)
        self._condition_types |= types
        is_observed = observed_generation(body.get("status")) == generation(body)
        self._some_claim_nothing |= is_observed and not types and not is_deleted(body)
        absent = "no observedGeneration"
        if not body.get("status"):
            absent = "no status"
        elif mistyped_generation(body):
            absent = "mistyped observedGeneration"
            self._unjudged["observedGeneration is not an integer."] = None
        elif last_observed(body) is None and not is_behind(body):
            self._unjudged["Some objects have no observedGeneration."] = None
        elif not generation(body):
            self._unjudged["Some objects have no metadata.generation."] = None

        wait = kstatus = None
        if "condition-malformed" in faults:
            wait = kstatus = "malformed conditions"
        elif "observed-generation-ahead" in faults:
            wait = kstatus = "observedGeneration is ahead"
        elif "stale-ready" in faults and kstatus_result(body) == "Current":
            kstatus = "an old Ready"
        if "Ready" in types and described_generation(body, "Ready") is None:
            wait = absent
        if observed_generation(body.get("status")) is None:
            kstatus = absent
        self._why_wait_misleads = self._why_wait_misleads or wait
        self._why_kstatus_misleads = self._why_kstatus_misleads or kstatus


def as_warning(finding: Finding) -> Finding:
    return replace(finding, downgraded=True)
