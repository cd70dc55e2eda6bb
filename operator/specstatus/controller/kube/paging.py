"""Lists in pages of a bounded size in bytes. The server can only count objects."""

import asyncio
from collections.abc import Callable

import aiohttp
import msgspec

from specstatus.controller.kube.api import Api, Request, decode
from specstatus.errors import ApiError
from specstatus.resources import Json, Model

_FIRST_LIMIT = 50
_HIGHEST_LIMIT = 1000
_AIMED_BYTES = 2_000_000
_MOST_BYTES = 4_000_000


class _ListMetadata(Model, frozen=True):
    resource_version: str
    more: str = msgspec.field(default="", name="continue")


class _Page(Model, frozen=True):
    api_version: str
    kind: str
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


async def list_all(
    api: Api, request: Request, take: Callable[[Json], None], seconds: float
) -> tuple[str, aiohttp.ClientResponse]:
    """Hand each item to `take`. Returns the list's resourceVersion, and the last response."""
    limit, more = _FIRST_LIMIT, ""
    while True:
        query = {**(request.query or {}), "limit": str(limit), "continue": more}
        try:
            response = await api.send(request._replace(query=query, streaming=True))
            data = await _read(api, response, seconds, give_up=limit > 1)
        except ApiError as error:
            # After small objects may come a thousand so large that the server takes too long.
            if limit <= _FIRST_LIMIT or not isinstance(error.__cause__, TimeoutError):
                raise
            data = None
        if data is None:
            limit = max(1, limit // 8)
            continue
        try:
            page: _Page = decode(data, _Page)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"The answer to {request.path} is no list") from error
        type = {"apiVersion": page.api_version, "kind": page.kind.removesuffix("List")}
        for item in page.items or ():
            take(type | decode(item, Json))  # One at a time, so that little is alive.
        if not (more := page.metadata.more):
            return page.metadata.resource_version, response
        limit = max(1, min(limit * _AIMED_BYTES // len(data), _HIGHEST_LIMIT))
        del page, data


async def _read(
    api: Api, response: aiohttp.ClientResponse, seconds: float, *, give_up: bool
) -> bytearray | None:
    data = bytearray()
    try:
        async with response, asyncio.timeout(seconds):
            async for chunk in response.content.iter_any():
                data += chunk
                if give_up and len(data) > _MOST_BYTES:
                    return None
    except (TimeoutError, aiohttp.ClientError) as error:
        raise api.no_answer(error) from error
    return data
