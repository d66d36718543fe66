"""Two controllers that split the releases by a label."""

import os
import signal

import pytest

from helmrunner.api.resources import HELM_RELEASE
from helmrunner.controller.releases.shard_claim import CLAIM
from tests.support import charts, pod_outcomes
from tests.support.controller import DEDICATED
from tests.support.releases import versions
from tests.support.waiting import eventually


def claim(obj):
    return obj["metadata"].get("annotations", {}).get(CLAIM)


def steps(controller, name):
    """The steps that a controller has begun for a release."""
    lines = [line for line in controller.log.splitlines() if f"/{name}" in line]
    known = ("install", "upgrade", "test", "unlock")
    return [step for line in lines for step in known if f" {step}: " in line]


async def move(releases, name, shard):
    patch = {"metadata": {"labels": {"shard": shard}}}
    await releases.kube.patch(HELM_RELEASE, releases.namespace, name, patch)


async def renewals(releases, name, count):
    """Returns once the claim has been renewed that often."""
    seen = set()

    def enough(obj):
        seen.add(claim(obj))
        return len(seen) > count

    await releases.until(enough, name)


@pytest.fixture
def shards(start_controller, namespace):
    def start(selector):
        return start_controller(
            f"--watch-label-selector={DEDICATED}={namespace},{selector}",
            "--leader-election-lease-duration=6s",
            "--leader-election-renew-deadline=5s",
            "--leader-election-retry-period=2s",
            wait=False,
        )

    both = start("shard!=b"), start("shard=b")
    for each in both:
        each.wait_until_ready()
    return both


async def test_shards_divide_a_fleet_and_hand_releases_over(own_releases, shards, kubectl):
    releases, (a, b) = own_releases, shards
    await releases.publish({"app.yaml": charts.DEPLOYMENT, "test.yaml": charts.TEST_POD})
    labels = releases.labels
    for name, shard in {"one": "a", "two": "b"}.items():
        releases.labels = labels | {"shard": shard}
        await releases.apply(name)
    releases.labels = labels
    for name in ("one", "two"):
        await releases.ready(name, revision=1)
        await releases.until(lambda obj: not claim(obj), name)
    assert [steps(a, "one"), steps(b, "one")] == [["install"], []]
    assert [steps(a, "two"), steps(b, "two")] == [[], ["install"]]

    # The old shard ends its step, which outlasts a claim, and leaves the next step to the new one.
    await releases.patch("one", values={"outcome": "unready"}, timeout="5m", test={"enable": True})
    await eventually(lambda: releases.history("one") == ["deployed", "pending-upgrade"])
    await move(releases, "one", "b")
    await renewals(releases, "one", 4)
    await pod_outcomes.change(releases.kube, releases.namespace, "unready")
    obj = await releases.has("TestSuccess", "True", name="one")
    assert versions(obj) == [(2, "deployed"), (1, "superseded")]
    assert [steps(a, "one"), steps(b, "one")] == [["install", "upgrade"], ["test"]]
    assert "to let go" in b.log and "gone silent" not in b.log

    # A paused shard is waited out, and writes nothing when it resumes.
    await releases.patch("two", values={"outcome": "unready"}, timeout="5m")
    await eventually(lambda: releases.history("two") == ["deployed", "pending-upgrade"])
    os.kill(b.pid, signal.SIGSTOP)
    try:
        await move(releases, "two", "a")
        await releases.patch("two", values={"outcome": None})
        await releases.ready("two", revision=3)
        await releases.has("Healthy", "True", name="two")
        before = await releases.until(lambda obj: not claim(obj), "two")
        records = kubectl("get", "secrets", "-l", "name=two", "-o", "yaml")
    finally:
        os.kill(b.pid, signal.SIGCONT)
    assert "gone silent" in a.log
    await eventually(lambda: "the claim is lost" in b.log)
    assert b.stop() == 0
    assert kubectl("get", "secrets", "-l", "name=two", "-o", "yaml") == records
    assert (await releases.find("two"))["status"]["history"] == before["status"]["history"]
    assert releases.history("two") == ["superseded", "failed", "deployed"]
