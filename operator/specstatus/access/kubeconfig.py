"""Kubeconfig files, found and merged by kubectl's rules.

The loaders of `kubernetes`, lightkube and kr8s each merge in another order or not at all, and none
of them impersonates. So they can act in another cluster than kubectl, or as somebody else.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import yaml
from msgspec import Struct, field

from specstatus.plain_json import without_nulls

T = TypeVar("T")


class Variable(Struct):
    name: str
    value: str = ""


class Plugin(Struct, rename="camel"):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class Provider(Struct):
    name: str = ""
    config: dict[str, str] = {}


class User(Struct, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    # A `Plugin`, but checked only when it is used: old entries must not spoil the whole file.
    exec: dict[str, Any] | None = None
    auth_provider: Provider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class Cluster(Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False  # We never ask for compression.
    extensions: list[dict[str, Any]] = []


class Context(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(Struct):
    name: str = ""
    cluster: Cluster = field(default_factory=Cluster)
    user: User = field(default_factory=User)
    context: Context = field(default_factory=Context)


class _File(Struct):
    api_version: Literal["v1", ""] = field(default="", name="apiVersion")
    kind: Literal["Config", ""] = ""
    current_context: str = field(default="", name="current-context")
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


class Kubeconfig:
    """Several files as one. The first to set the current context, or to use a name, wins."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.current_context = ""
        self._clusters: dict[str, Cluster] = {}
        self._users: dict[str, User] = {}
        self._contexts: dict[str, Context] = {}
        for path in reversed(files):
            try:
                file = _read(path)
            except (ValueError, msgspec.ValidationError) as error:
                raise ValueError(f"in {path}, {error}" if files[1:] else error) from error
            self.current_context = file.current_context or self.current_context
            self._clusters |= {entry.name: entry.cluster for entry in file.clusters}
            self._users |= {entry.name: entry.user for entry in file.users}
            self._contexts |= {entry.name: entry.context for entry in file.contexts}

    def select(self, name: str | None) -> tuple[Cluster, User, str]:
        """The cluster, user and namespace of a context."""
        if not name:
            raise ValueError("it has no current-context")
        context = _look_up(self._contexts, "context", name)
        cluster = _look_up(self._clusters, "cluster", context.cluster)
        user = _look_up(self._users, "user", context.user) if context.user else User()
        return cluster, user, context.namespace


def find_files(kubeconfig: str) -> list[Path]:
    """The files of a path, or of a list of paths, that exist."""
    listed = kubeconfig.split(os.pathsep)
    # kubectl takes ~ literally, so we expand it only where kubectl would find nothing.
    for paths in ([kubeconfig], listed, map(os.path.expanduser, listed)):
        if found := list(map(Path, filter(os.path.exists, paths))):
            return found
    return []


def _look_up(entries: dict[str, T], what: str, name: str) -> T:
    if name not in entries:
        raise ValueError(f"it has no {what} named {name!r}")
    return entries[name]


class _Loader(yaml.CSafeLoader):
    """Reads as kubectl does: its parser is a port of libyaml, and keeps a date as a string."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _read(path: Path) -> _File:
    try:
        document = next(yaml.load_all(path.read_bytes(), _Loader), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} is not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise ValueError("it is not text") from error
    file = msgspec.convert(without_nulls(document or {}), _File)
    for entries in (file.clusters, file.users, file.contexts):
        names = [entry.name for entry in entries]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the name {repeated[0]!r} is used twice")
        for entry in entries:
            _resolve_paths(entry.cluster, entry.user, path.absolute().parent)
    return file


def _resolve_paths(cluster: Cluster, user: User, folder: Path) -> None:
    def resolve(path: str) -> str:
        return path and str(folder / path)

    cluster.certificate_authority = resolve(cluster.certificate_authority)
    user.client_certificate = resolve(user.client_certificate)
    user.client_key = resolve(user.client_key)
    user.token_file = resolve(user.token_file)
    # A bare name is looked up in PATH.
    if user.exec and os.sep in (command := str(user.exec.get("command"))):
        user.exec["command"] = resolve(command)
