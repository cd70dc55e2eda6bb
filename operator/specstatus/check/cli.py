"""The specstatus command."""

from typing import NoReturn

import click

from specstatus.check.audit.command import audit_command
from specstatus.check.lint.command import lint_command
from specstatus.check.probe.command import probe_command
from specstatus.terminal import run_command


@click.group(
    commands=[lint_command, probe_command, audit_command],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="foo-operator")
def specstatus() -> None:
    """Judge CRDs, operators and objects by the Kubernetes spec/status conventions.

    The exit code is 0 with no error, 1 with one, and 2 if nothing could be judged.
    """


def main() -> NoReturn:
    run_command(specstatus)
