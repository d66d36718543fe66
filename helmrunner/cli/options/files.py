"""The options of the commands that read files."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import output

if TYPE_CHECKING:
    from helmrunner.files.read import InputFiles

Files = Annotated[
    list[str] | None,
    Option(
        "--filename",
        "-f",
        metavar="PATH",
        help="A file, a folder, a kustomize overlay, or - for standard input. May be repeated.",
    ),
]
Variables = Annotated[
    list[str] | None, Option("--var", metavar="NAME=VALUE", help="Fill ${NAME}. May be repeated.")
]
VariableFiles = Annotated[
    list[Path] | None,
    Option(
        "--vars-from",
        metavar="FILE",
        help="Fill placeholders from a ConfigMap, Secret or dotenv file. May be repeated.",
    ),
]


@dataclass(frozen=True)
class FileOptions:
    files: Files = None
    variables: Variables = None
    variable_files: VariableFiles = None

    def read(self, namespace: str) -> "InputFiles":
        from helmrunner.tools import pinned

        kustomize = pinned.ensure(["kustomize"]) / "kustomize"
        return asyncio.run(read_files(**vars(self), namespace=namespace, kustomize=kustomize))


async def read_files(
    files: list[str] | None,
    variables: list[str] | None,
    variable_files: list[Path] | None,
    *,
    namespace: str,
    kustomize: Path,
) -> "InputFiles":
    from helmrunner.errors import InputError
    from helmrunner.files.read import read
    from helmrunner.files.variables import load

    if not files:
        raise InputError("name a file, a folder or an overlay with -f")
    loaded = await asyncio.to_thread(load, variables or [], variable_files or [])
    given = await read(files, namespace=namespace, variables=loaded.values, kustomize=kustomize)
    return replace(given, secrets=loaded.secrets)


def note_skipped(given: "InputFiles") -> None:
    if kinds := sorted({obj["kind"] for obj in given.passed_over}):
        count = len(given.passed_over)
        output.note(f"Passed over {count} object(s) of other kinds: {', '.join(kinds)}")
