"""Copies a Secret into each namespace that matches a selector.

Whoever may create a Replication can get a copy of any Secret, so allow that only to administrators.
"""

import asyncio
from typing import Annotated

from msgspec import Meta

from specstatus import Kind, Model, Resource, State, Status, ready, stalled
from specstatus.controller import Controller, Writer
from specstatus.kinds import Namespace, Secret


class Source(Model, frozen=True):
    """The Secret to copy. The copies get its name, its type and its data."""

    namespace: Annotated[str, Meta(min_length=1, description="Where it is.")]
    name: Annotated[str, Meta(min_length=1, description="Its name.")]


class ReplicationSpec(Model, frozen=True):
    """What to copy, and where to."""

    source: Source
    # The pattern refuses an empty selector, which would match every namespace.
    namespace_selector: Annotated[
        str, Meta(pattern="[a-zA-Z0-9]", description="Labels as for kubectl get -l.")
    ]


class ReplicationStatus(Status, frozen=True):
    """What the operator saw."""

    blocked_namespaces: (
        Annotated[tuple[str, ...], Meta(description="Where the copy could not be written.")] | None
    ) = None


class Replication(Resource, frozen=True, kw_only=True):
    """Keeps a copy of a Secret in each namespace that matches."""

    KIND = Kind("example.com/v1", "Replication", "replications", namespaced=False)

    spec: ReplicationSpec
    status: ReplicationStatus = ReplicationStatus()


async def reconcile(replication: Replication, writer: Writer) -> None:
    source = replication.spec.source
    try:
        # We run again whenever a namespace joins or leaves this list.
        matching = await writer.list(Namespace, replication.spec.namespace_selector)
    except ValueError as error:  # A mistyped selector must not cost anybody a copy.
        await writer.write_status(stalled("BadSelector", str(error)), ReplicationStatus())
        return
    targets = {
        namespace.metadata.name
        for namespace in matching
        if namespace.status.phase == "Active" and namespace.metadata.name != source.namespace
    }

    if secret := await read_source(replication, writer):
        done = await asyncio.gather(*(copy_to(each, secret, writer) for each in sorted(targets)))
        copied = set(filter(None, done))
        blocked = tuple(sorted(targets - copied))
        state = ready("Copied", "Each namespace that matches has its copy.")
    else:  # The copies stay, since pods may need them. We run again when the source appears.
        copied, blocked = set(), ()
        state = stalled("SourceMissing", f"Create the Secret {source.namespace}/{source.name}.")

    # `prune` does nothing after an obstacle, but a conflict in one namespace must not let another
    # keep a Secret that it may no longer have.
    for copy in await writer.children(Secret):
        namespace, name = copy.metadata.key
        is_source = (namespace, name) == (source.namespace, source.name)
        if is_source or not copy.metadata.owner_references:
            continue  # It is the source, or has been, so it may hold the only values.
        is_replaced = name != source.name and namespace in copied
        if is_replaced or namespace not in targets:
            await writer.delete(Secret, name, namespace)

    observed = ReplicationStatus(blocked_namespaces=blocked or None)
    await writer.write_status(writer.obstacle or state, observed)


async def read_source(replication: Replication, writer: Writer) -> Secret | None:
    """After an edit, the source may be one of our copies. It must not go with the Replication."""
    source = replication.spec.source
    secret = await writer.read(Secret, source.name, source.namespace)
    if secret and any(o.uid == replication.metadata.uid for o in secret.metadata.owner_references):
        metadata = {"namespace": source.namespace, "name": source.name}
        await writer.create(Secret, {"metadata": metadata}, keep=True)
    return secret


async def finalize(replication: Replication, writer: Writer) -> State | None:
    """The deletion may follow such an edit before any pass has seen it."""
    await read_source(replication, writer)
    return writer.obstacle


async def copy_to(namespace: str, secret: Secret, writer: Writer) -> str | None:
    """Returns the namespace if its copy is right. `apply` never writes somebody else's Secret."""
    metadata = {"namespace": namespace, "name": secret.metadata.name}
    manifest = {"metadata": metadata, "type": secret.type, "data": secret.data}
    applied = await writer.apply(Secret, manifest, keep=False)  # It may have been the source.
    return None if applied.obstacle else namespace


CONTROLLER = Controller(
    name="replicator-operator",
    model=Replication,
    reconcile=reconcile,
    finalize=finalize,
    owns=[Secret],
    reads=[Secret, Namespace],
    columns={"Secret": ".spec.source.name", "Selector": ".spec.namespaceSelector"},
)

if __name__ == "__main__":
    CONTROLLER.main()
