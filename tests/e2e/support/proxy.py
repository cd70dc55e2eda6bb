"""A loopback proxy between the operator and the sandbox's real API server, for breaking things."""

import asyncio
import json
import ssl
import threading
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL


def everything(request):
    return True


def watches(plural=""):
    return lambda request: "watch" in request.query and request.path.endswith(plural)


def writes(part=""):
    return lambda request: request.method != "GET" and part in request.path


class Proxy:
    """Every fault lasts until `heal`."""

    def __init__(self, sandbox):
        self.upstream = sandbox.server
        self.refused = []  # the loop's time of each refusal
        self.held = 0
        self.open_watches = 0
        self.most_at_once = 0  # requests other than watches
        self.lag = 0
        self._open_requests = 0
        self._refusals = []
        self._holds = []
        self._stalled_watches = []
        self._hidden_group = self._watch_error = None
        self._connections = set()
        self._frozen = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._start(sandbox))

    def refuse(self, code, when=everything, retry_after=None):
        self._refusals.append((when, code, retry_after))

    def hold(self, when):
        """Requests wait here, unseen by the server. Those whose sender gives up are dropped."""
        self._holds.append(when)

    def release(self):
        """Ends only the holds."""
        self._holds = []

    def stall_watches(self, plural="", when=None):
        """Events wait here, and are then delivered late."""
        self._stalled_watches.append(when or watches(plural))

    def fail_watches(self, code):
        """New watches start, and then deliver an ERROR event."""
        self._watch_error = {"type": "ERROR", "object": {"kind": "Status", "code": code}}

    def hide_group(self, group):
        self._hidden_group = group

    def freeze(self):
        """The open connections go silent for good, as when a NAT forgets them. New ones work."""
        self._frozen |= self._connections.copy()

    def cut(self):
        for transport in self._connections.copy():
            self._loop.call_soon_threadsafe(transport.abort)

    def heal(self):
        self._refusals, self._holds, self._stalled_watches = [], [], []
        self._hidden_group, self._watch_error, self.lag = None, None, 0

    def close(self):
        self.cut()
        self._run(self._runner.cleanup())
        self._run(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, job):
        return asyncio.run_coroutine_threadsafe(job, self._loop).result()

    async def _start(self, sandbox):
        trust = ssl.create_default_context(cafile=sandbox.authority)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0), timeout=aiohttp.ClientTimeout()
        )
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(sandbox.certificate)
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=identity).start()
        self.server = f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _pause_while(self, check):
        while check():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def _handle(self, request):
        transport = request.transport
        self._connections.add(transport)
        body = await request.read()
        await self._pause_while(lambda: transport in self._frozen)
        if any(when(request) for when in self._holds):
            self.held += 1
            await self._pause_while(lambda: any(when(request) for when in self._holds))
        for when, code, retry_after in self._refusals:
            if when(request):
                self.refused.append(self._loop.time())
                headers = {"Retry-After": str(retry_after)} if retry_after else {}
                refusal = {"kind": "Status", "code": code, "message": f"The proxy says {code}"}
                return web.json_response(refusal, status=code, headers=headers)
        self.open_watches += "watch" in request.query
        self._open_requests += 1
        self.most_at_once = max(self.most_at_once, self._open_requests - self.open_watches)
        try:
            with suppress(aiohttp.ClientError, ConnectionError):
                return await self._forward(request, body, transport)
        finally:
            self.open_watches -= "watch" in request.query
            self._open_requests -= 1
        transport.abort()
        return web.Response(status=502)

    async def _forward(self, request, body, transport):
        names = ("Authorization", "Content-Type", "User-Agent", "Accept")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        url = URL(self.upstream + request.raw_path, encoded=True)
        async with self._session.request(
            request.method, url, data=body or None, headers=headers
        ) as answer:
            if request.path == "/apis" and self._hidden_group:
                listed = json.loads(await answer.read())
                groups = [g for g in listed["groups"] if g["name"] != self._hidden_group]
                return web.json_response(listed | {"groups": groups})
            response = web.StreamResponse(status=answer.status)
            response.content_type = answer.content_type
            await response.prepare(request)
            if self._watch_error and "watch" in request.query:
                await response.write(json.dumps(self._watch_error).encode() + b"\n")
            async for chunk in answer.content.iter_any():
                if "watch" in request.query:
                    await asyncio.sleep(self.lag)
                    await self._pause_while(lambda: any(s(request) for s in self._stalled_watches))
                await self._pause_while(lambda: transport in self._frozen)
                await response.write(chunk)
            await self._pause_while(lambda: transport in self._frozen)
            return response
