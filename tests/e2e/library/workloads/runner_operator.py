"""A Runner owns one StatefulSet, DaemonSet or Job, and reports the library's verdict on it."""

from typing import Any

from msgspec import field

from specstatus import Kind, Metadata, Model, Resource, Status, job_state, rollout_state
from specstatus.controller import Controller
from specstatus.kinds import DaemonSet, Job, StatefulSet
from tests.e2e.support.timing import timing

MODELS = {"StatefulSet": StatefulSet, "DaemonSet": DaemonSet, "Job": Job}


class AnnotatedMetadata(Metadata, frozen=True):
    annotations: dict[str, str] = field(default_factory=dict)


class RunnerSpec(Model, frozen=True):
    kind: str
    image: str
    pod: dict[str, Any] = field(default_factory=dict)
    workload: dict[str, Any] = field(default_factory=dict)


class RunnerStatus(Status, frozen=True):
    note: str | None = None


class Runner(Resource, frozen=True, kw_only=True):
    KIND = Kind("workloads.example.com/v1", "Runner", "runners")

    metadata: AnnotatedMetadata
    spec: RunnerSpec
    status: RunnerStatus = RunnerStatus()


async def reconcile(runner, writer):
    spec, labels = runner.spec, {"runner": runner.metadata.name}
    pod = {"containers": [{"name": "main", "image": spec.image}], **spec.pod}
    workload = {"template": {"metadata": {"labels": labels}, "spec": pod}, **spec.workload}
    if spec.kind == "Job":
        pod["restartPolicy"] = "Never"
    else:
        workload["selector"] = {"matchLabels": labels}
    child = (await writer.apply(MODELS[spec.kind], {"spec": workload})).child
    state = job_state(child) if spec.kind == "Job" else rollout_state(child, runner)
    observed = RunnerStatus(note=runner.metadata.annotations.get("note"))
    await writer.write_status(writer.obstacle or state, observed)


if __name__ == "__main__":
    Controller(
        name="runner-operator",
        model=Runner,
        owns=list(MODELS.values()),
        reconcile=reconcile,
        _timing=timing(),
    ).main()
