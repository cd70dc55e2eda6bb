"""A small blocking client that speaks plain JSON, for the sandbox, the probe and tests."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import urllib3

from specstatus.access import Credentials
from specstatus.errors import ApiError
from specstatus.resources import Json

_TIMEOUT = 30
# As client-go: repeat what the server asks us to. It does so just after a CRD has changed.
_RETRIES = urllib3.Retry(
    total=10,
    connect=False,
    read=False,
    other=0,
    allowed_methods=None,
    raise_on_status=False,
    redirect=False,
)


class Client:
    """Every method takes a path such as /api/v1/pods, and query parameters as keywords."""

    def __init__(self, credentials: Credentials, user_agent: str = "specstatus") -> None:
        self.credentials = credentials
        self._headers = {"User-Agent": user_agent, **credentials.headers}
        options: dict[str, Any] = {
            "ssl_context": credentials.tls_context(),
            "server_hostname": credentials.server_name,
            "maxsize": 16,
            "retries": _RETRIES,
        }
        options["cert_reqs"] = options["ssl_context"].verify_mode
        self._pool = (
            urllib3.ProxyManager(credentials.proxy, **options)
            if credentials.proxy
            else urllib3.PoolManager(**options)
        )

    def get(self, path: str, **query: Any) -> Json:
        return self.request("GET", path, **query)

    def find(self, path: str) -> Json | None:
        """Like get, but None if there is no such object."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def create(self, path: str, body: Json, **query: Any) -> Json:
        return self.request("POST", path, body, **query)

    def merge(self, path: str, patch: Json, **query: Any) -> Json:
        return self.request("PATCH", path, patch, "application/merge-patch+json", **query)

    def delete(self, path: str, **query: Any) -> Json:
        return self.request("DELETE", path, **query)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        **query: Any,
    ) -> Json:
        response = self._open(method, path, query, body, content_type)
        answer: Json = json.loads(response.data)
        return answer

    def watch(self, path: str, since: str, seconds: int = 20, **query: Any) -> Iterator[Json]:
        """Yield the events after resourceVersion `since`, until the server ends the watch."""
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
        try:
            response = self._pool.request(
                method,
                f"{self.credentials.server}{path}?{urlencode(query)}",
                body=None if body is None else json.dumps(body).encode(),
                headers={**self._headers, "Content-Type": content_type},
                timeout=urllib3.Timeout(connect=5, read=_TIMEOUT + streaming_for),
                preload_content=not streaming_for,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"Cannot reach {self.credentials.server}: {error}") from error
        if response.status >= 400:
            raise ApiError.from_response(response.status, response.data)
        return response
