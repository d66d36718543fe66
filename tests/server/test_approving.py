"""An approval releases the inputs whose diff was shown, or nothing."""

from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import requests
from tests.support import origins
from tests.support.origins import MANUAL, chart_files, supply, templates


class Approver:
    def __init__(self, api, releases):
        self._api, self._releases = api, releases
        self._path = f"/releases/{releases.namespace}/web"

    async def review(self, **body):
        """The change's id, and its diff."""
        answer = await self._api.call("POST", f"{self._path}/sync", json=body | {"dryRun": True})
        plan = answer.expect(200)
        assert plan["diff"]["errors"] == []
        assert plan["change"] == plan["diff"]["change"] != ""
        return plan["change"], "".join(each["diff"] for each in plan["diff"]["objects"])

    async def sync(self, change, **body):
        body["change"] = change
        (await self._api.call("POST", f"{self._path}/sync", json=body)).expect(202)
        obj = await self._releases.until(lambda o: requests.request_of(parsed(o)).outcome)
        return requests.request_of(parsed(obj)).outcome


parsed = HelmRelease.parse


@pytest.fixture
async def approver(server, users, releases):
    return Approver(server.api(await users.token("operator")), releases)


def closed_window():
    hours = (f"{datetime.now(UTC) + timedelta(hours=offset):%H:%M}" for offset in (2, 3))
    return {"helmrunner.io/window": "-".join(hours)}


@pytest.mark.parametrize("gate", [lambda: MANUAL, closed_window], ids=["manual", "window"])
async def test_a_version_that_is_not_fetched_yet(approver, releases, chart_repository, gate):
    await releases.publish(version="1.0.0")
    await releases.install(version="1.x")
    await releases.annotate(gate())
    await releases.publish(version="1.1.0")
    waiting = await releases.until(lambda obj: requests.waiting_id(parsed(obj)))
    chart_repository.publish(releases.package(version="1.2.0"))

    change, diff = await approver.review()
    assert (change, "+  version: 1.1.0" in diff) == (requests.waiting_id(parsed(waiting)), True)
    assert await approver.sync(change) == "Succeeded"
    assert (await releases.data())["version"] == "1.1.0"

    change, diff = await approver.review()
    assert "+  version: 1.2.0" in diff
    assert await approver.sync(change) == "Succeeded"
    assert (await releases.data())["version"] == "1.2.0"


async def test_edits_of_the_spec_and_of_referenced_values(approver, releases):
    await releases.publish()
    await supply(releases, "one")
    await releases.install(valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    await releases.annotate(MANUAL)
    await supply(releases, "two")
    stale, _ = await approver.review()
    await supply(releases, "three")
    assert await approver.sync(stale) == "Failed"
    await supply(releases, "four")
    change, diff = await approver.review()
    assert ("+  message: four" in diff, await approver.sync(change)) == (True, "Succeeded")

    back = requests.Request(id="back", operation="rollback", revision="1")
    await releases.annotate({requests.REQUEST: back.text()})
    await releases.until(lambda obj: requests.request_of(parsed(obj)).outcome)
    change, _ = await approver.review()
    await releases.patch(values={"message": "unseen"})
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL)
    assert await approver.sync(change) == "Failed"
    assert (await releases.data())["message"] == "one"


async def test_other_files_under_the_same_version(approver, releases):
    await releases.publish(templates("reviewed"))
    await releases.apply(annotations=MANUAL)
    waiting = await releases.until(lambda obj: requests.waiting_id(parsed(obj)))
    change, _ = await approver.review()
    assert change == requests.waiting_id(parsed(waiting))
    await releases.publish(templates("swapped"))
    await releases.until(lambda obj: requests.waiting_id(parsed(obj)) not in ("", change))
    assert await approver.sync(change) == "Failed"
    assert releases.history() == []


async def test_a_commit_after_the_review(approver, releases, git_repository):
    git_repository.commit(chart_files("0.1.0", "one"))
    await origins.from_git(releases, git_repository)
    await releases.ready()
    git_repository.commit(chart_files("0.2.0", "reviewed"))
    change, _ = await approver.review()
    git_repository.commit(chart_files("0.2.0", "unseen"))
    assert await approver.sync(change) == "Failed"
    await releases.reconcile()
    assert (await releases.data())["files"] == "one"

    change, _ = await approver.review(revision="main")
    git_repository.commit(chart_files("0.2.0", "moved"))
    assert await approver.sync(change, revision="main") == "Failed"
    change, _ = await approver.review(revision="main")
    assert await approver.sync(change, revision="main") == "Succeeded"

    # A suspension makes the controller resolve the held branch again.
    git_repository.commit(chart_files("0.2.0", "moved-again"))
    await releases.patch(suspend=True)
    await releases.reconcile()
    await releases.patch(suspend=False)
    await releases.has("Synced", "False", requests.HELD, saying="main has moved")
    assert (await releases.data())["files"] == "moved"


async def test_ids_without_the_charts_files_keep_their_meaning(approver, releases):
    """Clients work such ids out from the status, and stored approvals and holds have them."""

    async def waiting_id():
        release = parsed(await releases.has("Synced", "False", requests.AWAITING_APPROVAL))
        status = release.status
        return requests.change_id(
            release, status.last_attempted_revision, status.last_attempted_config_digest
        )

    await releases.publish()
    await releases.apply(annotations=MANUAL)
    assert await approver.sync(await waiting_id()) == "Succeeded"

    await releases.patch(values={"message": "two"})
    change = await waiting_id()
    hold = requests.Hold(change=change, cause="terminate")
    done = requests.Request(id="1", operation="sync", change=change, accepted=True)
    done = done.replace(outcome="Failed")
    await releases.annotate({requests.HOLD: hold.text(), requests.REQUEST: done.text()})
    await releases.has("Synced", "False", requests.HELD)
    assert (await releases.data())["message"] == "hello"
    await releases.annotate({requests.HOLD: None})
    await releases.ready(revision=2)
