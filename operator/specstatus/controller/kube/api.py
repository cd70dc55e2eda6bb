"""Requests to the API server: always with a timeout, and with credentials that stay current."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
import msgspec

from specstatus.controller.kube.login import Login
from specstatus.controller.kube.refusals import is_server_wide, without_long_values
from specstatus.controller.kube.throttle import Throttle
from specstatus.controller.observe.logs import warn_once
from specstatus.controller.settings import Timing
from specstatus.errors import ApiError, is_anonymous
from specstatus.resources import Json, Key, Kind

JSON = "application/json"
APPLY = "application/apply-patch+yaml"
JSON_PATCH = "application/json-patch+json"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"

# The server reads an apply as YAML, which folds or refuses these unless they are escaped.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_TRIES_WHEN_THROTTLED = 3
# Far more than any real object has, and far less than Python's limit.
DEEPEST = 200
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


class Request(NamedTuple):
    method: str
    path: str
    query: Mapping[str, str] | None = None
    data: bytes | None = None
    content_type: str = JSON
    accept: str = JSON
    streaming: bool = False  # The caller reads the body of a successful response.


def object_path(kind: Kind, key: Key) -> str:
    """Names may come from a user's spec, and must stay names."""
    return kind.path(quote(key[0], safe=""), quote(key[1], safe=""))


def is_addressable(key: Key) -> bool:
    """No kind allows any other name, and in a URL it would mean another object."""
    return key[1] != "" and not any(part in (".", "..") or {*part} & {*"/%"} for part in key)


class Api:
    def __init__(
        self,
        login: Login,
        agent: str,
        timing: Timing,
        *,
        before_write: Callable[[], None] = lambda: None,
        after_write: Callable[[str, int], None] = lambda path, code: None,
    ) -> None:
        self.login = login
        self._timing = timing
        self._before_write = before_write
        self._after_write = after_write
        self._throttle = Throttle()
        # Each watch gets a new connection, since a pooled one may have frozen unnoticed.
        self._session, self._watch_session = (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, force_close=for_watches),
                # gzip costs both ends more time than it saves inside a cluster.
                headers={"User-Agent": agent, "Accept-Encoding": "identity"},
                cookie_jar=aiohttp.DummyCookieJar(),
            )
            for for_watches in (False, True)
        )

    async def aclose(self) -> None:
        await self._session.close()
        await self._watch_session.close()

    async def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Json | list[Json] | None = None,
        content_type: str = JSON,
    ) -> Json:
        data = None if body is None else msgspec.json.encode(body)
        if data and content_type == APPLY:
            data = _UNSAFE_IN_YAML.sub(lambda m: f"\\u{ord(m[0]):04x}", data.decode()).encode()
        response = await self.send(Request(method, path, query, data, content_type))
        try:
            answer: Json = decode(await response.read(), Json)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"{response.url.origin()} does not answer in JSON") from error
        return answer

    async def find(self, path: str) -> Json | None:
        try:
            return await self.call("GET", path)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    async def send(self, request: Request) -> aiohttp.ClientResponse:
        """Return a successful response, or raise ApiError."""
        tries = 0
        while True:
            tries += 1
            try:
                async with self._throttle.turn():
                    return await self._attempt(request)
            except ApiError as error:
                allowed = {401: 2, 429: _TRIES_WHEN_THROTTLED}.get(error.code, 1)
                if tries >= allowed or not is_server_wide(error):
                    raise
                if error.code == 401:
                    await self.login.reload(if_older_than=1)

    async def _attempt(self, request: Request) -> aiohttp.ClientResponse:
        timing, credentials, code = self._timing, await self.login.current(), 0
        is_write = request.method != "GET"
        is_watch = "watch" in (request.query or ())
        patience = timing.write if is_write else timing.connect if is_watch else timing.request
        if is_write:
            self._before_write()
        try:
            async with asyncio.timeout(patience):
                response = await (self._watch_session if is_watch else self._session).request(
                    request.method,
                    credentials.server + request.path,
                    params=request.query,
                    data=request.data,
                    headers=[
                        *credentials.headers,
                        ("Content-Type", request.content_type),
                        ("Accept", request.accept),
                    ],
                    ssl=self.login.tls,
                    server_hostname=credentials.server_name,
                    proxy=credentials.proxy,
                    timeout=aiohttp.ClientTimeout(
                        total=timing.watch + timing.connect if is_watch else None,
                        sock_connect=timing.connect,
                    ),
                )
                code = response.status
                answer = b"" if request.streaming and response.ok else await response.read()
        except (TimeoutError, aiohttp.ClientError) as error:
            raise self.no_answer(error) from error
        finally:
            if is_write:
                self._after_write(request.path, code)
        # A webhook's warning about a Secret might quote it.
        if "Warning" in response.headers and "/secrets" not in request.path:
            for warning in response.headers.getall("Warning"):
                warn_once(f"The API server warns: {warning.removeprefix('299 - ')}")
        if response.ok:
            return response
        refusal = without_long_values(ApiError.from_response(code, answer))
        seconds = response.headers.get("Retry-After", "")
        if is_server_wide(refusal) and (code == 429 or seconds.isdecimal()):
            self._throttle.pause(float(seconds) if seconds.isdecimal() else 1)
        if is_anonymous(refusal):
            raise ApiError(401, "Unauthorized")
        raise refusal

    def no_answer(self, error: TimeoutError | aiohttp.ClientError) -> ApiError:
        server = self.login.credentials.route
        if isinstance(error, TimeoutError):
            self.login.abandon_connections()  # If one has frozen, the others probably have too.
            return ApiError(0, f"{server} did not answer in time")
        return ApiError(0, f"Cannot reach {server}: {_cause(error)}")


def _cause(error: aiohttp.ClientError) -> str:
    """aiohttp's own text has memory addresses in it, which would make one fault look like many."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientSSLError | aiohttp.ClientConnectorDNSError):
        return str(error.os_error)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answers {error.status}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return "the connection was lost"


def decode(data: bytes | bytearray | msgspec.Raw, type: Any) -> Any:
    """The server stores JSON that is nested deeper than Python can read. It must stop no list."""
    try:
        return msgspec.json.decode(data, type=type)
    except RecursionError:
        return msgspec.json.decode(cut_short(bytes(data)), type=type)


def cut_short(data: bytes) -> bytes:
    """With null in place of all that is too deep."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == DEEPEST:
                kept += [data[start : token.start()], b"null"]
        elif token[0] in b"]}":
            if depth == DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, data[start:]])
