"""What we remember of an object between reconciles. Losing it costs at most an Event."""

from dataclasses import dataclass

from specstatus.conditions import State
from specstatus.resources import Status

FREE_REPAIRS = 5


@dataclass(slots=True)
class Memory:
    uid: str
    first_seen: float = 0
    # The fingerprint of the last manifest, and of what the server made of it. An admission webhook
    # can make the two differ, and that is no drift.
    manifest: int | None = None
    stored: int | None = None
    reported: tuple[int, State, Status] | None = None
    unrecovered: str | None = None  # The reason of a failure that no Ready has followed yet.
    failed_writes: int = 0
    _repairs: int = 0
    _repaired_at: float = 0

    def pause_before_repair(self, now: float, longest: float) -> float:
        """0 at first. If repairs keep being undone, each waits twice as long as the one before."""
        if now - self._repaired_at > 2 * longest:
            self._repairs = 0
        if self._repairs < FREE_REPAIRS:
            return 0
        pause = min(2.0 ** min(self._repairs - FREE_REPAIRS, 16), longest)
        return max(0, self._repaired_at + pause - now)

    def count_repair(self, now: float) -> None:
        self._repairs += 1
        self._repaired_at = now
