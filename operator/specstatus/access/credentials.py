"""Chooses between a kubeconfig and a pod's service account, and turns it into credentials."""

import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from specstatus.access.identity import Identity, authenticate, impersonation
from specstatus.access.kubeconfig import Cluster, Kubeconfig, User, find_files
from specstatus.access.proxy import find_proxy
from specstatus.access.tls import Tls, file_or_data
from specstatus.terminal import printable

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_MAX_AGE = 300  # A pod's token is replaced 12 minutes before it expires.
_LOGIN_TIMEOUT = 300  # A person may have to log in with a browser.
_RENEWAL_TIMEOUT = 30


class CredentialsError(Exception):
    """There is no usable kubeconfig or service account."""


@dataclass(frozen=True)
class Credentials:
    server: str
    namespace: str
    kubeconfig: str | None  # None for a pod's service account
    context: str | None
    headers: list[tuple[str, str]] = field(repr=False)  # Impersonate-Group may be repeated.
    server_name: str | None
    proxy: str | None = field(repr=False)  # It may hold a password.
    route: str  # For messages: the server, and the proxy on the way to it.
    renew_at: float  # By time.time(), which goes on while a laptop sleeps.
    _tls: Tls = field(repr=False)

    def tls_context(self) -> ssl.SSLContext:
        return self._tls.context()

    def reloaded(self) -> "Credentials":
        """Read the same context again, even if the user has since switched to another cluster."""
        fresh = _load(self.kubeconfig, self.context, _RENEWAL_TIMEOUT)
        # Our cached objects and resourceVersions would be wrong for another cluster.
        return fresh if fresh.server == self.server else self


def load_credentials(kubeconfig: str | None = None, context: str | None = None) -> Credentials:
    """Use the given file, else KUBECONFIG, else the pod's service account, else the default."""
    listed = kubeconfig or os.environ.get("KUBECONFIG")
    default = None if _in_pod() and not context else "~/.kube/config"
    try:
        return _load(listed or default, context, _LOGIN_TIMEOUT, must_exist=bool(kubeconfig))
    except CredentialsError as error:
        raise CredentialsError(f"{error} Set KUBECONFIG to use another file.") from error


def _load(
    kubeconfig: str | None, context: str | None, timeout: float, *, must_exist: bool = False
) -> Credentials:
    try:
        files = find_files(kubeconfig) if kubeconfig else []
        merged = Kubeconfig(files)
        context = context or merged.current_context or None
        # Like kubectl, a pod uses its own account if the kubeconfig chooses nothing.
        if not context and _in_pod() and (files or not must_exist):
            kubeconfig = None
            cluster, user, namespace = *_service_account(), ""
        elif not files:
            raise ValueError("there is no such file")
        else:
            cluster, user, namespace = merged.select(context)
        namespace = namespace or _default_namespace()
        return _build(cluster, user, namespace, kubeconfig, context, timeout)
    except (OSError, ValueError) as error:
        source = f"the kubeconfig {kubeconfig}" if kubeconfig else "the pod's service account"
        cause = " ".join(str(error).split()).rstrip(".")
        raise CredentialsError(printable(f"Cannot use {source}: {cause}.")) from error


def _build(
    cluster: Cluster,
    user: User,
    namespace: str,
    kubeconfig: str | None,
    context: str | None,
    timeout: float,
) -> Credentials:
    server = route = _server_url(cluster.server)
    proxy = None
    if found := find_proxy(server, cluster.proxy_url):
        proxy, setting = found
        route += f" through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]} ({setting})"
    headers = impersonation(user)
    identity, tls = Identity(), Tls()
    if server.startswith("https:"):  # kubectl sends no credentials without TLS.
        files = cluster.certificate_authority, cluster.certificate_authority_data
        authority = file_or_data("certificate-authority", *files)
        if authority and cluster.insecure_skip_tls_verify:
            raise ValueError("certificate-authority and insecure-skip-tls-verify are both set")
        identity = authenticate(user, cluster, authority, timeout)
        tls = Tls(authority, cluster.insecure_skip_tls_verify, identity.certificate)
        tls.context()  # A bad certificate fails here, not at the first request.
    if identity.authorization:
        headers.append(("Authorization", identity.authorization))
    for name, value in headers:
        if any(character < " " for character in value):
            raise ValueError(f"its {name} header would hold a control character")
    return Credentials(
        server=server,
        namespace=namespace,
        kubeconfig=kubeconfig,
        context=context,
        headers=headers,
        server_name=cluster.tls_server_name or None,
        proxy=proxy,
        route=route,
        renew_at=_renewal_time(identity.expires_at),
        _tls=tls,
    )


def _server_url(server: str) -> str:
    url = urlsplit(server if "://" in server else f"http://{server}")
    if "@" in url.netloc:
        raise ValueError("a user name in the cluster's server is not supported")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError(f"the cluster's server {server!r} is not a URL")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"


def _renewal_time(expires_at: float | None) -> float:
    """Early enough for a failed attempt to be repeated while the old token still works."""
    now = time.time()
    if expires_at is None:
        return now + _MAX_AGE
    return max(expires_at - 120, (now + expires_at) / 2, now + 1)


def _in_pod() -> bool:
    named = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(named) and os.path.isfile(_SERVICE_ACCOUNT / "token")  # noqa: PTH113 (never raises)


def _service_account() -> tuple[Cluster, User]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(_SERVICE_ACCOUNT / "ca.crt"))
    return cluster, User(token_file=str(_SERVICE_ACCOUNT / "token"))


def _default_namespace() -> str:
    """In a pod, kubectl takes the pod's namespace even with a kubeconfig."""
    if not _in_pod():
        return "default"
    file = _SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or file.read_text(encoding="utf-8").strip()
