"""What we may write to a status that the operator may write too."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from specstatus import Json, State
from specstatus.conditions import OWN_TYPES, next_conditions, timestamp
from specstatus.kopf.field_owners import NOTHING_OBSERVED, Author, Authors, Written
from specstatus.kopf.options import Options
from specstatus.kopf.reasons import Reason
from specstatus.kopf.states import Finding
from specstatus.plain_json import without_nulls

logger = logging.getLogger("specstatus.kopf")


class SharedStatus:
    """For one kind. Each object is judged from itself, and from what we have written to it."""

    def __init__(self, kind: str, options: Options) -> None:
        self._kind, self._options = kind, options
        self._single = options.single_type
        self.written: dict[str, Written] = {}  # by uid
        self._said: set[str] = set()

    def authors(self, body: Mapping[str, Any]) -> Authors:
        if (uid := body["metadata"]["uid"]) not in self.written:
            self.written[uid] = Written()
            Authors(body, self.written[uid], self._options).recall_after_restart()
        return Authors(body, self.written[uid], self._options)

    def patch(self, body: Json, state: State | None, finding: Finding) -> Json | None:
        """The merge patch for /status, or None if nothing would change."""
        authors, generation, changes = self.authors(body), body["metadata"]["generation"], Json()
        if state:
            authors.recall_same_answer(state)
            conditions = self._conditions(authors, state, generation)
        else:
            conditions = self._without_claim(authors, generation, finding)
        if conditions != authors.conditions:
            # The handlers would see an empty list, where they saw none without us.
            is_needed = conditions or authors.operator_writes_conditions()
            changes["conditions"] = conditions if is_needed else None
            authors.written.remember(c for c in conditions if c not in authors.conditions)
        observed = self._observed_generation(authors, generation, finding.handlers_are_done)
        if observed is not None and observed != authors.status.get("observedGeneration"):
            changes["observedGeneration"] = observed
        # With this the patch fails if anybody has written since, or the object is a new one.
        metadata = {"resourceVersion": body["metadata"]["resourceVersion"]}
        if changes and not without_nulls(authors.status | changes):
            return {"metadata": metadata, "status": None}  # As it was without us.
        return {"metadata": metadata, "status": changes} if changes else None

    def warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.warning("On some %s, %s", self._kind, message)

    def _observed_generation(self, authors: Authors, generation: int, is_done: bool) -> int | None:
        """None to leave it alone."""
        if not self._options.observed_generation:
            return None
        author = authors.of_observed_generation()
        if author is Author.OPERATOR:
            self.warn_once(
                "the operator writes status.observedGeneration itself, so report_status leaves it "
                "alone there. Pass observed_generation=False."
            )
            return None
        if is_done:
            return generation
        is_forged = author is Author.STRANGER and authors.status["observedGeneration"] == generation
        return NOTHING_OBSERVED if is_forged else None

    def _conditions(self, authors: Authors, state: State, generation: int) -> list[Json]:
        stored, now = authors.conditions, datetime.now(UTC)
        ours = authors.conditions_by(Author.HELPER)
        has_other_shape = (authors.status.get("conditions") or []) != stored
        if has_other_shape and authors.operator_writes_conditions():
            self.warn_once(
                "the operator's status.conditions is not a list of conditions, "
                "so report_status writes no condition there."
            )
            return stored
        theirs = [condition["type"] for condition in authors.conditions_by(Author.OPERATOR)]
        # The three belong together, so if the operator writes one of them we write none.
        taken = next((type for type in OWN_TYPES if type in theirs), None)
        if not self._options.condition and not taken:
            obsolete = {c["type"]: None for c in ours if c["type"] == self._single}
            return next_conditions(stored, state, obsolete, generation, now)

        if not self._options.condition:
            self.warn_once(
                f"the operator writes the condition {taken} itself, so report_status writes only "
                f'the condition {self._single} there. Pass condition="{self._single}".'
            )
        kept = [c for c in stored if c not in ours or c["type"] == self._single]
        if self._single in theirs:
            self.warn_once(
                f"the operator writes the condition {self._single} itself, so report_status "
                "writes no condition there. Pass another type as condition=."
            )
            return kept
        built = next_conditions(kept, state, {self._single: state}, generation, now)
        single = next(condition for condition in built if condition.get("type") == self._single)
        replaced = [single if c.get("type") == self._single else c for c in kept]
        return replaced if single in replaced else [*replaced, single]

    def _without_claim(self, authors: Authors, generation: int, finding: Finding) -> list[Json]:
        """Ours go, but for a Ready that any release has stored on this object, about this spec."""

        def stays(condition: Json) -> bool:
            is_summary = condition["type"] in ("Ready", self._single)
            is_current = condition.get("observedGeneration") == generation
            is_ours = authors.may_be_our_write(condition) and not finding.is_restored
            return is_summary and condition.get("status") == "True" and is_current and is_ours

        going = [c for c in authors.conditions_by(Author.HELPER) if not stays(c)]
        kept = [c for c in authors.conditions if c not in going]
        single = next((c for c in going if c["type"] == self._single), None)
        if not single or not any(c.get("type") in OWN_TYPES for c in kept):
            return kept
        # In a list that is no map, only our single condition shows that its Ready is not ours.
        state, is_known = Reason.NO_EVIDENCE.value, single.get("status") != "Unknown"
        unknown = single | {"status": "Unknown", "reason": state.reason, "message": state.message}
        unknown |= {"observedGeneration": generation}
        unknown |= {"lastTransitionTime": timestamp(datetime.now(UTC))} if is_known else {}
        return [
            unknown if c is single else c for c in authors.conditions if c is single or c in kept
        ]
