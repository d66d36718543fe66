"""`helmrunner render`"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import options, output
from helmrunner.cli.options import files as options_files
from helmrunner.cli.options import preview as options_preview
from helmrunner.cli.options import server as options_server

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.preview.run import Rendering

_REACH_SECONDS = 5


def render(
    name: options_preview.Name = None,
    files: options_files.Files = None,
    variables: options_files.Variables = None,
    variable_files: options_files.VariableFiles = None,
    revision: options_preview.Revision = "",
    chart: options_preview.LocalChart = None,
    hooks: Annotated[bool, typer.Option("--include-hooks", help="Print hooks too.")] = False,
    crds: Annotated[
        bool, typer.Option("--include-crds", help="Print the CRDs of the chart's crds/ too.")
    ] = False,
    offline: Annotated[bool, typer.Option("--offline", help="Use no cluster.")] = False,
    kube_version: Annotated[
        str, typer.Option("--kube-version", help="Render for this version, without a cluster.")
    ] = "",
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    form: options.Output = None,
    server: options_server.Server = None,
    token_file: options_server.TokenFile = None,
    authority: options_server.Authority = None,
    include: options_server.Include = None,
    root: options_server.Root = None,
    source: options_server.Source = "",
    whole: options_server.Whole = None,
    yes: options_server.Yes = False,
) -> None:
    """Print the manifests that would be released, with secrets masked."""
    import asyncio
    import contextlib

    from helmrunner.kube import errors
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.preview.run import Rendering

    asked = options_preview.PreviewOptions(
        name, namespace, files, variables, variable_files, revision, chart
    )
    upload = options_server.ServerOptions(
        server, token_file, authority, include, root, source, whole, yes
    )
    upload.check(kubeconfig=kubeconfig, context=context, offline=offline, kube_version=kube_version)
    if server is None:
        needed = bool(kubeconfig or context or not files)
        config = None
        if not (offline or kube_version) and (files or name):
            with contextlib.suppress(*(() if needed else (errors.ConfigError,))):
                config = ClusterConfig.load(kubeconfig, context)
        rendering = _render(asked, config, kube_version, needed=needed, hooks=hooks, crds=crds)
        found = asyncio.run(rendering)
    else:
        found = upload.ask("render", Rendering.parse, asked, hooks=hooks, crds=crds)
    for each in found:
        _emit(each, text=form != "json")
    if form == "json":
        objects = [obj for each in found for obj in each.objects]
        options.print_data({"apiVersion": "v1", "kind": "List", "items": objects}, form)
    raise typer.Exit(output.EXIT_ERROR if any(each.errors for each in found) else 0)


async def _render(
    asked: options_preview.PreviewOptions,
    config: "ClusterConfig | None",
    kube_version: str,
    *,
    needed: bool,
    hooks: bool,
    crds: bool,
) -> "list[Rendering]":
    """A cluster that is not `needed` is used only if it answers."""
    import contextlib

    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.preview import run

    where = asked.namespace or (config.namespace if config else "default")
    folder = await options_preview.programs()
    given = await asked.read(where, folder)
    async with KubeClient(config) if config else contextlib.nullcontext() as client:
        kube = client if client and (needed or await _is_reachable(client)) else None
        releases = await options_preview.releases(asked.name, where, given, kube)
        choice = asked.choice(releases)
        async with options_preview.renderer(
            given, kube, folder=folder, kube_version=kube_version
        ) as made:

            async def one(release: "HelmRelease") -> "Rendering":
                live = await run.find_live(release, kube)
                return await run.rendering(made, release, live, choice, hooks=hooks, crds=crds)

            return await run.render_each(releases, given, one)


async def _is_reachable(kube: "KubeClient") -> bool:
    import asyncio

    from helmrunner.kube import errors

    try:
        await asyncio.wait_for(kube.request("GET", "/version"), _REACH_SECONDS)
    except (errors.KubeError, TimeoutError) as error:
        output.warning(f"rendering without a cluster: {str(error) or 'it does not answer'}")
        return False
    return True


def _emit(rendering: "Rendering", *, text: bool) -> None:
    from helmrunner.formats import yaml

    for warning in rendering.warnings:
        output.warning(f"{rendering.key}: {warning}")
    for error in rendering.errors:
        output.error(f"HelmRelease '{rendering.key}': {error}")
    for obj in rendering.objects if text else ():
        sys.stdout.write(f"---\n# HelmRelease: {rendering.key}\n{yaml.dump(obj)}")
