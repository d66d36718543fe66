"""Running one step, and putting what came of it into the status."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass, replace

from helmrunner.api.actions import Action
from helmrunner.api.status import Snapshot
from helmrunner.controller.metrics import instruments
from helmrunner.controller.releases import shard_claim
from helmrunner.controller.releases.actions import delay_report
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.controller.runtime import workers
from helmrunner.formats import durations
from helmrunner.helm.chart import Chart
from helmrunner.helm.errors import ActionError
from helmrunner.helm.outcome import Outcome
from helmrunner.helm.release import Release
from helmrunner.release import history, inventory, projects, remediation, state, transitions
from helmrunner.release.conditions import RELEASED, REMEDIATED, TEST_SUCCESS
from helmrunner.release.objects import immutability
from helmrunner.release.remediation import ReleaseAction
from helmrunner.release.state import Desired
from helmrunner.release.values import Values


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    error: ActionError | None
    excusable: bool = True
    """False once too many revisions were cut short. One more then counts as a failure."""

    @property
    def had_no_effect(self) -> bool:
        """It failed before Helm stored anything, so there is nothing to remediate."""
        return self.error is not None and not self.outcome.records

    @property
    def interrupted(self) -> bool:
        """A change or a request ended it. That uses no retry."""
        excused = self.excusable or self.had_no_effect
        return self.error is not None and self.error.interrupted and excused

    @property
    def fault(self) -> str:
        """The reason, if it failed through no fault of the release. That uses no retry."""
        if not (self.excusable or self.had_no_effect):
            return ""
        if self.error and self.error.violations:
            return projects.VIOLATION
        if self.error is None or not self.error.transient or self.error.interrupted:
            return ""
        return state.HELM_KILLED if self.error.killed else state.API_SERVER_UNAVAILABLE

    @property
    def ending(self) -> instruments.Outcome:
        if self.error is None:
            return "succeeded"
        if self.error.interrupted:
            return "interrupted"
        return "faulted" if self.error.transient and not self.error.violations else "failed"


class Steps:
    def __init__(
        self, progress: StatusWriter, helm: Release, values: Values, algorithm: str
    ) -> None:
        self._progress = progress
        self._helm = helm
        self._values = values
        self._algorithm = algorithm
        self._begun: Action = "install"

    async def release(
        self, action: ReleaseAction, chart: Chart, desired: Desired, *, excusable: bool = True
    ) -> Result:
        progress = self._progress
        await _before_action()
        if action == "install":
            progress.release = transitions.changed(progress.release, history=[])
        await self._begin(action)
        started = time.monotonic()
        run = self._helm.install if action == "install" else self._helm.upgrade
        result = await self._run(run(chart, self._values), action, desired.oci_digest)
        result = replace(result, excusable=excusable)
        took = durations.format(round(time.monotonic() - started, 3))
        release = transitions.changed(progress.release, last_attempted_release_action_duration=took)
        if result.outcome.objects is not None:
            release = transitions.changed(release, inventory=inventory.of(result.outcome.objects))
        if error := result.error:
            message = (
                f"Helm {action} failed for release {self._helm.target} with chart "
                f"{desired.chart_name}@{desired.chart_version}: {error.cause}"
            )
            reason = "HealthCheckCanceled" if result.interrupted else f"{action.capitalize()}Failed"
            reason = immutability.REASON if error.immutable else reason
            counts = not result.had_no_effect and not result.fault and not result.interrupted
            progress.release = transitions.failed(
                release, RELEASED, result.fault or reason, message, uses_retry=counts
            )
        else:
            ignored = [each.message for each in result.outcome.notices if each.ignored_field]
            progress.release = transitions.released(release, action, remarks=ignored)
        progress.announce(RELEASED, desired, log=error.log if error else "")
        return result

    async def test(self) -> Result:
        progress = self._progress
        progress.release = transitions.deployed_as_desired(progress.release)
        await self._begin("test")
        result = await self._run(self._helm.test(self._values))
        newest, *older = history.ordered(progress.release.status.history)
        if stored := result.outcome.record:
            hooks = history.test_hooks_of(stored, progress.release.spec.test.filters)
            newest = newest.replace(test_hooks=hooks)
        if result.fault or (result.error and not history.has_failed_test(newest)):
            # The phases are those of an earlier run, or of none, or say nothing of the release.
            newest, result = newest.replace(test_hooks=None), Result(Outcome(), result.error)
        release = transitions.changed(progress.release, history=[newest, *older])
        if error := result.error:
            message = f"Helm test failed for {history.describe(newest)}: {error.cause}"
            counts = not result.had_no_effect and not remediation.ignores_tests(release)
            progress.release = transitions.failed(
                release, TEST_SUCCESS, result.fault or "TestFailed", message, uses_retry=counts
            )
        else:
            progress.release = transitions.tested(release)
        progress.announce(TEST_SUCCESS, newest, log=error.log if error else "")
        return result

    async def rollback(self, target: Snapshot, *, excusable: bool = True) -> Result:
        progress = self._progress
        await self._begin("rollback")
        running = self._helm.rollback(target.version, self._values)
        failed = {s.version for s in progress.release.status.history if s.status == "failed"}
        result = await self._run(running, "rollback", target.oci_digest)
        result = replace(result, excusable=excusable)
        if result.error:
            known = history.with_failed(progress.release.status.history, failed)
            progress.release = transitions.changed(progress.release, history=known)
        if (objects := result.outcome.objects) is not None:
            now = inventory.after_rollback(progress.release.status.inventory, objects)
            progress.release = transitions.changed(progress.release, inventory=now)
        what = f"Helm rollback to previous {history.describe(target)}"
        self._conclude_remediation(result, "Rollback", what, target)
        return result

    async def remediate_by_uninstall(self, newest: Snapshot) -> Result:
        await self._begin("uninstall")
        result = await self._run(self._helm.uninstall(self._values), "uninstall-remediation")
        what = f"Helm uninstall remediation for {history.describe(newest)}"
        self._conclude_remediation(result, "Uninstall", what, newest)
        if not result.error:
            self._progress.release = transitions.changed(self._progress.release, inventory=None)
        return result

    async def uninstall(self, newest: Snapshot) -> Result:
        progress = self._progress
        await self._begin("uninstall")
        result = await self._run(self._helm.uninstall(self._values), "uninstall")
        release = transitions.without(progress.release, TEST_SUCCESS, REMEDIATED)
        if error := result.error:
            message = f"Helm uninstall failed for {history.describe(newest)}: {error.cause}"
            release = transitions.failed(
                release, RELEASED, result.fault or "UninstallFailed", message, uses_retry=False
            )
        else:
            message = f"Helm uninstall succeeded for {history.describe(newest)}"
            release = transitions.marked(release, RELEASED, "False", "UninstallSucceeded", message)
            release = transitions.summarized(transitions.changed(release, inventory=None))
        progress.release = release
        progress.announce(RELEASED, newest, log=error.log if error else "")
        return result

    async def unlock(self, pending: Snapshot) -> None:
        progress = self._progress
        await shard_claim.before_step()
        stored = await self._helm.storage.get(pending.version)
        if stored is None or stored.status != pending.status:
            return
        unlocked = await self._helm.unlock(stored)
        if any(known.version == stored.version for known in progress.release.status.history):
            await self._remember(Outcome((unlocked,)))
        message = f"Unlocked Helm {history.describe(pending)} in {pending.status} state"
        release = transitions.without(progress.release, TEST_SUCCESS)
        release = transitions.marked(release, RELEASED, "False", "PendingRelease", message)
        progress.release = transitions.summarized(release)
        progress.announce(RELEASED, pending)

    async def _begin(self, action: Action) -> None:
        await _before_action()
        release, self._begun = self._progress.release, action
        self._progress.release = transitions.running(release, action, release.timeout(action))
        await self._progress.save()

    async def _run(
        self, running: Awaitable[Outcome], action: str = "", oci_digest: str = ""
    ) -> Result:
        started = time.monotonic()
        try:
            async with delay_report.explained(self._progress, self._helm):
                result = Result(await running, None)
        except ActionError as error:
            result = Result(error.outcome, error)
        except asyncio.CancelledError:
            instruments.action_ended(self._begun, "interrupted", time.monotonic() - started)
            raise
        instruments.action_ended(self._begun, result.ending, time.monotonic() - started)
        await self._remember(result.outcome, action, oci_digest)
        self._progress.report_notices(result.outcome)
        return result

    async def _remember(self, outcome: Outcome, action: str = "", oci_digest: str = "") -> None:
        snapshots = self._progress.release.status.history
        if outcome.edited:
            snapshots = await asyncio.to_thread(
                history.with_edits, snapshots, outcome.edited, algorithm=self._algorithm
            )
        snapshots = await asyncio.to_thread(
            history.with_records,
            snapshots,
            outcome.records,
            action=action,
            oci_digest=oci_digest,
            algorithm=self._algorithm,
        )
        self._progress.release = transitions.changed(self._progress.release, history=snapshots)

    def _conclude_remediation(self, result: Result, verb: str, what: str, about: Snapshot) -> None:
        release = self._progress.release
        if error := result.error:
            message = f"{what} failed: {error.cause}"
            # Each failed rollback is one more revision, so they must come to an end too.
            counts = verb == "Rollback" and not result.had_no_effect and not result.fault
            release = transitions.failed(
                release, REMEDIATED, result.fault or f"{verb}Failed", message, uses_retry=counts
            )
        else:
            message = f"{what} succeeded"
            release = transitions.marked(release, REMEDIATED, "True", f"{verb}Succeeded", message)
        self._progress.release = transitions.summarized(release)
        self._progress.announce(REMEDIATED, about, log=error.log if error else "")


async def _before_action() -> None:
    workers.before_action()
    await shard_claim.before_step()
