"""What an operation would do, in the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import typer

from helmrunner.cli.output import tables

if TYPE_CHECKING:
    from helmrunner.operations.effects import Effect

_COLOURS = {"critical": "red", "warning": "yellow", "info": "bold"}
_WIDTH = len("uninstall")


def show(effects: Iterable["Effect"], *, err: bool = False) -> None:
    for each in effects:
        action = tables.styled(each.action.ljust(_WIDTH), _COLOURS[each.severity])
        typer.echo(f"  {action}  {tables.printable(each.message)}", err=err)
        for name in each.objects:
            typer.echo(f"  {'':{_WIDTH}}    {tables.printable(name)}", err=err)
