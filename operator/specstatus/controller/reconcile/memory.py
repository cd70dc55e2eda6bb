"""What we remember of one parent between passes. Losing it costs at most a write or an Event."""

from dataclasses import dataclass, field

from specstatus.controller.backoff import NO_ATTEMPTS, Backoff
from specstatus.controller.children.decision import ChildMemory
from specstatus.controller.children.pod_evidence import EvidenceMemory
from specstatus.controller.watch.owned import Owned
from specstatus.controller.watch.referenced import Query, Referenced
from specstatus.resources import Key

ChildSlot = tuple[Owned, Key]
ReadSlot = tuple[Referenced, Key | Query]


@dataclass(slots=True)
class StatusMemory:
    reported: int | None = None  # A hash of what was last said.
    stored: int | None = None  # And of what the server made of it, which defaults can change.
    unrecovered: str | None = None  # The reason of a failure that no Ready has followed yet.
    repairs: Backoff = NO_ATTEMPTS
    failing: tuple[float, str] | None = None  # Since when, and why, no status can be written.


@dataclass(slots=True)
class Memory:
    uid: str
    status: StatusMemory = field(default_factory=StatusMemory)
    children: dict[ChildSlot, tuple[ChildMemory, EvidenceMemory]] = field(default_factory=dict)
    reads: frozenset[ReadSlot] = frozenset()
    depends_on_optional: bool = False  # A pass has asked whether an optional kind is served.
    must_read_live: bool = False  # The last pass would have deleted on the word of a cache.
    superseded: Backoff = NO_ATTEMPTS  # The passes in a row that were, at this generation:
    superseded_generation: int = 0

    def of_child(self, slot: ChildSlot) -> tuple[ChildMemory, EvidenceMemory]:
        if slot not in self.children:
            self.children[slot] = ChildMemory(), EvidenceMemory()
        return self.children[slot]
