"""The credentials of the moment. Token files are rotated, and exec plugins' tokens expire."""

import asyncio
import time
from contextlib import suppress

from specstatus.access import Credentials, CredentialsError

# A pod's token is replaced 12 minutes before it ends.
_CREDENTIALS_MAX_AGE = 300


class Login:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.tls = credentials.tls_context()
        self.loaded_at = time.monotonic()
        self._lock = asyncio.Lock()

    async def current(self) -> Credentials:
        if time.monotonic() - self.loaded_at > _CREDENTIALS_MAX_AGE:
            await self.reload(if_older_than=_CREDENTIALS_MAX_AGE)
        return self.credentials

    async def reload(self, *, if_older_than: float) -> None:
        async with self._lock:
            if time.monotonic() - self.loaded_at > if_older_than:
                with suppress(CredentialsError):  # Half rewritten, perhaps. The 401 is reported.
                    self.credentials = await asyncio.to_thread(self.credentials.reloaded)
                    self.abandon_connections()
                self.loaded_at = time.monotonic()

    def abandon_connections(self) -> None:
        """aiohttp pools connections by TLS context, so the old ones are left to expire."""
        with suppress(OSError):  # Its files may be in the middle of a rotation.
            self.tls = self.credentials.tls_context()
