"""Where the API server is and who we are to it, as the official client reads that."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from kubernetes import client, config

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class CredentialsError(Exception):
    """There is no usable kubeconfig or service account."""


@dataclass(frozen=True)
class Credentials:
    server: str
    namespace: str
    kubeconfig: str | None  # None for a pod's service account
    context: str | None
    headers: dict[str, str] = field(repr=False)
    _configuration: client.Configuration = field(repr=False)

    @property
    def server_name(self) -> str | None:
        return self._configuration.tls_server_name or None

    @property
    def proxy(self) -> str | None:
        return self._configuration.proxy or None

    def tls_context(self) -> ssl.SSLContext:
        settings = self._configuration
        context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        # Python 3.13 turns this on, and it refuses the authorities of many older clusters.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.verify_ssl:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
        return context

    def reloaded(self) -> "Credentials":
        """Read the same context again, even if the user has since switched to another cluster."""
        fresh = load_credentials(self.kubeconfig, self.context)
        # What we know of one cluster, resourceVersions above all, means nothing in another.
        return fresh if fresh.server == self.server else self


def load_credentials(kubeconfig: str | None = None, context: str | None = None) -> Credentials:
    """Use the given file, else KUBECONFIG, else the pod's service account, else the default."""
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    if not kubeconfig and "KUBERNETES_SERVICE_HOST" not in os.environ:
        kubeconfig = "~/.kube/config"
    settings = client.Configuration()
    try:
        if kubeconfig:
            contexts, current = config.list_kube_config_contexts(kubeconfig)
            context = context or current["name"]
            config.load_kube_config(kubeconfig, context, settings, persist_config=False)
            chosen = next(entry["context"] for entry in contexts if entry["name"] == context)
            namespace = chosen.get("namespace") or "default"
        else:
            config.load_incluster_config(settings)
            namespace = _POD_NAMESPACE.read_text().strip()
        token = settings.api_key.get("BearerToken")
        headers = {"Authorization": token.strip()} if token else {}
        credentials = Credentials(
            settings.host, namespace, kubeconfig or None, context, headers, settings
        )
        credentials.tls_context()
    # The loaders check little, so a malformed file can raise nearly anything.
    except Exception as error:
        source = f"the kubeconfig {kubeconfig}" if kubeconfig else "the pod's service account"
        cause = " ".join(str(error).split()).rstrip(".")
        raise CredentialsError(
            f"Cannot use {source}: {cause}. Set KUBECONFIG to a file that kubectl accepts."
        ) from error
    return credentials
