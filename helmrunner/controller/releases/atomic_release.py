"""The reconcile loop, like Flux's atomic_release.go: plan a step, take it, and plan again.

`release.plan` chooses each step, and `release.strategy` decides when the loop ends.
"""

import functools
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.compare import stored_release
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases.actions.common import ActionContext, Result
from helmrunner.controller.releases.actions.fail import fail
from helmrunner.controller.releases.actions.install import install
from helmrunner.controller.releases.actions.rollback_remediation import rollback_remediation
from helmrunner.controller.releases.actions.test import test
from helmrunner.controller.releases.actions.uninstall import uninstall
from helmrunner.controller.releases.actions.uninstall_remediation import uninstall_remediation
from helmrunner.controller.releases.actions.unlock import unlock
from helmrunner.controller.releases.actions.upgrade import upgrade
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.extensions import Default, Gate, Pruner, StepChecks
from helmrunner.controller.releases.scope import Scope
from helmrunner.controller.releases.services import Inputs
from helmrunner.formats import durations
from helmrunner.helm.release import Release
from helmrunner.release import plan, strategy, transitions
from helmrunner.release.plan import Plan
from helmrunner.release.state import ReleaseState, Step
from helmrunner.release.strategy import End, Taken

_log = logging.getLogger(__name__)

_DEFAULT = Default()


@dataclass(frozen=True)
class AtomicRelease:
    scope: Scope
    helm: Release
    inputs: Inputs
    pruner: Pruner = _DEFAULT
    """Prunes a release that was made from a folder of manifests."""
    checks: StepChecks = _DEFAULT
    """Checks each step against the release's projects."""
    gate: Gate = _DEFAULT
    """Ends the reconcile if a hold, a missing approval or a window blocks the step."""
    correct_drift: Callable[[HelmRelease, Snapshot], Awaitable[HelmRelease]] | None = None
    """Set by a sync, which corrects drift whatever `driftDetection` says."""

    async def reconcile(self, release: HelmRelease, *, forced: bool = False) -> End:
        taken = Taken(release.status, forced)
        while True:
            planned = await self._plan(release, forced=taken.forced)
            if end := await self.gate.end_if_blocked(planned):
                return end
            if planned.step is Step.NOTHING:
                return await self._in_sync(planned)
            self.scope.services.stop_watching(release.key)
            if end := strategy.end_before_step(planned, taken):
                return end

            await self.checks.before_step(planned)
            await self.scope.may_start_action()
            release, failure = await self._take_step(planned)
            release = self.scope.stage(strategy.after_step(planned, taken, release, failure))
            await self.checks.after_step(planned, failure)

            if end := strategy.end_after_step(planned, release, failure):
                return end
            taken = taken.plus(planned)

    async def _plan(self, release: HelmRelease, *, forced: bool) -> Plan:
        """Reads Helm's storage, and has `plan.decide` choose the next step."""
        services, helm, desired = self.scope.services, self.helm, self.inputs.desired
        values, stored = self.inputs.values, None
        if seen := await services.observe_own(release, helm):
            allowed = functools.partial(self.checks.allows_restoring, release, seen.snapshot)
            stored = await stored_release.gather(
                release, desired, values, helm.cluster, helm.storage, seen, permitted=allowed
            )
        backoff = Backoff(services.settings.min_retry_delay, services.settings.max_retry_delay)
        held, now = self.gate.blocked, datetime.now(UTC)
        planned = plan.decide(
            release, desired, stored, held=held, forced=forced, backoff=backoff, now=now
        )
        self.scope.stage(planned.release)
        if planned.restored and (newest := planned.stored):
            message = f"the status was rebuilt from Helm's record of revision {newest.version}"
            self.scope.emit_event("StatusRestored", message, about=newest)
        return planned

    async def _take_step(self, planned: Plan) -> Result:
        assert isinstance(planned.step, Step), "a stall ends the loop"
        _log.info("%s: %s", planned.step.value, planned.why or "requested")
        release = self.scope.stage(strategy.before_step(planned))
        if planned.state is ReleaseState.UNMANAGED:
            release = await self.pruner.adopt(release, self.helm.storage)
        self.pruner.before_action(release, remediating=planned.step not in strategy.RELEASING)
        async with AsyncExitStack() as cleanup:
            release, failure = await self._run_action(planned, release, cleanup)
            # The result is staged before the cleanup, which can fail too.
            return Result(self.scope.stage(self.pruner.after_action(release)), failure)

    async def _run_action(
        self, planned: Plan, release: HelmRelease, cleanup: AsyncExitStack
    ) -> Result:
        context = ActionContext(self.scope, self.helm, self.inputs.values, planned.may_be_exempt)
        match planned.step, planned.rollback_target or planned.stored:
            case Step.INSTALL | Step.UPGRADE, _:
                action = install if planned.step is Step.INSTALL else upgrade
                release = await self.pruner.before_release(release)
                opening = self.scope.services.charts.open(self.inputs.chart, release)
                chart = await cleanup.enter_async_context(opening)
                return await action(context, release, chart, self.inputs.desired)
            case Step.TEST, _:
                return await test(context, release)
            case Step.ROLLBACK, Snapshot() as target:
                return await rollback_remediation(context, release, target)
            case Step.UNINSTALL, Snapshot() as failed:
                return await uninstall_remediation(context, release, failed)
            case Step.FINISH_UNINSTALL, Snapshot() as newest:
                return await uninstall(context, release, newest)
            case Step.UNLOCK, Snapshot() as pending:
                return await unlock(context, release, pending)
            case Step.FAIL, Snapshot() as degraded:
                return await fail(context, release, degraded, is_outdated=planned.outdated)
        raise AssertionError(f"there is no action for {planned.step}")

    async def _in_sync(self, planned: Plan) -> End:
        """Ends a reconcile that needs no Helm action: marks it ready, prunes, and checks drift.

        Flux's Drifted state and CorrectClusterDrift are handled here. An Unknown state raises.
        """
        stored, helm, stage = planned.stored, self.helm, self.scope.stage
        if stored is None or planned.state is ReleaseState.UNKNOWN:
            raise Blocked(reasons.STATE_ERROR, f"Could not determine release state: {planned.why}")
        await self.checks.when_in_sync(planned.release, stored)
        release = stage(transitions.in_sync(planned.release))
        release = await self.pruner.prune(release)
        if self.correct_drift:
            release = stage(await self.correct_drift(release, stored))
        release = await self.scope.services.drift.check(release, helm.cluster, helm.storage, stored)
        interval = min(durations.parse(release.spec.interval), self.pruner.retry_after)
        return End(release, Requeue.after(interval))
