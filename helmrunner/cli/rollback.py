"""`helmrunner rollback`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, operating, options, output, progress

if TYPE_CHECKING:
    from helmrunner.api.resources import Key
    from helmrunner.compare.unified import ObjectDiff
    from helmrunner.kube.client import KubeClient


def rollback(
    name: completion.ReleaseName,
    revision: Annotated[
        int | None,
        typer.Argument(min=1, help="A revision of `history`. Default: the last good one before."),
    ] = None,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Go back to an earlier revision, and hold it until a change or a sync."""
    from helmrunner.operations import history, requests, subject
    from helmrunner.operations import rollback as revisions

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        release = await operating.find(kube, namespace, name)
        requests.check(release, "rollback")
        async with subject.opened(kube, release.key) as opened:
            choice = revisions.choose(opened, revision)
        for warning in choice.warnings:
            output.warning(warning)
        if not dry_run:
            return await operating.request(kube, release, requests.rollback(choice.version), limit)
        diffs = await history.difference(opened, opened.revision().version, choice.version)
        output.note(f"{release.key} would be rolled back to revision {choice.version} and held")
        _print(release.key, diffs, opened.notes)
        return 0

    operating.run(kubeconfig, context, work)


def _print(key: "Key", diffs: list["ObjectDiff"], notes: list[str]) -> None:
    from helmrunner.cli import diff_output
    from helmrunner.compare.diff import ReleaseDiff

    diff_output.print_text([ReleaseDiff(key, tuple(diffs), warnings=tuple(notes))])
