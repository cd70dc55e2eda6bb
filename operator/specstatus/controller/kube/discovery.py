"""Checks that the server serves what we need. kopf would watch nothing, and look healthy."""

from specstatus.controller.kube.api import Api
from specstatus.controller.kube.refusals import advise
from specstatus.errors import ApiError
from specstatus.resources import Kind


async def find_problem(api: Api, parent: Kind, child: Kind) -> str | None:
    try:
        served = {kind: await _resources(api, kind) for kind in (parent, child)}
    except ApiError as error:
        return advise(error)
    for kind, names in served.items():
        if kind.plural not in names:
            return (
                f"The server does not serve {kind.qualified} at {kind.version}."
                " Install its CRD with kubectl apply, or wait if the server is starting."
            )
    # Without it, status is written through the main endpoint, where each write raises the
    # generation, so observedGeneration could never catch up. We do not fall back to that.
    if f"{parent.plural}/status" not in served[parent]:
        return (
            f"The CRD {parent.qualified} has no status subresource; a tool that drops empty maps"
            " may have lost 'subresources.status: {}'. Apply the CRD again with kubectl."
        )
    return None


async def _resources(api: Api, kind: Kind) -> set[str]:
    try:
        return {entry["name"] for entry in (await api.call("GET", kind.api_path))["resources"]}
    except ApiError as error:
        if error.code != 404:
            raise
        return set()
