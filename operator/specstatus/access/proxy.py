"""Which proxy leads to a server. Python's rules for NO_PROXY are not Go's, which kubectl has."""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit


def find_proxy(server: str, proxy_url: str) -> tuple[str, str] | None:
    """The proxy's URL and the name of the setting that it comes from, or None to go directly."""
    setting = "proxy-url"
    if not proxy_url:
        url = urlsplit(server)
        setting = f"{url.scheme.upper()}_PROXY"
        proxy_url = _variable(setting)
        port = url.port or (443 if url.scheme == "https" else 80)
        if not proxy_url or _is_exempt(url.hostname or "", port):
            return None
        if "://" not in proxy_url:
            proxy_url = f"http://{proxy_url}"
    # No message repeats the URL, which may hold a password.
    try:
        proxy = urlsplit(proxy_url)
        valid = proxy.hostname and proxy.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(f"{setting} is not a URL such as http://proxy:3128")
    if proxy.scheme not in ("http", "https"):
        raise ValueError(f"{setting} is a {proxy.scheme} proxy; only http and https are supported")
    return proxy_url, setting


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_exempt(host: str, port: int) -> bool:
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    rules = (rule.strip() for rule in _variable("NO_PROXY").lower().split(","))
    return any(_matches(rule, host, port) for rule in rules if rule)


def _matches(rule: str, host: str, port: int) -> bool:
    if rule == "*":
        return True
    name = rule if _address(rule) else rule.removesuffix(f":{port}").strip("[]")
    if address := _address(host):
        with suppress(ValueError):
            return address in ip_network(name, strict=False)
        return False
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(text)
    return None
