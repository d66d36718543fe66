"""Release names for the shell to complete."""

import asyncio
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from helmrunner.cli.options import ClusterOptions

_TIMEOUT_SECONDS = 3


def release_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """Returns no names if the cluster does not answer, since an error would garble the prompt."""
    from helmrunner.api.resources import HELM_RELEASE, Object
    from helmrunner.kube import errors, quick_list
    from helmrunner.kube.credentials import ExecPlugin

    path = Path(given) if (given := ctx.params.get("kubeconfig")) else None
    cluster = ClusterOptions(ctx.params.get("namespace"), path, ctx.params.get("context"))
    deadline = time.monotonic() + _TIMEOUT_SECONDS

    async def ask_client(namespace: str) -> list[Object]:
        async with asyncio.timeout(deadline - time.monotonic()), cluster.connect() as kube:
            return await kube.list(HELM_RELEASE, namespace, metadata_only=True)

    try:
        config, namespace = cluster.config, cluster.effective_namespace
        if isinstance(plugin := config.credentials, ExecPlugin):
            plugin.quiet = True  # A prompt would outlast us, and take the keys meant for the shell.
        found = quick_list.attempt(
            config, HELM_RELEASE, namespace, metadata_only=True, seconds=_TIMEOUT_SECONDS
        )
        if found is None:
            found = asyncio.run(ask_client(namespace))
        return [name for each in found if (name := each["metadata"]["name"]).startswith(incomplete)]
    except (errors.KubeError, OSError):
        return []


ReleaseName = Annotated[
    str, Argument(help="The name of a HelmRelease.", autocompletion=release_names)
]
ReleaseNames = Annotated[
    list[str] | None, Argument(help="Names of HelmReleases.", autocompletion=release_names)
]
