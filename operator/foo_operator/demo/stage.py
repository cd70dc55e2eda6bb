"""Runs the tour's commands, shows them, and checks that each does what the tour says."""

import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

from foo_operator.model import FOO
from specstatus import Json, Kind
from specstatus.sandbox import Sandbox, wait_for

NAME = "my-foo"


class Stage:
    def __init__(self, sandbox: Sandbox, console: Console, crd: Path) -> None:
        self.sandbox = sandbox
        self.console = console
        self.crd = crd
        self._operator: subprocess.Popen[bytes] | None = None

    def start_operator(self) -> None:
        kubeconfig = self.sandbox.kubeconfig_for("foo-system", "foo-operator")
        command = [sys.executable, "-m", "foo_operator", "run"]
        self._operator = self.sandbox.spawn("operator", command, {"KUBECONFIG": str(kubeconfig)})

    def stop_operator(self) -> None:
        if self._operator:
            self._operator.terminate()
            self._operator.wait()

    def heading(self, title: str) -> None:
        self.console.print()
        self.console.rule(Text(title, "bold"), align="left", characters="-")

    def note(self, text: str) -> None:
        self.console.print(f"\n# {text}", style="dim", end="")

    def line(self, label: str, text: str, style: str = "") -> None:
        for number, line in enumerate(text.strip().splitlines()):
            margin = Text(f"  {'' if number else label:8}", "dim")
            self.console.print(margin + Text(line, style), soft_wrap=True)

    def kubectl(
        self,
        arguments: str,
        *,
        manifest: str | None = None,
        pipe_crd: bool = False,
        env: Mapping[str, str] | None = None,
        fails: bool = False,
    ) -> str:
        shown = f"{'foo-operator crd | ' if pipe_crd else ''}kubectl {arguments}"
        if manifest:
            shown += f" <<EOF\n{manifest}EOF"
        self.console.print(f"\n$ {shown}", style="bold cyan", soft_wrap=True)
        stdin = self.crd.read_text(encoding="utf-8") if pipe_crd else manifest
        run = self.sandbox.kubectl(*shlex.split(arguments), stdin=stdin, env=env, check=False)
        said = (run.stdout + run.stderr).strip()
        # The rest of a conflict is a page of general advice.
        self.line("kubectl", said.partition("\nPlease review")[0] or "(nothing)", "red" * fails)
        if bool(run.returncode) != fails:
            raise click.ClickException(f"kubectl {arguments} exited with {run.returncode}.")
        return said

    def read(self, kind: Kind = FOO) -> Json:
        return self.sandbox.api.get(kind.path("default", NAME))

    def settle(self, reason: str = "RolloutComplete") -> None:
        def has_settled() -> bool:
            foo = self.read()
            return any(
                (entry["reason"], entry["observedGeneration"])
                == (reason, foo["metadata"]["generation"])
                for entry in foo["status"].get("conditions", [])
            )

        wait_for(has_settled, f"{NAME} to report {reason}")

    def holds(self, kind: Kind = FOO, **expected: object) -> None:
        """Show what the server has stored, and check it against `expected`."""
        stored = self.read(kind)
        status = stored["status"]
        facts = {
            "generation": stored["metadata"]["generation"],
            "observedGeneration": status["observedGeneration"],
            "replicas": stored["spec"]["replicas"],
            "hello": status.get("hello"),
            "resourceVersion": stored["metadata"]["resourceVersion"],
        }
        conditions = {entry["type"]: entry["status"] for entry in status.get("conditions", [])}
        shown = {
            name: "(absent)" if value is None else value
            for name, value in (facts | conditions).items()
            if name in ("generation", "observedGeneration", *conditions, *expected)
        }
        self.line("server", " ".join(f"{name}={value}" for name, value in shown.items()), "green")
        for name, value in expected.items():
            self.expect((facts | conditions).get(name) == value, f"{name} to be {value}")

    def why(self, text: str) -> None:
        self.line("why", text, "yellow")

    def expect(self, holds: bool, what: str) -> None:
        if not holds:
            raise click.ClickException(f"The tour expected {what}, and the server disagrees.")
