from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api import resources
from helmrunner.release import requests
from tests.support import charts
from tests.support.releases import condition
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

MANUAL = {"helmrunner.io/sync": "manual"}


async def pending(releases, reason="AwaitingApproval"):
    obj = await releases.has("Synced", "False", reason)
    return condition(obj, "Synced")["message"].split()[1]


async def sync(releases, change, revision="", operation="sync"):
    id_ = f"{operation}-{change}-{revision}"
    request = requests.Request(id=id_, operation=operation, change=change, revision=revision)
    await releases.annotate({requests.REQUEST: request.text()})
    obj = await releases.until(
        lambda o: "outcome" in o["metadata"]["annotations"][requests.REQUEST]
    )
    return requests.Request.read(obj["metadata"]["annotations"][requests.REQUEST])


async def test_sync_releases_exactly_the_pending_change(releases, kube):
    await releases.publish(
        {"cm.yaml": charts.CONFIG_MAP, "h.yaml": charts.job_hook("post-upgrade")}
    )
    await releases.apply(
        annotations=MANUAL,
        driftDetection={"mode": "enabled"},
        upgrade={"remediation": {"retries": 1}},
    )
    await releases.not_ready("AwaitingApproval")
    assert (await sync(releases, await pending(releases))).outcome == "Succeeded"

    await releases.patch(values={"message": "reviewed"})
    reviewed = await pending(releases)
    await releases.patch(values={"message": "later", "hookOutcome": "fail"})
    later = await pending(releases)
    refused = await sync(releases, reviewed)
    assert (refused.outcome, later in refused.message) == ("Failed", True)
    assert (await sync(releases, later, "9.9.9")).outcome == "Failed"
    await releases.reconcile()
    await releases.ready(revision=1)

    await kube.delete(resources.CONFIG_MAP, releases.namespace, "web")
    await eventually(lambda: releases.find("web", resources.CONFIG_MAP))
    assert (await releases.data())["message"] == "hello", "drift goes back to what runs"

    assert (await sync(releases, later)).outcome == "Failed"
    await releases.stalled()
    assert releases.history() == ["superseded", "failed", "superseded", "failed", "deployed"]


async def test_window_holds_upgrades_and_moves_but_no_install(releases):
    now = datetime.now(UTC)

    def window(start, end):
        hours = [f"{now + timedelta(hours=offset):%H:%M}" for offset in (start, end)]
        return {"helmrunner.io/window": "-".join(hours)}

    await releases.publish()
    await releases.install(annotations=window(2, 3))
    await releases.patch(releaseName="renamed")
    opening = f"{now + timedelta(hours=2):%Y-%m-%d %H:%M} UTC"
    await releases.has("Synced", "False", "OutsideWindow", saying=opening)
    await releases.patch(releaseName=None, commonMetadata={"labels": {"a": "b"}})
    await pending(releases, "OutsideWindow")
    await releases.reconcile()
    assert releases.history() == ["deployed"]

    await releases.annotate(window(-1, 1))
    await releases.ready(revision=2)
    await releases.has("Synced", "True")
    await releases.annotate({"helmrunner.io/window": "Mon 9-17"})
    await releases.not_ready("InvalidAnnotation", saying="'9-17'")
    assert "'9-17'" in (await sync(releases, "")).message
    await releases.delete()


async def test_dependant_does_not_overtake_a_held_dependency(releases):
    await releases.publish()
    await releases.install()
    await releases.install("next", dependsOn=[{"name": "web"}])
    await releases.annotate(MANUAL)
    for name in ("web", "next"):
        await releases.patch(name, values={"message": "two"})
    await releases.has("Synced", "False", "AwaitingApproval", "next", saying="its dependency")
    await releases.ready("next", revision=1)
    await sync(releases, await pending(releases))
    await releases.ready("next", revision=2)


async def test_rollback_made_while_blocked_still_holds_afterwards(releases):
    await releases.publish()
    await releases.install()
    await releases.install(values={"message": "two"})
    await releases.patch(values={"message": "three"}, dependsOn=[{"name": "base"}])
    await releases.not_ready("DependencyNotReady")
    assert (await sync(releases, "", "1", "rollback")).outcome == "Succeeded"
    await releases.install("base")
    await releases.ready(revision=3)
    await releases.has("Synced", "False", "Held")
    await releases.patch(values={"message": "four"})
    await releases.ready(revision=4)
