"""`make picture`: probes a faulty operator on the sandbox, and draws what the probe prints."""

import contextlib
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import yaml
from click.testing import CliRunner
from rich.console import Console
from rich.text import Text

from specstatus.check.probe.command import command as probe_command
from tests.check.widgets import free_form_crd, schema

ROOT = Path(__file__).parent.parent
PICTURE = ROOT / "docs/stale-ready.svg"
WIDTH = 100
ARGUMENTS = """\
widget.yaml --install crd.yaml --run 'kopf run -A widgets.py' \\
    --change '{"spec": {"colour": "red"}}' --ignore state-in-annotations \\
    --ignore foreign-condition-erased --ignore status-not-rebuilt"""
# rich's own template loads a font from the web.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
.{unique_id}-matrix {{ font-size: {char_height}px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">
{backgrounds}
{matrix}
</g>
</svg>
"""


def write_inputs(folder):
    crd = free_form_crd("example.com")
    del schema(crd, "status")["default"]  # It would fill in an observedGeneration.
    sample = {
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "widget"},
        "spec": {"colour": "blue"},
    }
    (folder / "crd.yaml").write_text(yaml.safe_dump(crd))
    (folder / "widget.yaml").write_text(yaml.safe_dump(sample))
    shutil.copy(ROOT / "tests/check/stale_ready_operator.py", folder / "widgets.py")


def probe():
    """The probe's standard output, with the colours that it has on a terminal."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "COLUMNS": str(WIDTH), "FORCE_COLOR": "1", "TERM": "xterm"}
    arguments = shlex.split(ARGUMENTS.replace("\\\n", ""))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(Path(folder))
        result = CliRunner().invoke(
            probe_command, arguments, env=env, color=True, catch_exceptions=False
        )
    if "error stale-ready" not in result.stdout:
        raise RuntimeError(f"The probe found no stale Ready:\n{result.output}")
    return result.stdout


def draw(output):
    console = Console(record=True, width=WIDTH, file=io.StringIO())
    console.print(Text(f"$ specstatus probe {ARGUMENTS}\n"))
    # The list of the rules that were not judged is long, and beside the point here.
    shortened = re.sub(r"Not judged:\n(  .*\n)+", "[...]\n", output)
    console.print(Text.from_ansi(shortened.rstrip()))
    return console.export_svg(title="", code_format=TEMPLATE, unique_id="probe")


if __name__ == "__main__":
    PICTURE.write_text(draw(probe()), encoding="utf-8")
