"""Judges each CRD in some files."""

from collections.abc import Sequence

from specstatus.check.files.manifests import Manifest, read_manifests
from specstatus.check.lint.crd import is_crd, is_whole, judge_crd
from specstatus.check.rules.catalog import Finding, NotJudged, Verdict


def lint(paths: Sequence[str]) -> tuple[int, list[Verdict]]:
    """How many CRDs were judged, and the verdicts."""
    crds = 0
    verdicts: list[Verdict] = []
    for entry in read_manifests(paths):
        if not isinstance(entry, Manifest):
            verdicts.append(entry)
        elif is_crd(entry.place) and is_whole(entry.place):
            crds += 1
            verdicts += sorted(judge_crd(entry.place, entry.file), key=_line)
        elif is_crd(entry.place):
            reason = "It lacks spec.names or spec.versions. Pipe in the built manifest."
            verdicts.append(NotJudged("all", f"{entry.file}:{entry.place.line}", reason))
    return crds, verdicts


def _line(verdict: Verdict) -> int:
    return verdict.line or 0 if isinstance(verdict, Finding) else 0
