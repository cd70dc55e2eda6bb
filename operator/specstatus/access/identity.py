"""Who we are to the server: a kubeconfig's user, in client-go's order of precedence."""

import base64
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from specstatus.access.kubeconfig import Cluster, User
from specstatus.access.oidc import id_token
from specstatus.access.plugin import run_plugin
from specstatus.access.tls import Pem, file_or_data


@dataclass(frozen=True, repr=False)
class Identity:
    authorization: str | None = None
    certificate: tuple[Pem, Pem] | None = None  # and its key
    expires_at: float | None = None


def authenticate(user: User, cluster: Cluster, authority: Pem | None, timeout: float) -> Identity:
    if user.exec is not None and user.auth_provider:
        raise ValueError("exec and auth-provider are both set")
    certificate, token = _certificate(user), _token(user)
    if user.username or user.password:
        if token:
            raise ValueError("a token and a username or password are both set")
        pair = base64.b64encode(f"{user.username}:{user.password}".encode())
        return Identity(f"Basic {pair.decode()}", certificate)
    expires_at = None
    if user.auth_provider and not token:
        token = id_token(user.auth_provider, timeout)
    elif user.exec is not None and not token and not certificate:
        issued = run_plugin(user.exec, cluster, authority, timeout)
        token = issued.token or ""
        if issued.client_certificate_data and issued.client_key_data:
            certificate = issued.client_certificate_data.encode(), issued.client_key_data.encode()
        if issued.expiration_timestamp:
            expires_at = issued.expiration_timestamp.timestamp()
    return Identity(f"Bearer {token.strip()}" if token else None, certificate, expires_at)


def impersonation(user: User) -> list[tuple[str, str]]:
    """The headers that make us act as somebody else. A name may repeat."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        return [("Impersonate-User", user.as_user), *headers]
    if headers:
        raise ValueError("as-uid, as-groups and as-user-extra need `as`")
    return []


def _token(user: User) -> str:
    """The file comes first, since it is the one that is rotated."""
    if not user.token_file:
        return user.token
    try:
        token = Path(user.token_file).read_text(encoding="utf-8").strip() or user.token
    except OSError:
        if not (token := user.token):
            raise
    if not token:
        raise ValueError(f"tokenFile {user.token_file} is empty")
    return token


def _certificate(user: User) -> tuple[Pem, Pem] | None:
    files = user.client_certificate, user.client_certificate_data
    if not (certificate := file_or_data("client-certificate", *files)):
        return None
    if not (key := file_or_data("client-key", user.client_key, user.client_key_data)):
        raise ValueError("client-certificate needs a client-key")
    return certificate, key
