"""An editor for `kubectl edit` that needs no person: it merges $EDIT into the buffer."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import yaml

from specstatus.plain_json import merged


def editing(patch: dict[str, Any]) -> dict[str, str]:
    """The environment in which `kubectl edit` makes this change."""
    return {
        "KUBE_EDITOR": '"$EDIT_PYTHON" "$EDIT_SCRIPT"',
        "SHELL": "/bin/sh",
        "EDIT_PYTHON": sys.executable,
        "EDIT_SCRIPT": __file__,
        "EDIT": json.dumps(patch),
    }


if __name__ == "__main__":
    buffer = Path(sys.argv[1])
    if copy := os.environ.get("EDIT_COPY"):
        Path(copy).write_bytes(buffer.read_bytes())
    document = yaml.safe_load(buffer.read_bytes())
    edited = merged(document, json.loads(os.environ["EDIT"]))
    # kubectl opens the editor again after a refusal. An untouched buffer makes it give up.
    if edited != document:
        buffer.write_text(yaml.safe_dump(edited))
