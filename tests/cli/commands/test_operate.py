"""`sync`, `rollback`, `terminate`, `suspend`, `resume` and `delete`, against the controller."""

import asyncio
import json

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, SECRET, Key
from helmrunner.operations import follow, outcomes
from helmrunner.operations.write import requests
from helmrunner.release.requests import HOLD, REQUEST
from tests.support import charts
from tests.support.controller import DEDICATED
from tests.support.programs import Program, helmrunner
from tests.support.releases import condition
from tests.support.waiting import eventually


async def message(releases):
    return (await releases.data())["message"]


async def shows(releases, text):
    async def check():
        assert await message(releases) == text

    await eventually(check)


async def is_held(releases):
    return HOLD in (await releases.find())["metadata"].get("annotations", {})


async def edit(releases, text):
    await releases.kube.patch(CONFIG_MAP, releases.namespace, "web", {"data": {"message": text}})


async def test_a_rollback_holds_until_a_sync(cli, own_releases, start_controller):
    releases, first = own_releases, start_controller()
    await releases.publish()
    await releases.install(values={"message": "one"}, driftDetection={"mode": "enabled"})
    assert "no successful revision before 1" in (await cli("rollback", "web", code=2)).err
    await releases.patch(values={"message": "two"})
    await releases.ready(revision=2)
    assert "no revision 7" in (await cli("rollback", "web", "7", code=2)).err

    preview = await cli("rollback", "web", "--dry-run")
    assert "-  message: two\n+  message: one\n" in preview.out
    assert REQUEST not in (await releases.find())["metadata"].get("annotations", {})

    assert "held until" in (await cli("rollback", "web")).out
    assert await message(releases) == "one"
    assert "admin" in (await releases.event("RollbackRequested"))["message"]

    first.stop()
    start_controller()
    assert condition(await releases.reconcile(), "Synced")["reason"] == "Held"
    await edit(releases, "drift")
    await shows(releases, "one")

    await cli("suspend", "web")
    assert "is suspended" in (await cli("sync", "web", code=2)).err
    assert "web held: rolled back to revision 1" in (await cli("resume", "web")).out
    assert (await message(releases), len(releases.history())) == ("one", 3)

    await cli("sync", "web")
    assert (await message(releases), await is_held(releases)) == ("two", False)
    await cli("sync", "web")
    assert len(releases.history()) == 4


async def test_a_change_of_spec_chart_or_values_ends_a_hold(cli, releases, kube, namespace):
    async def supply(text):
        metadata = {"namespace": namespace, "name": "values"}
        secret = {"metadata": metadata, "stringData": {"values.yaml": f"message: {text}"}}
        await kube.apply(SECRET, {"apiVersion": "v1", "kind": "Secret", **secret})
        await releases.reconcile()

    async def roll_back():
        await cli("rollback", "web", "1")
        assert await releases.data() == {"message": "hello", "version": "0.1.0"}
        assert await is_held(releases)

    await releases.publish()
    await releases.install(
        maxHistory=20, valuesFrom=[{"kind": "Secret", "name": "values", "optional": True}]
    )
    await supply("first-password")
    preview = await cli("rollback", "web", "--dry-run")
    assert "message" in preview.out
    assert "first-password" not in preview.out + preview.err

    await roll_back()
    await supply("second-password")
    await shows(releases, "second-password")
    await roll_back()
    await releases.publish(version="0.2.0")
    await shows(releases, "second-password")
    await releases.ready()
    await roll_back()
    await releases.patch(maxHistory=9)
    await shows(releases, "second-password")
    assert not await is_held(releases)

    await releases.patch(dependsOn=[{"name": "absent"}])
    await releases.not_ready("DependencyNotReady")
    await roll_back()  # What blocks an upgrade must not block the way back.
    assert "absent" in (await cli("sync", "web", code=1)).out


async def test_sync(cli, releases, project):
    extra = charts.CONFIG_MAP.replace("{{ .Release.Name }}", "extra")
    await releases.publish()
    await releases.publish({"a.yaml": charts.CONFIG_MAP, "b.yaml": extra}, "0.2.0")
    await releases.install()
    await edit(releases, "drift")
    preview = await cli("sync", "web", "--dry-run")
    assert "-  message: drift\n+  message: hello\n" in preview.out
    assert "nothing was done" in (await cli("sync", "web", "--change", "other", code=1)).out
    assert await message(releases) == "drift"

    await cli("sync", "web")
    assert (await message(releases), len(releases.history())) == ("hello", 1)

    assert "9.9.9" in (await cli("sync", "web", "--revision", "9.9.9", code=1)).out
    assert not await is_held(releases)
    preview = await cli("sync", "web", "--revision", "0.1.0", "--no-prune", "--dry-run")
    assert "extra is kept" in preview.out
    assert "+  version: 0.1.0\n" in preview.out
    assert "held until" in (await cli("sync", "web", "--revision", "0.1.0", "--no-prune")).out
    await releases.reconcile()
    assert (await releases.data())["version"] == "0.1.0"
    assert await releases.find("extra", CONFIG_MAP)

    await project(deniedKinds=[{"kind": "ConfigMap"}])
    for command in ("sync", "rollback"):
        assert "spec.deniedKinds" in (await cli(command, "web", "--dry-run", code=2)).err


@pytest.mark.simulated_node
async def test_terminate(cli, releases, kube):
    await releases.publish(
        {"a.yaml": charts.CONFIG_MAP, "hook.yaml": charts.job_hook("pre-upgrade")}
    )
    await releases.install(upgrade={"remediation": {"retries": 3}})
    assert "nothing is running" in (await cli("terminate", "web", code=2)).err

    await releases.patch(values={"hookOutcome": "hang"})
    await eventually(lambda: "pending-upgrade" in str(releases.history()))
    assert "terminated by" in (await cli("terminate", "web")).out
    await releases.reconcile()
    assert releases.history() == ["deployed", "failed"]

    release = HelmRelease.parse(await releases.find())
    sync = await requests.submit(kube, release, requests.sync(release))
    waiting = asyncio.create_task(
        outcomes_by_name(requests.follow_request(kube, release.key, sync, timeout=60))
    )
    await eventually(lambda: "pending-upgrade" in str(releases.history()))
    assert "busy with the sync" in (await cli("rollback", "web", code=2)).err
    with pytest.raises(
        requests.OperationRefused, match="busy"
    ):  # It was free when this one looked.
        await requests.submit(kube, release, requests.sync(release))
    await cli("terminate", "web")
    assert (await waiting)["web"].kind == "terminated"
    assert releases.history() == ["deployed", "failed", "failed"]

    assert "revision 1" in (await cli("rollback", "web")).out
    await releases.ready(revision=4)


async def test_suspend_resume_and_delete(cli, releases, kube, namespace):
    await releases.publish()
    for name, tier in (("a", "web"), ("b", "web"), ("c", "db"), ("d", "db")):
        releases.labels = {"tier": tier}
        await releases.apply(name)
    for name in "abcd":
        await releases.ready(name)

    async def suspended():
        found = await kube.list(HELM_RELEASE, namespace)
        return "".join(each["metadata"]["name"] for each in found if each["spec"].get("suspend"))

    for wrong in ([], ["-l", ""], ["a", "--all"], ["-l", "tier=none"]):
        await cli("suspend", *wrong, code=2)
    assert (await cli("suspend", "--all", "--dry-run")).out.count("would be suspended") == 4
    assert await suspended() == ""
    await cli("suspend", "-l", "tier=web")
    assert "no HelmRelease 'nobody'" in (await cli("suspend", "nobody", "c", code=2)).err
    assert await suspended() == "abc"
    assert "admin" in (await releases.event("Suspended", "a"))["message"]

    await releases.patch("a", values={"message": "new"})
    await releases.patch("b", postRenderers=[BROKEN_PATCH])
    resumed = await cli("resume", "-l", "tier=web", code=1)
    assert f"{namespace}/a ready" in resumed.out
    assert f"{namespace}/b failed" in resumed.out
    assert (await releases.data("a"))["message"] == "new"

    assert f"ConfigMap/{namespace}/a" in (await cli("delete", "a", "--dry-run")).out
    assert "was uninstalled" in (await cli("delete", "a")).out
    assert "left running: the HelmRelease is suspended" in (await cli("delete", "c")).out
    assert "left running" in (await cli("delete", "d", "--cascade=false")).out
    assert [name for name in "acd" if await releases.find(name)] == []
    assert [name for name in "acd" if await releases.find(name, CONFIG_MAP)] == ["c", "d"]
    assert "admin" in (await releases.event("DeleteRequested", "a"))["message"]


BROKEN_PATCH = {
    "kustomize": {
        "patches": [
            {"target": {"kind": "ConfigMap"}, "patch": json.dumps([{"op": "remove", "path": "/x"}])}
        ]
    }
}


async def outcomes_by_name(updates):
    return {
        each.key.name: each async for each in updates if isinstance(each, follow.ReleaseOutcome)
    }


async def test_following_many(releases, kube, namespace, monkeypatch):
    monkeypatch.setattr(outcomes, "_INPUT_GRACE_SECONDS", 2.0)
    await releases.publish()
    await releases.apply("second", dependsOn=[{"name": "first"}])
    await releases.apply("blocked", dependsOn=[{"name": "broken"}])
    await releases.apply("first")
    await releases.apply("broken", postRenderers=[BROKEN_PATCH])
    await releases.apply("stuck", chart="absent")
    await releases.apply("orphan", dependsOn=[{"name": "absent"}])
    await releases.apply("resting", suspend=True)
    wanted = {"first": "ready", "second": "ready", "broken": "failed", "blocked": "failed"}
    wanted |= {"resting": "suspended", "absent": "gone", "stuck": "failed", "orphan": "failed"}
    found = await outcomes_by_name(
        follow.follow(kube, [Key(namespace, n) for n in wanted], timeout=60)
    )
    assert {name: outcome.kind for name, outcome in found.items()} == wanted
    assert "/broken' has failed" in found["blocked"].message
    assert "keeps trying" in found["stuck"].message
    assert "was not found" in found["orphan"].message


async def test_without_a_controller(cli, releases, namespace, program_environment, monkeypatch):
    monkeypatch.setattr(follow, "_SILENCE_SECONDS", 0)
    releases.labels = {DEDICATED: "nobody"}
    await releases.apply()
    unanswered = await cli("sync", "web", "--timeout=1s", code=1)
    assert "no controller" in unanswered.err
    assert "timed out: no outcome after 1s: no controller" in unanswered.out
    assert "busy with the sync" in (await cli("sync", "web", code=2)).err
    assert "--timeout must be" in (await cli("sync", "web", "--timeout=soon", code=2)).err

    shell = {"_HELMRUNNER_COMPLETE": "complete_bash", "COMP_CWORD": "4"}
    shell["COMP_WORDS"] = f"helmrunner sync -n {namespace} w"
    assert Program(helmrunner.command, program_environment | shell)() == "web\n"


async def test_following_ends_for_a_dependency_cycle(releases, kube, namespace, monkeypatch):
    monkeypatch.setattr(outcomes, "_INPUT_GRACE_SECONDS", 0.5)
    await releases.publish()
    for name, dependency in ("ab", "bc", "ca"):
        await releases.apply(name, dependsOn=[{"name": dependency}])
    found = await outcomes_by_name(
        follow.follow(kube, [Key(namespace, n) for n in "ab"], timeout=30)
    )
    assert [found[name].kind for name in "ab"] == ["failed", "failed"]
