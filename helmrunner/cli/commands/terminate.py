"""`helmrunner terminate`"""

from typing import TYPE_CHECKING

from helmrunner.cli import completion, options
from helmrunner.cli.options import operate
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def terminate(
    name: completion.ReleaseName,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Stop the running action, and hold the release until a change or a sync."""
    from helmrunner.operations.write import requests

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        release = await operate.find(kube, namespace, name)
        if not dry_run:
            return await operate.request(kube, release, requests.terminate(), limit)
        requests.check(release, "terminate")
        print(f"{release.key} would be terminated and held")
        return 0

    operate.run(kubeconfig, context, work)
