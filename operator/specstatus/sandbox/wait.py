"""Waiting for a condition instead of for a time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(check: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Call `check` again and again until it gives a true value, and return that.

    An exception from it ends the wait. After `timeout` seconds, a TimeoutError names `what`.
    """
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)
    return result
