"""Slows down repairs that keep being undone, so that a fight does not load the server."""

from typing import NamedTuple

FREE_REPAIRS = 5


class Repairs(NamedTuple):
    made: int = 0
    last_at: float = 0

    def pause(self, now: float, longest: float) -> float:
        """0 at first. After that, each waits twice as long as the one before."""
        if self.made < FREE_REPAIRS:
            return 0
        pause = min(2.0 ** min(self.made - FREE_REPAIRS, 16), longest)
        return max(0, self.last_at + pause - now)

    def counted(self, now: float, longest: float) -> "Repairs":
        starts_over = now - self.last_at > 2 * longest
        return Repairs(1 if starts_over else self.made + 1, now)


NO_REPAIRS = Repairs()
