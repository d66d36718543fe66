"""Creating, updating, operating and deleting a release."""

import asyncio
import copy

from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE
from helmrunner.controller.releases.shard_claim import CLAIM
from helmrunner.release import requests
from tests.support import charts
from tests.support.server import manifest, rule

EXTRA = charts.CONFIG_MAP.replace("{{ .Release.Name }}", "extra")
TEMPLATES = {
    "a.yaml": charts.CONFIG_MAP,
    "b.yaml": "{{ if .Values.extra }}\n" + EXTRA + "{{ end }}",
}
FORGED = {
    requests.REQUEST: '{"id":"1","operation":"sync","by":"the boss","accepted":true}',
    requests.HOLD: '{"cause":"rollback","by":"the boss"}',
}


def with_metadata(obj, **fields):
    return obj | {"metadata": obj["metadata"] | fields}


async def test_a_release_from_creation_to_deletion(server, users, releases, kube, namespace):
    await releases.publish(TEMPLATES)
    admin, web = server.api(await users.token("admin")), f"/releases/{namespace}/web"
    first = manifest(namespace, values={"message": "one", "extra": True})

    async def post(body, query=""):
        return await admin.call("POST", f"/releases?{query}", json=body)

    for body, saying in [
        (manifest(namespace, chart="nothing"), "nothing"),
        (manifest(namespace, source="absent"), f"HelmRepository '{namespace}/absent' not found"),
        (manifest(namespace, intervall="1h"), "spec.intervall is not a field; did you mean"),
        (manifest(namespace, interval="soon"), "spec.interval is not a valid duration"),
        (manifest(namespace, interval="9999999h"), "spec.interval: invalid duration"),
        (manifest(namespace, values=[]), "spec.values must be a mapping"),
        (manifest(namespace) | {"kind": "Secret"}, "must be a HelmRelease"),
        ({"metadata": {"name": "web"}}, "metadata.namespace is missing"),
        ({"metadata": []}, "metadata.name is missing"),
        (with_metadata(first, name="Web!"), "metadata.name: Invalid value"),
        (with_metadata(first, annotations={"helmrunner.io/sinc": "manual"}), "did you mean"),
        (with_metadata(first, annotations="${all}"), "metadata.annotations: Input should be"),
        (manifest(namespace, values={"n": 2**70}), "exceeds 64-bit range"),
        ([], "body"),
    ]:
        (await post(body)).expect(422, saying)
    tried = await post(manifest(namespace, source="absent"), "validate=false&dryRun=true")
    assert tried.expect(201)["dryRun"]
    assert await releases.find() is None

    forged = with_metadata(first, annotations=FORGED, finalizers=["example.test/forever"])
    assert (await post(forged)).expect(201)["action"] == "created"
    await releases.ready()
    # A shard gives up its claim only after it has saved the result.
    live = await releases.until(lambda o: CLAIM not in o["metadata"].get("annotations", {}))
    assert "annotations" not in live["metadata"]
    assert "example.test/forever" not in live["metadata"]["finalizers"]
    assert (await post(first)).expect(200)["action"] == "unchanged"

    second = manifest(namespace, values={"message": "two", "extra": True})
    (await post(second)).expect(409, "upsert=true")
    creator = server.api(await users.token(rules=[rule("create get", "helmreleases")]))
    (await creator.call("POST", "/releases?upsert=true", json=second)).expect(403, "may not update")
    assert (await post(second, "upsert=true")).expect(200)["action"] == "configured"
    await releases.ready(revision=2)

    dry = (await admin.call("POST", f"{web}/rollback", json={"dryRun": True})).expect(200)
    assert (dry["revision"], dry["request"]) == (1, None)
    assert "+  message: one" in dry["diff"]["objects"][0]["diff"]
    (await admin.call("POST", f"{web}/rollback", json={"dry-run": True})).expect(422, "dry-run")
    (await admin.call("POST", f"{web}/rollback", json={"revision": 9})).expect(404, "no revision 9")
    (await admin.call("POST", f"{web}/rollback")).expect(202)
    await releases.until(lambda o: "outcome" in o["metadata"]["annotations"][requests.REQUEST])
    held = await releases.until(lambda o: CLAIM not in o["metadata"]["annotations"])
    assert (await releases.data())["message"] == "one"

    # What was read can be sent back, while others write too, and the hold survives it.
    edited = (await admin.get(web))["object"]
    generation = edited["metadata"]["generation"]
    bodies = [with_metadata(edited, labels={"n": str(n)}, annotations=FORGED) for n in range(5)]
    for answer in await asyncio.gather(*(admin.call("PUT", web, json=body) for body in bodies)):
        assert answer.expect(200)["action"] == "configured"
    assert (await releases.find())["metadata"]["annotations"] == held["metadata"]["annotations"]
    (await admin.call("PUT", web, json=with_metadata(edited, name="shop"))).expect(422, "the path")

    third = with_metadata(copy.deepcopy(edited), annotations={"helmrunner.io/sync": "manual"})
    third["spec"]["values"] = {"message": "three"}
    (await admin.call("PUT", f"{web}?ifGeneration={generation}", json=third)).expect(200)
    (await admin.call("PUT", f"{web}?ifGeneration={generation}", json=edited)).expect(
        409, "changed"
    )
    await releases.has("Synced", "False", requests.AWAITING_APPROVAL)

    syncer = server.api(
        await users.token(name="syncer", rules=[rule("create", "helmreleases/sync")])
    )
    for body, lacking in [({"dryRun": True}, "manifests"), ({"revision": "0.1.0"}, "revision")]:
        (await syncer.call("POST", f"{web}/sync", json=body)).expect(403, f"helmreleases/{lacking}")
    (await syncer.call("POST", f"{web}/rollback")).expect(403)
    dry = (await admin.call("POST", f"{web}/sync", json={"dryRun": True, "prune": False})).expect(
        200
    )
    assert {o["name"]: o["action"] for o in dry["diff"]["objects"]} == {
        "web": "change",
        "extra": "keep",
    }
    assert dry["change"]
    asked = await syncer.call("POST", f"{web}/sync", json={"prune": False, "change": dry["change"]})
    asked.expect(202, users.full_name("syncer"))
    await releases.ready(revision=4)
    assert (await releases.data())["message"] == "three"
    assert await kube.find(CONFIG_MAP, namespace, "extra")

    assert (await admin.call("POST", f"{web}/resume")).expect(200)["changed"] is False
    assert (await admin.call("POST", f"{web}/suspend")).expect(200)["changed"] is True
    (await admin.call("POST", f"{web}/sync")).expect(409, "is suspended")
    (await admin.call("POST", f"{web}/resume")).expect(200)

    (await admin.call("POST", f"{web}/sync?dryRun=true")).expect(422, "unknown query parameter")
    (await admin.call("POST", f"{web}/sync", data='{"dryRun": true}')).expect(415, "Content-Type")
    (await admin.call("DELETE", f"{web}?dry-run=true")).expect(422, "takes cascade, dryRun")
    (await admin.call("DELETE", web, json={"cascade": False})).expect(422, "takes no body")
    (await admin.call("DELETE", f"{web}?dryRun=true")).expect(200, f"ConfigMap/{namespace}/web")
    assert "deletionTimestamp" not in (await releases.find())["metadata"]
    (await admin.call("DELETE", f"{web}?cascade=false")).expect(200, "leave the Helm release")
    await releases.gone()
    assert await kube.find(CONFIG_MAP, namespace, "web")
    (await post(first)).expect(201)
    await releases.ready()
    (await admin.call("DELETE", web)).expect(200, "uninstall the Helm release")
    await releases.gone()
    assert await kube.find(CONFIG_MAP, namespace, "web") is None

    said = {event["message"] for event in await releases.events()}
    deeds = [
        "Applied (created)",
        "Applied (configured)",
        "deleted without its Helm release",
        "deleted",
    ]
    assert said >= {f"{deed} by {users.full_name('admin')}" for deed in deeds}
    assert f"deleted by {users.full_name('admin')}" in server.log
    assert await kube.list(HELM_RELEASE, namespace) == []


async def test_refresh_compares_with_what_the_source_has_now(
    server, users, releases, namespace, chart_repository
):
    await releases.publish()
    await releases.install()
    viewer, web = server.api(await users.token("viewer")), f"/releases/{namespace}/web"
    assert (await viewer.get(web, refresh="true"))["summary"]["sync"] == "Synced"
    chart_repository.publish(releases.package(version="0.2.0"))
    assert (await viewer.get(web))["summary"]["sync"] == "Synced"
    assert (await viewer.get(web, refresh="true"))["summary"]["sync"] == "OutOfSync"
    assert (await releases.data())["version"] == "0.1.0"
