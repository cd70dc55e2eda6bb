"""Log lines, as text or as JSON. Either way a record is one line, apart from a text traceback."""

import logging
from datetime import UTC, datetime
from functools import lru_cache

from pythonjsonlogger.json import JsonFormatter

from specstatus.resources import Json, Kind, Metadata
from specstatus.terminal import printable

log = logging.getLogger("specstatus")


def about(kind: Kind, metadata: Metadata) -> Json:
    """The `extra` of a record that concerns one object."""
    subject = {
        "kind": kind.name,
        "namespace": metadata.namespace,
        "name": metadata.name,
        "generation": metadata.generation,
    }
    return {"subject": subject}


@lru_cache(maxsize=1000)
def warn_once(message: str) -> None:
    log.warning("%s", message)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = ""
        if subject := getattr(record, "subject", None):
            prefix = "{namespace}/{name} generation {generation}: ".format(**subject).lstrip("/")
        line = f"{_time(record)} {record.levelname} {prefix}{printable(record.getMessage())}"
        traceback = _traceback(record).splitlines()
        return "\n  ".join([line, *map(printable, traceback)])


class _Json(JsonFormatter):
    def add_fields(self, entry: Json, record: logging.LogRecord, _: Json) -> None:
        entry.update(time=_time(record), level=record.levelname.lower(), message=record.message)
        entry.update(getattr(record, "subject", {}))
        if traceback := _traceback(record):
            entry["traceback"] = traceback


def _traceback(record: logging.LogRecord) -> str:
    """A pass gives its own, with the values of Secrets taken out."""
    if record.exc_info:
        return logging.Formatter().formatException(record.exc_info)
    return getattr(record, "traceback", "")


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def configure_logging(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
