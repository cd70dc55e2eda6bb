"""Log lines, as text or as JSON. Either way a record is one line, apart from a text traceback."""

import json
import logging
from datetime import UTC, datetime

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


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        subject = getattr(record, "subject", None)
        prefix = "{namespace}/{name} generation {generation}: ".format(**subject) if subject else ""
        line = f"{_time(record)} {record.levelname} {prefix}{printable(record.getMessage())}"
        traceback = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n  ".join([line, *map(printable, traceback)])


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "subject", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def configure_logging(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # kopf logs every retry. We see the same failures, and say each once, with what to do.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
