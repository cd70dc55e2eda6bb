"""The credentials of the moment. Token files are rotated, and exec plugins' tokens expire."""

import asyncio
import threading
import time
from contextlib import suppress

from specstatus.access import Credentials, CredentialsError
from specstatus.controller.observe.logs import log

_RETRY_PAUSE = 10
# After this long a refused request stays refused, so that /readyz shows a plugin that hangs.
_LONGEST_WAIT = 5


class Login:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.tls = credentials.tls_context()
        self._loaded_at = time.monotonic()
        self._renew_at = credentials.renew_at
        self._failure = ""
        self._idle = asyncio.Event()
        self._idle.set()

    async def current(self) -> Credentials:
        """Never waits: a renewal starts while the old credentials are still valid."""
        if time.time() > self._renew_at:
            self._start_renewal()
        return self.credentials

    async def reload(self, *, if_older_than: float) -> None:
        """For when the server has refused the credentials."""
        if time.monotonic() - self._loaded_at > if_older_than:
            self._start_renewal()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                await self._idle.wait()

    def abandon_connections(self) -> None:
        """aiohttp pools connections by TLS context, so the old ones are left to expire."""
        with suppress(OSError):  # Its files may be in the middle of a rotation.
            self.tls = self.credentials.tls_context()

    def _start_renewal(self) -> None:
        if not self._idle.is_set():
            return
        self._idle.clear()
        loop, stale = asyncio.get_running_loop(), self.credentials

        def renew() -> None:
            outcome: Credentials | CredentialsError = stale
            try:
                outcome = stale.reloaded()
            except CredentialsError as error:
                outcome = error
            finally:
                with suppress(RuntimeError):  # The loop has closed meanwhile.
                    loop.call_soon_threadsafe(self._finish_renewal, outcome)

        # Not asyncio.to_thread, whose threads hold up the exit of the process.
        threading.Thread(target=renew, name="renew credentials", daemon=True).start()

    def _finish_renewal(self, outcome: Credentials | CredentialsError) -> None:
        self._idle.set()
        if isinstance(outcome, Credentials):
            self.credentials, self._failure = outcome, ""
            self.abandon_connections()
        elif str(outcome) != self._failure:
            self._failure = str(outcome)
            log.warning("%s Keeping the old credentials, and trying again.", outcome)
        self._loaded_at = time.monotonic()
        self._renew_at = max(self.credentials.renew_at, time.time() + _RETRY_PAUSE)
