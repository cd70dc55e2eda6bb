"""The `oidc` auth-provider, the only one that kubectl still has built in."""

import base64
import json
import time
from typing import Any
from urllib.parse import quote_plus, urlencode

from specstatus.access.kubeconfig import Provider
from specstatus.access.tls import Tls, file_or_data

_AUTHORITY = "idp-certificate-authority"


def id_token(provider: Provider, timeout: float) -> str:
    """The stored token, or a new one if that has expired. The kubeconfig is never written."""
    if provider.name != "oidc":
        raise ValueError(f"auth-provider {provider.name} is not supported; use an exec plugin")
    config = provider.config
    if (token := config.get("id-token")) and _expiry(token) > time.time() + 10:
        return token
    if missing := {"idp-issuer-url", "client-id", "refresh-token"} - config.keys():
        raise ValueError(f"auth-provider oidc has no valid id-token, and no {min(missing)}")
    try:
        return _refresh(config, timeout)
    except (OSError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{config['idp-issuer-url']} gave no new id-token: {error}") from error


def _expiry(token: str) -> float:
    try:
        _, claims, _ = token.split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError("the id-token of auth-provider oidc is not a JWT") from error


def _refresh(config: dict[str, str], timeout: float) -> str:
    from urllib.request import Request, urlopen  # Slow to import, and seldom needed.

    data = config.get(f"{_AUTHORITY}-data", "")
    tls = Tls(file_or_data(_AUTHORITY, "" if data else config.get(_AUTHORITY, ""), data)).context()

    def ask(request: Request) -> Any:
        with urlopen(request, timeout=timeout, context=tls) as answer:
            return json.load(answer)

    issuer = ask(
        Request(f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration")
    )
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    headers = {}
    if secret := config.get("client-secret"):
        client = f"{quote_plus(config['client-id'])}:{quote_plus(secret)}"
        headers["Authorization"] = f"Basic {base64.b64encode(client.encode()).decode()}"
    else:
        form["client_id"] = config["client-id"]
    return str(
        ask(Request(issuer["token_endpoint"], urlencode(form).encode(), headers))["id_token"]
    )
