"""Rewrites stored revisions that use API versions which the cluster no longer serves."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from helmrunner.formats import yaml
from helmrunner.helm import error_texts
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.outcome import Notice
from helmrunner.helm.storage import hooks_for
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery
from helmrunner.release import record
from helmrunner.release.objects import api_mapping
from helmrunner.release.objects.api_mapping import Api
from helmrunner.release.record import Record


async def retry_after_mapping(run: ActionRun, run_helm: Callable[[], Awaitable[object]]) -> None:
    """Runs Helm, and once more if a removed API was what kept it from reading the release."""
    notices = len(run.notices)
    try:
        await run_helm()
    except HelmFailed as error:
        # If an upgrade has stored its new revision, the old one was readable.
        was_readable = run.action == "upgrade" and run.records.stored
        if was_readable or not error_texts.UNREADABLE_RECORD.search(str(error)):
            raise
        of_first_run = slice(notices, len(run.notices))
        if not await _map_records(run, await _current_versions(run)):
            raise
        del run.notices[of_first_run]
        run.log.forget_error()
        await run_helm()


async def map_before_rollback(run: ActionRun, version: int) -> None:
    """Maps in advance: Helm would fail only after it had pruned the history, target included."""
    with contextlib.suppress(errors.KubeError):  # Helm reports the error if it matters.
        await _map_records(run, {version, *await _current_versions(run)})


async def map_before_uninstall(run: ActionRun, last: Record) -> None:
    """Maps in advance if there are delete hooks, which a retry would repeat or miss."""
    if hooks_for(last, "pre-delete", "post-delete"):
        with contextlib.suppress(errors.KubeError):
            await _map_records(run, [last.version])


async def mapping(
    kube: KubeClient, stored: Record, discovery: Discovery | None = None
) -> dict[Api, str | None]:
    """The record's removed APIs, each with the version that an action maps it to. Only reads.

    It asks fresh discovery. Only a 404 means removed, and other errors are raised.
    """
    fresh = discovery or Discovery()

    async def is_served(api: Api) -> bool:
        try:
            await fresh.resource(kube, api.version, api.kind)
        except errors.UnknownKind:
            return False
        return True

    async def successor(api: Api) -> str | None:
        versions = ["v1"]
        if api.group_today:
            try:
                group = await kube.request("GET", f"/apis/{api.group_today}")
            except errors.NotFound:
                return None
            versions = [each["groupVersion"] for each in group["versions"]]  # Preferred first.
        for version in versions:
            if await is_served(Api(version, api.kind)):
                return version
        return None

    try:
        used = sorted(await asyncio.to_thread(api_mapping.used_by, stored))
    except yaml.YAMLError:
        return {}
    return {api: await successor(api) for api in used if not await is_served(api)}


async def mapped(kube: KubeClient, stored: Record) -> tuple[Record, api_mapping.Successors]:
    """The record as an action would rewrite it, and its `mapping`."""
    if not (removed := await mapping(kube, stored)):
        return stored, removed
    body = stored.body | {"hooks": [dict(hook) for hook in stored.hooks]}
    await asyncio.to_thread(api_mapping.rewrite, body, removed)
    return replace(stored, body=body), removed


async def _current_versions(run: ActionRun) -> list[int]:
    """The newest and the deployed revisions, one of which Helm starts from."""
    revisions = await run.storage.revisions()
    return [r.version for r in revisions if r is revisions[0] or r.status == record.DEPLOYED]


async def _map_records(run: ActionRun, versions: Iterable[int]) -> bool:
    """Returns whether a record was changed."""
    discovery, changed = Discovery(), False
    for version in sorted(versions):
        stored = await run.storage.get(version)
        if stored is None or not (removed := await mapping(run.cluster.kube, stored, discovery)):
            continue
        await run.edit_record(stored, functools.partial(api_mapping.rewrite, successors=removed))
        run.cluster.discovery.invalidate()
        changes = "; ".join(api_mapping.describe(*each) for each in removed.items())
        message = f"revision {version} used APIs that the cluster no longer serves: {changes}"
        run.notices.append(Notice("RemovedAPIMapped", message, not all(removed.values())))
        changed = True
    return changed
