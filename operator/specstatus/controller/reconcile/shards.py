"""Brings a parent's children into its shard, also those that no pass applies any more."""

from specstatus.controller.children.projection import Child
from specstatus.controller.children.requests import set_field
from specstatus.controller.kube.api import Request
from specstatus.controller.kube.paging import list_all
from specstatus.controller.kube.refusals import refusal
from specstatus.controller.outcome import Interrupted, Superseded
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.settings import MANAGED_BY, name_label
from specstatus.controller.watch.owned_children import OwnedChildren
from specstatus.errors import ApiError
from specstatus.resources import Json


async def gather_from_other_shards(this_pass: Pass, owned: OwnedChildren) -> None:
    """The watch shows only this shard's children, so we must ask the server for the others."""
    context, parent, kind = this_pass.context, this_pass.parent.metadata, owned.store.kind
    if not context.mirrored_labels or owned in this_pass.memory.gathered or owned.store.is_absent:
        return
    manager, strays = context.definition.name, list[Child]()
    shard = {key: value for key, value in parent.labels.items() if key in context.mirrored_labels}

    def labels_here(child: Child) -> dict[str, str]:
        labels = child.metadata.labels.items()
        return {key: value for key, value in labels if key not in context.mirrored_labels} | shard

    def take(body: Json) -> None:
        child = owned.store.project(body)
        is_ours = child.applied_for in (parent.uid, parent.key)
        if is_ours and child.metadata.labels != labels_here(child):
            strays.append(child)

    selector = f"{MANAGED_BY}={manager},{name_label(context.parents.kind)}={parent.name}"
    for namespace in [parent.namespace] if parent.namespace else context.namespaces or [""]:
        request = Request("GET", kind.path(namespace), {"labelSelector": selector})
        await list_all(context.api, request, take, context.timing.request)
    for child in strays:
        await context.confirm(parent)
        try:
            path, labels = "/metadata/labels", labels_here(child)
            answer = await set_field(context.api, manager, kind, child.metadata, path, labels)
        except ApiError as error:
            if error.code in (404, 409):
                raise Superseded(kind.name) from error
            raise Interrupted(*refusal(error, context.timing, "ChildRejected")) from None
        for store in context.stores_of(kind):
            store.remember(answer)
    this_pass.memory.gathered.add(owned)
