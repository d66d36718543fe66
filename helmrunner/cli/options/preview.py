"""What `render` and `diff` share: their options, and setting up a renderer."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from helmrunner.cli import completion, options, output
from helmrunner.cli.options.files import Files, VariableFiles, Variables, read_files

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.files.read import InputFiles
    from helmrunner.kube.client import KubeClient
    from helmrunner.preview.render import ChartChoice, Renderer

Name = Annotated[
    str | None,
    Argument(
        help="A HelmRelease in the cluster, or with -f one of those in the files.",
        autocompletion=completion.release_names,
    ),
]
Revision = Annotated[
    str, Option("--revision", help="Another chart version, OCI tag, or Git branch, tag or commit.")
]
LocalChart = Annotated[
    Path | None,
    Option(
        "--chart", exists=True, help="A local chart, as a folder or archive, instead of the source."
    ),
]


@dataclass(frozen=True)
class PreviewOptions:
    """What to preview, locally or on a server."""

    name: Name = None
    namespace: options.Namespace = None
    files: Files = None
    variables: Variables = None
    variable_files: VariableFiles = None
    revision: Revision = ""
    chart: LocalChart = None

    async def read(self, namespace: str, folder: Path) -> "InputFiles | None":
        if not self.files:
            return None
        inputs = self.files, self.variables, self.variable_files
        return await read_files(*inputs, namespace=namespace, kustomize=folder / "kustomize")

    def choice(self, releases: "list[HelmRelease]") -> "ChartChoice":
        from helmrunner.operations.preview import run
        from helmrunner.preview.render import ChartChoice

        run.check_choice(self.revision, self.chart is not None, releases)
        return ChartChoice(revision=self.revision, chart=self.chart)


async def programs() -> Path:
    """The folder with helm and kustomize, which are fetched if they are missing."""
    from helmrunner.tools import pinned

    return await asyncio.to_thread(pinned.ensure, ["helm", "kustomize"])


async def select_releases(
    name: str | None, namespace: str, given: "InputFiles | None", kube: "KubeClient | None"
) -> "list[HelmRelease]":
    """The releases in the files, or without files the named release in the cluster."""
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
async def open_renderer(
    given: "InputFiles | None", kube: "KubeClient | None", *, folder: Path, kube_version: str = ""
) -> "AsyncIterator[Renderer]":
    from helmrunner.helm.runner import HelmRunner
    from helmrunner.operations.preview import run
    from helmrunner.tools import pinned

    cache = pinned.cache_directory() / "previews"
    async with (
        HelmRunner(folder) as runner,
        run.renderer(runner, cache, kube, given, kube_version=kube_version) as renderer,
    ):
        yield renderer
