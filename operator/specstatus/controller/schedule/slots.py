"""How many passes run at once, so that the slow ones of one namespace hold up no other."""

from collections import Counter
from collections.abc import Callable, Mapping

from specstatus.resources import Key

WORKERS = 16
# A namespace with a pass older than this gives up its place among the workers.
SLOW_SECONDS = 0.5
# Such namespaces share these between them. If the whole server is slow, this bounds our load.
SLOW_WORKERS = 64


def admission(started: Mapping[Key, float], now: float) -> Callable[[str], bool] | None:
    """Which namespaces may start one more pass, given when the running ones started.

    None if no namespace may.
    """
    slow = {namespace for (namespace, _), at in started.items() if now - at > SLOW_SECONDS}
    running = Counter(namespace for namespace, _ in started) if slow else {}
    among_slow = sum(running[namespace] for namespace in slow)
    has_room = len(started) - among_slow < WORKERS
    if not has_room and not slow:
        return None
    return lambda namespace: (
        running[namespace] < WORKERS and among_slow < SLOW_WORKERS
        if namespace in slow
        else has_room
    )
