"""The tour from start to end: the sandbox, the five traps, and the closing table."""

import shlex
import signal
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from foo_operator.demo.matrix import VERBS, try_write
from foo_operator.demo.stage import Stage
from foo_operator.demo.traps import TRAPS
from specstatus.errors import ApiError
from specstatus.sandbox import Sandbox, SandboxError

_COLUMNS = {
    ("main", "spec"): "spec to\nmain",
    ("main", "status"): "status to\nmain",
    ("status", "status"): "status to\n/status",
    ("status", "spec"): "spec to\n/status",
    ("scale", "spec"): "replicas\nto /scale",
}
_STYLES = {"stored": "green", "dropped": "bold red", "refused": "dim"}


def run_tour(manifests: Path, *, keep: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print("Starting a real etcd, kube-apiserver and kube-controller-manager on loopback.")
    console.print("Only the node is simulated: it marks pods Ready, and runs nothing.")
    try:
        with Sandbox() as sandbox:
            sandbox.install(*sorted(manifests.glob("*.yaml")))
            stage = Stage(sandbox, console, manifests / "foos.yaml")
            for trap in TRAPS:
                trap(stage)
            stage.stop_operator()
            _show_table(stage)
            if keep:
                _stay_up(stage)
    except (SandboxError, ApiError, TimeoutError) as error:
        raise click.ClickException(str(error)) from error


def _show_table(stage: Stage) -> None:
    stage.heading("Verb against endpoint, each cell tried just now")
    stage.sandbox.kubectl("create", "namespace", "table")
    table = Table("kubectl", *_COLUMNS.values(), box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for verb in VERBS:
        cells = []
        for endpoint, change in _COLUMNS:
            if verb == "scale" and endpoint != "scale":
                cells.append(Text("-", "dim"))
                continue
            # kubectl scale goes to /scale by itself, and has no --subresource.
            flag = "main" if verb == "scale" else endpoint
            result = try_write(stage.sandbox, "table", verb, flag, change).result
            stage.expect(result != "stored" or (endpoint == "status") == (change == "status"), verb)
            cells.append(Text(result, _STYLES[result]))
        table.add_row(verb, *cells)
    stage.console.print(table)
    stage.console.print("dropped: kubectl exits 0, and the server stores nothing of the change.")
    stage.sandbox.kubectl("delete", "--raw=/apis/try.com/v1alpha1/namespaces/table/foos")


def _stay_up(stage: Stage) -> None:
    stage.start_operator()
    sandbox = stage.sandbox
    stage.console.print(
        "\nThe sandbox and the operator stay up until Ctrl-C. In another terminal:\n\n"
        f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}\n"
        f'  export PATH={shlex.quote(str(sandbox.programs))}:"$PATH"\n'
        "  kubectl get foos",
        soft_wrap=True,
    )
    signal.pause()
