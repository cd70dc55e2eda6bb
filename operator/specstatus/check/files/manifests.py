"""Finds the objects in files, folders and standard input."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from specstatus.check.files.documents import Place, Template, Unreadable, read_documents
from specstatus.check.rules.catalog import Finding, Judgement, NotJudged

SUFFIXES = (".yaml", ".yml", ".json")


class Manifest(NamedTuple):
    file: str
    place: Place


def read_manifests(paths: Sequence[str]) -> Iterator[Manifest | Judgement]:
    """Each object, and a judgement for each file that cannot be read."""
    files: dict[str, str] = {}
    for file in _files(paths):
        files.setdefault(os.path.realpath(file), file)
    for file in files.values():
        name = "<stdin>" if file == "-" else file
        try:
            yield from (Manifest(name, place) for place in read_objects(file))
        except Template as error:
            yield NotJudged("all", name, str(error))
        except Unreadable as error:
            yield Finding("unreadable-file", name, str(error), name, error.line)


def read_objects(file: str) -> list[Place]:
    path = Path(file)
    try:
        if file == "-":
            documents = read_documents(sys.stdin.buffer)
        else:
            with path.open("rb") as stream:
                documents = read_documents(stream, path.suffix.lower() == ".json", _in_chart(path))
    except OSError as error:
        raise Unreadable(f"It cannot be read: {error.strerror}.") from error
    return list(_objects(Place(documents, 1)))


def _in_chart(path: Path) -> bool:
    return any(folder.name == "templates" for folder in path.absolute().parents)


def _objects(documents: Place) -> Iterator[Place]:
    """Each object, also those in a List or a JSON array."""
    for value in documents.value:
        if isinstance(value, list):
            yield from _objects(Place(value, documents.line))
        for entry in Place([value], documents.line).entries():
            items = entry["items"]
            if str(entry["kind"].value).endswith("List") and isinstance(items.value, list):
                yield from _objects(items)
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
