"""Audits the objects in a cluster, with discovery and lists alone."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from specstatus.check.audit.tally import Standing, Tally, as_warning
from specstatus.check.options import NothingJudged, say
from specstatus.check.report import count
from specstatus.check.rules.catalog import Judgement, NotJudged
from specstatus.check.rules.snapshot import MAY_BE_PROGRESS
from specstatus.check.server import Served, brief, discover, list_objects
from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.names import is_custom_group

_PROGRESS_EVERY = 2000  # objects


@dataclass(frozen=True)
class Scope:
    api: Client
    namespace: str | None  # None for all of them
    selector: str

    def look(self, served: Served) -> Tally:
        kind = served.kind
        tally = Tally(kind.name, kind.group)
        path = kind.path(self.namespace if served.namespaced else None)
        for body in list_objects(self.api, path, labelSelector=self.selector):
            tally.add(body)
            if tally.objects % _PROGRESS_EVERY == 0:
                say(f"  {tally.objects} objects so far")
        return tally


def audit_cluster(
    scope: Scope, names: Sequence[str], wait: float, ignored: Collection[str]
) -> tuple[list[Tally], list[Judgement]]:
    kinds, judgements = _choose_kinds(scope.api, names)
    first: dict[Served, Tally] = {}
    for number, served in enumerate(kinds, 1):
        say(f"Listing {served.kind.qualified} ({number} of {len(kinds)})")
        try:
            first[served] = scope.look(served)
        except ApiError as error:
            if error.code in (0, 400, 401):  # No server, a bad selector, or no login: all alike.
                raise NothingJudged(brief(error)) from error
            judgements.append(_unlisted(served, error))

    suspects = {served: _suspects(tally, ignored) for served, tally in first.items()}
    if total := sum(map(len, suspects.values())):
        say(f"Looking again in {wait:g} s at {count(total, 'object')} that may be in progress")
        time.sleep(wait)
    tallies = []
    for served, tally in first.items():
        is_confirmed = True
        try:
            tally = scope.look(served) if suspects[served] else tally
        except ApiError as error:
            say(f"Cannot list {served.kind.qualified} again: {brief(error)}")
            is_confirmed = False
        for finding, standing in tally.findings():
            if finding.rule not in MAY_BE_PROGRESS:
                judgements.append(finding)
            elif (finding.rule, standing) in suspects[served]:
                judgements.append(finding if is_confirmed else as_warning(finding))
        judgements += tally.not_judged()
        tallies.append(tally)
    return tallies, judgements


def _suspects(tally: Tally, ignored: Collection[str]) -> set[tuple[str, Standing]]:
    return {
        (finding.rule, standing)
        for finding, standing in tally.findings()
        if finding.rule in MAY_BE_PROGRESS and finding.rule not in ignored
    }


def _unlisted(served: Served, error: ApiError) -> NotJudged:
    reason = "Listing is forbidden." if error.code == 403 else f"Listing failed: {brief(error)}"
    return NotJudged("all", f"{served.kind.name}.{served.kind.group}".rstrip("."), reason)


def _choose_kinds(api: Client, names: Sequence[str]) -> tuple[list[Served], list[Judgement]]:
    try:
        known, failures = discover(api)
    except ApiError as error:
        raise NothingJudged(brief(error)) from error
    if not names:
        judgements: list[Judgement] = [
            NotJudged("all", version, f"Its kinds are unknown: {brief(error)}")
            for version, error in failures.items()
        ]
        # What cannot be watched is computed on request, as metrics are, and has no controller.
        custom = [one for one in known if is_custom_group(one.kind.group) and one.can_be_watched]
        return custom, judgements
    chosen: dict[Served, None] = {}
    for name in filter(None, ",".join(names).lower().split(",")):
        if not (matches := [served for served in known if _is_called(served, name)]):
            close = get_close_matches(name, {word for one in known for word in one.names}, 1)
            hint = "".join(f" Did you mean {word}?" for word in close)
            hint += "".join(f" {version} did not answer." for version in failures)
            raise NothingJudged(f"The server has no kind {name!r}.{hint}")
        chosen |= dict.fromkeys(matches)
    return list(chosen), []


def _is_called(served: Served, name: str) -> bool:
    """As kubectl takes it: foo, foos, foos.try.com or foos.v1.try.com."""
    word, _, group = name.partition(".")
    kind = served.kind
    return word in served.names and group in ("", kind.group, f"{kind.version}.{kind.group}")
