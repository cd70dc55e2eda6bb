"""The only simulated part: it reports on pods as a kubelet would, and runs nothing."""

import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from specstatus.client import Client
from specstatus.conditions import timestamp
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind

_PODS = Kind("v1", "Pod", "pods")
_Phase = Literal["Running", "Pending", "Crashing"]


class Node:
    """Marks each pod Ready, unless told otherwise about its image.

    An image from a registry under .invalid stays Pending, as it would on a real node.
    """

    def __init__(self, api: Client) -> None:
        self._api = api
        self._phases: dict[str, _Phase] = {}
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def hold(self, image: str) -> None:
        """Keep the pods of this image Pending."""
        self._set(image, "Pending")

    def fail(self, image: str) -> None:
        """Make the pods of this image unready, also those that already run."""
        self._set(image, "Crashing")

    def release(self, image: str) -> None:
        """Let the pods of this image become Ready."""
        self._set(image, "Running")

    def start(self) -> None:
        threading.Thread(target=self._run, name="sandbox node", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _set(self, image: str, phase: _Phase) -> None:
        with self._lock:
            self._phases[image] = phase
        self._report_on_all()

    def _run(self) -> None:
        while not self._stopped.wait(0.1):
            with suppress(ApiError):  # The server may be away on purpose.
                for event in self._api.watch(_PODS.path(), self._report_on_all(), seconds=300):
                    if event["type"] != "DELETED":
                        self._report(event["object"])

    def _report_on_all(self) -> str:
        pods = self._api.get(_PODS.path())
        for pod in pods["items"]:
            self._report(pod)
        return str(pods["metadata"]["resourceVersion"])

    def _report(self, pod: Json) -> None:
        image = pod["spec"]["containers"][0]["image"]
        unpullable = image.partition("/")[0].endswith(".invalid")
        with self._lock:
            phase = self._phases.get(image, "Pending" if unpullable else "Running")
            if pod["status"].get("reason", "Pending") == phase:
                return
            condition = {
                "type": "Ready",
                "status": str(phase == "Running"),
                "lastTransitionTime": timestamp(datetime.now(UTC)),
            }
            status = {
                "phase": "Pending" if phase == "Pending" else "Running",
                "reason": phase,
                "conditions": [condition],
            }
            path = _PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"])
            try:
                self._api.merge(f"{path}/status", {"status": status}, fieldManager="sandbox-node")
            except ApiError as error:
                if error.code != 404:
                    raise
