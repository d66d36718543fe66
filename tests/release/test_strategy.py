from dataclasses import replace

import pytest

from helmrunner.concurrency.requeue import Requeue
from helmrunner.release import strategy
from helmrunner.release.plan import Plan
from helmrunner.release.retries import Delay
from helmrunner.release.state import ReleaseState, Stall, Step
from helmrunner.release.strategy import Failure, Taken
from tests.release.test_state import release

BACKOFF, DONE = Requeue.backoff(), Requeue.done()
HOURLY = {"upgrade": {"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}}}
PRESERVE = {"upgrade": {"preserveValues": True}}
BY_UNINSTALL = {"upgrade": {"remediation": {"strategy": "uninstall"}}}
FAILURE = Failure("it broke")
EARLY, EXEMPT = replace(FAILURE, had_no_effect=True), replace(FAILURE, exemption="HelmKilled")
UPGRADE = Step.UPGRADE


def planned(step, spec=None, state=ReleaseState.OUT_OF_SYNC, failures=0, **fields):
    given = release(spec, upgradeFailures=failures)
    return Plan(given, state, "", step, stored=given.status.history[0], **fields)


def taken(*steps, forced=False):
    return Taken(release().status, forced, steps)


@pytest.mark.parametrize(
    ("plan", "steps", "requeue"),
    [
        (planned(UPGRADE), [], None),
        (planned(Step.TEST), [UPGRADE], None),
        (planned(Stall("Why", "")), [], DONE),
        (planned(Step.UNINSTALL, moved="release name"), [], BACKOFF),
        (planned(UPGRADE), [UPGRADE], BACKOFF),
        (planned(Step.INSTALL), [UPGRADE], BACKOFF),
        (planned(UPGRADE, failures=1), [UPGRADE], DONE),
        (planned(UPGRADE, HOURLY), [UPGRADE], Requeue.after(3600)),
        (planned(UPGRADE, PRESERVE), [UPGRADE], None),
        (planned(UPGRADE, PRESERVE), [UPGRADE, UPGRADE], BACKOFF),
        (planned(UPGRADE, PRESERVE, ReleaseState.FAILED), [UPGRADE], BACKOFF),
        (planned(UPGRADE, delay=Delay(9, False)), [], Requeue.backoff(9)),
        (planned(UPGRADE, delay=Delay(9, False)), [Step.UNLOCK], None),
        (planned(UPGRADE, HOURLY, delay=Delay(9, True)), [Step.TEST], Requeue.after(9, False)),
    ],
)
def test_whether_a_step_may_run(plan, steps, requeue):
    end = strategy.end_before_step(plan, taken(*steps))
    assert (end and end.requeue) == requeue


@pytest.mark.parametrize(
    ("plan", "failure", "requeue"),
    [
        (planned(UPGRADE), None, None),
        (planned(UPGRADE), FAILURE, None),
        (planned(UPGRADE), EARLY, BACKOFF),
        (planned(UPGRADE, HOURLY), EARLY, Requeue.after(3600)),
        (planned(UPGRADE, HOURLY), EXEMPT, BACKOFF),
        (planned(UPGRADE), replace(FAILURE, interrupted=True), Requeue.now()),
        (planned(Step.FINISH_UNINSTALL), None, None),
        (planned(Step.FINISH_UNINSTALL), FAILURE, BACKOFF),
        (planned(Step.ROLLBACK), None, BACKOFF),
        (planned(Step.ROLLBACK, failures=1), None, DONE),
        (planned(Step.ROLLBACK, failures=1), FAILURE, DONE),
        (planned(Step.ROLLBACK, failures=1), EARLY, BACKOFF),
        (planned(Step.ROLLBACK, failures=1), EXEMPT, BACKOFF),
        (planned(Step.UNINSTALL, BY_UNINSTALL, failures=1), None, BACKOFF),
    ],
)
def test_whether_a_step_ends_the_reconcile(plan, failure, requeue):
    end = strategy.end_after_step(plan, plan.release, failure)
    assert (end and end.requeue) == requeue


@pytest.mark.parametrize(
    ("plan", "still_forced"),
    [
        (planned(Step.UNLOCK), True),
        (planned(Step.INSTALL), False),
        (planned(UPGRADE), False),
        (planned(Step.TEST, restored=True), False),
    ],
)
def test_a_force_lasts_until_a_revision_is_made(plan, still_forced):
    assert taken(forced=True).plus(plan).forced == still_forced


@pytest.mark.parametrize(("unrecorded", "failures"), [(False, 0), (True, 1)])
def test_adopting_clears_the_history_and_counts_an_unrecorded_attempt(unrecorded, failures):
    plan = planned(UPGRADE, state=ReleaseState.UNMANAGED, unrecorded=unrecorded)
    status = strategy.before_step(plan).status
    assert (status.history, status.failures) == ([], failures)


@pytest.mark.parametrize(
    ("restored", "history", "versions"),
    [(False, [], [2]), (True, [{}], []), (True, [{"version": 3}, {}], [3, 2])],
)
def test_the_history_after_an_upgrade(restored, history, versions):
    plan = planned(UPGRADE, restored=restored)
    after = strategy.after_step(plan, taken(), release(history=history), EARLY)
    assert [each.version for each in after.status.history] == versions
