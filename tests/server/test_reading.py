"""Looking at one release, as a viewer who may read neither its objects nor its Secrets."""

import json

import pytest

from helmrunner.api.resources import CONFIG_MAP, POD
from tests.support.server import rule
from tests.support.waiting import eventually


@pytest.mark.simulated_node
async def test_a_viewer_sees_all_but_secrets(server, users, releases, apply_web, kube, namespace):
    await apply_web(values={"message": "one"})
    viewer, web = server.api(await users.token("viewer")), f"/releases/{namespace}/web"
    await releases.ready()
    (pod,) = [each["metadata"]["name"] for each in await kube.list(POD, namespace)]

    async with (
        viewer.stream(f"{web}/events/watch") as events,
        viewer.stream(f"{web}/logs", follow="true") as logs,
    ):
        first = await logs.until("lines")
        assert (first["pod"], first["lines"]) == (pod, ["started with <secret>"])
        await events.until("events")
        await apply_web(values={"message": "two", "replicas": 2})
        await logs.until("lines", lambda data: data["pod"] != pod)
        await events.until("events", lambda data: "UpgradeSucceeded" in json.dumps(data))
    await releases.ready(revision=2)
    async with viewer.stream(f"{web}/logs", pod=pod) as logs:
        await logs.until("end")
    assert [name for name, _ in logs.seen if name != "heartbeat"] == ["open", "lines", "end"]

    detail = await viewer.get(web)
    summary = detail["summary"]
    assert (summary["state"], summary["sync"], summary["health"]) == ("Ready", "Synced", "Healthy")
    assert (detail["revision"]["revision"], detail["causes"], detail["notes"]) == (2, [], [])
    assert [each["kind"] for each in detail["sources"]] == ["HelmChart", "HelmRepository"]
    assert detail["object"]["spec"]["values"] == {"message": "two", "replicas": 2}
    assert {name for name, may in detail["permissions"].items() if may} == {"manifests", "logs"}

    tree = {each["kind"]: each for each in (await viewer.get(f"{web}/tree"))["objects"]}
    (replica_set,) = tree["Deployment"]["children"]
    assert [(each["apiVersion"], each["health"]) for each in replica_set["children"]] == [
        ("v1", "Healthy")
    ] * 2
    history = (await viewer.get(f"{web}/history"))["items"]
    assert [each["status"] for each in history] == ["superseded", "deployed"]

    old = await viewer.get(f"{web}/manifests", revision=1)
    assert old["objects"][0]["data"] == {
        "message": "one",
        "password": "<secret>",
        "version": "0.1.0",
    }
    assert "message: one" in old["yaml"]
    between = await viewer.get(f"{web}/history/diff", **{"from": 1, "to": 2})
    assert "-  message: one\n+  message: two\n" in between["objects"][0]["diff"]

    own = await viewer.get(f"{web}/events", kind="ReplicaSet", objectName=replica_set["name"])
    assert {(e["kind"], e["reason"]) for e in own["items"]} == {("ReplicaSet", "SuccessfulCreate")}

    assert (await viewer.get(f"{web}/diff"))["differs"] is False
    await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "drifted"}})
    (drift,) = (await viewer.get(f"{web}/diff"))["objects"]
    assert "-  message: drifted\n+  message: two\n   password: <secret>\n" in drift["diff"]

    await releases.publish(apply_web.templates, version="0.2.0")
    rules = [rule("get", "helmreleases/manifests"), rule("create", "helmreleases/revision")]
    previewer = server.api(await users.token(rules=rules))
    (newer,) = (await previewer.get(f"{web}/diff", revision="0.2.0"))["objects"]
    assert "+  version: 0.2.0" in newer["diff"]
    rendered = await previewer.get(f"{web}/render", revision="0.2.0")
    assert rendered["objects"][0]["data"]["version"] == "0.2.0"
    assert "9.9.9" in (await previewer.get(f"{web}/diff", revision="9.9.9"))["errors"][0]

    for path, status, saying in [
        (f"/releases/{namespace}/shop", 404, "there is no HelmRelease 'shop'"),
        (f"/releases/{namespace}/Web!", 422, "path.name"),
        (f"{web}/manifests?revision=7", 404, "Helm keeps 1, 2"),
        (f"{web}/history/diff?from=1", 422, "query.to: Field required"),
        (f"{web}/events?kind=Pod&objectName=other", 404, "has no Pod 'other'"),
        (f"{web}/logs?pod=other", 404, "has no Pod 'other'"),
        (f"{web}/logs?container=other&follow=true", 404, "there is no container 'other'"),
        (f"{web}/nothing", 404, "Not Found"),
    ]:
        (await viewer.call("GET", path)).expect(status, saying)

    await apply_web(values={"outcome": "no-image"})

    async def names_the_cause():
        return "cannot pull image" in "".join((await viewer.get(web))["causes"])

    await eventually(names_the_cause)
    operator = server.api(await users.token("operator"))
    ended = (await operator.call("POST", f"{web}/terminate")).expect(202)["request"]
    assert ended["by"] == users.full_name("operator")

    async def is_answered():
        request = (await viewer.get(web))["request"]
        return (request["id"], request["outcome"]) == (ended["id"], "Succeeded")

    await eventually(is_answered)
