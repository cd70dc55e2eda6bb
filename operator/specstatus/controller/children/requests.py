"""The requests on one child. Each write is conditional on the version that was last seen."""

from collections.abc import Callable
from dataclasses import dataclass

from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.projection import Child
from specstatus.controller.kube.api import APPLY, JSON_PATCH, MERGE, STRATEGIC, Api, object_path
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind, Metadata

# An apply with this resourceVersion creates, or conflicts. A POST would do that too, but it leaves
# a second owner on every field, after which no apply can remove one.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}


@dataclass
class ChildRequests:
    api: Api
    manifest: Manifest
    child: Child | None  # The newest that we know.
    # Gets each answer, and for a write the version that it has replaced. Returns its projection.
    take_answer: Callable[[Json, int | None], Child]

    @property
    def version(self) -> int:
        """0 if there is no child."""
        return self.child.version if self.child else 0

    async def read(self) -> None:
        body = await self.api.find(self._path)
        self.child = self.take_answer(body, None) if body else None

    async def body(self) -> Json:
        """The whole of the version that we have, of which the cache keeps only a part."""
        body = await self.api.find(self._path)
        if not body or int(body["metadata"]["resourceVersion"]) != self.version:
            raise ApiError(409, f"{self.manifest.title} keeps changing.")
        return body

    async def apply(self, manifest: Manifest) -> None:
        answer = await self._patch(self._apply_body(manifest), APPLY, force="true")
        self.child = self.take_answer(answer, self.version)

    async def preview(self, manifest: Manifest) -> Json:
        """A dry run of `apply`."""
        return await self._patch(self._apply_body(manifest), APPLY, force="true", dryRun="All")

    async def dry_run(self, patch: Json) -> None:
        """A dry run of a patch from `dry_run_patch`."""
        await self._patch(
            patch, MERGE if self.manifest.traits.is_custom else STRATEGIC, dryRun="All"
        )

    async def merge(self, patch: Json) -> None:
        self.child = self.take_answer(await self._patch(patch, MERGE), self.version)

    def _apply_body(self, manifest: Manifest) -> Json:
        """A count that leaves the manifest would fall to 1, so we send it until another sets it.

        0 is not held, since no autoscaler scales from there.
        """
        body, child = manifest.body(), self.child
        is_left_out = manifest.traits.holds_replicas and "replicas" not in manifest.spec
        if is_left_out and child and child.replicas:
            is_ours = isinstance((child.shape.get("spec") or {}).get("replicas"), int)
            if is_ours:
                body["spec"] = manifest.spec | {"replicas": child.replicas}
        return body

    async def _patch(self, body: Json, content_type: str, **query: str) -> Json:
        precondition = _precondition(self.child.metadata) if self.child else _ONLY_IF_ABSENT
        body = body | {"metadata": body["metadata"] | precondition}
        query["fieldManager"] = self.manifest.manager
        return await self.api.call("PATCH", self._path, query, body, content_type)

    @property
    def _path(self) -> str:
        return object_path(self.manifest.kind, self.manifest.key)


async def delete_child(api: Api, kind: Kind, child: Metadata) -> bool:
    """False if it was gone already."""
    body = {"preconditions": _precondition(child), "propagationPolicy": "Background"}
    try:
        await api.call("DELETE", object_path(kind, child.key), body=body)
    except ApiError as error:
        if error.code != 404:
            raise
        return False
    return True


async def set_field(
    api: Api, manager: str, kind: Kind, child: Metadata, path: str, value: object
) -> Json:
    """For a child whose manifest we do not have. The path is a JSON pointer."""
    operations: list[Json] = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": child.resource_version},
        {"op": "add", "path": path, "value": value},
    ]
    query = {"fieldManager": manager}
    return await api.call("PATCH", object_path(kind, child.key), query, operations, JSON_PATCH)


def _precondition(child: Metadata) -> dict[str, str]:
    return {"uid": child.uid, "resourceVersion": child.resource_version}
