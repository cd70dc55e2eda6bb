"""The requests on one child. Each write is conditional on the version that was last seen."""

from specstatus.controller.kube.api import APPLY, MERGE, object_path
from specstatus.controller.reconcile.decision import wrong_label
from specstatus.controller.reconcile.manifest import Manifest
from specstatus.controller.reconcile.services import Services
from specstatus.controller.watch.indexes import Owned
from specstatus.controller.watch.projections import Child
from specstatus.errors import ApiError
from specstatus.resources import Json, Metadata

# An apply with this resourceVersion creates, or conflicts. A POST would do that too, but it leaves
# a second owner on every field, after which no apply can remove one.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}


class ChildRequests:
    def __init__(self, services: Services, owned: Owned, manifest: Manifest) -> None:
        self._services = services
        self._owned = owned
        self._manifest = manifest
        self._path = object_path(manifest.kind, manifest.key)
        self.child: Child | None = owned.store.cache.get(manifest.key)
        self.version = owned.store.cache.version(manifest.key)

    def precondition(self) -> dict[str, str]:
        return _precondition(self.child.metadata) if self.child else _ONLY_IF_ABSENT

    async def read(self) -> None:
        api, key = self._services.api, self._manifest.key
        if body := await api.find(self._path):
            self._take(body)
        else:
            self.child = None
            if self._owned.store.cache.get(key):
                await self._owned.store.refresh(api, key)

    async def body(self) -> Json:
        """The whole of the version that we have, of which the cache keeps only a part."""
        body = await self._services.api.find(self._path)
        if (
            not body
            or body["metadata"]["resourceVersion"] != self.precondition()["resourceVersion"]
        ):
            raise ApiError(409, f"{self._manifest.title} keeps changing.")
        return body

    async def apply(self, manifest: Manifest | None = None) -> None:
        self._take(await self._send(manifest or self._manifest))

    async def preview(self) -> Json:
        return await self._send(self._manifest, dryRun="All")

    async def patch_metadata(self, **fields: object) -> None:
        body = {"metadata": fields | self.precondition()}
        query = {"fieldManager": self._services.definition.name}
        self._take(await self._services.api.call("PATCH", self._path, query, body, MERGE))

    async def _send(self, manifest: Manifest, **query: str) -> Json:
        query |= {"fieldManager": self._services.definition.name, "force": "true"}
        body = manifest.body(self.precondition())
        return await self._services.api.call("PATCH", self._path, query, body, APPLY)

    def _take(self, body: Json) -> None:
        """Work from this answer, and let no later pass work from anything older."""
        self.child = child = self._owned.store.project(body)
        if not wrong_label(self._manifest, child.metadata):
            self.version = int(child.metadata.resource_version)
            self._owned.store.remember(body, projected=child)
        for referenced in self._services.refers_to(self._owned):
            referenced.store.remember(body)


async def delete_child(services: Services, owned: Owned, child: Metadata) -> None:
    body = {"preconditions": _precondition(child), "propagationPolicy": "Background"}
    try:
        await services.api.call("DELETE", object_path(owned.store.kind, child.key), body=body)
    except ApiError as error:
        if error.code != 404:
            raise
    # The answer has no resourceVersion, by which the cache could date the deletion.
    await owned.store.refresh(services.api, child.key)
    for referenced in services.refers_to(owned):
        await referenced.store.refresh(services.api, child.key)


def _precondition(child: Metadata) -> dict[str, str]:
    return {"uid": child.uid, "resourceVersion": child.resource_version}
