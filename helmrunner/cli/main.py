"""The `helmrunner` command."""

import atexit
import contextlib
import gc
import io
import os
import sys
from typing import Annotated

import typer
from typer import Option

from helmrunner.cli import index, output
from helmrunner.cli.command import seldom_collecting
from helmrunner.errors import ExpectedError

COMMANDS = tuple(index.SUMMARIES)
_SERVICES = ("run", "serve")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Manifests are UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # The collections at exit take a tenth of a second, and free nothing that would not go anyway.
    atexit.register(gc.freeze)
    # pydantic would read the metadata of every installed package, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    is_service = any(word in _SERVICES for word in sys.argv[1:2])
    try:
        with contextlib.nullcontext() if is_service else seldom_collecting():
            _application()(prog_name="helmrunner")
    except Exception as error:
        if isinstance(error, ExpectedError | OSError):
            output.error(str(error))
        else:
            # Print a plain traceback: Typer's shows variables, which may hold credentials.
            sys.__excepthook__(type(error), error, error.__traceback__)
        sys.exit(output.EXIT_ERROR)


def _application() -> typer.Typer:
    app = typer.Typer(cls=index.Group, no_args_is_help=True, pretty_exceptions_enable=False)
    # Typer imports pydantic for a flag that has no default, which would slow completion.
    defaults = dict.fromkeys(("help", "install_completion", "show_completion"), False)
    app.callback(context_settings={"default_map": defaults})(_root)
    return app


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"helmrunner {version('helmrunner')}")
        raise typer.Exit


_VERSION = Option("--version", help="Print the version.", callback=_print_version, is_eager=True)


def _root(version: Annotated[bool, _VERSION] = False) -> None:
    """Runs Flux's HelmRelease objects, unchanged."""
