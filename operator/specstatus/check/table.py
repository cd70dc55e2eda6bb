"""A table on standard output."""

from collections.abc import Collection, Iterable, Sequence

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from specstatus.terminal import printable

_UNLIMITED = 10_000


def print_table(
    titles: Sequence[str], rows: Iterable[Sequence[str | Text]], numbers: Collection[str]
) -> None:
    """A plain string is other people's text, and is never read as markup."""
    table = Table(box=None, pad_edge=False)
    for title in titles:
        table.add_column(title, justify="right" if title in numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    console = Console()
    if not console.is_terminal:  # In a log, one row is one line.
        console.width = _UNLIMITED
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        click.echo(line.rstrip())
    click.echo()
