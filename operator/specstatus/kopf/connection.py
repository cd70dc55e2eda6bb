"""Requests with the credentials of kopf's login handlers. kopf does not lend out its session."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import aiohttp
import kopf
import msgspec

from specstatus import Json
from specstatus.errors import ApiError
from specstatus.kopf.calling import call

Credentials = kopf.ConnectionInfo | kopf.AiohttpSession

# The server takes the name of the field manager from it.
_USER_AGENT = "specstatus-kopf"
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)


class Connection:
    def __init__(self, login: Callable[..., Any] | None) -> None:
        # With none given, kopf's own order. pykube's gives nothing if it is not installed.
        self._logins = [login] if login else [kopf.login_via_pykube, kopf.login_via_client]
        self._arguments: dict[str, Any] = {}
        self._lock = asyncio.Lock()
        self._credentials: Credentials | None = None
        self._session: aiohttp.ClientSession | None = None

    def open(self, login_arguments: dict[str, Any]) -> None:
        """The login itself waits for the first request, so that it cannot fail kopf's start."""
        self._arguments = login_arguments
        self._lock = asyncio.Lock()

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        self._credentials = self._session = None

    async def request(self, method: str, path: str, patch: Json | None = None) -> Json:
        credentials, session = await self._log_in()
        try:
            async with session.request(
                method,
                credentials.server.rstrip("/") + path,
                data=None if patch is None else msgspec.json.encode(patch),
                headers={"Content-Type": "application/merge-patch+json", "User-Agent": _USER_AGENT},
                timeout=_TIMEOUT,
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"Cannot reach {credentials.server}: {error!r}") from error
        if response.status == 401 and credentials is self._credentials:
            # As kopf does: read the credentials again, and try the next way first.
            self._credentials = None
            self._logins = [*self._logins[1:], self._logins[0]]
        if response.status >= 400:
            raise ApiError.from_response(response.status, answer)
        return msgspec.json.decode(answer, type=Json)

    async def _log_in(self) -> tuple[Credentials, aiohttp.ClientSession]:
        async with self._lock:
            credentials, session = self._credentials, self._session
            if credentials and session and not session.closed and not _has_expired(credentials):
                return credentials, session
            self._credentials = credentials = await self._first_credentials()
            self._session = _session_for(credentials)
            if session and session is not self._session:
                await session.close()
            return credentials, self._session

    async def _first_credentials(self) -> Credentials:
        problem = "The login function returned no credentials."
        for login in self._logins:
            try:
                credentials = await call(login, self._arguments)
            except Exception as error:
                problem = f"The login failed: {error!r}."
            else:
                if isinstance(credentials, Credentials):
                    return credentials
        raise ApiError(401, problem)


def _has_expired(credentials: Credentials) -> bool:
    if not (end := credentials.expiration):
        return False
    return end.replace(tzinfo=end.tzinfo or UTC) <= datetime.now(UTC)


def _session_for(credentials: Credentials) -> aiohttp.ClientSession:
    if isinstance(credentials, kopf.AiohttpSession):
        return credentials.aiohttp_session
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=credentials.as_ssl_context()),
        headers=credentials.as_http_headers(),
        proxy=credentials.proxy_url,
        trust_env=credentials.trust_env,
    )
