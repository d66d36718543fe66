"""A follower, as `diff`, `sync` and `rollback` treat it."""

import json

import yaml

from helmrunner.api import resources
from tests.support import rollout
from tests.support.releases import condition
from tests.support.rollout import FOLLOWS, SOAK
from tests.support.waiting import eventually


async def diff(cli, *arguments):
    (found,) = json.loads((await cli("diff", *arguments, "-o", "json", code=1)).out)["releases"]
    lines = [line for each in found["objects"] for line in each["diff"].splitlines()]
    added = [line[1:].strip() for line in lines if line.startswith("+ ")]
    return found | {"added": added, "said": "\n".join(found["warnings"])}


async def test_a_waiting_follower_keeps_working_until_a_sync(releases, cli, kube, tmp_path):
    await releases.publish(version="1.0.0")
    await releases.install("staging")
    following = {FOLLOWS: "staging", SOAK: "1h"}
    await releases.install(annotations=following, driftDetection={"mode": "enabled"})

    await releases.publish(version="1.1.0")
    obj = await rollout.waits(releases, "web", f"it soaks on {releases.namespace}/staging until 20")
    shown = await diff(cli, "web")
    assert shown["added"] == ["version: 1.1.0"]
    assert f"change {shown['change']} waits" in condition(obj, "Synced")["message"]
    await kube.delete(resources.CONFIG_MAP, releases.namespace, "web")
    await eventually(lambda: releases.find("web", resources.CONFIG_MAP))
    assert (await releases.data())["version"] == "1.0.0"

    obj["spec"]["values"] = {"message": "two"}
    written = {name: obj[name] for name in ("apiVersion", "kind", "spec")}
    written["metadata"] = {"name": "web", "annotations": following}
    (tmp_path / "web.yaml").write_text(yaml.safe_dump(written))
    shown = await diff(cli, "-f", str(tmp_path / "web.yaml"))
    assert shown["added"] == ["message: two"]
    assert "have not passed demo@1.1.0, so this is 1.0.0" in shown["said"]
    await releases.patch(values={"message": "two"})
    await releases.ready(revision=2)
    assert await releases.data() == {"message": "two", "version": "1.0.0"}

    await rollout.waits(releases, "web", "demo@1.1.0")
    before = await releases.find()
    after = await releases.reconcile()
    assert after["status"]["conditions"] == before["status"]["conditions"]

    await diff(cli, "web")
    await cli("sync", "web")
    assert await releases.data() == {"message": "two", "version": "1.1.0"}
    audit = await releases.event("LeadersOverridden")
    assert ("ahead of its leaders" in audit["message"], audit["type"]) == (True, "Warning")
    await releases.has("Synced", "True")


async def test_an_approval_and_a_hold_are_about_the_passed_version(releases, cli):
    broken = {"cm.yaml": "{{ fail `broken` }}"}
    await releases.publish(version="1.0.0")
    await releases.install("staging")
    await releases.install(annotations={FOLLOWS: "staging"})
    await releases.annotate({"helmrunner.io/sync": "manual"})
    await releases.publish(version="1.1.0")
    await releases.has("Synced", "False", "AwaitingApproval")

    await releases.publish(broken, version="1.2.0")
    await releases.not_ready("UpgradeFailed", "staging")
    obj = await releases.reconcile()
    shown = await diff(cli, "web")
    assert shown["added"] == ["version: 1.1.0"]
    assert condition(obj, "Synced")["message"].startswith(f"change {shown['change']} waits for `")
    await cli("sync", "web")
    assert (await releases.data())["version"] == "1.1.0"
    await rollout.waits(releases, "web", f"it failed on {releases.namespace}/staging")
    assert "LeadersOverridden" not in [each["reason"] for each in await releases.events()]

    await releases.annotate({"helmrunner.io/sync": None})
    await cli("rollback", "web")
    await releases.publish(broken, version="1.3.0")
    await releases.not_ready("UpgradeFailed", "staging", saying="1.3.0")
    assert condition(await releases.reconcile(), "Synced")["reason"] == "Held"
    assert (await releases.data())["version"] == "1.0.0"
    await releases.publish(version="1.4.0")
    await rollout.runs(releases, "web", "1.4.0")
