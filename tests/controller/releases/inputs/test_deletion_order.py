import pytest

from helmrunner.api import resources
from tests.support import charts
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

APP = {"cm.yaml": charts.CONFIG_MAP, "hook.yaml": charts.job_hook("pre-delete")}


async def test_dependants_that_are_being_deleted_go_first(releases, kube, namespace):
    await releases.publish(APP)
    quick = {"uninstall": {"disableHooks": True}}
    await releases.apply("base", **quick)
    await releases.apply("stays", dependsOn=[{"name": "base"}], **quick)
    await releases.install(dependsOn=[{"name": "base"}], values={"hookOutcome": "fail"})
    await releases.ready("stays")

    for name in ("base", "web"):
        await kube.delete(resources.HELM_RELEASE, namespace, name)
    obj = await releases.not_ready("DependantsRemain", "base", saying=f"{namespace}/web")
    assert "/stays" not in str(obj["status"])
    assert releases.history("base") == ["deployed"]
    await releases.patch(**quick)
    await releases.gone("base")
    assert (releases.history("base"), releases.history("stays")) == ([], ["deployed"])


async def test_deleting_a_namespace_full_of_releases_finishes(releases, kube, namespace):
    await releases.publish(APP)
    other = f"{namespace}-b"
    await releases.apply("away", targetNamespace=other, install={"createNamespace": True})
    await releases.apply("a")
    await releases.install("b", dependsOn=[{"name": "a"}])
    await releases.patch("a", dependsOn=[{"name": "b"}])
    await releases.ready("away")

    await kube.delete(resources.NAMESPACE, "", other)
    await releases.delete("away")
    await releases.event("HooksSkipped", "away")
    await kube.delete(resources.NAMESPACE, "", namespace)

    async def all_gone():
        return await kube.list(resources.HELM_RELEASE, namespace) == []

    await eventually(all_gone)
