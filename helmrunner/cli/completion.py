"""Release names for the shell to complete."""

from pathlib import Path
from typing import Annotated

import typer

_PATIENCE_SECONDS = 3


def release_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """Nothing if the cluster does not answer: an error would garble the command line."""
    import asyncio

    from helmrunner.api.resources import HELM_RELEASE
    from helmrunner.kube import errors
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig

    async def names() -> list[str]:
        path = ctx.params.get("kubeconfig")
        config = ClusterConfig.load(Path(path) if path else None, ctx.params.get("context"))
        namespace = ctx.params.get("namespace") or config.namespace
        async with asyncio.timeout(_PATIENCE_SECONDS), KubeClient(config) as kube:
            found = await kube.list(HELM_RELEASE, namespace, metadata_only=True)
        return [each["metadata"]["name"] for each in found]

    try:
        return [name for name in asyncio.run(names()) if name.startswith(incomplete)]
    except (errors.KubeError, OSError):
        return []


ReleaseName = Annotated[
    str, typer.Argument(help="The name of a HelmRelease.", autocompletion=release_names)
]
ReleaseNames = Annotated[
    list[str] | None, typer.Argument(help="Names of HelmReleases.", autocompletion=release_names)
]
