"""What one process serves, as its flags say."""

import re
from dataclasses import dataclass, field

from specstatus.controller.watch.selector import Selector
from specstatus.names import DNS_LABEL, DNS_NAME


@dataclass(frozen=True)
class Options:
    namespaces: tuple[str, ...] = ()  # Empty for all.
    selector: Selector = field(default_factory=Selector)
    leader_elect: bool = False
    lease_namespace: str | None = None
    lease_name: str | None = None
    listen: tuple[str, int] | None = None


def parse_namespace(text: str) -> str:
    if not re.fullmatch(DNS_LABEL, text):
        raise ValueError(f"{text!r} is no namespace. Give one name: lower case, digits and '-'.")
    return text


def parse_lease_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(DNS_NAME, text):
        raise ValueError(f"{text!r} is no Lease name. Use lower case, digits, '-' and '.'.")
    return text


def parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT. Write 127.0.0.1:8080, or :8080 for any host.")
    return match[1], int(match[2])
