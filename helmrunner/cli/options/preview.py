"""What `render` and `diff` share: their options, and setting up a renderer."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from helmrunner.cli import completion, options, output
from helmrunner.cli.options.files import FileOptions, Files, VariableFiles, Variables, read_files
from helmrunner.cli.output.counter import Counter

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.files.read import InputFiles
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.preview.files import Previews
    from helmrunner.preview.render import ChartChoice, Renderer
    from helmrunner.repository.reader import Repository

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
AllowSchemaUrls = options.AllowSchemaUrls
KubeVersion = Annotated[str, Option(help="Render for this version, without a cluster.")]
ApiVersions = Annotated[
    list[str] | None,
    Option(
        "--api-versions",
        metavar="GROUP/VERSION[/KIND]",
        help="An API that charts see without a cluster, beside the files' CRDs. May be repeated.",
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
        """The files as they are, without following their Kustomizations."""
        if not self.files:
            return None
        inputs = self.files, self.variables, self.variable_files
        return await read_files(*inputs, namespace=namespace, kustomize=folder / "kustomize")

    @contextlib.asynccontextmanager
    async def open(
        self,
        namespace: str,
        kube: "KubeClient | None",
        *,
        schema_urls: Sequence[str] = (),
        **settings: Any,
    ) -> "AsyncIterator[tuple[Repository, Previews]]":
        """The files, and what previews them. `settings` are further fields of `Previews`."""
        from helmrunner.helm.runner import HelmRunner
        from helmrunner.operations.preview.files import Previews
        from helmrunner.preview.offline.capabilities import Known
        from helmrunner.sources.schemas import AllowedSchemas
        from helmrunner.tools import pinned

        files, choice = (
            FileOptions(self.files, self.variables, self.variable_files),
            self.choice([]),
        )
        async with (
            HelmRunner(await programs(), schema_urls=AllowedSchemas(schema_urls)) as runner,
            files.open(namespace, kube) as repository,
        ):
            cache, show = pinned.cache_directory() / "previews", Counter("Rendered", "releases")
            own = runner, cache, self.name, namespace, choice
            known = Known(Counter("Looked for CRDs in", "charts"))
            yield repository, Previews(*own, on_progress=show, known=known, **settings)

    def choice(self, releases: "list[HelmRelease]") -> "ChartChoice":
        from helmrunner.operations.preview import run
        from helmrunner.preview.render import ChartChoice

        run.check_choice(self.revision, self.chart is not None, releases)
        return ChartChoice(revision=self.revision, chart=self.chart)


def parse_api_versions(given: list[str] | None) -> tuple[str, ...]:
    """Splits at commas, as Helm does. A kind brings its version with it, as in a cluster."""
    found = []
    for name in (part.strip() for each in given or () for part in each.split(",")):
        if not (match := re.fullmatch(r"((?:[a-z0-9.-]+/)?v\d\w*)(/[A-Za-z]\w*)?", name)):
            form = "GROUP/VERSION or GROUP/VERSION/KIND, as in monitoring.coreos.com/v1"
            raise output.CommandError(f"--api-versions: '{name}' is not {form}")
        found += [name, match[1]]
    return tuple(found)


async def programs() -> Path:
    """The folder with helm and kustomize, which are fetched if they are missing."""
    from helmrunner.tools import on_path

    return await asyncio.to_thread(on_path.ensure, ["helm", "kustomize"])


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
    given: "InputFiles | None",
    kube: "KubeClient | None",
    *,
    folder: Path,
    kube_version: str = "",
    schema_urls: Sequence[str] = (),
) -> "AsyncIterator[Renderer]":
    from helmrunner.helm.runner import HelmRunner
    from helmrunner.operations.preview import run
    from helmrunner.sources.schemas import AllowedSchemas
    from helmrunner.tools import pinned

    cache = pinned.cache_directory() / "previews"
    async with (
        HelmRunner(folder, schema_urls=AllowedSchemas(schema_urls)) as runner,
        run.renderer(runner, cache, kube, given, kube_version=kube_version) as renderer,
    ):
        yield renderer
