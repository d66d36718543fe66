"""Look at the release, take one step, look again."""

import contextlib
import functools
import logging
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.status import Snapshot
from helmrunner.compare import stored_release
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases import shard_claim
from helmrunner.controller.releases.actions.run import Result, Steps
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.drift.report import DRIFTED
from helmrunner.controller.releases.folders.pruning import FolderPruner
from helmrunner.controller.releases.inputs.charts import ChartVersion
from helmrunner.controller.releases.projects import Violated, refuse_masked
from helmrunner.controller.releases.requests.held import Resting
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.formats import durations
from helmrunner.helm.release import Release
from helmrunner.masking.masker import Masker
from helmrunner.release import conditions, history, holds, plan, record, requests, transitions
from helmrunner.release.chart import source as chart_source_module
from helmrunner.release.holds import BlockedChange
from helmrunner.release.plan import Plan
from helmrunner.release.projects import Violation
from helmrunner.release.remediation import ReleaseAction, RemediationPolicy
from helmrunner.release.requests import Request
from helmrunner.release.retries import Delay
from helmrunner.release.state import Desired, ReleaseState, Stall, Step
from helmrunner.release.values import Values

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    chart: ChartVersion
    values: Values
    values_digest: str

    @property
    def desired(self) -> Desired:
        chart = self.chart
        commit = chart_source_module.revision_of(chart.source) if chart.pinned else ""
        return Desired(
            chart.name,
            chart.version,
            self.values_digest,
            chart.app_version,
            chart.oci_digest,
            record.revision_label(commit),
        )


class AtomicRelease:
    """One pass. No kind of step runs twice in it, and a remediation ends it."""

    def __init__(
        self,
        progress: StatusWriter,
        services: Services,
        helm: Release,
        inputs: Inputs,
        *,
        held: BlockedChange | None,
        sync: Request | None,
    ) -> None:
        self._progress = progress
        self._services = services
        self._inputs = inputs
        self._family = None
        self._held = held
        self._sync = sync
        self._denied: tuple[Violation, ...] = ()
        """What the gateway refused, although the rehearsal had shown nothing."""
        self.uncorrected = ""
        """The drift that a sync could not put right."""
        revision = chart_source_module.revision_of(inputs.chart.source)
        options = replace(helm.options, source_revision=revision, pinned=inputs.chart.pinned)
        if sync and sync.keep_removed:
            options = replace(options, why_keep=_asked_to_keep)
        elif inputs.chart.content:
            self._family = FolderPruner(
                services.children, progress, helm.cluster, inputs.chart.content
            )
            options = replace(options, why_keep=self._family.why_keep)
        helm = self._helm = helm.with_options(options)
        self._steps = Steps(progress, helm, inputs.values, services.settings.snapshot_digest_algo)
        self._status_at_start = progress.release.status

    async def run(self, *, forced: bool) -> Requeue:
        progress = self._progress
        taken: set[Step] = set()
        # Helm needs two upgrades to turn a preserved value into a null.
        spare_upgrades = int(progress.release.spec.upgrade.preserve_values)
        while True:
            planned = await self._plan(forced=forced)
            step, stored, progress.release = planned.step, planned.stored, planned.release
            if planned.restored and stored:
                forced = False
                message = f"the status was rebuilt from Helm's record of revision {stored.version}"
                progress.event("StatusRestored", message, about=stored)
            if planned.withheld:
                return await self._rest(planned.withheld, planned.doubt)
            progress.release = holds.with_synced(progress.release, self._shown_hold())
            if step is Step.NOTHING and stored:
                return await self._settle(planned, stored)
            self._services.stop_watching(progress.release.key)
            if isinstance(step, Stall):
                return self._stall(step)
            if planned.moved:  # The caller uninstalls the old release, before the next pass.
                return self._back_off()
            kind = Step.UPGRADE if step is Step.INSTALL else step
            if kind in taken and planned.state is ReleaseState.OUT_OF_SYNC and spare_upgrades:
                spare_upgrades -= 1
            elif kind in taken:
                return self._try_again_later()
            if planned.delay and (planned.delay.is_interval or not taken):
                return self._wait_out(planned.delay)
            await self._check_projects(planned)
            await shard_claim.before_step()
            taken.add(kind)
            _log.info("%s: %s", step.value, planned.why or "requested")
            known = progress.release.status.history
            if planned.state is ReleaseState.UNMANAGED and stored:
                if planned.unnoted:
                    progress.release = transitions.with_unnoted_attempt(progress.release)
                progress.release = transitions.adopting(progress.release, stored)
                if self._family:
                    await self._family.recall(self._helm.storage)
            elif planned.state is ReleaseState.FAILED:
                progress.release = transitions.trimmed(progress.release)
            forced = forced and kind is not Step.UPGRADE
            family = self._family and self._family.acting(remediating=kind is not Step.UPGRADE)
            with family or contextlib.nullcontext():
                ending = await self._take(planned)
            over_stored = step is Step.UPGRADE or planned.state is ReleaseState.FAILED
            if over_stored and not progress.release.status.history:
                # Nothing was stored, and the history still says where the release is.
                progress.release = transitions.changed(progress.release, history=known)
            if (
                planned.restored
                and step is Step.UPGRADE
                and _made_nothing(progress.release, stored)
            ):
                # It neither matches that revision nor has made one, so the release is not its own.
                progress.release = transitions.changed(progress.release, history=[], inventory=None)
            if self._denied:
                await refuse_masked(self._denied, Masker.of(progress.release, self._inputs.values))
            if ending:
                return ending

    async def _plan(self, *, forced: bool) -> Plan:
        release, helm, services = self._progress.release, self._helm, self._services
        desired, values, settings = self._inputs.desired, self._inputs.values, services.settings
        seen = await services.observer.observe(release, helm.storage)
        await services.ownership.check(release, helm.target, seen.owner if seen else None)
        stored = None
        if seen:
            permitted = functools.partial(self._is_permitted, seen.snapshot)
            stored = await stored_release.gather(
                release, desired, values, helm.cluster, helm.storage, seen, permitted=permitted
            )
        backoff = Backoff(settings.min_retry_delay, settings.max_retry_delay)
        return plan.decide(
            release, desired, stored, held=self._held, forced=forced, backoff=backoff
        )

    async def _is_permitted(self, stored: Snapshot) -> bool:
        """A record can name anything, and the status must not tell of what a project denies."""
        release = self._progress.release
        try:
            await self._services.enforcement.check_stored(release, self._helm, stored.version)
        except Violated:
            return False
        return True

    async def _rest(self, held: BlockedChange, doubt: str) -> Requeue:
        if doubt:
            held = replace(held, message=f"{held.message}; {doubt}")
            self._progress.release = transitions.without(self._progress.release, conditions.READY)
        next_ = await Resting(self._progress, self._services).rest(held, self._helm)
        # No watch tells when the objects of a record that is not yet trusted turn ready.
        return Requeue.backoff() if doubt else next_

    async def _check_projects(self, planned: Plan) -> None:
        """A chart that does not render is left to the action, which says why."""
        step, stored = planned.step, planned.stored
        release, helm, inputs = self._progress.release, self._helm, self._inputs
        enforcement = self._services.enforcement
        try:
            if step in (Step.INSTALL, Step.UPGRADE) or stored is None:
                await enforcement.check_change(
                    release, helm, inputs.chart, inputs.values, upgrading=step is Step.UPGRADE
                )
            elif planned.rollback_target:
                await enforcement.check_rollback(release, helm, planned.rollback_target)
            elif step in (Step.TEST, Step.UNINSTALL):
                await enforcement.check_stored(release, helm, stored.version, inputs.chart.source)
        except Blocked:
            if step is Step.UPGRADE:
                await Resting(self._progress, self._services).guard(helm)
            raise

    def _shown_hold(self) -> BlockedChange | None:
        return self._held if self._held and self._held.reason == requests.HELD else None

    async def _take(self, planned: Plan) -> Requeue | None:
        """Returns when to come back, if the pass is over."""
        stored, excusable = planned.stored, planned.excuses_faults
        if planned.step is Step.INSTALL or stored is None:
            return self._after(await self._release("install", excusable=excusable))
        if target := planned.rollback_target:
            return self._after_remediation(await self._roll_back(target, excusable=excusable))
        match planned.step:
            case Step.UPGRADE:
                return self._after(await self._release("upgrade", excusable=excusable))
            case Step.TEST:
                return self._after(await self._steps.test())
            case Step.UNINSTALL:
                return self._after_remediation(await self._steps.remediate_by_uninstall(stored))
            case Step.FINISH_UNINSTALL:
                return self._back_off() if (await self._steps.uninstall(stored)).error else None
            case _:
                await self._steps.unlock(stored)
                return None

    async def _release(self, action: ReleaseAction, *, excusable: bool) -> Result:
        if self._family:
            await self._family.prepare_upgrade()
        async with self._services.charts.open(self._inputs.chart, self._progress.release) as chart:
            return await self._steps.release(
                action, chart, self._inputs.desired, excusable=excusable
            )

    async def _roll_back(self, target: Snapshot, *, excusable: bool) -> Result:
        progress = self._progress
        result = await self._steps.rollback(target, excusable=excusable)
        if not result.had_no_effect:
            before = self._status_at_start
            progress.release = transitions.rolled_back(progress.release, target, before)
        return result

    def _after(self, result: Result) -> Requeue | None:
        self._denied = result.error.violations if result.error else ()
        if result.fault:
            return self._back_off()
        if result.interrupted:
            self._progress.release = transitions.retrying(self._progress.release)
            return Requeue.now()
        return self._retry_on_failure() or self._back_off() if result.had_no_effect else None

    def _after_remediation(self, result: Result) -> Requeue:
        self._denied = result.error.violations if result.error else ()
        active = RemediationPolicy.active(self._progress.release)
        if active is None or not active.exhausted or result.had_no_effect or result.fault:
            return self._back_off()
        if (active.action, active.remediation) == ("upgrade", "uninstall"):
            return self._back_off()  # The install that follows has retries of its own.
        return self._stall(Stall(active.stall_reason, active.stall_message))

    def _try_again_later(self) -> Requeue:
        progress = self._progress
        if transitions.conditions_of(progress.release).is_true(conditions.READY):
            message = "the stored release is not the one that was just made; who else writes it?"
            progress.not_ready("ReconcileError", message)
        active = RemediationPolicy.active(progress.release)
        if active and active.exhausted:
            return self._stall(Stall(active.stall_reason, active.stall_message))
        return self._retry_on_failure() or self._back_off()

    def _retry_on_failure(self) -> Requeue | None:
        active = RemediationPolicy.active(self._progress.release)
        if active is None or active.retry_interval is None:
            return None
        message = f"retrying after {durations.format(active.retry_interval)}"
        self._progress.release = transitions.retrying(self._progress.release, message)
        return Requeue.after(active.retry_interval)

    def _wait_out(self, delay: Delay) -> Requeue:
        """Something woke the release early, and may have left another cause in Ready."""
        self._progress.release = transitions.summarized(self._progress.release)
        if delay.is_interval and self._retry_on_failure():
            return Requeue.after(delay.seconds, jitter=False)
        self._progress.release = transitions.retrying(self._progress.release)
        return Requeue.backoff(delay.seconds)

    def _back_off(self) -> Requeue:
        self._progress.release = transitions.retrying(self._progress.release)
        return Requeue.backoff()

    def _stall(self, stall: Stall) -> Requeue:
        self._progress.release = transitions.stalled(self._progress.release, stall)
        return Requeue.done()

    async def _settle(self, planned: Plan, stored: Snapshot) -> Requeue:
        if planned.state is ReleaseState.UNKNOWN:
            raise Blocked("StateError", f"Could not determine release state: {planned.why}")
        helm, source = self._helm, self._inputs.chart.source
        await Resting(self._progress, self._services).check_running(helm, stored, source)
        self._progress.release = transitions.in_sync(self._progress.release)
        if self._family:
            await self._family.settle()
        if self._sync:
            await self._correct_drift(stored)
        self._progress.release = await self._services.drift.check(
            self._progress.release, helm.cluster, helm.storage, stored
        )
        interval = durations.parse(self._progress.release.spec.interval)
        if self._family and self._family.held_back:
            interval = min(interval, self._services.settings.requeue_dependency)
        return Requeue.after(interval)

    async def _correct_drift(self, stored: Snapshot) -> None:
        """A sync does so whatever `driftDetection` says, and without regard to any back-off."""
        progress, helm = self._progress, self._helm
        progress.release = await self._services.drift.correct(
            progress.release, helm.cluster, helm.storage, stored
        )
        drifted = transitions.conditions_of(progress.release).get(DRIFTED)
        if drifted and drifted.status != "False":
            self.uncorrected = drifted.message


def _made_nothing(release: HelmRelease, before: Snapshot | None) -> bool:
    latest = history.latest(release.status.history)
    return bool(latest and before and latest.version == before.version)


async def _asked_to_keep(_: Object) -> str:
    return "the sync was asked not to prune"
