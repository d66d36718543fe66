"""Acting on a release whose stored revisions use API versions that are no longer served."""

import asyncio
import contextlib
import functools
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from helmrunner.formats import yaml
from helmrunner.helm.actions.attempt import Attempt
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery
from helmrunner.release import record
from helmrunner.release.objects import api_mapping
from helmrunner.release.objects.api_mapping import Api
from helmrunner.release.record import Record

_CANNOT_READ_RECORD = re.compile(
    "from current release manifest|current release manifest contains removed"
    "|failed to delete release|unable to build kubernetes object for (?:deleting|test) hook"
)


async def retry_after_api_mapping(attempt: Attempt, run: Callable[[], Awaitable[None]]) -> None:
    """Runs Helm, and once more if a removed API was what kept it from reading the release."""
    notices = len(attempt.notices)
    try:
        return await run()
    except HelmFailed as error:
        if not _CANNOT_READ_RECORD.search(str(error)):
            raise
        written = attempt.opening.channel.records.stored
        if attempt.action == "upgrade" and written:
            raise  # It got as far as the new revision, so the old one was readable.
        of_first_run = slice(notices, len(attempt.notices))
        if not await _mend(attempt, await _current_versions(attempt)):
            raise
    del attempt.notices[of_first_run]
    attempt.log.forget_error()
    return await run()


async def before_rollback(attempt: Attempt, version: int) -> None:
    """Helm would refuse only after storing a revision and pruning history, the target included."""
    with contextlib.suppress(errors.KubeError):  # Helm says so if it matters.
        await _mend(attempt, {version, *await _current_versions(attempt)})


async def before_uninstall(attempt: Attempt, last: Record) -> None:
    """A second run would repeat the pre-delete hooks, and come too late for post-delete ones."""
    if any({"pre-delete", "post-delete"} & set(hook.get("events") or ()) for hook in last.hooks):
        with contextlib.suppress(errors.KubeError):
            await _mend(attempt, [last.version])


async def mapping(kube: KubeClient, stored: Record) -> dict[Api, str | None]:
    """The record's removed APIs, each with the version that an action maps it to. Only reads."""
    return await _Served(kube).removed_from(stored)


def as_mapped(stored: Record, removed: api_mapping.Successors) -> Record:
    """The record as an action would rewrite it. It parses the manifest."""
    body = stored.body | {"hooks": [dict(hook) for hook in stored.hooks]}
    api_mapping.rewrite(body, removed)
    return replace(stored, body=body)


async def _current_versions(attempt: Attempt) -> list[int]:
    """Helm starts from the newest revision or the deployed one."""
    revisions = await attempt.store.revisions()
    return [r.version for r in revisions if r is revisions[0] or r.status == record.DEPLOYED]


async def _mend(attempt: Attempt, versions: Iterable[int]) -> bool:
    """Returns whether a record was changed."""
    channel, served = attempt.opening.channel, _Served(attempt.cluster.kube)
    changed = False
    for version in sorted(versions):
        stored = await attempt.store.get(version)
        if stored is None or not (removed := await served.removed_from(stored)):
            continue
        rewrite = functools.partial(api_mapping.rewrite, successors=removed)
        edited = attempt.edited[version] = await attempt.store.edit(stored, rewrite)
        channel.records.note_edited(edited)
        attempt.cluster.discovery.invalidate()
        changes = "; ".join(api_mapping.describe(*each) for each in removed.items())
        message = f"revision {version} used APIs that the cluster no longer serves: {changes}"
        attempt.notices.append(Notice("RemovedAPIMapped", message, not all(removed.values())))
        changed = True
    return changed


class _Served:
    """What the server says now. Only a 404 means removed: any other error is raised."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._discovery = Discovery()

    async def removed_from(self, stored: Record) -> dict[Api, str | None]:
        try:
            used = sorted(await asyncio.to_thread(api_mapping.used_by, stored))
        except yaml.YAMLError:
            return {}
        return {api: await self._successor(api) for api in used if not await self._serves(api)}

    async def _serves(self, api: Api) -> bool:
        try:
            await self._discovery.resource(self._kube, api.version, api.kind)
        except errors.UnknownKind:
            return False
        return True

    async def _successor(self, api: Api) -> str | None:
        versions = ["v1"]
        if api.group_today:
            try:
                group = await self._kube.request("GET", f"/apis/{api.group_today}")
            except errors.NotFound:
                return None
            versions = [each["groupVersion"] for each in group["versions"]]  # Preferred first.
        for version in versions:
            if await self._serves(Api(version, api.kind)):
                return version
        return None
