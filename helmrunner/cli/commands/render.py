import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import options, output
from helmrunner.cli.command import command, seldom_collecting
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
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.preview.run import Rendering

_CONNECT_SECONDS = 5


@command
@seldom_collecting()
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
) -> int:
    """Print the manifests that would be released, with secrets masked."""
    from helmrunner.kube import errors
    from helmrunner.operations.preview.run import Rendering

    kubeconfig, context = cluster.kubeconfig, cluster.context
    apis = parse_api_versions(api_versions)
    local = {"offline": offline, "kube_version": kube_version, "api_versions": apis}
    remote.check(kubeconfig=kubeconfig, context=context, cluster=cluster_name, **local)
    remote.check(allow_schema_urls=allow_schema_urls)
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
        found = asyncio.run(request.run(config, needed=needed))
    else:
        found = [_Rendered(remote.ask("render", Rendering.parse, preview, hooks=hooks, crds=crds))]
    lists = [each.print(as_yaml=form != "json") for each in found]
    if form == "json":
        named = [{"name": each.name, **items} for each, items in zip(found, lists, strict=True)]
        data.print_data({"clusters": named} if len(found) > 1 else lists[0], form)
    return output.EXIT_ERROR if any(each.failed for each in found) else 0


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
        """Renders without the cluster if that is not `needed` and does not answer."""
        from helmrunner.kube.client import KubeClient
        from helmrunner.operations.preview import run

        preview = self.preview
        namespace = preview.namespace or (config.namespace if config else "default")
        async with KubeClient(config) if config else contextlib.nullcontext() as client:
            kube = client if client and (needed or await _is_reachable(client)) else None
            if preview.files:
                return await self._of_files(namespace, kube)
            (live,) = await select_releases(preview.name, namespace, None, kube)
            async with open_renderer(
                None, kube, folder=await programs(), schema_urls=self.schema_urls
            ) as renderer:
                choice, parts = preview.choice([live]), {"hooks": self.hooks, "crds": self.crds}
                return [_Rendered([await run.rendering(renderer, live, live, choice, **parts)])]

    async def _of_files(self, namespace: str, kube: "KubeClient | None") -> list[_Rendered]:
        offline = {"kube_version": self.kube_version, "api_versions": self.api_versions}
        async with self.preview.open(namespace, kube, schema_urls=self.schema_urls, **offline) as (
            repository,
            previews,
        ):
            clusters, found = await repository.clusters(only=self.cluster_name), []
            previews.require_any(
                [r for each in clusters for r in previews.selected(each)], clusters
            )
            if kube and sum(not each.remote for each in clusters) > 1:
                output.warning("rendering without a cluster: the files have several; see --cluster")
                kube = None
            for each in clusters:
                own = None if each.remote else kube
                releases, warnings = await previews.render(
                    each, own, hooks=self.hooks, crds=self.crds
                )
                found.append(_Rendered(releases, each.name, warnings, each.errors))
        return found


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
