"""The `helmrunner` command."""

import atexit
import gc
import importlib
import io
import sys
from typing import Annotated

import typer
from typer import Option

from helmrunner.cli import output
from helmrunner.cli.command import GoFlagsCommand
from helmrunner.errors import ExpectedError

# Each is a module of `commands` with a function, or a Typer group, of the same name.
# All are loaded at every start, so they import the rest of helmrunner only when they run.
COMMANDS = (
    *("run", "serve", "sandbox", "tools", "crds", "doctor"),
    *("render", "diff", "apply", "check"),
    *("get", "status", "tree", "history", "manifests", "values", "events", "logs"),
    *("sources", "outdated", "rollout"),
    *("sync", "rollback", "terminate", "suspend", "resume", "delete"),
)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Manifests are UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # The collections at exit take a tenth of a second, and free nothing that would not go anyway.
    atexit.register(gc.freeze)
    try:
        _application()(prog_name="helmrunner")
    except Exception as error:
        if isinstance(error, ExpectedError | OSError):
            output.error(str(error))
        else:
            # Print a plain traceback: Typer's shows variables, which may hold credentials.
            sys.__excepthook__(type(error), error, error.__traceback__)
        sys.exit(output.EXIT_ERROR)


def _application() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in COMMANDS:
        command = getattr(importlib.import_module(f"helmrunner.cli.commands.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=GoFlagsCommand)(command)
    return app


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"helmrunner {version('helmrunner')}")
        raise typer.Exit


_VERSION = Option("--version", help="Print the version.", callback=_print_version, is_eager=True)


def _root(version: Annotated[bool, _VERSION] = False) -> None:
    """Runs Flux's HelmRelease objects, unchanged."""
