"""Terminal output. Results go to standard output, and everything else to standard error."""

import sys

import typer

from helmrunner.errors import ExpectedError

EXIT_ERROR = 2


class CommandError(ExpectedError):
    """Ends the command with this message and exit code 2."""


def note(message: str) -> None:
    print(message, file=sys.stderr)


def warning(message: str) -> None:
    typer.echo(f"{typer.style('Warning:', fg='yellow', bold=True)} {message}", err=True)


def error(message: str) -> None:
    typer.echo(f"{typer.style('Error:', fg='red', bold=True)} {message}", err=True)
