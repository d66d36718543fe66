"""The real reconcile loop and actions over a scripted Helm. No test here needs a cluster."""

import asyncio
import contextlib
from pathlib import Path

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases.atomic_release import AtomicRelease
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.extensions import Pruner
from helmrunner.controller.releases.inputs.charts import ChartVersion
from helmrunner.controller.releases.projects import Violated
from helmrunner.controller.releases.requests.held import HoldGate
from helmrunner.controller.releases.services import Inputs
from helmrunner.controller.releases.shard_claim import Moved
from helmrunner.controller.releases.step_checks import ProjectStepChecks
from helmrunner.controller.runtime.workers import Stopping
from helmrunner.controller.settings import Settings
from helmrunner.helm.outcome import Outcome
from helmrunner.release import conditions, digests, holds, transitions
from helmrunner.release.holds import BlockedChange
from helmrunner.release.projects import VIOLATION, Violation
from helmrunner.release.requests import Hold
from helmrunner.release.state import Step
from helmrunner.release.values import Values
from tests.support.scripted_helm import MemoryServices, RecordingScope, ScriptedHelm

OLD, NEW = {"replicas": 1}, {"replicas": 2}
DENIAL = Violation("team", "spec.deniedKinds", "ClusterRole/admin", "it is denied")

OK, FAILS, FAILS_EARLY = None, {}, {"stores": False}
TRANSIENT, KILLED = {"transient": True}, {"transient": True, "killed": True}
INTERRUPTED, DENIED = {"interrupted": True}, {"violations": (DENIAL,)}

INTERVAL, HOUR = Requeue.after(60), Requeue.after(3600)
BACKOFF, NOW, DONE = Requeue.backoff(), Requeue.now(), Requeue.done()

TESTS = {"test": {"enable": True}}
IGNORED_TESTS = {"test": {"enable": True, "ignoreFailures": True}}
INSTALL_RETRY = {"install": {"remediation": {"retries": 1}}}
UPGRADE_RETRY = {"upgrade": {"remediation": {"retries": 1}}}
LAST_FAILURE = {"upgrade": {"remediation": {"remediateLastFailure": True}}}
BY_UNINSTALL = {"upgrade": {"remediation": {"remediateLastFailure": True, "strategy": "uninstall"}}}
HOURLY = {"upgrade": {"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}}}

MANUAL = BlockedChange("AwaitingApproval", "waits", frozenset({Step.INSTALL, Step.UPGRADE}))
WINDOW = BlockedChange("OutsideWindow", "waits", frozenset({Step.UPGRADE}), seconds=5)
TERMINATED = holds.of_hold(Hold(cause="terminate"))


class Bench:
    """One HelmRelease and its Helm release, over several reconciles."""

    def __init__(self, spec=None):
        metadata = {"name": "web", "namespace": "apps", "generation": 1, "uid": "uid"}
        spec = {"interval": "1m"} | (spec or {})
        self.release = HelmRelease.parse({"metadata": metadata, "spec": spec})
        self.trace = []
        self.helm = ScriptedHelm(self.trace)
        self.services = MemoryServices(Settings(cache_dir=Path(), tools=Path(), min_retry_delay=0))
        self.refusal = None

    @classmethod
    async def installed(cls, spec=None):
        bench = cls(spec)
        await bench.reconcile(values=OLD)
        return bench

    async def reconcile(self, *script, values=NEW, forced=False, blocked=None, **extensions):
        self.trace.clear()
        self.helm.script = list(script)
        chart = ChartVersion(None, "web", "1.0.0", "", "")
        inputs = Inputs(chart, Values(values), digests.values_digest(values))
        release = transitions.attempting(self.release, inputs.desired)
        scope = self.scope = RecordingScope(
            self.services, self._may_start_action, release, self.trace
        )
        checks = ProjectStepChecks(scope, self.helm, inputs)
        gate = HoldGate(scope, self.helm, blocked)
        loop = AtomicRelease(scope, self.helm, inputs, checks=checks, gate=gate, **extensions)
        try:
            self.release, requeue = await loop.reconcile(release, forced=forced)
        except BaseException:
            self.release = scope.staged
            raise
        return requeue

    async def _may_start_action(self):
        if self.refusal and (error := self.refusal()):
            raise error

    @property
    def actions(self):
        return " ".join(each for each in self.trace if each != "write")

    @property
    def revisions(self):
        return [(each.version, each.status) for each in self.release.status.history]

    def condition(self, type_="Ready", release=None):
        found = conditions.find((release or self.release).status.conditions, type_)
        return found and f"{found.status} {found.reason}"

    def assert_end(self, requeue, expected):
        """Also checks that Reconciling and Stalled agree with the requeue."""
        assert (self.actions, self.condition(), requeue) == expected
        assert bool(self.condition("Stalled")) == (requeue == DONE)
        retrying = requeue not in (DONE, INTERVAL)
        assert self.condition("Reconciling") == ("True ProgressingWithRetry" if retrying else None)


@pytest.mark.parametrize(
    ("spec", "script", "expected", "retries_used"),
    [
        (None, [], ("install", "True InstallSucceeded", INTERVAL), 0),
        (TESTS, [], ("install test", "True TestSucceeded", INTERVAL), 0),
        (TESTS, [OK, FAILS], ("install test", "False TestFailed", DONE), 1),
        (TESTS, [OK, TRANSIENT], ("install test", "False APIServerUnavailable", BACKOFF), 0),
        (TESTS, [OK, FAILS_EARLY], ("install test", "False TestFailed", BACKOFF), 0),
        (IGNORED_TESTS, [OK, FAILS], ("install test", "True InstallSucceeded", INTERVAL), 0),
        (None, [FAILS], ("install", "False InstallFailed", DONE), 1),
        (None, [FAILS_EARLY], ("install", "False InstallFailed", BACKOFF), 0),
        (None, [KILLED], ("install", "False HelmKilled", BACKOFF), 0),
        (INSTALL_RETRY, [FAILS], ("install uninstall", "False UninstallSucceeded", BACKOFF), 1),
        (INSTALL_RETRY, [FAILS, FAILS], ("install uninstall", "False UninstallFailed", BACKOFF), 1),
    ],
)
async def test_install(spec, script, expected, retries_used):
    bench = Bench(spec)
    bench.assert_end(await bench.reconcile(*script), expected)
    assert bench.release.status.install_failures == retries_used


@pytest.mark.parametrize(
    ("spec", "script", "expected", "retries_used"),
    [
        (None, [], ("upgrade", "True UpgradeSucceeded", INTERVAL), 0),
        (None, [FAILS], ("upgrade", "False UpgradeFailed", DONE), 1),
        (None, [FAILS_EARLY], ("upgrade", "False UpgradeFailed", BACKOFF), 0),
        (None, [TRANSIENT], ("upgrade", "False APIServerUnavailable", BACKOFF), 0),
        (None, [INTERRUPTED], ("upgrade", "False HealthCheckCanceled", NOW), 0),
        (HOURLY, [FAILS], ("upgrade", "False UpgradeFailed", HOUR), 1),
        (HOURLY, [FAILS_EARLY], ("upgrade", "False UpgradeFailed", HOUR), 0),
        (UPGRADE_RETRY, [FAILS], ("upgrade rollback", "False RollbackSucceeded", BACKOFF), 1),
        (UPGRADE_RETRY, [TRANSIENT], ("upgrade", "False APIServerUnavailable", BACKOFF), 0),
        (LAST_FAILURE, [FAILS], ("upgrade rollback", "False RollbackSucceeded", DONE), 1),
        (LAST_FAILURE, [FAILS, FAILS], ("upgrade rollback", "False RollbackFailed", DONE), 2),
        (LAST_FAILURE, [FAILS, KILLED], ("upgrade rollback", "False HelmKilled", BACKOFF), 1),
        (BY_UNINSTALL, [FAILS], ("upgrade uninstall", "False UninstallSucceeded", BACKOFF), 1),
        (
            TESTS | LAST_FAILURE,
            [OK, FAILS],
            ("upgrade test rollback", "False RollbackSucceeded", DONE),
            1,
        ),
    ],
)
async def test_upgrade(spec, script, expected, retries_used):
    bench = await Bench.installed(spec)
    bench.assert_end(await bench.reconcile(*script), expected)
    assert bench.release.status.upgrade_failures == retries_used


@pytest.mark.parametrize(("forced", "actions"), [(False, ""), (True, "upgrade")])
async def test_a_release_in_sync_is_upgraded_only_by_force_and_only_once(forced, actions):
    bench = await Bench.installed()
    assert await bench.reconcile(values=OLD, forced=forced) == INTERVAL
    assert bench.actions == actions


async def test_retries_run_out_until_the_inputs_change():
    bench = await Bench.installed(UPGRADE_RETRY)
    rolled_back = "False RollbackSucceeded"
    bench.assert_end(await bench.reconcile(FAILS), ("upgrade rollback", rolled_back, BACKOFF))
    bench.assert_end(await bench.reconcile(FAILS), ("upgrade rollback", rolled_back, DONE))
    bench.assert_end(await bench.reconcile(), ("", rolled_back, DONE))
    assert bench.condition("Stalled") == "True RetriesExceeded"
    requeue = await bench.reconcile(values={"replicas": 3})
    bench.assert_end(requeue, ("upgrade", "True UpgradeSucceeded", INTERVAL))


async def test_an_early_reconcile_waits_for_the_retry_interval():
    bench = await Bench.installed(HOURLY)
    await bench.reconcile(FAILS)
    requeue = await bench.reconcile()
    assert (bench.actions, requeue.kind) == ("", "after")
    assert 3590 < requeue.seconds <= 3601


@pytest.mark.parametrize(
    ("status", "actions", "revisions"),
    [
        ("pending-upgrade", "unlock upgrade", [(3, "deployed"), (1, "superseded")]),
        ("uninstalling", "uninstall install", [(1, "deployed")]),
        ("deployed", "upgrade", [(3, "deployed")]),
    ],
    ids=["locked", "uninstalling", "unmanaged"],
)
async def test_a_revision_that_the_status_does_not_know(status, actions, revisions):
    bench = await Bench.installed()
    bench.helm.storage.add(status, OLD, owner=None)
    assert await bench.reconcile(values=OLD) == INTERVAL
    assert (bench.actions, bench.revisions) == (actions, revisions)
    assert bench.condition().startswith("True")


async def test_a_failed_adoption_keeps_the_history_that_says_where_the_release_is():
    bench = await Bench.installed()
    bench.helm.storage.add("deployed", OLD, owner=None)
    assert await bench.reconcile(FAILS_EARLY) == BACKOFF
    assert bench.revisions == [(1, "deployed")]


@pytest.mark.parametrize(
    ("spec", "actions"),
    [(None, "upgrade"), ({"upgrade": {"preserveValues": True}}, "upgrade upgrade")],
)
async def test_no_step_is_repeated_without_end(spec, actions):
    bench = await Bench.installed(spec)
    upgrade = bench.helm.upgrade
    bench.helm.upgrade = lambda chart, _: upgrade(chart, Values(OLD))
    bench.assert_end(await bench.reconcile(), (actions, "False ReconcileError", BACKOFF))


async def test_the_status_says_what_is_running_before_helm_starts():
    bench = await Bench.installed(TESTS | LAST_FAILURE)
    await bench.reconcile(OK, FAILS)
    assert bench.trace == ["write", "upgrade", "write", "test", "write", "rollback"]
    written = bench.scope.writes
    assert [conditions.find(each.status.conditions, "Reconciling").message for each in written] == [
        f"Running '{action}' action with timeout of 5m0s"
        for action in ("upgrade", "test", "rollback")
    ]
    ready = [bench.condition("Ready", each) for each in written]
    assert ready == ["Unknown Progressing", "Unknown Progressing", "False TestFailed"]
    assert bench.scope.events == ["UpgradeSucceeded", "TestFailed", "RollbackSucceeded"]


@pytest.mark.parametrize(
    ("blocked", "requeue"),
    [(MANUAL, INTERVAL), (TERMINATED, INTERVAL), (WINDOW, Requeue.after(5, jitter=False))],
)
async def test_a_blocked_change_leaves_the_release_ready(blocked, requeue):
    bench = await Bench.installed()
    assert await bench.reconcile(blocked=blocked) == requeue
    assert (bench.actions, bench.condition()) == ("", "True InstallSucceeded")
    assert bench.condition("Synced") == f"False {blocked.reason}"
    assert bench.scope.events == [blocked.reason]
    await bench.reconcile(blocked=blocked)
    assert bench.scope.events == []
    await bench.reconcile()
    assert (bench.actions, bench.condition("Synced")) == ("upgrade", None)


@pytest.mark.parametrize(
    ("blocked", "actions", "ready"),
    [(MANUAL, "", "False AwaitingApproval"), (WINDOW, "install", "True InstallSucceeded")],
)
async def test_only_an_approval_blocks_an_install(blocked, actions, ready):
    bench = Bench()
    await bench.reconcile(blocked=blocked)
    assert (bench.actions, bench.condition()) == (actions, ready)


async def test_a_denied_change_runs_no_action():
    async def deny(*_, **__):
        raise Violated([DENIAL])

    bench = await Bench.installed()
    bench.services.project_checks.check_change = deny
    with pytest.raises(Violated):
        await bench.reconcile()
    assert (bench.trace, bench.revisions) == ([], [(1, "deployed")])


async def test_a_write_that_the_gateway_denies_is_recorded_and_not_remediated():
    bench = await Bench.installed(UPGRADE_RETRY)
    with pytest.raises(Violated, match="ClusterRole/admin"):
        await bench.reconcile(DENIED)
    assert (bench.actions, bench.condition("Released")) == ("upgrade", f"False {VIOLATION}")
    assert bench.revisions == [(2, "failed"), (1, "deployed")]
    assert bench.release.status.upgrade_failures == 0


@pytest.mark.parametrize("error", [Moved, Stopping])
async def test_no_action_starts_after_a_shard_change_or_a_shutdown(error):
    bench = await Bench.installed(UPGRADE_RETRY)
    bench.refusal = lambda: "upgrade" in bench.trace and error
    with pytest.raises(error):
        await bench.reconcile(FAILS)
    assert (bench.actions, bench.condition()) == ("upgrade", "False UpgradeFailed")
    bench.refusal = None
    await bench.reconcile()
    assert bench.actions == "rollback"


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
async def test_the_status_reached_survives_an_error_in_a_later_step(error):
    bench = await Bench.installed(TESTS)
    with pytest.raises(error):
        await bench.reconcile(OK, error())
    assert bench.release == bench.scope.writes[-1]
    assert bench.revisions == [(2, "deployed"), (1, "superseded")]
    assert bench.condition("Released") == "True UpgradeSucceeded"


async def test_a_new_revision_is_recorded_even_if_its_chart_cannot_be_cleaned_up():
    @contextlib.asynccontextmanager
    async def open_chart(*_):
        yield None
        raise OSError("read-only file system")

    bench = Bench()
    bench.services.charts.open = open_chart
    with pytest.raises(OSError, match="read-only"):
        await bench.reconcile()
    assert bench.revisions == [(1, "deployed")]


async def test_an_unknown_record_status_blocks_the_reconcile():
    async def install(chart, values):
        return Outcome((bench.helm.storage.add("new-in-helm-5", values.data),))

    bench = Bench()
    bench.helm.install = install
    with pytest.raises(Blocked, match="new-in-helm-5"):
        await bench.reconcile()


@pytest.mark.parametrize(
    ("script", "calls", "requeue"),
    [
        ([], "change before_release write upgrade after prune", Requeue.after(7)),
        ([FAILS], "change before_release write upgrade after remedy write rollback after", DONE),
    ],
)
async def test_a_pruner_is_called_around_each_action(script, calls, requeue):
    bench = await Bench.installed(LAST_FAILURE)

    class Tracing(Pruner):
        retry_after = 7

        def before_action(self, release, *, remediating):
            bench.trace.append("remedy" if remediating else "change")

        async def before_release(self, release):
            bench.trace.append("before_release")
            return release

        def after_action(self, release):
            bench.trace.append("after")
            return release

        async def prune(self, release):
            bench.trace.append("prune")
            return release

    assert await bench.reconcile(*script, pruner=Tracing()) == requeue
    assert " ".join(bench.trace) == calls
