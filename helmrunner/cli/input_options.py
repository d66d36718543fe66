"""The options of the commands that read files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import output

if TYPE_CHECKING:
    from helmrunner.compare.input_files import Input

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
) -> "Input":
    """Reads what the three options name."""
    import asyncio
    from dataclasses import replace

    from helmrunner.compare import input_files, input_variables

    if not files:
        raise input_files.InputError("name a file, a folder or an overlay with -f")
    loaded = await asyncio.to_thread(input_variables.load, variables or [], variable_files or [])
    given = await input_files.read(
        files, namespace=namespace, variables=loaded.values, kustomize=kustomize
    )
    return replace(given, secrets=loaded.secrets)


def note_passed_over(given: "Input") -> None:
    if kinds := sorted({obj["kind"] for obj in given.passed_over}):
        output.note(
            f"Passed over {len(given.passed_over)} object(s) of other kinds: {', '.join(kinds)}"
        )
