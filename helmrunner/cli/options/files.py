"""The options of the commands that read files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import output

if TYPE_CHECKING:
    from helmrunner.files.read import InputFiles

Files = Annotated[
    list[str] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="PATH",
        help="A file, a folder, a kustomize overlay, or - for standard input. May be repeated.",
    ),
]
Variables = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="NAME=VALUE", help="Fill ${NAME}. May be repeated."),
]
VariableFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--vars-from",
        metavar="FILE",
        help="Fill placeholders from a ConfigMap, Secret or dotenv file. May be repeated.",
    ),
]


async def read(
    files: list[str] | None,
    variables: list[str] | None,
    variable_files: list[Path] | None,
    *,
    namespace: str,
    kustomize: Path,
) -> "InputFiles":
    """Reads what the three options name."""
    import asyncio
    from dataclasses import replace

    from helmrunner.files import read as files_read
    from helmrunner.files import variables as files_variables
    from helmrunner.files.errors import InputError

    if not files:
        raise InputError("name a file, a folder or an overlay with -f")
    loaded = await asyncio.to_thread(files_variables.load, variables or [], variable_files or [])
    given = await files_read.read(
        files, namespace=namespace, variables=loaded.values, kustomize=kustomize
    )
    return replace(given, secrets=loaded.secrets)


def note_skipped(given: "InputFiles") -> None:
    if kinds := sorted({obj["kind"] for obj in given.passed_over}):
        output.note(
            f"Passed over {len(given.passed_over)} object(s) of other kinds: {', '.join(kinds)}"
        )
