import pytest

from helmrunner.release import requests
from tests.support import charts, rollout
from tests.support.releases import condition
from tests.support.rollout import ROLLS_BACK, VERIFY_FOR

pytestmark = pytest.mark.simulated_node

APP = {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT}


async def test_an_upgrade_that_turns_degraded_uses_its_retries(releases):
    await releases.publish(APP)
    await releases.install(annotations={VERIFY_FOR: "1h"}, upgrade={"remediation": {"retries": 1}})
    await releases.patch(values={"image": "example.invalid/app:2"})
    for revision in (2, 4):
        await releases.has(
            "Verified", "Unknown", saying=f"Revision {revision} will count as failed"
        )
        await rollout.crash(releases, "web")
    obj = await releases.stalled()
    assert obj["status"]["upgradeFailures"] == 2
    assert condition(obj, "Released")["reason"] == "VerificationFailed"
    assert condition(obj, "Verified") is None
    assert releases.history() == ["superseded", "failed", "superseded", "failed", "deployed"]
    await releases.has("Healthy", "True")
    assert (await releases.event("VerificationFailed"))["type"] == "Warning"


async def test_the_failure_is_remediated_while_another_change_waits(releases):
    await releases.publish(APP)
    await releases.install(annotations={VERIFY_FOR: "1h"}, upgrade=ROLLS_BACK)
    await releases.patch(values={"image": "example.invalid/app:2"})
    await releases.has("Verified", "Unknown")
    await releases.patch(values={"message": "two"})
    await releases.has("Verified", "Unknown", saying="Revisions 2 to 3")
    await releases.annotate({"helmrunner.io/sync": "manual"})
    await releases.patch(values={"image": "example.invalid/app:3"})
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL)

    await rollout.crash(releases, "web")
    await releases.not_ready("RollbackSucceeded", saying="web.v1 with")
    assert releases.history() == ["superseded", "failed", "failed", "deployed"]
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL)
    await releases.annotate({"helmrunner.io/sync": None})
    await releases.ready(revision=5)

    await releases.annotate({VERIFY_FOR: "1ms"})
    await releases.has("Verified", "True")
    await rollout.crash(releases, "web")
    await releases.has("Healthy", "False", "Degraded")
    await releases.reconcile()
    await releases.ready(revision=5)
