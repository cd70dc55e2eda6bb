"""Our finalizer, which is all that we ever write to an object's main endpoint.

Each patch carries the resourceVersion from which its list was made, so it can neither drop
another's finalizer nor land on a new object of the same name.
"""

from specstatus.controller.reconcile.outcome import Outcome
from specstatus.controller.reconcile.services import Services
from specstatus.controller.reconcile.status import patch_parent
from specstatus.resources import Resource


async def add_finalizer(services: Services, resource: Resource) -> tuple[Resource, Outcome]:
    finalizers = [*resource.metadata.finalizers, services.definition.finalizer]
    return await _set(services, resource, finalizers)


async def remove_finalizer(services: Services, resource: Resource) -> None:
    others = [
        name for name in resource.metadata.finalizers if name != services.definition.finalizer
    ]
    await _set(services, resource, others)
    if not others:  # It is gone, and the answer does not say so.
        await services.parents.refresh(services.api, resource.metadata.key)


async def _set(
    services: Services, resource: Resource, finalizers: list[str]
) -> tuple[Resource, Outcome]:
    metadata = {"resourceVersion": resource.metadata.resource_version, "finalizers": finalizers}
    return await patch_parent(services, resource, {"metadata": metadata})
