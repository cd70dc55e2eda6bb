"""Models of built-in kinds, for `owns` and `reads`. Subclass one to read more of its fields."""

from datetime import datetime

from msgspec import field

from specstatus.resources import Condition, Kind, Model, Object

__all__ = [
    "ConfigMap",
    "DaemonSet",
    "Deployment",
    "Job",
    "Namespace",
    "Secret",
    "Service",
    "StatefulSet",
    "WorkloadStatus",
]


class Requirement(Model, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Model, frozen=True):
    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()

    def __str__(self) -> str:
        """As kubectl's -l and the scale subresource take it."""
        labels = (f"{key}={value}" for key, value in self.match_labels.items())
        return ",".join([*labels, *map(str, self.match_expressions)])


class WorkloadStatus(Model, frozen=True):
    """The status of a Deployment or a StatefulSet.

    Only a StatefulSet has `current_replicas` and the two revisions. Its "current" revision is the
    one from before the update.
    """

    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    unavailable_replicas: int = 0
    conditions: tuple[Condition, ...] = ()
    current_replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""


class DeploymentSpec(Model, frozen=True):
    replicas: int = 1
    selector: LabelSelector = LabelSelector()
    paused: bool = False
    progress_deadline_seconds: int = 600


class Deployment(Object, frozen=True):
    """A Deployment. `rollout_state` gives its State.

    For this and the other workloads, `str(workload.spec.selector)` is the selector as text, in the
    form that `kubectl get -l` and the scale subresource take.
    """

    KIND = Kind("apps/v1", "Deployment", "deployments")

    spec: DeploymentSpec
    status: WorkloadStatus = WorkloadStatus()


class RollingUpdate(Model, frozen=True):
    partition: int = 0


# Kubernetes does not treat a strategy without the block like one with `partition: 0`.
NO_ROLLING_UPDATE = RollingUpdate()


class UpdateStrategy(Model, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = NO_ROLLING_UPDATE


class Ordinals(Model, frozen=True):
    start: int = 0


class StatefulSetSpec(Model, frozen=True):
    replicas: int = 1
    selector: LabelSelector = LabelSelector()
    update_strategy: UpdateStrategy = UpdateStrategy()
    pod_management_policy: str = "OrderedReady"
    ordinals: Ordinals = Ordinals()


class StatefulSet(Object, frozen=True):
    """A StatefulSet. `rollout_state` gives its State."""

    KIND = Kind("apps/v1", "StatefulSet", "statefulsets")

    spec: StatefulSetSpec
    status: WorkloadStatus = WorkloadStatus()


class DaemonSetSpec(Model, frozen=True):
    selector: LabelSelector = LabelSelector()
    update_strategy: UpdateStrategy = UpdateStrategy()


class DaemonSetStatus(Model, frozen=True):
    observed_generation: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_ready: int = 0
    number_available: int = 0
    conditions: tuple[Condition, ...] = ()


class DaemonSet(Object, frozen=True):
    """A DaemonSet. `rollout_state` gives its State. Each number in its status counts nodes."""

    KIND = Kind("apps/v1", "DaemonSet", "daemonsets")

    spec: DaemonSetSpec
    status: DaemonSetStatus = DaemonSetStatus()


class JobSpec(Model, frozen=True):
    selector: LabelSelector = LabelSelector()
    suspend: bool = False


class JobStatus(Model, frozen=True):
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    start_time: datetime | None = None
    completion_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()


class Job(Object, frozen=True):
    """A Job. `job_state` gives its State.

    The numbers in its status count pods. `completion_time` is set only when the Job has succeeded.
    """

    KIND = Kind("batch/v1", "Job", "jobs")

    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class NamespaceStatus(Model, frozen=True):
    phase: str = "Active"


class Namespace(Object, frozen=True):
    """A Namespace. Its `status.phase` is "Active" or "Terminating"."""

    KIND = Kind("v1", "Namespace", "namespaces", namespaced=False)

    status: NamespaceStatus = NamespaceStatus()


class ServicePort(Model, frozen=True):
    port: int
    name: str = ""
    node_port: int | None = None


def _camel_case_with_ip(name: str) -> str:
    """As in clusterIP. Subclasses inherit the rule, so it must cover their fields too."""
    first, *rest = name.split("_")
    return first + "".join("IP" if word == "ip" else word.title() for word in rest)


class ServiceSpec(Model, frozen=True, rename=_camel_case_with_ip):
    type: str = "ClusterIP"
    cluster_ip: str = ""
    ports: tuple[ServicePort, ...] = ()


class Service(Object, frozen=True):
    """A Service. The server fills in `cluster_ip`, and each `node_port` that it needs."""

    KIND = Kind("v1", "Service", "services")

    spec: ServiceSpec = ServiceSpec()


class ConfigMap(Object, frozen=True):
    """A ConfigMap, without its `binaryData`."""

    KIND = Kind("v1", "ConfigMap", "configmaps")

    data: dict[str, str] = field(default_factory=dict)


class Secret(Object, frozen=True):
    """A Secret. The values of `data` are already decoded from base64. Its `repr` hides them."""

    KIND = Kind("v1", "Secret", "secrets")

    data: dict[str, bytes] = field(default_factory=dict)
    type: str = "Opaque"

    def __repr__(self) -> str:
        return f"Secret({'/'.join(self.metadata.key)}, keys={sorted(self.data)})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("metadata", self.metadata), ("keys", sorted(self.data))]
