"""Checks each step of the reconcile loop against the release's projects."""

from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.extensions import StepChecks
from helmrunner.controller.releases.projects import Violated, refuse_masked
from helmrunner.controller.releases.requests import held
from helmrunner.controller.releases.scope import Scope
from helmrunner.controller.releases.services import Inputs
from helmrunner.helm.release import Release
from helmrunner.masking.masker import Masker
from helmrunner.release.plan import Plan
from helmrunner.release.state import Step
from helmrunner.release.strategy import Failure


@dataclass(frozen=True)
class ProjectStepChecks(StepChecks):
    scope: Scope
    helm: Release
    inputs: Inputs

    async def allows_restoring(self, release: HelmRelease, stored: Snapshot) -> bool:
        """A tenant can forge a record, and the status must not reveal objects that are denied."""
        checks = self.scope.services.project_checks
        try:
            await checks.check_stored(release, self.helm, stored.version)
        except Violated:
            return False
        return True

    async def before_step(self, planned: Plan) -> None:
        """A chart that does not render passes, so that the action reports the error."""
        step, release, helm, chart = planned.step, planned.release, self.helm, self.inputs.chart
        checks, upgrading = self.scope.services.project_checks, step is Step.UPGRADE
        try:
            if step in (Step.INSTALL, Step.UPGRADE) or planned.stored is None:
                values = self.inputs.values
                await checks.check_change(release, helm, chart, values, upgrading=upgrading)
            elif planned.rollback_target:
                await checks.check_rollback(release, helm, planned.rollback_target)
            elif step in (Step.TEST, Step.UNINSTALL):
                await checks.check_stored(release, helm, planned.stored.version, chart.source)
        except Blocked:
            if upgrading:  # The deployed revision keeps running, so its drift is still corrected.
                await held.check_drift(self.scope, release, helm)
            raise

    async def after_step(self, planned: Plan, failure: Failure | None) -> None:
        """Reports the writes that the gateway refused, although the dry run had not shown them."""
        if failure and failure.violations and planned.step is not Step.FINISH_UNINSTALL:
            await refuse_masked(failure.violations, Masker.of(planned.release, self.inputs.values))

    async def when_in_sync(self, release: HelmRelease, stored: Snapshot) -> None:
        await held.check_deployed(self.scope, release, self.helm, stored, self.inputs.chart.source)
