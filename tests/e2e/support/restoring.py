"""Children of a Parent, as they come back from a backup."""

from tests.e2e.support.scripted_operator import MODELS


def restore(space, kind, name, **content):
    """It has our labels and no owner, and the restoring tool owns every field."""
    labels = {"app.kubernetes.io/managed-by": "parent-operator", "parents.example.com/parent": name}
    metadata = {"name": name, "labels": labels} | content.pop("metadata", {})
    kind = MODELS[kind].KIND
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **content}
    space.api.create(kind.path(space.name), body, fieldManager="restore")


def restore_copy(space, child, **metadata):
    """A child that once existed. The restoring tool owns every field."""
    path = MODELS[child["kind"]].KIND.path(space.name)
    kept = {name: child["metadata"].get(name) for name in ("name", "labels", "annotations")}
    return space.api.create(path, child | {"metadata": kept | metadata}, fieldManager="restore")
