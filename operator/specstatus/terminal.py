"""What every command shares: errors on one line, and other people's text kept as text."""

import io
import sys
from collections.abc import Collection
from itertools import islice
from typing import NoReturn

import click


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot start a line or steer the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since a server's message names the cause at its end."""
    half = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:half]}...{text[-half:]}"


def first_few(names: Collection[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(islice(names, shown)) + more


def run_command(command: click.Command) -> NoReturn:
    """Run a click command, with one line for an error in place of a block of usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows pipe cannot encode all text.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(command.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        context = error.ctx if isinstance(error, click.UsageError) else None
        hint = f" See '{context.command_path} --help'." if context else ""
        click.echo(f"Error: {printable(error.format_message())}{hint}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
