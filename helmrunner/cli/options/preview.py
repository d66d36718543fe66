"""What `render` and `diff` share: their options, and setting up a renderer."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, output
from helmrunner.cli.options import files as options_files

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.files.read import InputFiles
    from helmrunner.kube.client import KubeClient
    from helmrunner.preview.render import ChartChoice, Renderer

Name = Annotated[
    str | None,
    typer.Argument(
        help="A HelmRelease in the cluster, or with -f one of those in the files.",
        autocompletion=completion.release_names,
    ),
]
Revision = Annotated[
    str,
    typer.Option(
        "--revision", help="Another chart version, OCI tag, or Git branch, tag or commit."
    ),
]
LocalChart = Annotated[
    Path | None,
    typer.Option(
        "--chart", exists=True, help="A local chart, as a folder or archive, instead of the source."
    ),
]


@dataclass(frozen=True)
class PreviewOptions:
    """What is to be previewed, here or on a server."""

    name: str | None
    namespace: str | None
    files: list[str] | None
    variables: list[str] | None
    variable_files: list[Path] | None
    revision: str
    chart: Path | None

    async def read(self, namespace: str, folder: Path) -> "InputFiles | None":
        if not self.files:
            return None
        return await options_files.read(
            self.files,
            self.variables,
            self.variable_files,
            namespace=namespace,
            kustomize=folder / "kustomize",
        )

    def choice(self, releases: "list[HelmRelease]") -> "ChartChoice":
        from helmrunner.operations.preview import run
        from helmrunner.preview.render import ChartChoice

        run.check_choice(self.revision, self.chart is not None, releases)
        return ChartChoice(revision=self.revision, chart=self.chart)


async def programs() -> Path:
    import asyncio

    from helmrunner.tools import pinned

    return await asyncio.to_thread(pinned.ensure, ["helm", "kustomize"])


async def releases(
    name: str | None, namespace: str, given: "InputFiles | None", kube: "KubeClient | None"
) -> "list[HelmRelease]":
    """Those of the files, or else the named one of the cluster."""
    from helmrunner.api.resources import Key
    from helmrunner.operations.preview import run
    from helmrunner.operations.read import listing

    if given:
        if found := run.select_releases(given, name, namespace):
            return found
        raise output.CommandError(f"the files hold no HelmRelease {name or ''}".rstrip())
    if name is None or kube is None:
        raise output.CommandError("give files with -f, or name a HelmRelease in the cluster")
    return [await listing.find(kube, Key(namespace, name))]


@contextlib.asynccontextmanager
async def renderer(
    given: "InputFiles | None", kube: "KubeClient | None", *, folder: Path, kube_version: str = ""
) -> "AsyncIterator[Renderer]":
    from helmrunner.helm.runner import HelmRunner
    from helmrunner.operations.preview import run
    from helmrunner.tools import pinned

    cache = pinned.cache_directory() / "previews"
    async with (
        HelmRunner(folder) as runner,
        run.renderer(runner, cache, kube, given, kube_version=kube_version) as made,
    ):
        yield made
