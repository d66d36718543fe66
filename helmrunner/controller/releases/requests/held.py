"""What is done for the revision that runs, whatever the spec asks for."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources import Source
from helmrunner.api.status import Snapshot
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases.actions.run import Steps
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders.pruning import FolderPruner
from helmrunner.controller.releases.projects import Violated
from helmrunner.controller.releases.requests.annotations import Operation
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.formats import durations
from helmrunner.helm.release import Release
from helmrunner.release import history, holds, record, transitions
from helmrunner.release.chart import from_folder
from helmrunner.release.holds import BlockedChange
from helmrunner.release.requests import Request
from helmrunner.release.target import Target
from helmrunner.release.values import Values


class Resting:
    def __init__(self, progress: StatusWriter, services: Services) -> None:
        self._progress = progress
        self._services = services

    async def intervene(
        self, operation: Operation, change: str, values: Values | None = None
    ) -> None:
        """Carries out a requested rollback or termination, and holds the release there."""
        request = operation.asks_for("rollback") or operation.asks_for("terminate")
        if request is None:
            return
        hold, before = operation.hold_for(request, change), operation.hold_before
        self._services.stop_watching(self._progress.release.key)
        async with self._hold() as helm:
            if why := await self._services.enforcement.why_out_of_reach(
                self._progress.release, helm
            ):
                await operation.set_hold(before)
                operation.verdict = False, why
                return
            algorithm = self._services.settings.snapshot_digest_algo
            steps = Steps(self._progress, helm, values or Values(), algorithm)
            seen = await self._services.observer.observe(self._progress.release, helm.storage)
            owner = seen.owner if seen else None
            await self._services.ownership.check(self._progress.release, helm.target, owner)
            # First, so that a crash cannot end in an upgrade that undoes it.
            await operation.set_hold(hold)
            if seen and record.is_pending(seen.snapshot.status):
                await steps.unlock(seen.snapshot)
            if request.operation == "terminate":
                operation.verdict = True, "nothing is running, and the release is held"
            else:
                operation.verdict, changed = await self._roll_back(
                    helm, values or Values(), request, operation
                )
                if not changed:
                    await operation.set_hold(before)
            self._services.observer.forget(self._progress.release.key)
        if operation.hold:
            held = holds.of_hold(operation.hold)
            self._progress.release = holds.with_synced(self._progress.release, held)

    async def guard(self, helm: Release | None = None) -> None:
        """Checks for drift, if the revision that is there is the one that the status names."""
        release = self._progress.release
        watched = release.spec.drift_detection.mode in ("enabled", "warn")
        if not watched:
            return self._services.drift.forget(release.key)
        async with contextlib.nullcontext(helm) if helm else self._hold() as held:
            if running := await self._running(held):
                with contextlib.suppress(Violated):  # The caller has a cause of its own to tell.
                    await self.check_running(held, running)
                    self._progress.release = await self._services.drift.check(
                        self._progress.release, held.cluster, held.storage, running
                    )
        return None

    async def check_running(
        self, helm: Release, running: Snapshot, source: Source | None = None
    ) -> None:
        """Raises if a project denies any of the revision, whose drift is then left alone."""
        release = self._progress.release
        try:
            await self._services.enforcement.check_stored(release, helm, running.version, source)
        except Blocked:
            self._services.drift.forget(release.key)
            raise

    async def rest(self, held: BlockedChange, helm: Release | None = None) -> Requeue:
        async with contextlib.nullcontext(helm) if helm else self._hold() as handle:
            running = await self._running(handle)
            before = transitions.conditions_of(self._progress.release).get(holds.SYNCED)
            if before is None or before.message != held.message:
                self._progress.event(held.reason, held.message)
            release = holds.while_blocked(self._progress.release, held, running=running is not None)
            self._progress.release = release
            if running:
                await self.check_running(handle, running)
            await self.guard(handle)
        interval = durations.parse(release.spec.interval)
        if held.seconds is not None and held.seconds < interval * 1.1:
            return Requeue.after(held.seconds, jitter=False)
        return Requeue.after(interval)

    async def _roll_back(
        self, helm: Release, values: Values, request: Request, operation: Operation
    ) -> tuple[tuple[bool, str], bool]:
        """Returns the verdict, and whether the release was touched."""
        progress = self._progress
        stored = (
            await helm.storage.get(int(request.revision)) if request.revision.isdecimal() else None
        )
        if stored is None:
            return (False, f"the release has no revision {request.revision}"), False
        known = [s for s in progress.release.status.history if s.version == stored.version]
        target = known[0] if known else history.snapshot_of(stored)
        try:
            await self._services.enforcement.check_rollback(progress.release, helm, target)
        except Blocked as error:
            return (False, str(error)), False
        family = FolderPruner(self._services.children, progress, helm.cluster)
        if from_folder.is_one(target):
            helm = helm.with_options(replace(helm.options, why_keep=family.why_keep))
            if not progress.release.status.history:
                await family.recall(helm.storage)
        before = progress.release.status.conditions
        # A restored status may lack it, and the new history would then name no release.
        where = helm.target.storage_namespace
        progress.release = transitions.changed(progress.release, storage_namespace=where)
        with (
            family.acting(remediating=False) if helm.options.why_keep else contextlib.nullcontext(),
            self._services.interruptions.allowing(operation.as_written, helm, _never),
        ):
            algorithm = self._services.settings.snapshot_digest_algo
            result = await Steps(progress, helm, values, algorithm).rollback(target)
        if result.error and result.had_no_effect:
            progress.release = transitions.changed(progress.release, conditions=before)
            return (False, str(result.error)), False
        progress.release = transitions.rolled_back_by_request(progress.release)
        if result.error:
            return (False, str(result.error)), True
        return (True, f"rolled back to {history.describe(target)}"), True

    def _hold(self) -> contextlib.AbstractAsyncContextManager[Release]:
        return _holding(self._services, self._progress.release)

    async def _running(self, helm: Release) -> Snapshot | None:
        latest = history.latest(self._progress.release.status.history)
        if latest is None or latest.status != record.DEPLOYED:
            return None
        seen = await self._services.observer.observe(self._progress.release, helm.storage)
        return seen.snapshot if seen and history.matches(latest, seen.snapshot) else None


@contextlib.asynccontextmanager
async def _holding(services: Services, release: HelmRelease) -> AsyncIterator[Release]:
    async with (
        services.clusters.of(release) as cluster,
        services.hold(cluster, release, Target.current(release)) as helm,
    ):
        yield helm


async def _never(_: HelmRelease) -> None:
    return None
