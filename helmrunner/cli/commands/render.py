import asyncio
import contextlib
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import options, output
from helmrunner.cli.command import command
from helmrunner.cli.options.preview import PreviewOptions, open_renderer, programs, select_releases
from helmrunner.cli.options.server import ServerOptions
from helmrunner.cli.output import data

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.preview.run import Rendering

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
    kube_version: Annotated[str, Option(help="Render for this version, without a cluster.")] = "",
    cluster: options.ClusterOptions,
    form: options.Output = None,
    remote: ServerOptions,
) -> int:
    """Print the manifests that would be released, with secrets masked."""
    from helmrunner.formats import yaml
    from helmrunner.kube import errors
    from helmrunner.operations.preview.run import Rendering

    kubeconfig, context = cluster.kubeconfig, cluster.context
    remote.check(kubeconfig=kubeconfig, context=context, offline=offline, kube_version=kube_version)
    if remote.server is None:
        needed = bool(kubeconfig or context or not preview.files)
        config = None
        if not (offline or kube_version) and (preview.files or preview.name):
            with contextlib.suppress(*(() if needed else (errors.ConfigError,))):
                config = cluster.config
        rendering = _render(preview, config, kube_version, needed=needed, hooks=hooks, crds=crds)
        found = asyncio.run(rendering)
    else:
        found = remote.ask("render", Rendering.parse, preview, hooks=hooks, crds=crds)
    for each in found:
        for warning in each.warnings:
            output.warning(f"{each.key}: {warning}")
        for error in each.errors:
            output.error(f"HelmRelease '{each.key}': {error}")
        for obj in each.objects if form != "json" else ():
            print(f"---\n# HelmRelease: {each.key}\n{yaml.dump(obj)}", end="")
    if form == "json":
        objects = [obj for each in found for obj in each.objects]
        data.print_data({"apiVersion": "v1", "kind": "List", "items": objects}, form)
    return output.EXIT_ERROR if any(each.errors for each in found) else 0


async def _render(
    preview: PreviewOptions,
    config: "ClusterConfig | None",
    kube_version: str,
    *,
    needed: bool,
    hooks: bool,
    crds: bool,
) -> "list[Rendering]":
    """Renders without the cluster if that is not `needed` and does not answer."""
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.preview import run

    namespace = preview.namespace or (config.namespace if config else "default")
    folder = await programs()
    given = await preview.read(namespace, folder)
    async with KubeClient(config) if config else contextlib.nullcontext() as client:
        kube = client if client and (needed or await _is_reachable(client)) else None
        releases = await select_releases(preview.name, namespace, given, kube)
        choice = preview.choice(releases)
        async with open_renderer(given, kube, folder=folder, kube_version=kube_version) as renderer:

            async def render_one(release: "HelmRelease") -> "Rendering":
                live = await run.find_live(release, kube)
                return await run.rendering(renderer, release, live, choice, hooks=hooks, crds=crds)

            return await run.render_each(releases, given, render_one)


async def _is_reachable(kube: "KubeClient") -> bool:
    from helmrunner.kube import errors

    try:
        await asyncio.wait_for(kube.request("GET", "/version"), _CONNECT_SECONDS)
    except (errors.KubeError, TimeoutError) as error:
        output.warning(f"rendering without a cluster: {str(error) or 'it does not answer'}")
        return False
    return True
