"""`helmrunner render`"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import input_options, options, output, previewing

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.api.resources import Object
    from helmrunner.helm.preview import Manifests
    from helmrunner.kube.client import KubeClient

_REACH_SECONDS = 5


def render(
    name: previewing.Name = None,
    files: input_options.Files = None,
    variables: input_options.Variables = None,
    variable_files: input_options.VariableFiles = None,
    revision: previewing.Revision = "",
    chart: previewing.LocalChart = None,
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
) -> None:
    """Print the manifests that would be released, with secrets masked."""
    import asyncio
    import contextlib

    from helmrunner.compare import diff
    from helmrunner.compare.render import PreviewError
    from helmrunner.kube import errors
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig

    needed = bool(kubeconfig or context or not files)
    config = None
    if not (offline or kube_version) and (files or name):
        with contextlib.suppress(*(() if needed else (errors.ConfigError,))):
            config = ClusterConfig.load(kubeconfig, context)
    where = namespace or (config.namespace if config else "default")

    async def run(kube: KubeClient | None) -> "tuple[list[Object], bool]":
        folder, given = await previewing.programs(), None
        if files:
            given = await input_options.read(
                files, variables, variable_files, namespace=where, kustomize=folder / "kustomize"
            )
        if kube and not needed and not await _is_reachable(kube):
            kube = None
        releases = await previewing.releases(name, where, given, kube)
        choice = previewing.choice(revision, chart, releases)
        objects: list[Object] = []
        complete = True
        async with previewing.renderer(
            given, kube, folder=folder, kube_version=kube_version
        ) as renderer:
            for release in releases:
                try:
                    if given and (problems := given.problems_of(release)):
                        raise PreviewError("; ".join(problems))
                    applied = diff.as_applied(release, await previewing.in_cluster(release, kube))
                    found = await renderer.render(applied, choice)
                except PreviewError as error:
                    output.error(f"HelmRelease '{release.key}': {error}")
                    complete = False
                else:
                    objects += _emit(release, found, hooks=hooks, crds=crds, text=form != "json")
        return objects, complete

    async def connected() -> "tuple[list[Object], bool]":
        async with KubeClient(config) if config else contextlib.nullcontext() as kube:
            return await run(kube)

    objects, complete = asyncio.run(connected())
    if form == "json":
        options.print_data({"apiVersion": "v1", "kind": "List", "items": objects}, form)
    raise typer.Exit(0 if complete else output.EXIT_ERROR)


async def _is_reachable(kube: "KubeClient") -> bool:
    import asyncio

    from helmrunner.kube import errors

    try:
        await asyncio.wait_for(kube.request("GET", "/version"), _REACH_SECONDS)
    except (errors.KubeError, TimeoutError) as error:
        output.warning(f"rendering without a cluster: {str(error) or 'it does not answer'}")
        return False
    return True


def _emit(
    release: "HelmRelease", found: "Manifests", *, hooks: bool, crds: bool, text: bool
) -> "list[Object]":
    from helmrunner.api import yaml
    from helmrunner.release.manifest import ObjectId

    templated = set(map(ObjectId.of, found.objects))
    applied = found.crds if crds and found.crd_policy != "Skip" else ()
    objects = [crd for crd in applied if ObjectId.of(crd) not in templated]
    objects += [*found.objects, *(found.hooks if hooks else ())]
    for obj in objects if text else ():
        sys.stdout.write(f"---\n# HelmRelease: {release.key}\n{yaml.dump(obj)}")
    return objects
