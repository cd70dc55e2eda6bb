"""The requests on one child. Each write is conditional on the version that was last seen."""

from specstatus.controller.children.manifest import Manifest, title_of
from specstatus.controller.children.matching import wrong_label
from specstatus.controller.children.projections import Child
from specstatus.controller.kube.api import APPLY, MERGE, STRATEGIC, object_path
from specstatus.controller.observe.logs import about, log
from specstatus.controller.reconcile.context import Services
from specstatus.controller.watch.owned import Owned
from specstatus.errors import ApiError
from specstatus.resources import Json, Metadata

# An apply with this resourceVersion creates, or conflicts. A POST would do that too, but it leaves
# a second owner on every field, after which no apply can remove one.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}


class ChildRequests:
    def __init__(self, services: Services, owned: Owned, manifest: Manifest) -> None:
        self.manifest = manifest
        self.manager = services.definition.name
        self.child: Child | None = owned.store.cache.get(manifest.key)
        self.cached_version = owned.store.cache.version(manifest.key)
        self._services = services
        self._owned = owned
        self._path = object_path(manifest.kind, manifest.key)

    @property
    def version(self) -> str | None:
        return self.child.metadata.resource_version if self.child else None

    async def read(self) -> None:
        api, key = self._services.api, self.manifest.key
        if body := await api.find(self._path):
            self._take(body)
            return
        self.child = None
        for store in self._services.stores_of(self.manifest.kind):
            if store.cache.get(key) is not None:
                await store.refresh(api, key)

    async def body(self) -> Json:
        """The whole of the version that we have, of which the cache keeps only a part."""
        body = await self._services.api.find(self._path)
        if not body or body["metadata"]["resourceVersion"] != self.version:
            raise ApiError(409, f"{self.manifest.title} keeps changing.")
        return body

    async def apply(self, manifest: Manifest) -> None:
        body = manifest.body(self._precondition())
        self._take(await self._patch(body, APPLY, force="true"))

    async def preview(self, manifest: Manifest) -> Json:
        """A dry run of `apply`."""
        body = manifest.body(self._precondition())
        return await self._patch(body, APPLY, force="true", dryRun="All")

    async def rehearse(self, patch: Json) -> None:
        """A dry run of a patch from `rehearsal_patch`."""
        body = patch | {"metadata": patch["metadata"] | self._precondition()}
        content_type = MERGE if self.manifest.traits.is_custom else STRATEGIC
        await self._patch(body, content_type, dryRun="All")

    async def patch_metadata(self, **fields: object) -> None:
        self._take(await self._patch({"metadata": fields | self._precondition()}, MERGE))

    async def _patch(self, body: Json, content_type: str, **query: str) -> Json:
        query["fieldManager"] = self.manager
        return await self._services.api.call("PATCH", self._path, query, body, content_type)

    def _precondition(self) -> dict[str, str]:
        return _precondition(self.child.metadata) if self.child else _ONLY_IF_ABSENT

    def _take(self, body: Json) -> None:
        """Work from this answer, and let no later pass work from anything older."""
        self.child = child = self._owned.store.project(body)
        if not wrong_label(self.manifest, child.metadata):
            self.cached_version = int(child.metadata.resource_version)
            self._owned.store.remember(body, projected=child)
        for store in self._services.stores_of(self.manifest.kind):
            if store is not self._owned.store:
                store.remember(body)


async def delete_child(services: Services, owned: Owned, child: Metadata, parent: Metadata) -> None:
    kind = owned.store.kind
    body = {"preconditions": _precondition(child), "propagationPolicy": "Background"}
    try:
        await services.api.call("DELETE", object_path(kind, child.key), body=body)
    except ApiError as error:
        if error.code != 404:
            raise
    else:
        subject = about(services.parents.kind, parent)
        log.info("Deleted %s.", title_of(kind, child.key, parent), extra=subject)
    # The answer has no resourceVersion, by which the cache could date the deletion.
    for store in services.stores_of(kind):
        await store.refresh(services.api, child.key)


def _precondition(child: Metadata) -> dict[str, str]:
    return {"uid": child.uid, "resourceVersion": child.resource_version}
