"""Through the controller: objects of failed revisions, and objects that will not go."""

import pytest

from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, JOB, POD
from tests.support import charts
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

EXTRA = """{{- with .Values.extra }}
apiVersion: v1
kind: ConfigMap
metadata: {name: extra, finalizers: [{{ if .held }}example.com/hold{{ end }}]}
{{- end }}
"""
TEMPLATES = {"app.yaml": charts.DEPLOYMENT, "extra.yaml": EXTRA}
HELD = {"extra": {"held": True}}
NAMED = "/extra (it is being deleted, but is held by finalizer example.com/hold)"
BRIEF = {"timeout": "1s"}


async def let_go(releases):
    patch = {"metadata": {"finalizers": None}}
    await releases.kube.patch(CONFIG_MAP, releases.namespace, "extra", patch)


async def test_fix_that_overtakes_a_wait_removes_its_objects(releases):
    await releases.publish(TEMPLATES)
    await releases.install()
    await releases.apply(values={"outcome": "unready", "extra": {"held": False}})
    await eventually(lambda: releases.find("extra", CONFIG_MAP))
    await releases.apply()
    await releases.ready(revision=3)
    assert await releases.find("extra", CONFIG_MAP) is None
    assert "/extra" in (await releases.event("LeftoverDeleted"))["message"]


async def test_killed_controller_forgets_no_object(own_releases, start_controller):
    releases, controller = own_releases, start_controller()
    await releases.publish(TEMPLATES)
    await releases.install()
    await releases.apply(values={"outcome": "unready", "extra": {"held": False}})
    await eventually(lambda: releases.find("extra", CONFIG_MAP))
    controller.kill()
    await releases.apply()
    start_controller()
    await releases.ready(revision=3)
    assert await releases.find("extra", CONFIG_MAP) is None


async def test_controller_killed_in_a_filtered_test_forgets_no_hook(own_releases, start_controller):
    releases, controller = own_releases, start_controller()
    await releases.publish({"t.yaml": charts.TEST_POD, "h.yaml": charts.job_hook("pre-delete")})
    test = {"enable": True, "filters": [{"name": "web-test"}]}
    await releases.apply(values={"testOutcome": "hang"}, test=test)
    await eventually(lambda: releases.find("web-test", POD))
    controller.kill()
    await releases.kube.delete(HELM_RELEASE, releases.namespace, "web")
    start_controller()
    await releases.gone()
    assert await releases.find("web-hook", JOB)


async def test_deleted_helm_release_waits_until_told_not_to(releases):
    await releases.publish(TEMPLATES)
    await releases.install(values=HELD, uninstall=BRIEF)
    await releases.kube.delete(HELM_RELEASE, releases.namespace, "web")
    await releases.until(lambda obj: obj["status"].get("failures", 0) >= 2)
    await releases.not_ready("UninstallFailed", saying=NAMED)
    await releases.patch(uninstall={"disableWait": True})
    await releases.gone()
    assert releases.history() == []
    await let_go(releases)


async def test_change_of_target_waits_for_the_old_objects(releases):
    await releases.publish(TEMPLATES)
    await releases.install(values=HELD, uninstall=BRIEF)
    await releases.apply(releaseName="new", uninstall=BRIEF)
    await releases.until(lambda obj: obj["status"].get("failures", 0) >= 2)
    await releases.not_ready("UninstallFailed", saying=NAMED)
    assert (releases.history(), releases.history("new")) == (["uninstalling"], [])
    await let_go(releases)
    await releases.ready()
    assert releases.history() == []


async def test_remediation_installs_again_only_once_the_objects_have_gone(releases):
    await releases.publish(TEMPLATES)
    options = {"uninstall": BRIEF, "install": {"timeout": "3s", "remediation": {"retries": 1}}}
    await releases.apply(values=HELD | {"outcome": "unready"}, **options)
    await releases.has("Released", "False", "UninstallFailed", saying=NAMED)
    assert releases.history() == ["uninstalling"]
    await let_go(releases)
    stalled = await releases.stalled()
    assert stalled["status"]["installFailures"] == 2
    await let_go(releases)
