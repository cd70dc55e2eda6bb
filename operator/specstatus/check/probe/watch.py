"""A watch that outlasts broken connections and expired history."""

import threading
from collections.abc import Iterator

from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.resources import Json


def follow(
    api: Client, path: str, start: str, closed: threading.Event, **query: str
) -> Iterator[tuple[str, Json]]:
    """Each event's type and object. Where events were missed, each object comes as RELISTED."""
    since: str | None = start
    while not closed.is_set():
        try:
            if since is None:
                listed = api.get(path, **query)
                since = str(listed["metadata"]["resourceVersion"])
                yield from (("RELISTED", body) for body in listed["items"])
            for event in api.watch(path, since, 20, **query):
                since = event["object"]["metadata"]["resourceVersion"]
                yield event["type"], event["object"]
        except ApiError as error:
            if error.code == 410:
                since = None
            elif not error.transient:
                raise
            closed.wait(0.5)
