from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, SECRET
from helmrunner.release.drift.backoff import FREE_CORRECTIONS
from tests.support import charts
from tests.support.releases import condition, versions
from tests.support.waiting import eventually

TEMPLATES = {
    "config.yaml": charts.CONFIG_MAP,
    "deployment.yaml": charts.DEPLOYMENT,
    "key.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {key: hunter2}",
}


async def edit(releases, resource, patch, manager="someone"):
    await releases.kube.patch(resource, releases.namespace, "web", patch, manager=manager)


async def says(releases, **data):
    async def check():
        found = await releases.find(resource=CONFIG_MAP)
        assert found and found["data"] == {"message": "hello", "version": "0.1.0"} | data

    await eventually(check)


async def test_drift_is_reported_then_corrected_without_a_revision(releases):
    await releases.publish(TEMPLATES)
    ignore = [{"paths": ["/spec/replicas"], "target": {"kind": "Deployment|StatefulSet"}}]
    await releases.install(driftDetection={"mode": "warn", "ignore": ignore})
    await releases.has("Drifted", "False", "NoDriftDetected")

    await edit(releases, SECRET, {"stringData": {"key": "intruder"}})
    await releases.has("Drifted", "True", "DriftDetected", saying="/data/key (by someone)")
    await releases.reconcile()
    await releases.kube.delete(CONFIG_MAP, releases.namespace, "web")
    await releases.has("Drifted", "True", saying=f"ConfigMap/{releases.namespace}/web is missing")
    pod = {"spec": {"containers": [{"name": "app", "image": "example.invalid/app:2"}]}}
    await edit(releases, DEPLOYMENT, {"spec": {"replicas": 3, "template": pod}})
    await releases.has("Drifted", "True", saying="/spec/template/spec/containers/0/image")
    assert await releases.find(resource=CONFIG_MAP) is None

    await releases.patch(driftDetection={"mode": "enabled"})
    await releases.has("Drifted", "False", "NoDriftDetected")
    await says(releases)
    spec = (await releases.find(resource=DEPLOYMENT))["spec"]
    assert spec["replicas"] == 3
    assert spec["template"]["spec"]["containers"][0]["image"] == "example.invalid/app:1"
    assert (await releases.find(resource=SECRET))["data"] == {"key": "aHVudGVyMg=="}
    assert "/data/key" in (await releases.event("DriftCorrected"))["message"]
    events = await releases.events()
    assert sum(e["count"] for e in events if e["reason"] == "DriftDetected") == 4
    for value in ("hunter2", "aHVudGVyMg", "intruder", "aW50cnVkZXI"):
        assert value not in str(events)

    await releases.kube.delete(CONFIG_MAP, releases.namespace, "web")
    await says(releases)
    await edit(releases, CONFIG_MAP, {"metadata": {"labels": None}, "data": {"message": "x"}})
    await says(releases)

    await releases.patch(driftDetection={"ignore": [{"paths": ["spec.replicas"]}]})
    await releases.has("Drifted", "Unknown", saying="ignore[0]: 'spec.replicas' is not a JSON")
    await releases.patch(driftDetection=None)
    done = await releases.ready()
    assert condition(done, "Drifted") is None
    assert versions(done) == [(1, "deployed")]


async def test_overrides_one_manager_and_backs_off_from_another(own_releases, start_controller):
    releases = own_releases
    start_controller("--override-manager=kubectl")
    await releases.publish({"config.yaml": charts.CONFIG_MAP})
    await releases.install(driftDetection={"mode": "enabled"})

    await edit(releases, CONFIG_MAP, {"data": {"theirs": "stays"}})
    await edit(releases, CONFIG_MAP, {"data": {"extra": "goes"}}, manager="kubectl-edit")
    await says(releases, theirs="stays")

    for _ in range(FREE_CORRECTIONS + 1):
        await says(releases, theirs="stays")
        await edit(releases, CONFIG_MAP, {"data": {"message": "mine"}}, manager="rival")
    backing_off = "rival keeps changing /data/message; backing off for 30s"
    await releases.has("Drifted", "True", saying=backing_off)
    assert backing_off in (await releases.event("DriftCorrectionFailed"))["message"]
    await edit(releases, CONFIG_MAP, {"data": {"version": "other"}})
    await says(releases, theirs="stays", message="mine")
