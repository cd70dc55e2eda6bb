"""The only simulated part: it reports on pods as a kubelet would, and runs nothing."""

import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

from specstatus.client import Client
from specstatus.conditions import timestamp
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind

_NAME = "sandbox"
_NODES = Kind("v1", "Node", "nodes", namespaced=False)
_PODS = Kind("v1", "Pod", "pods")
_Phase = Literal["Running", "Pending", "Crashing", "Succeeded", "Failed"]
_ENDED = ("Succeeded", "Failed")
# The longest pause that the Job controller makes after a pod has failed.
_JOB_BACK_OFF = timedelta(minutes=10)


class Node:
    """The simulated node. It runs nothing, and marks each pod Ready unless you say otherwise.

    Each method takes an `image`, and applies to the pods whose first container has it. That covers
    the pods that exist and later ones. A pod that has ended stays as it is. An image from a
    registry under `.invalid` stays Pending, as it would on a real node.
    """

    def __init__(self, api: Client) -> None:
        self._api = api
        self._phases: dict[str, _Phase] = {}
        self._held_deletions: set[str] = set()
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def hold(self, image: str) -> None:
        """Keep the pods of this image Pending."""
        self._set(image, "Pending")

    def fail(self, image: str) -> None:
        """Make the pods of this image unready, as a container that keeps crashing does."""
        self._set(image, "Crashing")

    def complete(self, image: str) -> None:
        """Make the pods of this image succeed, so that their Job completes.

        A pod with restartPolicy Always cannot end, and becomes unready.
        """
        self._set(image, "Succeeded")

    def abort(self, image: str) -> None:
        """Make the pods of this image fail for good, with exit code 1.

        Their Job tries again without its usual pauses, so it soon reaches its backoffLimit. A pod
        with restartPolicy Always cannot end, and becomes unready.
        """
        self._set(image, "Failed")

    def hold_deletion(self, image: str) -> None:
        """Keep the pods of this image Terminating when they are deleted, until `release`."""
        with self._lock:
            self._held_deletions.add(image)
        self._report_on_all()
        # A deletion is immediate until the server's cache has the binding. A list waits for that.
        self._api.get(_PODS.path())

    def release(self, image: str) -> None:
        """Let the pods of this image become Ready, and let those that are Terminating go."""
        with self._lock:
            self._held_deletions.discard(image)
        self._set(image, "Running")

    def start(self) -> None:
        self._register()
        threading.Thread(target=self._run, name="sandbox node", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _register(self) -> None:
        """A DaemonSet makes a pod for each Node."""
        labels = {"kubernetes.io/hostname": _NAME, "kubernetes.io/os": "linux"}
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        node = {"metadata": {"name": _NAME, "labels": labels}, "status": status}
        self._api.create(_NODES.path(), node)
        # Admission taints each new Node as not ready, and no controller here would undo that.
        self._api.merge(_NODES.path(name=_NAME), {"spec": {"taints": None}})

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
        with self._lock:
            try:
                self._take_next_step(pod)
            except ApiError as error:
                # The pod has gone or changed since we read it, and the watch will show that.
                if error.code not in (404, 409):
                    raise

    def _take_next_step(self, pod: Json) -> None:
        metadata, spec = pod["metadata"], pod["spec"]
        path = _PODS.path(metadata["namespace"], metadata["name"])
        is_deletion_held = spec["containers"][0]["image"] in self._held_deletions
        if metadata.get("deletionGracePeriodSeconds") and not is_deletion_held:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._api.request("DELETE", path, options)
        elif pod["status"].get("phase") in _ENDED:
            return
        elif "nodeName" not in spec and (is_deletion_held or _needs_node(pod)):
            identity = {"name": metadata["name"], "uid": metadata["uid"]}
            self._api.create(f"{path}/binding", {"metadata": identity, "target": {"name": _NAME}})
        elif pod["status"].get("reason", "Pending") != (phase := self._phase_of(spec)):
            # A StatefulSet reuses names, so by now this may be another pod with another image.
            version = {"resourceVersion": metadata["resourceVersion"]}
            patch = {"metadata": version, "status": _status(spec, phase)}
            self._api.merge(f"{path}/status", patch, fieldManager="sandbox-node")

    def _phase_of(self, spec: Json) -> _Phase:
        image = spec["containers"][0]["image"]
        unpullable = image.partition("/")[0].endswith(".invalid")
        phase = self._phases.get(image, "Pending" if unpullable else "Running")
        return "Crashing" if phase in _ENDED and spec["restartPolicy"] == "Always" else phase


def _needs_node(pod: Json) -> bool:
    """Only a pod on a node protects its claims.

    Most pods stay without one. They are then deleted at once, and so is their namespace.
    """
    has_claim = any("persistentVolumeClaim" in volume for volume in pod["spec"].get("volumes", ()))
    owners = pod["metadata"].get("ownerReferences", ())
    return has_claim or any(owner["kind"] == "DaemonSet" for owner in owners)


def _status(spec: Json, phase: _Phase) -> Json:
    now = datetime.now(UTC)
    is_ready = str(phase == "Running")
    status: Json = {
        "phase": "Running" if phase == "Crashing" else phase,
        "reason": phase,
        "conditions": [{"type": "Ready", "status": is_ready, "lastTransitionTime": timestamp(now)}],
    }
    if phase in _ENDED:
        # The Job controller counts its pause from this time, so a failure is dated back.
        code, finished = (1, now - _JOB_BACK_OFF) if phase == "Failed" else (0, now)
        state = {"terminated": {"exitCode": code, "finishedAt": timestamp(finished)}}
        status["containerStatuses"] = [
            {"name": container["name"], "image": container["image"], "state": state}
            for container in spec["containers"]
        ]
    return status
