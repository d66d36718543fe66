"""A pass over a HelmRelease that is neither suspended nor being deleted."""

import contextlib
import logging

from helmrunner import cel
from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.metrics import instruments
from helmrunner.controller.releases import deletion
from helmrunner.controller.releases.atomic_release import AtomicRelease, Inputs
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.requests.annotations import Operation
from helmrunner.controller.releases.requests.held import Resting
from helmrunner.controller.releases.requests.sync import Syncing, change_of
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.wait import health_checks
from helmrunner.kube.errors import KubeError
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import annotations, holds, requests, target, transitions
from helmrunner.release.holds import BlockedChange
from helmrunner.release.state import Step

_log = logging.getLogger(__name__)


class Releasing:
    def __init__(self, progress: StatusWriter, services: Services, operation: Operation) -> None:
        self._progress = progress
        self._services = services
        self._operation = operation
        self._resting = Resting(progress, services)

    async def hold_if_terminated(self) -> None:
        """Comes before all that can end a reconcile early, which would leave no hold behind."""
        progress, operation = self._progress, self._operation
        request = operation.asks_for("terminate")
        if request is None or progress.release.metadata.deletion_timestamp:
            return
        change = ""
        if progress.release.spec.suspend:
            # A hold that names its change ends if the chart or values change before the resume.
            with contextlib.suppress(
                Blocked, KubeError, ProjectsUnreadable, annotations.InvalidAnnotation
            ):
                annotations.check(progress.release)
                await self._check_spec()
                await self._check_projects()
                inputs = await self._gather(progress.release)
                change = change_of(operation.as_written, inputs).state
        hold = operation.hold_for(request, change)
        await operation.set_hold(hold)
        progress.release = holds.with_synced(progress.release, holds.of_hold(hold))
        operation.verdict = True, "nothing is running, and the release is held"

    async def run(self) -> Requeue:
        progress, operation = self._progress, self._operation
        await self._check_spec()
        try:
            await self._check_projects()
        except ProjectsUnreadable as error:
            # A passing fault of this cluster, which says nothing about a release in any other.
            _log.warning("will try again: %s", error)
            operation.request = None  # It stays open.
            return Requeue.backoff()
        sync = Syncing(progress, self._services, operation, self._gather)
        try:
            progress.release = await self._services.templates.remove_stale(progress.release)
            progress.release = await self._services.templates.apply(progress.release)
            behind = await self._services.ordering.check(progress.release)
            await sync.fetch()
            inputs = await self._gather(progress.release)
        except Blocked:
            # A source that is down must switch off neither a rollback nor drift correction.
            await self._resting.intervene(operation, "")
            await self._resting.guard()
            raise
        change = change_of(operation.as_written, inputs)
        await self._resting.intervene(operation, change.state, inputs.values)
        syncing = await sync.accept(change)
        portable = requests.portable_id(
            operation.as_written, inputs.chart.source, inputs.chart.version, inputs.values_digest
        )
        await operation.review_hold(change.state, portable)
        hold, approved = operation.hold, syncing or change.is_approved
        held = holds.of(operation.as_written, change.id, hold, approved=approved, behind=behind)
        if hold and hold.cause == "revision":
            inputs = await self._gather(progress.release, hold.revision)
            pinned = change_of(operation.as_written, inputs, hold.revision)
            if hold.pinned and not pinned.is_named(hold.pinned):
                held = holds.of_moved_revision(hold)
        return await self._converge(inputs, change.state, held, syncing=syncing)

    async def _check_spec(self) -> None:
        release = self._progress.release
        try:
            await health_checks.compile(release.spec.health_check_exprs)
        except cel.InvalidExpression as error:
            raise Blocked("InvalidCELExpression", str(error), until="change") from None
        self._services.charts.check_reference(release)

    async def _check_projects(self) -> None:
        release = self._progress.release
        try:
            await self._services.enforcement.check_spec(release)
        except Blocked:
            self._services.stop_watching(release.key)
            raise

    async def _gather(self, release: HelmRelease, revision: str = "") -> Inputs:
        with instruments.phase("source"):
            chart = await self._services.charts.resolve(release, revision)
        with instruments.phase("values"):
            return Inputs(chart, *await self._services.values.load(release))

    async def _converge(
        self, inputs: Inputs, change: str, held: BlockedChange | None, *, syncing: bool
    ) -> Requeue:
        progress, services = self._progress, self._services
        moved = target.change_of(progress.release, inputs.chart.name)
        last_forced = progress.release.status.last_handled_force_at
        forced = transitions.is_requested(progress.release, meta.FORCE_AT, last_forced)
        if moved and held and Step.UPGRADE in held.steps:
            progress.release = transitions.attempting(progress.release, inputs.desired)
            return await self._resting.rest(held)

        async def overtaken(now: HelmRelease) -> str | None:
            if holds.of(now, "", None):
                return None  # The change would have to wait, with the release left failed.
            if _change_id(now, inputs) != _change_id(self._operation.as_written, inputs):
                return "the spec has changed"
            same = _change_id(now, await self._gather(now)) == change
            return None if same else "the chart or the values have changed"

        async with services.clusters.of(progress.release) as cluster:
            if moved:
                await self._check_new_target(cluster, inputs, moved)
                _log.info("the %s has changed, so the current release is uninstalled", moved)
                if not await deletion.remove(progress, services, cluster, inputs.values):
                    return Requeue.backoff()
            progress.release = transitions.attempting(
                progress.release, inputs.desired, anew=syncing
            )
            sync = self._operation.request if syncing else None
            async with services.hold(cluster, progress.release) as helm:
                convergence = AtomicRelease(progress, services, helm, inputs, held=held, sync=sync)
                with services.interruptions.allowing(self._operation.as_written, helm, overtaken):
                    next_ = await convergence.run(forced=forced)
        if convergence.uncorrected:
            self._operation.verdict = False, convergence.uncorrected
        return next_

    async def _check_new_target(self, cluster: Cluster, inputs: Inputs, moved: str) -> None:
        """The old release must not go for a name that cannot be had, or for what is denied."""
        release, services = self._progress.release, self._services
        async with services.hold(cluster, release) as helm:
            stored = await helm.observe()
            await services.ownership.check(release, helm.target, stored.owner if stored else None)
            if not await services.enforcement.check_change(
                release, helm, inputs.chart, inputs.values, upgrading=False
            ):
                message = (
                    f"the {moved} has changed, but the chart does not render, so it cannot be held "
                    "to the release's projects; nothing was uninstalled. See `helmrunner diff`"
                )
                raise Blocked("InstallFailed", message)


def _change_id(as_written: HelmRelease, inputs: Inputs) -> str:
    return requests.change_id(as_written, inputs.chart.version, inputs.values_digest)
