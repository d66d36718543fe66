import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import options, output
from helmrunner.cli.command import command
from helmrunner.cli.options.files import ClusterName
from helmrunner.cli.options.preview import (
    ApiVersions,
    KubeVersion,
    PreviewOptions,
    open_renderer,
    parse_api_versions,
    programs,
    select_releases,
)
from helmrunner.cli.options.server import ServerOptions
from helmrunner.cli.output import data

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.preview.files import Previews
    from helmrunner.operations.preview.run import Rendering
    from helmrunner.operations.preview.unused_values import UnusedReport
    from helmrunner.preview.render import ChartChoice, Renderer
    from helmrunner.repository.cluster import ClusterFiles

_CONNECT_SECONDS = 5


@command
def render(
    *,
    preview: PreviewOptions,
    hooks: Annotated[bool, Option("--include-hooks", help="Print hooks too.")] = False,
    crds: Annotated[
        bool, Option("--include-crds", help="Print the CRDs of the chart's crds/ too.")
    ] = False,
    offline: Annotated[bool, Option("--offline", help="Use no cluster.")] = False,
    kube_version: KubeVersion = "",
    cluster: options.ClusterOptions,
    form: options.Output = None,
    remote: ServerOptions,
    api_versions: ApiVersions = None,
    cluster_name: ClusterName = "",
    allow_schema_urls: options.AllowSchemaUrls = None,
    unused_values: Annotated[
        bool,
        Option(
            "--unused-values",
            help="List the values that the chart ignores instead, and exit 1 if there are any.",
        ),
    ] = False,
) -> int:
    """Print the manifests that would be released, with secrets masked."""
    from helmrunner.kube import errors
    from helmrunner.operations.preview.run import Rendering

    kubeconfig, context = cluster.kubeconfig, cluster.context
    apis = parse_api_versions(api_versions)
    local = {"offline": offline, "kube_version": kube_version, "api_versions": apis}
    remote.check(kubeconfig=kubeconfig, context=context, cluster=cluster_name, **local)
    remote.check(allow_schema_urls=allow_schema_urls, unused_values=unused_values)
    if unused_values and (hooks or crds):
        flag = "--include-hooks" if hooks else "--include-crds"
        raise output.CommandError(
            f"{flag} does not go with --unused-values, which prints no objects"
        )
    if cluster_name and not preview.files:
        raise output.CommandError("--cluster needs -f")
    if remote.server is None:
        needed = bool(kubeconfig or context or not preview.files)
        config = None
        if not any(local.values()) and (preview.files or preview.name):
            with contextlib.suppress(*(() if needed else (errors.ConfigError,))):
                config = cluster.config
        request = _Request(
            preview, cluster_name, kube_version, apis, hooks, crds, allow_schema_urls or ()
        )
        if unused_values:
            return _print_unused(asyncio.run(request.unused(config, needed=needed)), form)
        found = asyncio.run(request.run(config, needed=needed))
    else:
        found = [_Rendered(remote.ask("render", Rendering.parse, preview, hooks=hooks, crds=crds))]
    lists = [each.print(as_yaml=form != "json") for each in found]
    if form == "json":
        named = [{"name": each.name, **items} for each, items in zip(found, lists, strict=True)]
        data.print_data({"clusters": named} if len(found) > 1 else lists[0], form)
    return output.EXIT_ERROR if any(each.failed for each in found) else 0


def _print_unused(report: "UnusedReport", form: options.Output) -> int:
    for warning in report.warnings:
        output.warning(warning)
    for error in report.errors:
        output.error(error)
    for each in report.releases:
        prefix = f"{each.cluster}: " if each.cluster else ""
        for error in each.errors:
            output.error(f"{prefix}HelmRelease '{each.key}': {error}")
        for finding in () if form else each.findings:
            print(f"{prefix}{each.key}: {finding.message}")
    if form:
        data.print_data(report.dump(), form)
    elif not (report.failed or report.any_unused):
        output.note(f"No unused values in {len(report.releases)} release(s)")
    return output.EXIT_ERROR if report.failed else int(report.any_unused)


@dataclass(frozen=True)
class _Rendered:
    """The releases of one cluster."""

    releases: "Sequence[Rendering]"
    name: str = ""
    warnings: Sequence[str] = ()
    errors: Sequence[str] = ()

    @property
    def failed(self) -> bool:
        return bool(self.errors) or any(each.errors for each in self.releases)

    def print(self, *, as_yaml: bool) -> dict[str, object]:
        """Prints the messages, and the objects if `as_yaml`. Returns those as a List."""
        from helmrunner.formats import yaml

        prefix, heading = (f"{self.name}: ", f"# Cluster: {self.name}\n") if self.name else ("", "")
        for each in self.releases:
            for warning in each.warnings:
                output.warning(f"{prefix}{each.key}: {warning}")
            for error in each.errors:
                output.error(f"{prefix}HelmRelease '{each.key}': {error}")
            for obj in each.objects if as_yaml else ():
                print(f"---\n{heading}# HelmRelease: {each.key}\n{yaml.dump(obj)}", end="")
        for warning in self.warnings:
            output.warning(prefix + warning)
        for error in self.errors:
            output.error(prefix + error)
        objects = [obj for each in self.releases for obj in each.objects]
        return {"apiVersion": "v1", "kind": "List", "items": objects}


@dataclass(frozen=True)
class _Request:
    preview: PreviewOptions
    cluster_name: str
    kube_version: str
    api_versions: tuple[str, ...]
    hooks: bool
    crds: bool
    schema_urls: Sequence[str]

    async def run(self, config: "ClusterConfig | None", *, needed: bool) -> list[_Rendered]:
        from helmrunner.operations.preview import run

        parts, found = {"hooks": self.hooks, "crds": self.crds}, []
        async with self._connect(config, needed=needed) as (namespace, kube):
            if not self.preview.files:
                async with self._live(namespace, kube) as (renderer, live, choice):
                    return [_Rendered([await run.rendering(renderer, live, live, choice, **parts)])]
            async with self._files(namespace, kube) as (previews, clusters):
                for each, own in clusters:
                    releases, warnings = await previews.render(each, own, **parts)
                    found.append(_Rendered(releases, each.name, warnings, each.errors))
        return found

    async def unused(self, config: "ClusterConfig | None", *, needed: bool) -> "UnusedReport":
        from helmrunner.operations.preview import unused_values

        async with self._connect(config, needed=needed) as (namespace, kube):
            if self.preview.files:
                async with self._files(namespace, kube) as (previews, clusters):
                    return await unused_values.of_files(previews, clusters)
            async with self._live(namespace, kube) as (renderer, live, choice):
                return unused_values.UnusedReport([await unused_values.of(renderer, live, choice)])

    @contextlib.asynccontextmanager
    async def _connect(
        self, config: "ClusterConfig | None", *, needed: bool
    ) -> "AsyncIterator[tuple[str, KubeClient | None]]":
        """The namespace, and no cluster if that is not `needed` and does not answer."""
        from helmrunner.kube.client import KubeClient

        namespace = self.preview.namespace or (config.namespace if config else "default")
        async with KubeClient(config) if config else contextlib.nullcontext() as client:
            yield namespace, client if client and (needed or await _is_reachable(client)) else None

    @contextlib.asynccontextmanager
    async def _live(
        self, namespace: str, kube: "KubeClient | None"
    ) -> "AsyncIterator[tuple[Renderer, HelmRelease, ChartChoice]]":
        (live,) = await select_releases(self.preview.name, namespace, None, kube)
        async with open_renderer(
            None, kube, folder=await programs(), schema_urls=self.schema_urls
        ) as renderer:
            yield renderer, live, self.preview.choice([live])

    @contextlib.asynccontextmanager
    async def _files(
        self, namespace: str, kube: "KubeClient | None"
    ) -> "AsyncIterator[tuple[Previews, list[tuple[ClusterFiles, KubeClient | None]]]]":
        """Each cluster of the files, with the client that it is rendered against."""
        offline = {"kube_version": self.kube_version, "api_versions": self.api_versions}
        async with self.preview.open(namespace, kube, schema_urls=self.schema_urls, **offline) as (
            repository,
            previews,
        ):
            clusters = await repository.clusters(only=self.cluster_name)
            previews.require_any(
                [r for each in clusters for r in previews.selected(each)], clusters
            )
            if kube and sum(not each.remote for each in clusters) > 1:
                output.warning("rendering without a cluster: the files have several; see --cluster")
                kube = None
            yield previews, [(each, None if each.remote else kube) for each in clusters]


async def _is_reachable(kube: "KubeClient") -> bool:
    from helmrunner.kube import errors

    hint = "Waiting for the kubeconfig's login; --offline renders without the cluster"
    try:
        # The login has no part in the time limit, since it may wait for the user to answer.
        timer = asyncio.get_running_loop().call_later(_CONNECT_SECONDS, output.note, hint)
        try:
            await kube.config.credentials.login()
        finally:
            timer.cancel()
        await asyncio.wait_for(kube.request("GET", "/version"), _CONNECT_SECONDS)
    except (errors.KubeError, TimeoutError) as error:
        output.warning(f"rendering without a cluster: {str(error) or 'it does not answer'}")
        return False
    return True
