"""`helmrunner sync`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, operating, options, progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def sync(
    name: completion.ReleaseName,
    revision: Annotated[
        str, typer.Option(help="Another chart version or Git revision, which is then held.")
    ] = "",
    change: Annotated[
        str, typer.Option(metavar="ID", help="Fail unless this is the pending change.")
    ] = "",
    prune: Annotated[bool, typer.Option(help="Delete objects that are no longer wanted.")] = True,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Release what the spec asks for now: end a hold, try again, and correct drift."""
    from helmrunner.operations import requests

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        release = await operating.find(kube, namespace, name)
        request = requests.sync(release, revision=revision, change=change, keep_removed=not prune)
        return await operating.request(kube, release, request, limit)

    operating.run(kubeconfig, context, work)
