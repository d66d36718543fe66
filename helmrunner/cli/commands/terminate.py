from helmrunner.cli.command import command
from helmrunner.cli.completion import ReleaseName
from helmrunner.cli.options import ClusterOptions, operate
from helmrunner.cli.output import effects


@command
async def terminate(
    name: ReleaseName, operation: operate.OperationOptions, cluster: ClusterOptions
) -> int:
    """Stop the running action, and hold the release until a change or a sync."""
    from helmrunner.operations.effects.requests import of_terminate
    from helmrunner.operations.write import requests

    async with operate.connect(cluster) as kube:
        release = await operate.find(kube, cluster.namespace, name)
        if not operation.dry_run:
            return await operate.request(kube, release, requests.terminate(), operation.seconds)
    requests.check(release, "terminate")
    print(f"{release.key} would be terminated and held", flush=True)
    effects.show(of_terminate(release))
    return 0
