"""Ready-made projections of built-in kinds. Subclass one to read more of it."""

from msgspec import field

from specstatus.resources import Condition, Kind, Model, Object

__all__ = ["ConfigMap", "Deployment", "Secret", "Service", "StatefulSet", "WorkloadStatus"]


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
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    unavailable_replicas: int = 0
    conditions: tuple[Condition, ...] = ()


class DeploymentSpec(Model, frozen=True):
    replicas: int = 1
    selector: LabelSelector = LabelSelector()
    paused: bool = False
    progress_deadline_seconds: int = 600


class Deployment(Object, frozen=True):
    KIND = Kind("apps/v1", "Deployment", "deployments")

    spec: DeploymentSpec
    status: WorkloadStatus = WorkloadStatus()


class RollingUpdate(Model, frozen=True):
    partition: int = 0


class UpdateStrategy(Model, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class StatefulSetSpec(Model, frozen=True):
    replicas: int = 1
    selector: LabelSelector = LabelSelector()
    update_strategy: UpdateStrategy = UpdateStrategy()


class StatefulSet(Object, frozen=True):
    KIND = Kind("apps/v1", "StatefulSet", "statefulsets")

    spec: StatefulSetSpec
    status: WorkloadStatus = WorkloadStatus()


class ServicePort(Model, frozen=True):
    port: int
    name: str = ""
    node_port: int | None = None


class ServiceSpec(Model, frozen=True, rename={"cluster_ip": "clusterIP"}):
    type: str = "ClusterIP"
    cluster_ip: str = ""
    ports: tuple[ServicePort, ...] = ()


class Service(Object, frozen=True):
    KIND = Kind("v1", "Service", "services")

    spec: ServiceSpec = ServiceSpec()


class ConfigMap(Object, frozen=True):
    KIND = Kind("v1", "ConfigMap", "configmaps")

    data: dict[str, str] = field(default_factory=dict)


class Secret(Object, frozen=True):
    """The values of `data` are already decoded from base64."""

    KIND = Kind("v1", "Secret", "secrets")

    data: dict[str, bytes] = field(default_factory=dict)
    type: str = "Opaque"

    def __repr__(self) -> str:
        return f"Secret({'/'.join(self.metadata.key)}, keys={sorted(self.data)})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("metadata", self.metadata), ("keys", sorted(self.data))]
