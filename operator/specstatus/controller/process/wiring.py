"""Puts together the parts of which each controller has its own: caches, queue, workers, Events."""

from functools import partial

from specstatus.controller.children.projection import project_child
from specstatus.controller.definition import Definition
from specstatus.controller.kube.api import Api
from specstatus.controller.kube.events import Events
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import warn_once
from specstatus.controller.observe.metrics import Metrics
from specstatus.controller.process.program import Options
from specstatus.controller.reconcile.context import Context
from specstatus.controller.reconcile.reconciler import Reconciler
from specstatus.controller.schedule.workers import Workers
from specstatus.controller.settings import MANAGED_BY, Timing
from specstatus.controller.watch.owned_children import OwnedChildren
from specstatus.controller.watch.projections import project_parent
from specstatus.controller.watch.referenced_objects import ReferencedObjects
from specstatus.controller.watch.store import Store
from specstatus.controller.watch.watches import Watches
from specstatus.resources import Kind, Metadata, Object


def wire(
    definition: Definition,
    options: Options,
    timing: Timing,
    api: Api,
    watches: Watches,
    health: Health,
    metrics: Metrics,
) -> tuple[Workers, Events]:
    """Returns the two parts that must run while this process may write."""
    name, parent, selector = definition.name, definition.kind, options.selector

    def report(kind: Kind, metadata: Metadata, cause: str) -> None:
        metrics.unreadable.labels(kind.name).inc()
        warn_once(f"Cannot read {kind.name} {'/'.join(filter(None, metadata.key))}: {cause}.")

    def own(model: type[Object], kind: Kind) -> OwnedChildren:
        project = partial(
            project_child,
            kind=kind,
            model=model,
            manager=name,
            parent_kind=parent,
            report=report,
        )
        ours = ",".join(filter(None, (f"{MANAGED_BY}={name}", selector.text)))
        store = Store(kind, ours, project, is_optional=definition.is_optional(kind))
        return OwnedChildren(watches.add(store).store)

    def read(kind: Kind) -> ReferencedObjects:
        return ReferencedObjects(watches.labels_of(kind, is_optional=definition.is_optional(kind)))

    project = partial(project_parent, kind=parent, model=definition.model, report=report)
    parents = watches.add(Store(parent, selector.text, project, needs_status=True))
    events = Events(api, parent, name, health)
    context = Context(
        definition=definition,
        api=api,
        events=events,
        parents=parents.store,
        owned={model: own(model, kind) for model, kind in definition.owned_kinds.items()},
        referenced={model: read(kind) for model, kind in definition.read_kinds.items()},
        namespaces=frozenset(options.namespaces),
        mirrored_labels=selector.keys,
        timing=timing,
    )
    workers = Workers(Reconciler(context, parents.recheck_discovery), health, metrics)

    metrics.add_census(parent, parents.store.cache.values)
    metrics.add_gauge("queue_depth", "Objects that wait for a worker.", workers.queue.__len__)
    metrics.add_gauge(
        "oldest_work_age_seconds",
        "How long the oldest unfinished work has been due. 0 on a standby.",
        lambda: workers.oldest_work()[0],
    )
    return workers, events
