"""Slows down what keeps being undone, so that a fight does not load the server."""

from typing import NamedTuple

FREE_ATTEMPTS = 5
# The queue runs a timer a little early. This keeps the last wait from being split without end.
_MARGIN = 0.1


class Backoff(NamedTuple):
    attempts: int = 0
    last_at: float = 0

    def pause(self, now: float, longest: float) -> float:
        """The seconds left to wait: 0 at first, and then twice as many after each attempt."""
        if self.attempts < FREE_ATTEMPTS:
            return 0
        left = self.last_at + min(2.0 ** min(self.attempts - FREE_ATTEMPTS, 16), longest) - now
        return left + _MARGIN if left > 0 else 0

    def counted(self, now: float, longest: float) -> "Backoff":
        """With one more attempt. After a long peace, the count starts over."""
        starts_over = now - self.last_at > 2 * longest
        return Backoff(1 if starts_over else self.attempts + 1, now)


NO_ATTEMPTS = Backoff()
