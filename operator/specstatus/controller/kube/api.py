"""Requests to the API server: always with a timeout, and with credentials that stay current."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping

import aiohttp
import msgspec

from specstatus.controller.kube.login import Login
from specstatus.controller.settings import Timing
from specstatus.errors import ApiError
from specstatus.resources import Json


class Api:
    def __init__(
        self,
        login: Login,
        agent: str,
        timing: Timing,
        *,
        pooled: bool = True,
        before_write: Callable[[], None] = lambda: None,
        after_write: Callable[[str, int], None] = lambda path, code: None,
    ) -> None:
        self.login = login
        self._timing = timing
        self._before_write = before_write
        self._after_write = after_write
        self._quiet_until = 0.0
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=not pooled),
            # gzip costs both ends more time than it saves inside a cluster.
            headers={"User-Agent": agent, "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
        content_type: str = "application/json",
    ) -> Json:
        response = await self.send(method, path, query, body, content_type)
        try:
            return msgspec.json.decode(await response.read(), type=Json)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"{response.url.origin()} does not answer in JSON") from error

    async def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
        content_type: str = "application/json",
        *,
        streaming: bool = False,
    ) -> aiohttp.ClientResponse:
        """Return a successful response, already read unless `streaming`, or raise ApiError."""
        data = None if body is None else msgspec.json.encode(body)
        try:
            return await self._attempt(method, path, query, data, content_type, streaming)
        except ApiError as error:
            if error.code != 401:
                raise
        await self.login.reload(if_older_than=1)
        return await self._attempt(method, path, query, data, content_type, streaming)

    async def _attempt(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        data: bytes | None,
        content_type: str,
        streaming: bool,
    ) -> aiohttp.ClientResponse:
        while (quiet := self._quiet_until - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(quiet)
        timing, credentials, code = self._timing, await self.login.current(), 0
        if method != "GET":
            self._before_write()
        try:
            async with asyncio.timeout(timing.connect if streaming else timing.request):
                response = await self._session.request(
                    method,
                    credentials.server + path,
                    params=query,
                    data=data,
                    headers=[*credentials.all_headers(), ("Content-Type", content_type)],
                    ssl=self.login.tls,
                    server_hostname=credentials.server_name,
                    proxy=credentials.proxy,
                    timeout=aiohttp.ClientTimeout(
                        total=timing.watch + timing.connect if streaming else None,
                        sock_connect=timing.connect,
                    ),
                )
                code = response.status
                answer = b"" if streaming and response.ok else await response.read()
        except TimeoutError as error:
            self.login.abandon_connections()  # Where one has frozen, so have its neighbours.
            raise ApiError(0, f"{credentials.route} did not answer in time") from error
        except aiohttp.ClientError as error:
            raise ApiError(0, f"Cannot reach {credentials.route}: {_cause(error)}") from error
        finally:
            if method != "GET":
                self._after_write(path, code)
        if response.ok:
            return response
        if code == 429 and (seconds := response.headers.get("Retry-After", "")).isdecimal():
            self._quiet_until = max(self._quiet_until, time.monotonic() + int(seconds))
        refusal = ApiError.from_response(code, answer)
        # The kubeconfig has no credentials, and granting permissions would be the wrong advice.
        if code == 403 and 'User "system:anonymous"' in refusal.message:
            raise ApiError(401, "Unauthorized")
        raise refusal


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
