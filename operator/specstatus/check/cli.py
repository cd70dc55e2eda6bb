"""The specstatus command."""

from importlib import import_module
from typing import NoReturn

import click

from specstatus.terminal import run_command


class _Checkers(click.Group):
    """Imports only the checker that runs, so that lint starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["audit", "lint", "probe"]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"specstatus.check.{name}.command").command
        return command


@click.group(
    cls=_Checkers, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="foo-operator")
def specstatus() -> None:
    """Judge CRDs, operators and objects by the Kubernetes spec/status conventions.

    The exit code is 0 with no error, 1 with one, and 2 if nothing could be judged.
    """


def main() -> NoReturn:
    run_command(specstatus)
