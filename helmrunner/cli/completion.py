"""Release names for the shell to complete."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from helmrunner.cli.options import ClusterOptions

_TIMEOUT_SECONDS = 3


def release_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """Returns no names if the cluster does not answer, since an error would garble the prompt."""
    from helmrunner.api.resources import HELM_RELEASE
    from helmrunner.kube import errors, quick_list
    from helmrunner.kube.credentials import ExecPlugin

    path = Path(given) if (given := ctx.params.get("kubeconfig")) else None
    cluster = ClusterOptions(ctx.params.get("namespace"), path, ctx.params.get("context"))

    async def names() -> list[str]:
        if isinstance(plugin := cluster.config.credentials, ExecPlugin):
            plugin.quiet = True  # A prompt would outlast us, and take the keys meant for the shell.
        what = HELM_RELEASE, cluster.effective_namespace
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            found = await quick_list.attempt(cluster.config, *what, metadata_only=True)
            if found is None:
                async with cluster.connect() as kube:
                    found = await kube.list(*what, metadata_only=True)
        return [each["metadata"]["name"] for each in found]

    try:
        return [name for name in asyncio.run(names()) if name.startswith(incomplete)]
    except (errors.KubeError, OSError):
        return []


ReleaseName = Annotated[
    str, Argument(help="The name of a HelmRelease.", autocompletion=release_names)
]
ReleaseNames = Annotated[
    list[str] | None, Argument(help="Names of HelmReleases.", autocompletion=release_names)
]
