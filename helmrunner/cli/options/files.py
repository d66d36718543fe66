"""The options of the commands that read files."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import output
from helmrunner.cli.output.counter import Counter

if TYPE_CHECKING:
    from helmrunner.files.read import InputFiles
    from helmrunner.kube.client import KubeClient
    from helmrunner.repository.reader import Repository

_NO_FILES = "name a file, a folder or an overlay with -f"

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
Base = Annotated[
    str | None,
    Option("--base", metavar="REF", help="Compare with the merge base of this Git ref."),
]
ClusterName = Annotated[
    str, Option("--cluster", metavar="NAME", help="One of the clusters that the files have.")
]


@dataclass(frozen=True)
class FileOptions:
    files: Files = None
    variables: Variables = None
    variable_files: VariableFiles = None

    def read(self, namespace: str) -> "InputFiles":
        from helmrunner.tools import on_path

        kustomize = on_path.ensure(["kustomize"]) / "kustomize"
        return asyncio.run(read_files(**vars(self), namespace=namespace, kustomize=kustomize))

    @contextlib.asynccontextmanager
    async def open(
        self, namespace: str, kube: "KubeClient | None" = None
    ) -> "AsyncIterator[Repository]":
        """Unlike `read`, it follows Kustomizations. `kube` supplies what the files do not show."""
        from helmrunner.errors import InputError
        from helmrunner.files.variables import load
        from helmrunner.repository.reader import Request, read_repository
        from helmrunner.sources.lookup import ClusterLookup
        from helmrunner.tools import on_path, pinned

        if not self.files:
            raise InputError(_NO_FILES)
        tools = await asyncio.to_thread(on_path.ensure, ["kustomize"])
        variables = await asyncio.to_thread(load, self.variables or [], self.variable_files or [])
        cache, live = pinned.cache_directory() / "previews", ClusterLookup(kube) if kube else None
        show = Counter("Built", "Kustomizations")
        request = Request(self.files, tools / "kustomize", cache, namespace, variables, live, show)
        async with read_repository(request) as repository:
            yield repository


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
        raise InputError(_NO_FILES)
    loaded = await asyncio.to_thread(load, variables or [], variable_files or [])
    given = await read(files, namespace=namespace, variables=loaded.values, kustomize=kustomize)
    return replace(given, secrets=loaded.secrets)


def note_skipped(given: "InputFiles") -> None:
    if kinds := sorted({obj["kind"] for obj in given.passed_over}):
        count = len(given.passed_over)
        output.note(f"Passed over {count} object(s) of other kinds: {', '.join(kinds)}")
    if names := given.kustomizations:
        why = "that is kustomize-controller's job; `render`, `diff` and `check` do follow them"
        output.warning(f"apply does not follow Kustomizations ({', '.join(names)}): {why}")
