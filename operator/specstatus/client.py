"""A small blocking client that speaks plain JSON, for the sandbox, the checkers and tests."""

import json
import logging
import re
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import urllib3

from specstatus.access import Credentials, CredentialsError
from specstatus.errors import ApiError
from specstatus.resources import Json
from specstatus.terminal import printable

_TIMEOUT = 30
_MAX_ATTEMPTS = 6
_MAX_RETRY_AFTER = 10
_RENEWAL_PAUSE = 10
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')

logger = logging.getLogger(__name__)


class Client:
    """A small blocking client that sends and returns plain JSON.

    Each method takes a URL path such as `/api/v1/pods`, which `Kind.path` can build. Further
    keywords become query parameters, as in `labelSelector="app=web"`. Each method raises `ApiError`
    if the server refuses the request or does not answer.
    """

    def __init__(self, credentials: Credentials, user_agent: str = "specstatus") -> None:
        self.credentials = credentials
        self._user_agent = user_agent
        self._pool = _connect(credentials)
        self._renew_at = credentials.renew_at
        self._renewing = threading.Lock()
        self._warned: set[str] = set()

    def get(self, path: str, **query: Any) -> Json:
        """Return the object or the list at `path`."""
        return self.request("GET", path, **query)

    def find(self, path: str) -> Json | None:
        """Like `get`, but return None if there is no such object."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def create(self, path: str, body: Json, **query: Any) -> Json:
        """Create `body` in the list at `path`, and return the object as it is stored."""
        return self.request("POST", path, body, **query)

    def merge(self, path: str, patch: Json, **query: Any) -> Json:
        """Send a JSON merge patch to the object at `path`, and return it as it is stored."""
        return self.request("PATCH", path, patch, "application/merge-patch+json", **query)

    def delete(self, path: str, **query: Any) -> Json:
        """Delete what is at `path`, and return the server's answer. It does not wait."""
        return self.request("DELETE", path, **query)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        **query: Any,
    ) -> Json:
        """Send any other request, such as a PUT or a server-side apply, and return the answer.

        `body` is sent as JSON. For a PATCH, `content_type` chooses the type of patch.
        """
        response = self._open(method, path, query, body, content_type)
        answer: Json = json.loads(response.data)
        return answer

    def watch(self, path: str, since: str, seconds: int = 20, **query: Any) -> Iterator[Json]:
        """Yield the events of a list, each as a dict with `type` and `object`.

        They are those after the resourceVersion `since`. The server ends the watch after `seconds`.
        """
        query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": seconds, **query}
        response = self._open("GET", path, query, streaming_for=seconds)
        try:
            unfinished = b""
            for chunk in response.stream(None):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"The watch of {path} broke: {error}") from error
        finally:
            response.close()

    def _open(
        self,
        method: str,
        path: str,
        query: dict[str, object],
        body: object = None,
        content_type: str = "application/json",
        streaming_for: int = 0,
    ) -> urllib3.BaseHTTPResponse:
        target = f"{path}?{urlencode(query)}"
        data = None if body is None else json.dumps(body).encode()
        if time.time() > self._renew_at:
            self._renew(self.credentials)
        may_renew = True
        for attempts_left in reversed(range(_MAX_ATTEMPTS)):
            used = self.credentials
            response = self._send(method, target, data, content_type, streaming_for)
            self._log_warnings(response)
            if response.status < 400:
                return response
            refusal = ApiError.from_response(response.status, response.data)
            pause = response.headers.get("Retry-After", "")
            if response.status == 401 and may_renew:
                may_renew = False
                if failure := self._renew(used):
                    raise ApiError(401, f"{refusal}. {failure}") from failure
            # The server also asks for this while it reloads a CRD that has just changed.
            elif (response.status == 429 or response.status >= 500) and pause.isdecimal():
                time.sleep(min(int(pause), _MAX_RETRY_AFTER) if attempts_left else 0)
            else:
                break
        raise refusal

    def _send(
        self, method: str, target: str, data: bytes | None, content_type: str, streaming_for: int
    ) -> urllib3.BaseHTTPResponse:
        credentials = self.credentials
        headers = urllib3.HTTPHeaderDict({"User-Agent": self._user_agent})
        headers["Content-Type"] = content_type
        for name, value in credentials.headers:
            headers.add(name, value.encode().decode("latin-1"))  # So that it is sent as UTF-8.
        server = urlsplit(credentials.server)
        forwarded = credentials.proxy and server.scheme == "http"  # https uses a tunnel.
        try:
            return self._pool.urlopen(
                method,
                (credentials.server if forwarded else server.path) + target,
                body=data,
                headers=headers,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(connect=5, read=_TIMEOUT + streaming_for),
                preload_content=not streaming_for,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "original_error", error)
            raise ApiError(0, f"Cannot reach {credentials.route}: {cause}") from error

    def _renew(self, stale: Credentials) -> CredentialsError | None:
        """On a failure the old credentials stay, since they may still be valid."""
        with self._renewing:
            if self.credentials is not stale:  # Another thread was first.
                return None
            try:
                fresh = stale.reloaded()
                self._pool, self.credentials = _connect(fresh), fresh
            except CredentialsError as error:
                return error
            finally:
                self._renew_at = max(self.credentials.renew_at, time.time() + _RENEWAL_PAUSE)
        return None

    def _log_warnings(self, response: urllib3.BaseHTTPResponse) -> None:
        header = response.headers.get("Warning", "").encode("latin-1").decode(errors="replace")
        for quoted in _WARNING.findall(header):
            if quoted not in self._warned:
                self._warned.add(quoted)
                text = re.sub(r"\\(.)", r"\1", quoted)
                logger.warning("The API server warns: %s", printable(text))


def _connect(credentials: Credentials) -> urllib3.HTTPConnectionPool:
    """We use the pool directly, because a ProxyManager would join repeated headers into one."""
    tls = credentials.tls_context()
    options: dict[str, Any] = {
        "ssl_context": tls,
        "cert_reqs": tls.verify_mode,
        "server_hostname": credentials.server_name,
        "maxsize": 16,
        "retries": False,
    }
    if not credentials.proxy:
        return urllib3.PoolManager(**options).connection_from_url(credentials.server)
    proxy = urlsplit(credentials.proxy)
    login = proxy.username and unquote(f"{proxy.username}:{proxy.password or ''}", "latin-1")
    manager = urllib3.ProxyManager(
        credentials.proxy,
        proxy_headers=urllib3.make_headers(proxy_basic_auth=login or None),
        proxy_ssl_context=tls,  # kubectl also checks an https proxy against the cluster's CA.
        **options,
    )
    return manager.connection_from_url(credentials.server)
