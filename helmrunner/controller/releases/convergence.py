"""Look at the release, take one step, look again."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, replace

from helmrunner.api import durations
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases import handover
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.charts import ChartVersion
from helmrunner.controller.releases.drift_report import DRIFTED
from helmrunner.controller.releases.enforcement import Violated
from helmrunner.controller.releases.family import Family
from helmrunner.controller.releases.observer import Observation
from helmrunner.controller.releases.progress import Progress
from helmrunner.controller.releases.resting import Resting
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.steps import Result, Steps
from helmrunner.controller.workers import Next
from helmrunner.helm.release import Release
from helmrunner.release import (
    chart_source,
    conditions,
    history,
    policy,
    record,
    requests,
    state,
    transitions,
    withholding,
)
from helmrunner.release.policy import FailurePolicy, ReleaseAction
from helmrunner.release.projects import Violation
from helmrunner.release.requests import Request
from helmrunner.release.state import Desired, Stall, State, Step
from helmrunner.release.values import Values
from helmrunner.release.withholding import Withholding

_log = logging.getLogger(__name__)
_MATCHING = (State.IN_SYNC, State.UNTESTED)


@dataclass(frozen=True)
class Inputs:
    chart: ChartVersion
    values: Values
    values_digest: str

    @property
    def desired(self) -> Desired:
        chart = self.chart
        return Desired(
            chart.name, chart.version, self.values_digest, chart.app_version, chart.oci_digest
        )


class Convergence:
    """One pass. No kind of step runs twice in it, and a remediation ends it."""

    def __init__(
        self,
        progress: Progress,
        services: Services,
        helm: Release,
        inputs: Inputs,
        *,
        held: Withholding | None,
        sync: Request | None,
    ) -> None:
        self._progress = progress
        self._services = services
        self._helm = helm
        self._inputs = inputs
        self._steps = Steps(progress, helm, inputs.values, services.settings.snapshot_digest_algo)
        self._family = None
        self._held = held
        self._sync = sync
        self._denied: tuple[Violation, ...] = ()
        """What the gateway refused, although the rehearsal had shown nothing."""
        self.uncorrected = ""
        """The drift that a sync could not put right."""
        helm.source_revision = chart_source.revision_of(inputs.chart.source)
        helm.pinned = inputs.chart.pinned
        if sync and sync.keep_removed:
            helm.why_keep = _asked_to_keep
        elif inputs.chart.content:
            self._family = Family(services.children, progress, helm.cluster, inputs.chart.content)
            helm.why_keep = self._family.why_keep
        self._status_at_start = progress.release.status

    async def run(self, *, forced: bool) -> Next:
        progress = self._progress
        taken: set[Step] = set()
        # Helm needs two upgrades to turn a preserved value into a null.
        spare_upgrades = int(progress.release.spec.upgrade.preserve_values)
        while True:
            seen = await self._services.observer.observe(progress.release, self._helm.storage)
            stored = seen.snapshot if seen else None
            owner = seen.owner if seen else None
            await self._services.ownership.check(progress.release, self._helm.target, owner)
            finding = await self._classify(seen)
            step = state.choose(progress.release, finding, forced=forced)
            if step is Step.INSTALL and seen and not _can_be_replaced(seen, progress.release):
                step = Step.UPGRADE
            if self._held and self._is_withheld(self._held, step):
                return await Resting(progress, self._services).rest(self._held, self._helm)
            progress.release = withholding.shown(progress.release, self._shown_hold())
            if step is Step.NOTHING and stored:
                return await self._settle(finding, stored)
            self._services.stop_watching(progress.release.key)
            if isinstance(step, Stall):
                return self._stall(step)
            if step is Step.ROLLBACK and not await self._can_roll_back():
                step = Step.UPGRADE
            kind = Step.UPGRADE if step is Step.INSTALL else step
            if kind in taken and finding.state is State.OUT_OF_SYNC and spare_upgrades:
                spare_upgrades -= 1
            elif kind in taken:
                return self._try_again_later()
            await self._check_projects(step, stored)
            await handover.before_step()
            taken.add(kind)
            _log.info("%s: %s", step.value, finding.why or "requested")
            known = progress.release.status.history
            if finding.state is State.UNMANAGED and stored:
                progress.release = transitions.adopting(progress.release, stored)
            elif finding.state is State.FAILED:
                progress.release = transitions.trimmed(progress.release)
            forced = forced and kind is not Step.UPGRADE
            family = self._family and self._family.acting(remediating=kind is not Step.UPGRADE)
            with family or contextlib.nullcontext():
                ending = await self._take(step, stored)
            over_stored = step is Step.UPGRADE or finding.state is State.FAILED
            if over_stored and not progress.release.status.history:
                # Nothing was stored, and the history still says where the release is.
                progress.release = transitions.changed(progress.release, history=known)
            if self._denied:
                raise Violated(self._denied, self._inputs.values)
            if ending:
                return ending

    async def _check_projects(self, step: Step, stored: Snapshot | None) -> None:
        """A chart that does not render is left to the action, which says why."""
        release, helm, inputs = self._progress.release, self._helm, self._inputs
        enforcement = self._services.enforcement
        try:
            if step in (Step.INSTALL, Step.UPGRADE) or stored is None:
                await enforcement.check_change(
                    release, helm, inputs.chart, inputs.values, upgrading=step is Step.UPGRADE
                )
            elif step is Step.ROLLBACK:
                await enforcement.check_rollback(release, helm, self._rollback_target())
            elif step in (Step.TEST, Step.UNINSTALL):
                await enforcement.check_stored(release, helm, stored.version, inputs.chart.source)
        except Blocked:
            if step is Step.UPGRADE:
                await Resting(self._progress, self._services).guard(helm)
            raise

    def _is_withheld(self, held: Withholding, step: Step | Stall) -> bool:
        return (Step.ROLLBACK if isinstance(step, Stall) else step) in held.steps

    def _shown_hold(self) -> Withholding | None:
        return self._held if self._held and self._held.reason == requests.HELD else None

    async def _classify(self, seen: Observation | None) -> state.Finding:
        stored = seen.snapshot if seen else None
        finding = state.classify(self._progress.release, await self._desired(seen), stored)
        pinned_to = record.revision_label(self._helm.source_revision) if self._helm.pinned else ""
        if seen and seen.pinned_to != pinned_to and finding.state in _MATCHING:
            return state.Finding(State.OUT_OF_SYNC, "the chart is from another commit")
        return finding

    async def _desired(self, seen: Observation | None) -> Desired:
        desired, values = self._inputs.desired, self._inputs.values
        preserving = self._progress.release.spec.upgrade.preserve_values
        if not preserving or seen is None or seen.snapshot.config_digest == desired.values_digest:
            return desired
        digest = await self._services.observer.digest_when_preserved(
            seen, self._helm.storage, values, desired.values_digest
        )
        return replace(desired, values_digest=digest)

    async def _take(self, step: Step, stored: Snapshot | None) -> Next | None:
        """Returns when to come back, if the pass is over."""
        if step is Step.INSTALL or stored is None:
            return self._after(await self._release("install"))
        match step:
            case Step.UPGRADE:
                return self._after(await self._release("upgrade"))
            case Step.TEST:
                return self._after(await self._steps.test())
            case Step.ROLLBACK:
                return self._after_remediation(await self._roll_back())
            case Step.UNINSTALL:
                return self._after_remediation(await self._steps.remediate_by_uninstall(stored))
            case Step.FINISH_UNINSTALL:
                return self._back_off() if (await self._steps.uninstall(stored)).error else None
            case _:
                await self._steps.unlock(stored)
                return None

    async def _release(self, action: ReleaseAction) -> Result:
        if self._family:
            await self._family.prepare_upgrade()
        async with self._services.charts.open(self._inputs.chart, self._progress.release) as chart:
            return await self._steps.release(action, chart, self._inputs.desired)

    def _rollback_target(self) -> Snapshot:
        release = self._progress.release
        ignore_tests = policy.ignores_tests(release)
        target = history.rollback_target(release.status.history, ignore_tests=ignore_tests)
        assert target is not None, "a rollback is chosen only when there is one"
        return target

    async def _can_roll_back(self) -> bool:
        target = self._rollback_target()
        stored = await self._helm.storage.get(target.version)
        if stored and history.matches(
            target, await asyncio.to_thread(history.rehash, stored, target)
        ):
            return True
        _log.info("revision %d is gone or was changed, so there is no going back", target.version)
        return False

    async def _roll_back(self) -> Result:
        progress, target = self._progress, self._rollback_target()
        result = await self._steps.rollback(target)
        if not result.had_no_effect:
            before = self._status_at_start
            progress.release = transitions.rolled_back(progress.release, target, before)
        return result

    def _after(self, result: Result) -> Next | None:
        self._denied = result.error.violations if result.error else ()
        if result.fault:
            return self._back_off()
        if result.error and result.error.interrupted:
            self._progress.release = transitions.retrying(self._progress.release)
            return Next.now()
        return self._retry_on_failure() or self._back_off() if result.had_no_effect else None

    def _after_remediation(self, result: Result) -> Next:
        self._denied = result.error.violations if result.error else ()
        active = FailurePolicy.active(self._progress.release)
        if active is None or not active.exhausted or result.had_no_effect or result.fault:
            return self._back_off()
        if (active.action, active.remediation) == ("upgrade", "uninstall"):
            return self._back_off()  # The install that follows has retries of its own.
        return self._stall(Stall(active.stall_reason, active.exhaustion))

    def _try_again_later(self) -> Next:
        progress = self._progress
        if transitions.conditions_of(progress.release).is_true(conditions.READY):
            message = "the stored release is not the one that was just made; who else writes it?"
            progress.not_ready("ReconcileError", message)
        active = FailurePolicy.active(progress.release)
        if active and active.exhausted:
            return self._stall(Stall(active.stall_reason, active.exhaustion))
        return self._retry_on_failure() or self._back_off()

    def _retry_on_failure(self) -> Next | None:
        active = FailurePolicy.active(self._progress.release)
        if active is None or active.retry_interval is None:
            return None
        message = f"retrying after {durations.format(active.retry_interval)}"
        self._progress.release = transitions.retrying(self._progress.release, message)
        return Next.after(active.retry_interval)

    def _back_off(self) -> Next:
        self._progress.release = transitions.retrying(self._progress.release)
        return Next.backoff()

    def _stall(self, stall: Stall) -> Next:
        self._progress.release = transitions.stalled(self._progress.release, stall)
        return Next.done()

    async def _settle(self, finding: state.Finding, stored: Snapshot) -> Next:
        if finding.state is State.UNKNOWN:
            raise Blocked("StateError", f"Could not determine release state: {finding.why}")
        helm, source = self._helm, self._inputs.chart.source
        await Resting(self._progress, self._services).check_running(helm, stored, source)
        self._progress.release = transitions.in_sync(self._progress.release)
        if self._family:
            await self._family.settle()
        if self._sync:
            await self._correct_drift(stored)
        await self._services.drift.check(self._progress, helm.cluster, helm.storage, stored)
        interval = durations.parse(self._progress.release.spec.interval)
        if self._family and self._family.held_back:
            interval = min(interval, self._services.settings.requeue_dependency)
        return Next.after(interval)

    async def _correct_drift(self, stored: Snapshot) -> None:
        """A sync does so whatever `driftDetection` says, and without regard to any back-off."""
        progress, helm, spec = self._progress, self._helm, self._progress.release.spec
        enabled = spec.replace(drift_detection=spec.drift_detection.replace(mode="enabled"))
        progress.release = progress.release.replace(spec=enabled)
        self._services.drift.forget(progress.release.key)
        await self._services.drift.check(progress, helm.cluster, helm.storage, stored)
        progress.release = progress.release.replace(spec=spec)
        drifted = transitions.conditions_of(progress.release).get(DRIFTED)
        if drifted and drifted.status != "False":
            self.uncorrected = drifted.message


def _can_be_replaced(seen: Observation, release: HelmRelease) -> bool:
    status = seen.snapshot.status
    return status == record.UNINSTALLED or (status, seen.owner) == (record.FAILED, release.key)


async def _asked_to_keep(_: Object) -> str:
    return "the sync was asked not to prune"
