import json
import sys
from types import SimpleNamespace

import yaml

from helmrunner.api.resources import HELM_RELEASE, NAMESPACE
from helmrunner.release.requests import REQUEST
from tests.support import rollout
from tests.support.browser import report_running, unreconciled
from tests.support.programs import helmrunner
from tests.support.rollout import FOLLOWS, SOAK, VERIFY_FOR


async def test_a_soak_is_shown_and_a_sync_asks_first(cli, releases, server, users, monkeypatch):
    here = releases.namespace
    await releases.publish(version="1.0.0")
    await releases.install("staging", annotations={VERIFY_FOR: "30m"})
    assert "leads" in (await cli("rollout")).err
    assert "no HelmRelease or chart 'wbe'" in (await cli("rollout", "wbe", code=2)).err
    assert "--selector: " in (await cli("rollout", "-l", "a b", code=2)).err
    await releases.install(annotations={FOLLOWS: "staging", SOAK: "2h"})
    await releases.publish(version="1.1.0")
    await rollout.waits(releases, "web", "it soaks on")
    await releases.has("Healthy", "True")

    title, _, first, second = (await cli("rollout", "demo")).out.splitlines()
    assert title == "demo 1.1.0  Progressing in stage 1, on 1 of 2 releases"
    assert first.split()[:5] == ["1", f"{here}/staging", "1.1.0", "Healthy", "Verifying"]
    assert second.split()[2:7] == ["1.0.0", "->", "1.1.0", "Healthy", "Waiting"]
    assert second.split()[7] in ("2h00m", "1h59m", "1h58m")
    listed = json.loads((await cli("rollout", "-o", "json")).out)
    token = await users.token("operator")
    assert (await server.api(token).get("/rollouts"))["items"] == listed
    assert "Verifying  the upgrade still fails" in (await cli("status", "staging")).out
    assert f"helmrunner rollout web -n {here}" in (await cli("status", "web")).out

    replies = iter("nny")
    terminal = SimpleNamespace(isatty=lambda: True, readline=lambda: next(replies))
    monkeypatch.setattr(sys, "stdin", terminal)
    monkeypatch.setenv("HELMRUNNER_TOKEN", token)
    for flags in ([], [f"--server={server.url}"]):
        refused = (await cli("sync", "web", *flags, code=2)).err
        assert f"overrides the leaders of {here}/web" in refused and "it soaks on" in refused
    assert REQUEST not in (await releases.find())["metadata"]["annotations"]
    await cli("sync", "web")
    assert (await releases.data())["version"] == "1.1.0"


async def test_a_user_sees_the_leaders_that_they_may_list(
    cluster, users, kube, namespace, tmp_path
):
    places = {"open": f"{namespace}-o", "closed": f"{namespace}-c"}
    for place in places.values():
        await kube.create(NAMESPACE, {"metadata": {"name": place}})
        await kube.create(HELM_RELEASE, unreconciled(place, "web", suspend=True))
        await report_running(kube, place, "web", "7.7.7" if place == places["closed"] else "1.0.0")
    follower = unreconciled(namespace, "web", suspend=True)
    leaders = [f"{place}/{name}" for place in places.values() for name in ("web", "gone")]
    follower["metadata"]["annotations"] = {FOLLOWS: ",".join(leaders)}
    await kube.create(HELM_RELEASE, follower)
    await users.token("viewer", namespace=places["open"])
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": await users.token("viewer")}
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))

    text = helmrunner("rollout", "-n", namespace, "--each", f"--kubeconfig={path}")
    states = {words[1]: words[4] for words in map(str.split, text.splitlines()[2:-1])}
    assert [states[each] for each in leaders] == ["Suspended", "NotFound", *["NotVisible"] * 2]
    assert "7.7.7" not in text
    for place in places.values():
        await kube.delete(NAMESPACE, "", place)
