"""Whether a workload has rolled out, by its counts, as kstatus reads them.

This shares no code with the library's own verdict, so that the two cannot share a mistake.
"""

from specstatus.check.rules.fields import dig, generation, observed_generation
from specstatus.resources import Json


def pod_counts(kind: str, body: Json) -> dict[str, int]:
    """How many pods are wanted, exist, are updated, and are available."""
    fields = ("replicas", "updatedReplicas", "availableReplicas")
    wanted = dig(body, "spec", "replicas")
    if kind == "DaemonSet":
        fields = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")
        wanted = dig(body, "status", "desiredNumberScheduled")
    numbers = (wanted, *(dig(body, "status", field) for field in fields))
    names = ("wanted", "existing", "updated", "available")
    return {name: number or 0 for name, number in zip(names, numbers, strict=True)}


def unfinished_rollout(kind: str, body: Json) -> str | None:
    """What a Deployment, StatefulSet or DaemonSet still waits for."""
    wanted, existing, updated, available = pod_counts(kind, body).values()
    strategy = dig(body, "spec", "updateStrategy")
    if dig(body, "spec", "paused") or dig(strategy, "type") == "OnDelete":
        to_update = 0  # Its owner has chosen to keep old pods.
    else:
        to_update = wanted - (dig(strategy, "rollingUpdate", "partition") or 0)
    if (observed_generation(body.get("status")) or 0) < generation(body):
        return f"its generation {generation(body)} is not observed"
    if updated < to_update:
        return f"{updated} of {to_update} pods are updated"
    if available < wanted:
        return f"{available} of {wanted} pods are available"
    if existing > wanted and not dig(body, "spec", "paused"):
        return f"old pods remain, so {existing} exist for {wanted} wanted"
    return None
