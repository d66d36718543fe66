"""Suspends and resumes releases."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.effects import Effect
from helmrunner.operations.effects.suspension import of_suspend
from helmrunner.operations.read import listing
from helmrunner.operations.write import audit
from helmrunner.operations.write.requests import check_unchanged, retry_write
from helmrunner.release import requests

_CONCURRENCY = 16


@dataclass(frozen=True)
class SuspendResult:
    key: Key
    changed: bool = False
    error: str = ""
    warnings: tuple[str, ...] = ()
    effects: tuple[Effect, ...] = ()
    """What would happen; only after a dry run."""


async def select(kube: KubeClient, namespace: str, *, labels: str = "") -> list[Key]:
    """An empty `namespace` means all. No match is an error, since it is probably a typo."""
    found = await listing.summaries(kube, namespace, labels=labels)
    if not found:
        where = f"namespace '{namespace}'" if namespace else "any namespace"
        matching = f" that matches '{labels}'" if labels else ""
        raise listing.LookupFailed(f"there is no HelmRelease{matching} in {where}")
    return [Key(each.namespace, each.name) for each in found]


async def set_suspend_all(
    kube: KubeClient, keys: Sequence[Key], *, suspend: bool, dry_run: bool = False
) -> list[SuspendResult]:
    """An error with one release does not stop the others."""
    by = await audit.who(kube)
    limit = asyncio.Semaphore(_CONCURRENCY)

    async def one(key: Key) -> SuspendResult:
        async with limit:
            try:
                return await set_suspend(kube, key, suspend=suspend, by=by, dry_run=dry_run)
            except (errors.KubeError, listing.LookupFailed) as error:
                return SuspendResult(key, error=str(error))

    return await asyncio.gather(*map(one, keys))


async def set_suspend(
    kube: KubeClient,
    key: Key,
    *,
    suspend: bool,
    by: str,
    dry_run: bool = False,
    previewed: str = "",
) -> SuspendResult:
    """`previewed` is as for `check_unchanged`."""

    async def write() -> SuspendResult:
        release = await listing.find(kube, key)
        if release.spec.suspend == suspend:
            return SuspendResult(key)
        check_unchanged(release, previewed)
        effects = tuple(of_suspend(release))
        if dry_run:
            return SuspendResult(key, changed=True, effects=effects)
        patch: Object = {"spec": {"suspend": suspend or None}}
        if previewed:
            patch["metadata"] = {"resourceVersion": release.metadata.resource_version}
        written = await kube.patch(HELM_RELEASE, *key, patch, manager=requests.MANAGER)
        reason = "Suspended" if suspend else "Resumed"
        unrecorded = await audit.record(
            kube, HelmRelease.parse(written), reason, reason.lower(), by=by
        )
        warnings = [unrecorded, *(f"{key}: {e.message}" for e in effects if e.severity != "info")]
        return SuspendResult(key, changed=True, warnings=tuple(filter(None, warnings)))

    return await retry_write(key, write)
