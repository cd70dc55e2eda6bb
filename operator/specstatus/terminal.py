"""What every command shares: errors on one line, and other people's text kept as text."""

import sys
from typing import NoReturn

import click


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot start a line or steer the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def run_command(command: click.Command) -> NoReturn:
    """Run a click command, with one line for an error in place of a block of usage."""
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
