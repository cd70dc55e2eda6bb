"""Checks that the server serves what we need. kopf would watch nothing, and look healthy."""

from collections.abc import Sequence

from specstatus.controller.kube.api import Api
from specstatus.controller.kube.refusals import advise
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind


async def find_problem(api: Api, parent: Kind, others: Sequence[Kind]) -> str | None:
    served: dict[str, dict[str, Json]] = {}
    try:
        for path in dict.fromkeys(kind.api_path for kind in (parent, *others)):
            found = await api.find(path) or {}
            served[path] = {entry["name"]: entry for entry in found.get("resources", ())}
    except ApiError as error:
        return advise(error)
    for kind in (parent, *others):
        entry = served[kind.api_path].get(kind.plural)
        if entry is None:
            return (
                f"The server does not serve {kind.qualified} at {kind.version}."
                " Install its CRD with kubectl apply, or wait if the server is starting."
            )
        if entry["namespaced"] != kind.namespaced:
            scope = "namespaced" if entry["namespaced"] else "cluster-scoped"
            return (
                f"On the server, {kind.qualified} is {scope}."
                f" Give its Kind namespaced={entry['namespaced']}, or change the CRD's scope."
            )
        if entry["kind"] != kind.name:
            return (
                f"On the server, the kind of {kind.qualified} is {entry['kind']}, not {kind.name}."
            )
    # Without it, status is written through the main endpoint, where each write raises the
    # generation, so observedGeneration could never catch up. We do not fall back to that.
    if f"{parent.plural}/status" not in served[parent.api_path]:
        return (
            f"The CRD {parent.qualified} has no status subresource; a tool that drops empty maps"
            " may have lost 'subresources.status: {}'. Apply the CRD again with kubectl."
        )
    return None
