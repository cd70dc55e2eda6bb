"""Children of a Parent, as they come back from a backup."""

from tests.e2e.support.scripted_operator import MODELS


def restore(space, kind, name, **content):
    """It has our labels and no owner, and the restoring tool owns every field."""
    labels = {"app.kubernetes.io/managed-by": "parent-operator", "parents.example.com/parent": name}
    metadata = {"name": name, "labels": labels} | content.pop("metadata", {})
    kind = MODELS[kind].KIND
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **content}
    space.api.create(kind.path(space.name), body, fieldManager="restore")
