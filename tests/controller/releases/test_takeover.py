"""Continuing releases that Flux made, and adopting those that plain Helm made."""

import asyncio
import copy

import pytest

from helmrunner.api import resources
from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, HELM_CHART, HELM_RELEASE, SECRET, Key
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.release import record
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from tests.support import takeover
from tests.support.controller import Controller
from tests.support.programs import Program
from tests.support.releases import Releases, condition, versions

HELM_3 = {"kubernetes-helm": "3.19.0"}
# The other two need source-controller. Their digests are among the vectors.
NAMES = [name for name in takeover.SPECS if name not in ("oci", "values-files")]
RESTORED = {each.kind: each for each in (CONFIG_MAP, DEPLOYMENT, HELM_CHART, SECRET)}
MADE_BY_FLUX = {
    obj["metadata"]["name"]: obj
    for obj in takeover.recorded("HelmRelease")
    if obj["metadata"]["name"] in NAMES
}


@pytest.fixture
async def flux_cluster(tools, tmp_path):
    """A sandbox with Flux's own CRDs, and with what Flux had made there."""
    async with (
        Sandbox.temporary(controller=False) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
    ):
        environment = {"KUBECONFIG": str(sandbox.kubeconfig), "HOME": str(tmp_path)}
        crds = takeover.flux_crds(Program([str(tools / "flux")], environment)(*takeover.EXPORT))
        Program([str(tools / "kubectl")], environment)("replace", "-f-", input=crds)
        for name in (takeover.NAMESPACE, takeover.TARGET, takeover.STORAGE):
            await kube.create(resources.NAMESPACE, {"metadata": {"name": name}})
        for obj in [*takeover.SETTINGS, *takeover.recorded(*RESTORED)]:
            await kube.create(RESTORED[obj["kind"]], obj)
            if owners := obj["metadata"].get("managedFields"):  # Creating made us the owner.
                patch = {"metadata": {"managedFields": owners}}
                await kube.patch(RESTORED[obj["kind"]], *Key.of(obj), patch)
        for obj in MADE_BY_FLUX.values():
            await restore_release(kube, obj)
        yield sandbox, kube


async def restore_release(kube, obj):
    for earlier in range(obj["metadata"]["generation"])[::-1]:
        spec = obj["spec"] | ({"maxHistory": earlier} if earlier else {})
        await kube.apply(HELM_RELEASE, obj | {"spec": spec}, manager="test")
    await kube.patch(HELM_RELEASE, *Key.of(obj), {"status": obj["status"]}, subresource="status")


async def marks(kube):
    """Changes with any new revision, write to a released object, or change of a HelmChart."""
    found = {}
    for kind, resource in RESTORED.items():
        for obj in await kube.list(resource):
            if obj["metadata"]["namespace"].startswith(takeover.NAMESPACE):
                metadata = obj["metadata"]
                mark = metadata.get("generation") or metadata["resourceVersion"]
                if metadata["name"] != "kube-root-ca.crt":
                    found[kind, *Key.of(obj)] = metadata["uid"], mark
    return found


def shape(status):
    """Without what differs from one run to the next."""
    status = copy.deepcopy(status)
    status["conditions"] = {each["type"]: each for each in status["conditions"]}
    for ours in ("Synced", "Healthy"):
        status["conditions"].pop(ours, None)
    for each in status["conditions"].values():
        del each["lastTransitionTime"]
    status["lastAttemptedReleaseActionDuration"] = "some"
    for snapshot in status["history"]:
        for key in ("digest", "firstDeployed", "lastDeployed"):
            snapshot[key] = bool(snapshot[key])
        snapshot["testHooks"] = {n: sorted(h) for n, h in snapshot.get("testHooks", {}).items()}
    return status


@pytest.mark.own_sandbox
async def test_what_flux_made_is_continued(flux_cluster, chart_repository, tmp_path):
    sandbox, kube = flux_cluster
    releases = Releases(kube, takeover.NAMESPACE, chart_repository, tmp_path, helm=None)
    before = await marks(kube)
    controller = Controller(
        ["--sources=builtin"], directory=tmp_path, kubeconfig=sandbox.kubeconfig
    )
    try:
        for archive in takeover.package(tmp_path):
            await releases.publish_archive(archive)

        for name, theirs in MADE_BY_FLUX.items():
            expected = condition(theirs, "Ready")
            await releases.reconcile(name)
            ours = await releases.has("Ready", expected["status"], expected["reason"], name)
            assert ours["status"]["history"] == theirs["status"]["history"]
        await releases.stalled(name="stalled")
        assert await marks(kube) == before

        # A field that Flux wrote goes when it is dropped.
        for name in ("plain", "client-side"):
            await releases.patch(name, values={"fields": takeover.fields("bc")})
            await releases.ready(name, revision=2)
            for resource in (CONFIG_MAP, DEPLOYMENT):
                assert takeover.fields_in(await releases.find(name, resource)) == "bc"

        # Installed anew, a release has the status that Flux gave it.
        async def reinstall(name):
            await releases.delete(name)
            wanted = takeover.release(name, MADE_BY_FLUX[name]["spec"])
            await kube.apply(HELM_RELEASE, wanted, manager="test")
            ours = await releases.ready(name)
            assert shape(ours["status"]) == shape(MADE_BY_FLUX[name]["status"])

        await asyncio.gather(*map(reinstall, ["tested", "rendered", "elsewhere", "family"]))
    finally:
        controller.stop()
        print(controller.log)


@pytest.mark.parametrize("major", [3, 4])
async def test_a_release_of_plain_helm_is_adopted(releases, helm, kube, tmp_path, major):
    if major == 3:
        folder = await asyncio.to_thread(pinned.install, HELM_3, programs=["helm"])
        helm = Program([str(folder / "helm"), *helm.command[1:]], helm.environment)
    chart, _ = takeover.package(tmp_path)
    fields = ",".join(takeover.fields("abc"))
    helm("install", "web", chart, "--set=workload=true", f"--set=fields={{{fields}}}")
    stored = record.decode(await releases.find(record.secret_name("web", 1), SECRET))
    assert (stored["info"].get("deleted"), stored.get("apply_method")) == (
        ("", None) if major == 3 else (None, "ssa")
    )

    async def live():
        objects = [await releases.find("web", resource) for resource in (CONFIG_MAP, DEPLOYMENT)]
        return [(obj["metadata"]["uid"], takeover.fields_in(obj)) for obj in objects]

    uids = [uid for uid, _ in await live()]
    await releases.publish_archive(chart)
    await releases.install(values={"workload": True, "fields": takeover.fields("bc")})
    assert versions(await releases.reconcile()) == [(2, "deployed")]
    assert releases.history() == ["superseded", "deployed"]
    assert await live() == [(uid, "bc") for uid in uids]

    # Also one that Helm wrote and the adopting upgrade kept, and under the other way of applying.
    await releases.patch(
        values={"fields": takeover.fields("c")}, upgrade={"serverSideApply": "enabled"}
    )
    await releases.ready(revision=3)
    assert await live() == [(uid, "c") for uid in uids]
