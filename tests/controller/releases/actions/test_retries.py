"""When a failed release is tried again, how often, and what it says meanwhile."""

import asyncio
import shutil

import pytest

from helmrunner.release import retries
from tests.support import charts, faulty_proxy
from tests.support.releases import condition

pytestmark = pytest.mark.simulated_node

EXTRA = """{{ if .Values.extra }}
apiVersion: v1
kind: ConfigMap
metadata: {name: stuck-extra}
{{ end }}"""
LAST = {"remediation": {"remediateLastFailure": True}}


async def test_only_a_request_or_a_change_ends_a_retry_interval(releases):
    await releases.publish({"cm.yaml": charts.CONFIG_MAP, "test.yaml": charts.TEST_POD})
    strategy = {"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}}
    await releases.apply(
        values={"testOutcome": "fail"}, test={"enable": True}, install=strategy, upgrade=strategy
    )
    await releases.has("Reconciling", "True", saying="retrying after 1h")

    # Each of these two starts a reconcile, and shows in Ready that it has ended.
    await releases.annotate({"helmrunner.io/cascade": "maybe"})
    await releases.not_ready("InvalidAnnotation")
    await releases.annotate({"helmrunner.io/cascade": None})
    await releases.not_ready("TestFailed")
    await releases.has("Reconciling", "True", saying="retrying after 1h")
    assert len(releases.history()) == 1

    await releases.reconcile()
    assert len(releases.history()) == 2
    await releases.patch(values=None)
    await releases.ready(revision=3)


async def test_no_transient_error_makes_revisions_without_end(
    own_releases, start_controller, kube, tmp_path
):
    releases = own_releases

    async def a_fault_that_was_got_past_is_none():
        await releases.install("slow", upgrade=LAST | {"timeout": "3s"})
        fault = proxy.fail("PATCH .*/deployments/slow", 429, times=1, retry_after=5)
        await releases.patch("slow", values={"outcome": "hang"})
        await releases.stalled(name="slow")
        assert (fault.hits, releases.history("slow")) == (1, ["superseded", "failed", "deployed"])

    async def a_lasting_fault_becomes_a_failure():
        await releases.install("stuck", upgrade=LAST, install={"serverSideApply": False})
        proxy.fail("POST .*/configmaps", 503, body=b"stuck-extra")
        await releases.patch("stuck", values={"extra": True})
        for count in range(1, retries.MAX_UNFINISHED):
            await releases.until(lambda o, n=count: o["status"].get("failures", 0) >= n, "stuck")
        obj = await releases.stalled(name="stuck")
        assert condition(obj, "Remediated")["reason"] == "RollbackSucceeded"
        assert obj["status"]["history"][0]["version"] == retries.MAX_UNFINISHED + 2
        assert "injected fault" in condition(obj, "Ready")["message"]

    async with faulty_proxy.serve(kube, tmp_path) as proxy:
        flags = f"--kubeconfig={proxy.kubeconfig}", "--max-retry-delay=200ms"
        controller = await asyncio.to_thread(start_controller, *flags)
        await releases.publish(
            {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT, "x.yaml": EXTRA}
        )
        async with asyncio.TaskGroup() as group:
            group.create_task(a_fault_that_was_got_past_is_none())
            group.create_task(a_lasting_fault_becomes_a_failure())
        await asyncio.to_thread(controller.stop)


async def test_an_unexpected_error_shows_in_ready(own_releases, start_controller, tmp_path):
    releases, temporary = own_releases, tmp_path / "temporary"
    temporary.mkdir()
    start_controller(environment={"TMPDIR": str(temporary)})
    await releases.publish()
    await releases.install()
    (own,) = temporary.iterdir()
    shutil.move(own, tmp_path / "away")

    await releases.patch(values={"message": "two"})
    obj = await releases.not_ready("ReconcileError", saying="No such file or directory")
    assert "upgradeFailures" not in obj["status"]
    shutil.move(tmp_path / "away", own)
    await releases.ready(revision=2)
