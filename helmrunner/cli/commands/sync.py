import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import completion, options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import operate, preview, server
from helmrunner.cli.output import effects

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.operations.preview.local_chart import PackagedChart
    from helmrunner.operations.upload.sync import RemoteRelease
    from helmrunner.preview.diff import ReleaseDiff


@dataclass(frozen=True)
class _Sync:
    revision: Annotated[
        str, Option(help="Another chart version or Git revision, which is then held.")
    ] = ""
    change: Annotated[
        str, Option(metavar="ID", help="Release the change that a diff named, or nothing.")
    ] = ""
    prune: Annotated[bool, Option(help="Delete objects that are no longer wanted.")] = True


@dataclass(frozen=True)
class _Local:
    chart: Annotated[
        Path | None,
        Option(exists=True, help="Release a local chart or folder of manifests, and hold it."),
    ] = None
    yes: Annotated[
        bool, Option("--yes", "-y", help="Release --chart, or override leaders, without asking.")
    ] = False


@command
def sync(
    name: completion.ReleaseName,
    *,
    asked: _Sync,
    operation: operate.OperationOptions,
    cluster: options.ClusterOptions,
    local: _Local,
    remote: server.ConnectionOptions,
    allow_schema_urls: options.AllowSchemaUrls = None,
) -> int:
    """Fetch the source, release what the spec asks for, end a hold, and correct drift.

    With --chart, show the diff of local files, ask, and release those instead.
    """
    from helmrunner.api.resources import Key
    from helmrunner.operations.preview import run
    from helmrunner.operations.upload.sync import RemoteRelease

    run.check_choice(asked.revision, local.chart is not None, ())
    remote.check(
        kubeconfig=cluster.kubeconfig, context=cluster.context, allow_schema_urls=allow_schema_urls
    )
    urls = allow_schema_urls or ()
    if urls and not (local.chart or operation.dry_run):
        problem = "needs --dry-run or --chart, since the controller has a flag of its own"
        raise output.CommandError(f"--allow-schema-urls {problem}")
    if remote.server is not None:
        release = RemoteRelease(remote.connection(), Key(cluster.namespace or "default", name))
        return _on_server(release, asked, local, operation)
    # A question is asked between two runs, since a running loop would hold Ctrl-C back.
    with asyncio.Runner() as runner:
        if local.chart is None:
            live = runner.run(_find(cluster, name))
            _warn_of_leaders(live, asked, local, operation)
            return runner.run(_sync_source(cluster, live, asked, operation, urls))
        live, packaged = runner.run(_package(cluster, name, local.chart, operation.dry_run, urls))
        _warn_of_leaders(live, asked, local, operation)
        if (code := _show(packaged.diff, asked, local.chart)) or operation.dry_run:
            return code
        _confirm(packaged.diff, asked.change, local)
        return runner.run(_release(cluster, live, packaged, asked.prune, operation.seconds))


async def _find(cluster: options.ClusterOptions, name: str) -> "HelmRelease":
    from helmrunner.operations.write import requests

    async with cluster.connect() as kube:
        release = await operate.find(kube, cluster.namespace, name)
    requests.check(release, "sync")
    return release


async def _sync_source(
    cluster: options.ClusterOptions,
    release: "HelmRelease",
    asked: _Sync,
    operation: operate.OperationOptions,
    urls: Sequence[str],
) -> int:
    from helmrunner.cli import last_diff
    from helmrunner.operations.effects.requests import of_sync
    from helmrunner.operations.effects.steps import Dependencies
    from helmrunner.operations.preview.run import differ
    from helmrunner.operations.write import requests
    from helmrunner.preview.render import ChartChoice

    revision, change = asked.revision, asked.change
    async with operate.connect(cluster) as kube:
        if not operation.dry_run:
            shown = last_diff.take(release, revision)
            if shown and not change:
                output.note(f"{release.key}: approving change {shown}, which the last diff showed")
            request = requests.sync(
                release, revision=revision, change=change or shown, keep_removed=not asked.prune
            )
            return await operate.request(kube, release, request, operation.seconds)
        async with preview.open_renderer(
            None, kube, folder=await preview.programs(), schema_urls=urls
        ) as renderer:
            diff = await differ(renderer, kube).of(release, release, ChartChoice(revision=revision))
        needs = await Dependencies.of(kube, release)
    effects.show(of_sync(release, diff, needs, revision), err=True)
    last_diff.save(release, revision, diff)
    return _show(diff, asked)


async def _package(
    cluster: options.ClusterOptions, name: str, chart: Path, dry_run: bool, urls: Sequence[str]
) -> "tuple[HelmRelease, PackagedChart]":
    from helmrunner.operations.preview.local_chart import package
    from helmrunner.operations.preview.run import differ
    from helmrunner.operations.write import local_chart, requests
    from helmrunner.preview.render import ChartChoice
    from helmrunner.projects.reader import ProjectReader

    async with cluster.connect() as kube:
        release = await operate.find(kube, cluster.namespace, name)
        requests.check(release, "sync")
        if not dry_run:
            await local_chart.check_right(kube, release.key)
        async with preview.open_renderer(
            None, kube, folder=await preview.programs(), schema_urls=urls
        ) as renderer:
            projects, choice = ProjectReader(kube), ChartChoice(chart=chart)
            return release, await package(differ(renderer, kube), projects, release, choice)


async def _release(
    cluster: options.ClusterOptions,
    release: "HelmRelease",
    packaged: "PackagedChart",
    prune: bool,
    timeout: float | None,
) -> int:
    from helmrunner.operations.write import local_chart, requests

    async with operate.connect(cluster) as kube:
        request = await local_chart.submit(kube, release, packaged, keep_removed=not prune)
        updates = requests.follow_request(kube, release.key, request, timeout=timeout)
        return await operate.show_outcome(updates)


def _on_server(
    release: "RemoteRelease", asked: _Sync, local: _Local, operation: operate.OperationOptions
) -> int:
    from helmrunner.operations.effects import Effect
    from helmrunner.operations.preview.run import parse_diff
    from helmrunner.operations.upload import archive, collect
    from helmrunner.release.requests import Request, waiting_id

    if (live := asyncio.run(release.find())) and _warn_of_leaders(live, asked, local, operation):
        # A later chart may arrive during the question.
        asked = replace(asked, change=asked.change or waiting_id(live))
    if local.chart is None:
        answer = asyncio.run(release.sync(**vars(asked), dry_run=operation.dry_run))
        if operation.dry_run:
            effects.show((Effect(**each) for each in answer.get("effects", ())), err=True)
            return _show(parse_diff(answer["diff"]), asked)
    else:
        # The files are read once, so that an edit during the question is not released.
        files = collect.collect_files([], chart=local.chart)
        if not files.entries:
            raise output.CommandError(f"{local.chart} has no file to upload")
        packed = archive.pack(archive.UploadOptions(chart=files.chart), files.entries)
        output.note(f"Uploading {server.upload_summary(files, release.connection.url)}")
        diff = parse_diff(asyncio.run(release.diff_local(packed))["diff"])
        if (code := _show(diff, asked, local.chart)) or operation.dry_run:
            return code
        _confirm(diff, asked.change, local)
        answer = asyncio.run(release.sync_local(packed, change=diff.change, prune=asked.prune))
    for warning in answer["warnings"]:
        output.warning(warning)
    updates = release.follow(Request.parse(answer["request"]), timeout=operation.seconds)
    return asyncio.run(operate.show_outcome(updates))


def _show(diff: "ReleaseDiff", asked: _Sync, chart: Path | None = None) -> int:
    from helmrunner.cli.output.diff import print_text
    from helmrunner.operations.preview.requests import of_sync

    diff = of_sync(diff, prune=asked.prune)
    print_text([replace(diff, change="") if chart else diff], always_change=True)
    if chart and diff.change and not diff.violations:
        line = f"`sync --chart {chart} --change {diff.change}`"
        output.note(f"{diff.key}: {line} releases this and nothing else")
    for error in diff.errors:
        output.error(error)
    if asked.change and diff.change and asked.change != diff.change:
        output.warning(f"{diff.key}: what is shown is change {diff.change}, not {asked.change}")
    return output.EXIT_ERROR if diff.errors or diff.violations else 0


def _confirm(diff: "ReleaseDiff", change: str, local: _Local) -> None:
    from helmrunner.operations.write import local_chart

    local_chart.check_diff(diff, change)
    if local.yes:
        return
    if not _can_ask():
        raise output.CommandError("nothing was changed, as there is no terminal to ask; give --yes")
    _ask(f"Release {local.chart} as {diff.key}, and hold it?")


def _warn_of_leaders(
    release: "HelmRelease", asked: _Sync, local: _Local, operation: operate.OperationOptions
) -> bool:
    """Warns if the sync overrides leaders, and returns whether a person was asked about it."""
    from helmrunner.cli.output import tables
    from helmrunner.operations.write import requests

    if operation.dry_run and not local.chart:
        return False  # The dry run's effects say it.
    other_chart = bool(asked.revision or local.chart)
    if not (warning := requests.overridden_leaders(release, other_chart=other_chart)):
        return False
    output.warning(tables.printable(warning))
    # Local files have a question of their own.
    if local.yes or local.chart or not _can_ask():
        return False
    _ask(f"Sync {release.key} without waiting for its leaders?")
    return True


def _can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _ask(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise output.CommandError("nothing was changed")
