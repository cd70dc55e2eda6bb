"""What the three command lines share."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from math import isnan
from typing import Any

import click

from specstatus.check.rules.catalog import RULES
from specstatus.terminal import printable

FILES = click.Path(exists=True, allow_dash=True)

_Decorator = Callable[[Any], Any]


class NothingJudged(click.ClickException):
    exit_code = 2


def say(text: str) -> None:
    """Progress goes to standard error, so that standard output is the report alone."""
    click.echo(printable(text), err=True)


def report_options(*more_formats: str) -> _Decorator:
    formats = click.Choice(["text", "json", *more_formats])
    format = click.option("--format", type=formats, default="text", help="How to report.")
    ignore = click.option(
        "--ignore",
        metavar="RULE",
        multiple=True,
        callback=_known_rules,
        help="Leave a rule out. Repeatable.",
    )
    strict = click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
    return lambda command: format(ignore(strict(command)))


def cluster_options(command: Callable[..., Any]) -> Any:
    kubeconfig = click.option(
        "--kubeconfig", metavar="FILE", help="In place of KUBECONFIG or ~/.kube/config."
    )
    context = click.option("--context", metavar="NAME", help="In place of the current context.")
    return kubeconfig(context(command))


def seconds(name: str, default: float, help: str, may_be_zero: bool = False) -> _Decorator:
    span = click.FloatRange(0, 86400, min_open=not may_be_zero)
    return click.option(
        name, default=default, type=span, callback=_a_number, metavar="SECONDS", help=help
    )


def _a_number(_context: object, _option: object, value: float) -> float:
    if isnan(value):
        raise click.BadParameter("It is not a number.")
    return value


def _known_rules(_context: object, _option: object, names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if name not in RULES:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, RULES, 1))
            raise click.BadParameter(f"There is no rule {name!r}.{hint}")
    return names
