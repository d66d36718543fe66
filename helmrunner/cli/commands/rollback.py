from typing import Annotated

from typer import Argument

from helmrunner.cli import completion, options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import operate
from helmrunner.cli.output import effects


@command
async def rollback(
    name: completion.ReleaseName,
    revision: Annotated[
        int | None,
        Argument(min=1, help="A revision of `history`. Default: the last good one before."),
    ] = None,
    *,
    operation: operate.OperationOptions,
    cluster: options.ClusterOptions,
) -> int:
    """Go back to an earlier revision, and hold it until a change or a sync."""
    from helmrunner.cli.output.diff import print_text
    from helmrunner.operations.effects import requests as requests_effects
    from helmrunner.operations.preview.requests import of_rollback
    from helmrunner.operations.read import release_view
    from helmrunner.operations.write import requests

    async with operate.connect(cluster) as kube:
        release = await operate.find(kube, cluster.namespace, name)
        requests.check(release, "rollback")
        async with release_view.open_view(kube, release.key) as view:
            target = requests.choose_rollback_target(view, revision)
            diff = await of_rollback(view, target.version) if operation.dry_run else None
        for warning in target.warnings:
            output.warning(warning)
        if diff is None:
            request = requests.rollback(target.version)
            return await operate.request(kube, release, request, operation.seconds)
    output.note(f"{release.key} would be rolled back to revision {target.version} and held")
    effects.show(requests_effects.of_rollback(release, target.version, diff), err=True)
    print_text([diff])
    return output.EXIT_ERROR if diff.violations else 0
