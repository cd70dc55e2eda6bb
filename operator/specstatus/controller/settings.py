"""The names that we put on objects, and how long we wait for things."""

from dataclasses import dataclass

from specstatus.resources import Kind

MANAGED_BY = "app.kubernetes.io/managed-by"
# The server takes the Events of cluster-scoped objects only here.
CLUSTER_EVENTS = "default"


def name_label(parent: Kind) -> str:
    """The label that names a child's parent, such as try.com/foo."""
    return f"{parent.group}/{parent.name.lower()}"


def hash_annotation(parent: Kind) -> str:
    """The annotation that tells which manifest was last applied to a child."""
    return f"{parent.group}/manifest-hash"


def kept_annotation(parent: Kind) -> str:
    """The annotation that names the parent of a kept child, in place of an owner reference."""
    return f"{parent.group}/kept-for"


def ttl_annotation(parent: Kind) -> str:
    """The annotation that holds a Job's TTL for as long as passes name the Job."""
    return f"{parent.group}/ttl-seconds-after-finished"


@dataclass(frozen=True)
class Timing:
    """In seconds. docs/reliability.md has the recovery times that follow from these."""

    request: float = 15
    # The server gives a write 34 s, admission webhooks included, and it may succeed at the end.
    write: float = 36
    # For a connection, and for the first byte of a watch.
    connect: float = 5
    # The server ends each watch after this long, so a watch that outlives it is frozen.
    watch: int = 25
    # The longest pauses between attempts: at something about to go, after a transient fault, and
    # at something that needs a person.
    soon: float = 2
    retry: float = 5
    recheck: float = 20
    # The longest pause after a failure that `reconcile` reports with no time of its own.
    reported_failure: float = 60
    # The longest pause between repairs of something that keeps being undone.
    contested: float = 30
    # How long the garbage collector gets to remove the child of an earlier object of the same name.
    collector: float = 30
    # With work due and none finished for this long, /readyz fails.
    stuck: float = 60
    # A leader stops after two thirds of this without a renewal; a standby waits for all of it.
    lease: int = 15
    lease_poll: float = 1
