"""The probe's own object: made, written to, watched, and deleted on every way out."""

import queue
import signal
import threading
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from specstatus.check.probe.target import ProbeError, Target
from specstatus.check.rules.fields import as_dict, leaves, wanted_state
from specstatus.check.rules.history import History
from specstatus.check.server import brief, follow
from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.resources import Json
from specstatus.terminal import first_few

MANAGER = "specstatus-probe"
_WRITE = {"fieldManager": MANAGER, "fieldValidation": "Strict"}
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_TICK = 0.1
_PROGRESS_EVERY = 5
_WATCH_DELAY_LIMIT = 30
_DELETION_WAIT = 10


class Specimen:
    """Exists inside a `with`. Events join `history` only while a method waits.

    `operator_failure` says why the operator is gone, where that can be known.
    """

    def __init__(
        self,
        api: Client,
        target: Target,
        ready: str,
        timeout: float,
        say: Callable[[str], None],
        operator_failure: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.api = api
        self.target = target
        self.history = History(ready)
        self.actions: dict[str, str] = {}  # What the probe did, by the resourceVersion it made.
        self.left_behind = False
        self._timeout = timeout
        self._say = say
        self._operator_failure = operator_failure
        self._only_ours = {"fieldSelector": f"metadata.name={target.name}"}
        # Not SimpleQueue: in Python 3.11 its get waits for ever after a signal at its deadline.
        self._events: queue.Queue[tuple[str, Json, float] | ApiError] = queue.Queue()
        self._closed = threading.Event()
        self._signal = 0
        self._undo_steps: list[Callable[[Json], Json]] = []

    def __enter__(self) -> Self:
        # An object that is not there yet gives 404 to whoever may delete it, and 403 to others.
        self._request_deletion()
        listed = self.api.get(self.target.collection, **self._only_ours)
        with ExitStack() as cleanup:
            self._defer_signals(cleanup)
            cleanup.callback(self._closed.set)
            since = listed["metadata"]["resourceVersion"]
            threading.Thread(target=self._watch, args=[since], daemon=True).start()
            try:
                created = self.api.create(self.target.collection, self.target.body, **_WRITE)
            except ApiError as error:
                if error.transient:  # It may have been made all the same.
                    cleanup.callback(self._delete)
                raise ProbeError(f"The sample could not be created: {brief(error)}") from error
            cleanup.callback(self._delete)
            cleanup.callback(self._restore_status)
            self._record(created, "create")
            sent, stored = (dict(leaves(wanted_state(one))) for one in (self.target.body, created))
            self.history.defaulted = frozenset(stored.keys() - sent.keys())
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def body(self) -> Json:
        return self.history.moments[-1].body

    @property
    def last_event(self) -> int:
        return len(self.history.moments) - 1

    def action(self, event: int) -> str | None:
        """What the probe did to cause this event, or None if it is somebody else's."""
        return self.actions.get(_version(self.history.moments[event].body))

    def dry_run(self, patch: Json) -> Json:
        return self.api.merge(self.target.path, patch, dryRun="All", **_WRITE)

    def write(self, action: str, patch: Json, subresource: str | None = None) -> int:
        """Send a merge patch, and return the index of its event."""
        self._stop_if_asked()
        path = self.target.path_of(subresource)
        return self._record(self.api.merge(path, patch, **_WRITE), action)

    def before_deletion(self, undo: Callable[[Json], Json]) -> None:
        """Keep a function that takes a status, and returns it without the damage of one step.

        Call it before that step's write, which may be stored even if the request fails.
        """
        self._undo_steps.append(undo)

    def event_at(self, body: Json) -> int:
        """The event that shows this version. If it was missed, the next one, or else the last."""
        event = bisect_left(self.history.moments, _order(body), key=lambda one: _order(one.body))
        return min(event, self.last_event)

    def until(self, check: Callable[[], bool], seconds: float, what: str) -> bool:
        """Take in events until `check` holds. False means that the time ran out."""
        if self._take_events(check, seconds, what):
            return True
        self.catch_up()  # Silence proves something only if the watch works.
        return check()

    def catch_up(self) -> None:
        self._event_of(self.api.get(self.target.path))

    def _record(self, written: Json, action: str) -> int:
        if all(_version(moment.body) != _version(written) for moment in self.history.moments):
            self.actions[_version(written)] = action
        return self._event_of(written)

    def _event_of(self, body: Json) -> int:
        """The event that shows this version, or the relist that skipped over it."""
        moments = self.history.moments

        def has_arrived() -> bool:
            return bool(moments) and _order(self.body) >= _order(body)

        if not self._take_events(has_arrived, _WATCH_DELAY_LIMIT, "the watch"):
            raise ProbeError(f"The watch of {self.target} has stopped delivering events.")
        return self.event_at(body)

    def _take_events(self, check: Callable[[], bool], seconds: float, what: str) -> bool:
        started, reported = time.monotonic(), 0
        while not check():
            self._stop_if_asked()
            waited = time.monotonic() - started
            if waited >= seconds:
                return False
            if waited >= reported + _PROGRESS_EVERY:
                reported += _PROGRESS_EVERY
                self._say(f"  waiting for {what} ({reported} of {seconds:.0f} s)")
            try:
                event = self._events.get(timeout=_TICK)
            except queue.Empty:
                continue
            if isinstance(event, ApiError):
                raise event
            type, body, at = event
            if type == "DELETED" or body["metadata"].get("deletionTimestamp"):
                raise ProbeError(f"Somebody else deleted {self.target}.")
            if self.history.moments and _version(body) == _version(self.body):
                continue  # A relist that found nothing new.
            suspect = MANAGER if _version(body) in self.actions else "unknown"
            self.history.add(body, at, gap=type == "RELISTED", suspect=suspect)
        return True

    def _watch(self, since: str) -> None:
        header = {key: self.target.body[key] for key in ("apiVersion", "kind")}
        path = self.target.collection
        try:
            for type, body in follow(self.api, path, since, self._closed, **self._only_ours):
                self._events.put((type, header | body, time.monotonic()))
        except ApiError as error:
            self._events.put(error)

    def _defer_signals(self, cleanup: ExitStack) -> None:
        """Act on a signal only between requests, so that none cuts the create or delete short."""

        def note(number: int, _frame: object) -> None:
            self._signal = number

        for number in (getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)):
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                cleanup.callback(signal.signal, number, signal.signal(number, note))

    def _stop_if_asked(self) -> None:
        if number := self._signal:
            self._signal = 0  # A second one ends the wait for finalizers.
            raise SystemExit(128 + number)
        if failure := self._operator_failure():
            raise ProbeError(failure)

    def _restore_status(self) -> None:
        """The operator may need its status to clean up, as when it holds the name of a child."""
        deadline = time.monotonic() + _DELETION_WAIT
        while self._undo_steps:
            try:
                self._write_undone_status()
                return
            except ApiError as error:
                if (error.code != 409 and not error.transient) or time.monotonic() > deadline:
                    self._say(
                        f"Warning: could not put back the status of {self.target} "
                        f"({brief(error)}). Check that the operator removes all that it made."
                    )
                    return
                time.sleep(_TICK)

    def _write_undone_status(self) -> None:
        if not (body := self.api.find(self.target.path)):
            return
        stored = status = as_dict(body.get("status"))
        for undo in reversed(self._undo_steps):
            status = undo(status)
        if changes := {key: value for key, value in status.items() if value != stored.get(key)}:
            # With the version, so that it replaces nothing that the operator has just written.
            patch = {"metadata": {"resourceVersion": _version(body)}, "status": changes}
            self.api.merge(self.target.path_of(self.target.status_subresource), patch, **_WRITE)
            self._say(f"Put back {first_few([f'status.{key}' for key in changes])}.")

    def _request_deletion(self) -> None:
        try:
            self.api.delete(self.target.path, propagationPolicy="Background")
        except ApiError as error:
            if error.code != 404:
                raise

    def _delete(self) -> None:
        self.left_behind = True
        where = f" -n {self.target.namespace}" if self.target.namespace else ""
        try:
            self._request_deletion()
            deadline = time.monotonic() + min(self._timeout, _DELETION_WAIT)
            while body := self.api.find(self.target.path):
                if self._operator_failure():  # Nobody is left to remove its finalizers.
                    return
                if self._signal or time.monotonic() > deadline:
                    holders = ", ".join(body["metadata"].get("finalizers", ["its grace period"]))
                    self._say(
                        f"{self.target} is marked for deletion, but is held by: {holders}. "
                        f"See its finalizers with: kubectl get {self.target}{where} -o yaml"
                    )
                    return
                time.sleep(_TICK)
        except ApiError as error:
            self._say(f"Could not delete it ({error}). Run: kubectl delete {self.target}{where}")
            return
        self.left_behind = False
        self._say(f"Deleted {self.target}.")


def _version(body: Json) -> str:
    return str(body["metadata"]["resourceVersion"])


def _order(body: Json) -> tuple[int, str]:
    """The resourceVersions of one object are rising decimal numbers."""
    return len(_version(body)), _version(body)
