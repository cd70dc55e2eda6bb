"""The API server's own record of requests. Unlike a resourceVersion, it shows no-op writes."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from specstatus.resources import Json, Kind


def policy(*with_bodies: Kind) -> Json:
    """Log every request, and the bodies of only the writes to these kinds and to their status."""
    body_rules = [
        {
            "level": "RequestResponse",
            "verbs": ["create", "update", "patch"],
            "resources": [
                {"group": kind.group, "resources": [kind.plural, f"{kind.plural}/status"]}
            ],
            "omitManagedFields": True,
        }
        for kind in with_bodies
    ]
    return {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            *body_rules,
            {"level": "Metadata"},
        ],
    }


@dataclass(frozen=True)
class Request:
    """One request that the API server has seen.

    Attributes:
        user: The name of the user or the ServiceAccount.
        agent: The client's User-Agent.
        verb: As in RBAC, such as "get", "watch" or "patch".
        resource: The plural with any subresource, as in `foos/status`. It is empty for discovery.
        namespace: It is empty if the request names none.
        name: It is empty if the request names none.
        code: The HTTP status of the answer.
        uri: The path and the query.
        received: The time at which it arrived, in RFC 3339.
        body: What was sent, after `Sandbox.audit_bodies_of`. A JSON patch is a list.
        response: What was answered, after `Sandbox.audit_bodies_of`.
    """

    user: str
    agent: str
    verb: str
    resource: str
    namespace: str
    name: str
    code: int
    uri: str
    received: str
    body: Json | list[Json] | None = field(default=None, compare=False, repr=False)
    response: Json | None = field(default=None, compare=False, repr=False)

    @property
    def is_write(self) -> bool:
        """Whether it is a create, an update, a patch or a deletion."""
        return self.verb in ("create", "update", "patch", "delete", "deletecollection")


class AuditLog:
    """The API server's own record of requests. It also shows writes that changed nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._marked_at: dict[int, str] = {}

    def mark(self) -> int:
        """Return the present end of the log, to pass to `requests` later."""
        end = self._path.stat().st_size
        self._marked_at.setdefault(end, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}")
        return end

    def requests(self, since: int = 0) -> list[Request]:
        """Return the requests since a `mark`, or all, in the order in which they were logged."""
        with self._path.open("rb") as log:
            if since:  # A mark may fall inside a line that was being written.
                log.seek(since - 1)
                log.readline()
            logged = [_parse(line) for line in log if line.endswith(b"\n")]
        # A write is logged when it ends, which can be after the caller has seen its effect.
        marked_at = self._marked_at.get(since, "")
        return [entry for entry in logged if not entry.is_write or entry.received >= marked_at]


def _parse(line: bytes) -> Request:
    entry = json.loads(line)
    target = entry.get("objectRef", {})
    return Request(
        user=entry["user"].get("username", ""),
        agent=entry.get("userAgent", ""),
        verb=entry["verb"],
        resource="/".join(target[part] for part in ("resource", "subresource") if part in target),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=entry.get("responseStatus", {}).get("code", 0),
        uri=entry["requestURI"],
        received=entry["requestReceivedTimestamp"],
        body=entry.get("requestObject"),
        response=entry.get("responseObject"),
    )
