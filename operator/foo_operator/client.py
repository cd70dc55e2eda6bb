"""What the `kubernetes` client lacks for an operator. Copy this file unchanged.

It needs version 37 of that client. Objects are plain dicts, as kopf gives them.
"""

import json
import re
from functools import cache
from typing import Any
from urllib.parse import quote

import urllib3
import yaml
from kubernetes import config
from kubernetes.client import ApiClient, ApiException, Configuration

from specstatus import Json, Kind

MAX_CONNECTIONS = 32
# Longer than the 30 s for which the server may wait for a webhook, so that we get its answer.
TIMEOUT_SECONDS = 40


class Conflict(Exception):
    """The server refused a write, because the object has changed since we read it."""


class NotServed(Exception):
    """The server lacks a kind or a subresource."""


class _ApiClient(ApiClient):  # type: ignore[misc]
    def call_api(self, *request: Any, **_: Any) -> Any:
        # The client has no default timeout, so a silent connection would hold a thread for ever.
        response = super().call_api(*request, _request_timeout=TIMEOUT_SECONDS)
        # A webhook may refuse with the same code, but to read again would not help then.
        if response.status == 409 and b"admission webhook" not in response.read():
            raise Conflict
        return response


@cache
def connection() -> Any:
    """Log in as kopf does. The client's default configuration is left to other handlers."""
    configuration = Configuration()
    try:
        config.load_incluster_config(client_configuration=configuration)
    except config.ConfigException:
        config.load_kube_config(client_configuration=configuration)
    configuration.connection_pool_maxsize = MAX_CONNECTIONS
    return _ApiClient(configuration)


def proxy_url() -> str | None:
    """The proxy that the client has chosen, from the kubeconfig, HTTPS_PROXY and NO_PROXY."""
    proxy = connection().rest_client.pool_manager.proxy
    return str(proxy) if proxy else None


def read(kind: Kind, namespace: str, name: str) -> Json | None:
    """Return the object as the server has it now, or None if there is none."""
    return _find(kind.path(namespace, quote(name, safe="")))


def discover(kind: Kind, *, subresource: str = "") -> Json:
    """Return the server's description of a kind. Raises NotServed if it lacks what is asked for."""
    listed = _find(kind.api_path) or {"resources": []}
    resources = {resource["name"]: resource for resource in listed["resources"]}
    if kind.plural not in resources:
        raise NotServed(f"The server has no {kind.qualified} {kind.version}. Apply the CRD.")
    if subresource and f"{kind.plural}/{subresource}" not in resources:
        raise NotServed(f"{kind.qualified} has no {subresource} subresource. Apply the CRD again.")
    return dict(resources[kind.plural])


def apply(
    kind: Kind, metadata: Json, manifest: Json, field_manager: str, *, if_still: Json | None
) -> Json:
    """A server-side apply. It raises Conflict unless the object is as we saw it, or still absent.

    So it never takes over an object that somebody has created or orphaned since then. The
    manifest's own labels and annotations are kept.
    """
    if if_still:
        condition = {key: if_still["metadata"][key] for key in ("uid", "resourceVersion")}
    else:
        # With this, an apply only creates. So does a POST, but no apply could remove its fields.
        condition = {"resourceVersion": "1"}
    own = manifest.get("metadata", {})
    labels = own.get("labels", {}) | metadata["labels"]
    body = manifest | {"apiVersion": kind.api_version, "kind": kind.name}
    body["metadata"] = own | metadata | condition | {"labels": labels}
    return _request(
        "PATCH",
        kind.path(metadata["namespace"], quote(metadata["name"], safe="")),
        query_params={"fieldManager": field_manager, "force": True},
        header_params={"Content-Type": "application/apply-patch+yaml"},
        # The client would send JSON, but the server reads YAML and refuses JSON's escaped emoji.
        body=yaml.safe_dump(body, default_style='"'),
    )


def message_of(error: Exception) -> str:
    """The server's own words. The text of an ApiException has headers, which differ each time."""
    if not isinstance(error, ApiException):
        return str(error)
    try:
        return str(json.loads(error.body)["message"])
    except (KeyError, TypeError, ValueError):  # The answer comes from a proxy.
        return f"HTTP {error.status}: {error.reason}"


def is_transient(error: Exception) -> bool:
    """Whether the same request may succeed later, with nobody's help."""
    if not isinstance(error, ApiException):
        return isinstance(error, urllib3.exceptions.HTTPError)
    # The server gives a 403 while a namespace is deleted, and while an owner's CRD is very new.
    if re.search("is being terminated|cannot find RESTMapping", message_of(error)):
        return True
    return error.status in (0, 401, 404, 408, 429) or error.status >= 500


def is_denied(error: Exception) -> bool:
    """Whether the server refuses the operator's login, or says that it lacks a permission."""
    return bool(re.match(r'Unauthorized$|\S+ "\S+" is forbidden: User ', message_of(error)))


def _find(path: str) -> Json | None:
    try:
        return _request("GET", path)
    except ApiException as error:
        if error.status == 404:
            return None
        raise


def _request(method: str, path: str, **parts: Any) -> Json:
    """The client has a class for each API group, and CustomObjectsApi cannot reach the core one."""
    api = connection()
    request = api.param_serialize(method, path, auth_settings=["BearerToken"], **parts)
    response = api.call_api(*request)
    response.read()
    return dict(api.response_deserialize(response, {"2XX": "object"}).data)
