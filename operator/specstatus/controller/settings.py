"""What one process serves, and how long it waits for things."""

from dataclasses import dataclass, field

from specstatus.controller.process.selector import Selector
from specstatus.resources import Kind

APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"
MANAGED_BY = "app.kubernetes.io/managed-by"
WORKERS = 16


def name_label(kind: Kind) -> str:
    """The label that names a child's parent, such as try.com/foo."""
    return f"{kind.group}/{kind.name.lower()}"


@dataclass(frozen=True)
class Options:
    namespaces: tuple[str, ...] = ()  # Empty for all.
    selector: Selector = field(default_factory=Selector)
    leader_elect: bool = False
    lease_namespace: str | None = None
    lease_name: str | None = None
    listen: tuple[str, int] | None = None


@dataclass(frozen=True)
class Timing:
    """In seconds. docs/reliability.md has the recovery times that follow from these."""

    # Longer than the 10 s for which a dead admission webhook delays a write that then succeeds.
    request: float = 15
    # For a connection, and for the first byte of a watch.
    connect: float = 5
    # The server ends each watch after this long, so a watch that outlives it is frozen.
    watch: int = 25
    discovery: float = 5
    # The longest pauses between attempts: at something about to go, after a passing fault, and at
    # something that needs a person.
    soon: float = 2
    retry: float = 5
    recheck: float = 20
    # The longest pause between repairs of something that keeps being undone.
    contested: float = 30
    # How long the garbage collector gets to remove the child of an earlier object of the same name.
    collector: float = 30
    # A leader stops after two thirds of this without a renewal; a standby waits for all of it.
    lease: int = 15
    lease_poll: float = 1
