"""Looks after the deployed revision while a change to it is blocked."""

import contextlib
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources import Source
from helmrunner.api.status import Snapshot
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.extensions import Gate
from helmrunner.controller.releases.projects import Violated
from helmrunner.controller.releases.scope import Scope
from helmrunner.formats import durations
from helmrunner.helm.release import Release
from helmrunner.release import conditions, history, holds, record
from helmrunner.release.holds import BlockedChange
from helmrunner.release.plan import Plan
from helmrunner.release.strategy import End


@dataclass(frozen=True)
class HoldGate(Gate):
    scope: Scope
    helm: Release
    blocked: BlockedChange | None = None

    async def end_if_blocked(self, planned: Plan) -> End | None:
        if planned.blocked_by is None:
            return None
        end = await report_held(self.scope, planned.release, self.helm, planned.blocked_by)
        # No watch reports when the objects of an unverified record turn ready.
        return End(end.release, Requeue.backoff()) if planned.unverified else end


async def report_held(
    scope: Scope, release: HelmRelease, helm: Release, blocked: BlockedChange
) -> End:
    """Says in Synced what the change waits for, and checks the revision that stays."""
    deployed = await _deployed(scope, release, helm)
    synced = conditions.find(release.status.conditions, holds.SYNCED)
    if synced is None or synced.message != blocked.message:
        scope.emit_event(blocked.reason, blocked.message)
    release = scope.stage(holds.while_blocked(release, blocked, running=bool(deployed)))
    if deployed:
        await check_deployed(scope, release, helm, deployed, None)
    release = await check_drift(scope, release, helm)
    interval = durations.parse(release.spec.interval)
    if blocked.seconds is not None and blocked.seconds < interval * 1.1:
        return End(release, Requeue.after(blocked.seconds, jitter=False))
    return End(release, Requeue.after(interval))


async def check_drift(
    scope: Scope, release: HelmRelease, helm: Release | None = None
) -> HelmRelease:
    """Checks the deployed revision for drift. Pass `helm` if its mutex is already taken."""
    services = scope.services
    if release.spec.drift_detection.mode not in ("enabled", "warn"):
        services.drift.forget(release.key)
        return release
    async with contextlib.nullcontext(helm) if helm else services.open_current(release) as opened:
        if deployed := await _deployed(scope, release, opened):
            with contextlib.suppress(Violated):  # The caller reports a cause of its own.
                await check_deployed(scope, release, opened, deployed, None)
                cluster, storage = opened.cluster, opened.storage
                release = await services.drift.check(release, cluster, storage, deployed)
        return scope.stage(release)


async def check_deployed(
    scope: Scope, release: HelmRelease, helm: Release, deployed: Snapshot, source: Source | None
) -> None:
    """Raises if a project denies any part of the revision, and then stops correcting its drift."""
    try:
        await scope.services.project_checks.check_stored(release, helm, deployed.version, source)
    except Blocked:
        scope.services.drift.forget(release.key)
        raise


async def _deployed(scope: Scope, release: HelmRelease, helm: Release) -> Snapshot | None:
    """The newest revision, if it is deployed and is the one that the status describes."""
    latest = history.latest(release.status.history)
    if latest is None or latest.status != record.DEPLOYED:
        return None
    seen = await scope.services.observe(release, helm)
    return seen.snapshot if seen and history.matches(latest, seen.snapshot) else None
