import contextlib

from helmrunner.api.resources import CRD, Resource
from helmrunner.kube import errors
from tests.support import charts
from tests.support.releases import versions
from tests.support.waiting import eventually

API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices", "APIService", False)


def custom(api_version, kind="Gizmo", name="{{ .Release.Name }}", hook=None):
    annotations = f"annotations: {{helm.sh/hook: {hook}}}" if hook else ""
    return f"apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n  {annotations}\n"


async def define(kube, group, kind="Gizmo", *, served):
    crd = charts.crd(group, ["size"], kind=kind, versions=("v1", "v1alpha1"))
    for version in crd["spec"]["versions"]:
        version["served"] = version["name"] in served
    await kube.apply(CRD, crd, manager="test")

    async def discovered():
        for version in ("v1", "v1alpha1"):
            listed = []
            with contextlib.suppress(errors.NotFound):
                listed = (await kube.request("GET", f"/apis/{group}/{version}"))["resources"]
            assert any(each["kind"] == kind for each in listed) == (version in served)

    await eventually(discovered)


async def test_releases_outlive_the_api_versions_they_were_made_with(releases, kube, namespace):
    group = f"{namespace}.example.com"
    gizmos = Resource(group, "v1", "gizmos", "Gizmo")
    for kind in ("Gizmo", "Relic"):
        await define(kube, group, kind, served=("v1", "v1alpha1"))
    old = {"gizmo.yaml": custom(f"{group}/v1alpha1"), "map.yaml": charts.CONFIG_MAP}
    old["relic.yaml"] = custom(f"{group}/v1alpha1", "Relic")
    hook = custom(f"{group}/v1alpha1", name="farewell", hook="post-delete")
    old["hook.yaml"] = "{{ if .Values.farewell }}\n" + hook + "{{ end }}\n"
    await releases.publish(old)
    new = {"gizmo.yaml": custom(f"{group}/v1"), "map.yaml": charts.CONFIG_MAP}
    await releases.publish(new, "0.2.0")
    await releases.apply("web", version="0.1.0")
    await releases.apply("plain", version="0.1.0")
    await releases.apply("hooked", version="0.1.0", values={"farewell": True})
    for name in ("web", "plain", "hooked"):
        await releases.ready(name)
    uid = (await releases.find("web", gizmos))["metadata"]["uid"]
    await define(kube, group, served=("v1",))
    await define(kube, group, "Relic", served=())

    # The upgrade fails after the mapping, so the edited revision must do as a rollback target.
    await releases.publish(
        new | {"bad.yaml": custom("v1", "ConfigMap", name="Not_A_Name")}, "0.1.1"
    )
    remediation = {"remediation": {"remediateLastFailure": True}}
    await releases.apply("web", version="0.1.1", upgrade=remediation)
    stalled = await releases.stalled()
    assert versions(stalled)[0] == (3, "deployed")
    assert stalled["status"]["history"][0]["chartVersion"] == "0.1.0"
    message = (await releases.event("RemovedAPIMapped"))["message"]
    assert f"Gizmo was mapped from {group}/v1alpha1 to {group}/v1" in message
    assert f"Relic of {group}/v1alpha1 was dropped" in message

    await releases.apply("web", version="0.2.0")
    await releases.ready(revision=4)
    assert (await releases.find("web", gizmos))["metadata"]["uid"] == uid

    for name in ("plain", "hooked"):
        await releases.delete(name)
        assert await releases.find(name, gizmos) is None
    assert await releases.find("farewell", gizmos)


async def test_a_group_that_is_only_unavailable_is_not_dropped(releases, kube):
    group = f"{releases.namespace}.example.com"
    await define(kube, group, served=("v1",))
    await releases.publish({"gizmo.yaml": custom(f"{group}/v1")})
    await releases.publish(version="0.2.0")
    installed = await releases.install(version="0.1.0")
    # Its Service does not exist, so the server has no address to try.
    name, service = f"v1.{group}", {"namespace": releases.namespace, "name": "absent"}
    managed = {"kube-aggregator.kubernetes.io/automanaged": None}
    patch = {"metadata": {"labels": managed}, "spec": {"service": service}}
    await kube.patch(API_SERVICES, "", name, patch)
    try:

        async def unavailable():
            try:
                await kube.request("GET", f"/apis/{group}/v1")
            except errors.ApiError as error:
                return error.code == 503
            return False

        await eventually(unavailable)
        await releases.apply(version="0.2.0")
        failed = await releases.has("Reconciling", "True", "ProgressingWithRetry")
        assert failed["status"]["history"] == installed["status"]["history"]
    finally:
        await kube.delete(API_SERVICES, "", name)
    await define(kube, group, served=("v1",))
    await releases.reconcile()
    await releases.ready(revision=2)
    assert await releases.find("web", Resource(group, "v1", "gizmos", "Gizmo")) is None
