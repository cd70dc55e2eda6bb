"""Finds the CRDs in files, folders and standard input, and judges each."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from specstatus.check.files.documents import Unreadable, read_documents
from specstatus.check.lint.crd import is_crd, is_whole, judge_crd
from specstatus.check.lint.schema import Place
from specstatus.check.rules.catalog import Finding, NotJudged

SUFFIXES = (".yaml", ".yml", ".json")


@dataclass
class Linted:
    crds: int = 0
    findings: list[Finding] = field(default_factory=list)
    not_judged: list[NotJudged] = field(default_factory=list)


def lint(paths: Sequence[str]) -> Linted:
    result = Linted()
    files: dict[str, str] = {}
    for file in _files(paths):
        files.setdefault(os.path.realpath(file), file)
    for file in files.values():
        name = "<stdin>" if file == "-" else file
        try:
            documents = read_file(file)
        except Unreadable as error:
            result.findings.append(Finding("unreadable-file", name, str(error), name, error.line))
            continue
        findings = []
        for crd in filter(is_crd, objects(Place(documents, 1))):
            if not is_whole(crd):
                reason = "It lacks spec.names or spec.versions. Pipe in the built manifest."
                result.not_judged.append(NotJudged("all", f"{name}:{crd.line}", reason))
                continue
            result.crds += 1
            for verdict in judge_crd(crd, name):
                if isinstance(verdict, Finding):
                    findings.append(verdict)
                else:
                    result.not_judged.append(verdict)
        result.findings += sorted(findings, key=lambda finding: finding.line or 0)
    return result


def read_file(file: str) -> list[object]:
    try:
        if file == "-":
            return read_documents(sys.stdin.buffer)
        with Path(file).open("rb") as stream:
            return read_documents(stream, is_json=file.lower().endswith(".json"))
    except OSError as error:
        raise Unreadable(f"It cannot be read: {error.strerror}.") from error


def objects(documents: Place) -> Iterator[Place]:
    """Each object, also those in a List or a JSON array."""
    for value in documents.value:
        if isinstance(value, list):
            yield from objects(Place(value, documents.line))
        for entry in Place([value], documents.line).entries():
            items = entry["items"]
            if str(entry["kind"].value).endswith("List") and isinstance(items.value, list):
                yield from objects(items)
            else:
                yield entry


def _files(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            yield path
            continue
        closed: list[OSError] = []
        for folder, folders, names in os.walk(path, onerror=closed.append):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                    yield str(Path(folder, name))
        yield from (error.filename for error in closed)  # Reading them reports why.
