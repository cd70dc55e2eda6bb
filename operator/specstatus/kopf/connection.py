"""Requests with the credentials of kopf's login handlers. kopf does not share its session."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import aiohttp
import kopf
import msgspec
from kopf._cogs.clients.auth import APIContext

from specstatus import Json
from specstatus.errors import ApiError, is_anonymous
from specstatus.kopf.callbacks import call
from specstatus.kopf.field_owners import OUR_MANAGER

if TYPE_CHECKING or hasattr(kopf, "AiohttpSession"):
    Credentials = kopf.ConnectionInfo | kopf.AiohttpSession
else:
    Credentials = kopf.ConnectionInfo

# kopf's own order. Each gives nothing if its library or its file is absent.
_KOPFS_LOGINS = (
    "login_via_pykube",
    "login_via_client",
    "login_via_async_client",  # from kopf 1.41
    "login_with_service_account",
    "login_with_kubeconfig",
)
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)


class Connection:
    def __init__(self, login: Callable[..., Any] | None) -> None:
        fallbacks = [getattr(kopf, name) for name in _KOPFS_LOGINS if hasattr(kopf, name)]
        self._logins = [login] if login else fallbacks
        self._arguments: dict[str, Any] = {}
        self._lock = asyncio.Lock()
        self._credentials: Credentials | None = None
        self._context: APIContext | None = None  # A session with the TLS settings of kopf's own.

    def open(self, login_arguments: dict[str, Any]) -> None:
        """The login itself waits for the first request, so that it cannot fail kopf's start."""
        self._arguments = login_arguments
        self._lock = asyncio.Lock()

    async def close(self) -> None:
        if self._context:
            await self._context.close()
        self._credentials = self._context = None

    async def request(self, method: str, path: str, patch: Json | None = None) -> Json:
        """Tokens are rotated, so a 401 counts only if new credentials get one too."""
        credentials, session = await self._log_in()
        try:
            return await _send(session, method, credentials.server, path, patch)
        except ApiError as error:
            # If another request has logged in again meanwhile, it has closed this session.
            if credentials is self._credentials:
                if error.code != 401:
                    raise
                self._credentials = None
        credentials, session = await self._log_in()
        return await _send(session, method, credentials.server, path, patch)

    async def _log_in(self) -> tuple[Credentials, aiohttp.ClientSession]:
        async with self._lock:
            credentials, old = self._credentials, self._context
            if credentials and old and not old.session.closed and not _has_expired(credentials):
                return credentials, old.session
            self._credentials = None
            refusal = ApiError(401, "The login function returned no credentials.")
            for login in self._logins:
                try:
                    if accepted := await self._try(login):
                        # Another way may lead to another host, so we never leave one that works.
                        self._logins, self._credentials = [login], accepted[0]
                        return accepted
                except ApiError as error:
                    if error.code != 401:
                        raise
                    refusal = error
            raise refusal

    async def _try(
        self, login: Callable[..., Any]
    ) -> tuple[Credentials, aiohttp.ClientSession] | None:
        """None if this way gives no credentials. Raises if the server does not accept them."""
        try:
            credentials = await call(login, self._arguments)
        except Exception as error:
            raise ApiError(401, f"The login failed: {error!r}.") from error
        if not isinstance(credentials, Credentials):
            return None
        old, self._context = self._context, APIContext(credentials)
        if old and old.session is not self._context.session:
            await old.close()
        await _send(self._context.session, "GET", credentials.server, "/api", None)
        return credentials, self._context.session


async def _send(
    session: aiohttp.ClientSession, method: str, server: str, path: str, patch: Json | None
) -> Json:
    content_type = "application/json" if patch is None else "application/merge-patch+json"
    try:
        async with session.request(
            method,
            server.rstrip("/") + path,
            data=None if patch is None else msgspec.json.encode(patch),
            headers={"Content-Type": content_type, "User-Agent": OUR_MANAGER},
            timeout=_TIMEOUT,
        ) as response:
            answer = await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ApiError(0, f"Cannot reach {server}: {error!r}") from error
    if response.ok:
        return msgspec.json.decode(answer, type=Json)
    refusal = ApiError.from_response(response.status, answer)
    if is_anonymous(refusal):  # A token file is empty for a moment while it is rewritten.
        refusal.code = 401
    raise refusal


def _has_expired(credentials: Credentials) -> bool:
    if not (end := credentials.expiration):
        return False
    return end.replace(tzinfo=end.tzinfo or UTC) <= datetime.now(UTC)
