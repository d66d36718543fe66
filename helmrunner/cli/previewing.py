"""What `render` and `diff` share: their options, and setting up a renderer."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, output

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.compare.input_files import Input
    from helmrunner.compare.render import Choice, Renderer
    from helmrunner.kube.client import KubeClient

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


def choice(revision: str, chart: Path | None, releases: "list[HelmRelease]") -> "Choice":
    from helmrunner.compare.render import Choice

    if revision and chart:
        raise output.CommandError("--chart and --revision exclude each other")
    if chart and len(releases) > 1:
        names = ", ".join(each.metadata.name for each in releases)
        raise output.CommandError(f"--chart is for one HelmRelease; name one of {names}")
    return Choice(revision=revision, chart=chart)


async def programs() -> Path:
    import asyncio

    from helmrunner.sandbox import tools

    return await asyncio.to_thread(tools.ensure, ["helm", "kustomize"])


async def releases(
    name: str | None, namespace: str, given: "Input | None", kube: "KubeClient | None"
) -> "list[HelmRelease]":
    """Those of the files, or else the named one of the cluster."""
    from helmrunner.api.helmrelease import HelmRelease

    if given:
        found = [each for each in given.releases if name in (None, each.metadata.name)]
        if not found:
            raise output.CommandError(f"the files hold no HelmRelease {name or ''}".rstrip())
        return [each for each in found if name and each.key.namespace == namespace] or found
    if name is None or kube is None:
        raise output.CommandError("give files with -f, or name a HelmRelease in the cluster")
    if live := await kube.find(HelmRelease.resource, namespace, name):
        return [HelmRelease.parse(live)]
    raise output.CommandError(f"HelmRelease '{namespace}/{name}' not found")


async def in_cluster(release: "HelmRelease", kube: "KubeClient | None") -> "HelmRelease | None":
    found = await kube.find(release.resource, *release.key) if kube else None
    return release.parse(found) if found else None


@contextlib.asynccontextmanager
async def renderer(
    given: "Input | None", kube: "KubeClient | None", *, folder: Path, kube_version: str = ""
) -> "AsyncIterator[Renderer]":
    """Sources and values come from the files first, and then from the cluster."""
    from helmrunner.api.sources import HelmRepository
    from helmrunner.compare.render import Renderer
    from helmrunner.helm.access import AccessPolicy, Clusters
    from helmrunner.helm.runner import HelmRunner
    from helmrunner.sandbox import tools
    from helmrunner.sources.artifacts import Artifacts
    from helmrunner.sources.lookup import ClusterLookup

    cluster = ClusterLookup(kube) if kube else None
    lookup = given.lookup(cluster) if given else cluster
    assert lookup is not None

    async def repositories(namespace: str) -> list[HelmRepository]:
        from helmrunner.api.resources import Key

        objects = [o for o in (given.objects if given else []) if o["kind"] == "HelmRepository"]
        objects += await kube.list(HelmRepository.resource, namespace) if kube else []
        keys = dict.fromkeys(key for key in map(Key.of, objects) if key.namespace == namespace)
        return [found for key in keys if (found := await lookup.source(HelmRepository, key))]

    cache = tools.cache_directory() / "previews"
    async with (
        HelmRunner(folder) as runner,
        Artifacts(lookup, cache, list_repositories=repositories) as artifacts,
        Clusters(kube, AccessPolicy()) if kube else contextlib.nullcontext() as clusters,
    ):
        secrets = given.secrets if given else frozenset()
        yield Renderer(runner, artifacts, lookup, clusters, kube_version, secrets)
