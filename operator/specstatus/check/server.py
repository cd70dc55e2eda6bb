"""What probe and audit ask of an API server: a connection, its kinds, lists and watches."""

import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec

from specstatus.access import CredentialsError, load_credentials
from specstatus.check.options import NothingJudged, say
from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.names import DNS_LABEL
from specstatus.resources import Json, Kind
from specstatus.terminal import shorten

_FIRST_PAGE, _LARGEST_PAGE, _PAGE_BYTES = 20, 500, 4_000_000
# The server quotes the whole object in some refusals.
_QUOTED_OBJECT = re.compile(r'Invalid value: "?(\{|map\[).*[}\]]"?: ', re.DOTALL)


@dataclass(frozen=True)
class Served:
    """A kind that can be listed."""

    kind: Kind
    namespaced: bool
    names: frozenset[str]  # All that kubectl knows it by, in lower case and without its group.
    can_be_watched: bool


def connect(
    kubeconfig: str | None, context: str | None, namespace: str | None, all_namespaces: bool = False
) -> tuple[Client, str]:
    """A client, and the namespace, which defaults to the context's. It says where it goes."""
    try:
        credentials = load_credentials(kubeconfig, context)
    except CredentialsError as error:
        raise NothingJudged(str(error)) from error
    namespace = namespace or credentials.namespace
    where = "all namespaces" if all_namespaces else f"namespace {checked_namespace(namespace)}"
    say(f"Context {credentials.context or 'of this pod'} ({credentials.server}), {where}")
    return Client(credentials), namespace


def checked_namespace(name: str) -> str:
    """It goes into URLs."""
    if not re.fullmatch(DNS_LABEL, name):
        raise NothingJudged(f"{name!r} is not the name of a namespace.")
    return name


def discover(api: Client) -> tuple[list[Served], dict[str, ApiError]]:
    """Each kind in its group's most preferred version, and the versions that did not answer."""
    versions = ["v1"]
    for group in api.get("/apis")["groups"]:
        versions += [entry["groupVersion"] for entry in group["versions"]]
    failures: dict[str, ApiError] = {}

    def kinds_of(version: str) -> list[Served]:
        try:
            resources = api.get(Kind(version, "", "").api_path).get("resources") or []
        except ApiError as error:
            failures[version] = error
            return []
        return [
            _served(version, entry)
            for entry in resources
            if "/" not in entry["name"] and "list" in (entry.get("verbs") or ())
        ]

    found: dict[str, Served] = {}
    with ThreadPoolExecutor(8) as pool:
        for kinds in pool.map(kinds_of, versions):
            for served in kinds:
                found.setdefault(served.kind.qualified, served)
    return list(found.values()), failures


def _served(version: str, entry: Json) -> Served:
    names = [entry["name"], entry["kind"], entry.get("singularName") or entry["kind"]]
    names += [*entry.get("shortNames", ()), *entry.get("categories", ())]
    return Served(
        Kind(version, entry["kind"], entry["name"]),
        entry["namespaced"],
        frozenset(map(str.lower, names)),
        "watch" in entry["verbs"],
    )


def list_objects(api: Client, path: str, **query: str) -> Iterator[Json]:
    """Holds one page at a time, and asks for fewer objects where they are large."""
    limit = _FIRST_PAGE
    while True:
        page = api.get(path, limit=limit, **query)
        items = page.get("items") or []
        yield from items
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token
        fitting = _PAGE_BYTES * len(items) // len(msgspec.json.encode(items))
        limit = max(1, min(_LARGEST_PAGE, fitting)) if items else limit


def brief(error: ApiError) -> str:
    return shorten(_QUOTED_OBJECT.sub("", str(error)), 260)


def follow(
    api: Client, path: str, start: str, closed: threading.Event, **query: str
) -> Iterator[tuple[str, Json]]:
    """A watch that outlasts faults. Where events were missed, each object comes as RELISTED."""
    since: str | None = start
    while not closed.is_set():
        try:
            if since is None:
                listed = api.get(path, **query)
                since = str(listed["metadata"]["resourceVersion"])
                yield from (("RELISTED", body) for body in listed["items"])
            for event in api.watch(path, since, 20, **query):
                since = event["object"]["metadata"]["resourceVersion"]
                yield event["type"], event["object"]
        except ApiError as error:
            if error.code == 410:
                since = None
            elif not error.transient:
                raise
            closed.wait(0.5)
