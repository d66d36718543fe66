"""Helm's wait ends by our own health checks, whatever Helm would make of the objects."""

import asyncio

import pytest
import yaml

from helmrunner.api.resources import POD, Resource
from helmrunner.helm.gateway.wait import health
from tests.helm.wait.test_waiting import LONG, check, failure_of, until_awaited
from tests.support import charts

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: migrate\n"
STALLED = {"conditions": [{"type": "Stalled", "status": "True", "message": "broken"}]}


def as_hook(events):
    return f"{MAP}  annotations: {{helm.sh/hook: '{events}'}}\n"


def with_deadline(seconds):
    return charts.DEPLOYMENT.replace("spec:\n", f"spec:\n  progressDeadlineSeconds: {seconds}\n", 1)


class Gizmos:
    """A custom resource named web, whose operator the test plays."""

    def __init__(self, bench):
        self._bench = bench
        self.group = f"{bench.namespace}.example.com"

    def chart(self, status=None, versions=("v1",)):
        gizmo = {
            "apiVersion": f"{self.group}/v1",
            "kind": "Gizmo",
            "metadata": {"name": "web"},
            "spec": {"size": "s{{ .Values.size }}"},
        } | ({"status": status} if status else {})
        crd = yaml.safe_dump(charts.crd(self.group, ["size"], versions=versions))
        return self._bench.chart({"g.yaml": yaml.safe_dump(gizmo)}, files={"crds/g.yaml": crd})

    async def patch(self, patch):
        resource = Resource(self.group, "v1", "gizmos", "Gizmo")
        await self._bench.kube.patch(resource, self._bench.namespace, "web", patch, manager="test")


@pytest.fixture
def gizmos(bench):
    return Gizmos(bench)


@pytest.mark.parametrize(
    "templates",
    [
        pytest.param({"a.yaml": as_hook("pre-upgrade")}, id="becomes a pre-hook"),
        pytest.param({"a.yaml": as_hook("post-upgrade")}, id="becomes a post-hook"),
        pytest.param({"a.yaml": as_hook("pre-upgrade"), "b.yaml": MAP}, id="is both"),
    ],
)
async def test_an_object_that_turns_into_a_hook_leaves_the_checks_on(bench, templates):
    good, spec = {"map.yaml": charts.CONFIG_MAP}, {"timeout": LONG}
    await bench.install(bench.chart(good | {"a.yaml": MAP}))
    checks = [check("ConfigMap", "true", failed="metadata.name == 'web' && data.message == 'bad'")]
    chart = bench.chart(good | templates)
    error = await failure_of(
        bench.upgrade(chart, {"message": "bad"}, healthCheckExprs=checks, **spec)
    )
    assert error.cause.startswith(f"ConfigMap/{bench.namespace}/web has failed")
    # Helm's own wait failed, so the last check was not needed.
    assert "upgrade failed" in error.log
    assert bench.history() == ["deployed", "failed"]


async def test_a_missed_deadline_counts_only_once_the_action_has_had_as_long(bench):
    chart, spec = bench.chart({"a.yaml": with_deadline(3)}), {"timeout": LONG}
    await bench.install(bench.chart({"a.yaml": with_deadline(600)}))
    for _ in range(2):
        error = await failure_of(bench.upgrade(chart, {"outcome": "unready"}, **spec))
        assert "has failed: ProgressDeadlineExceeded" in error.cause
    await asyncio.wait_for(bench.rollback(1, **spec), 30)
    assert bench.history() == ["superseded", "failed", "failed", "deployed"]


async def test_an_earlier_failure_has_time_to_clear(bench, gizmos, monkeypatch):
    chart = gizmos.chart()
    await bench.install(chart)
    await gizmos.patch({"status": STALLED})
    async with bench.hold(timeout=LONG) as release:
        upgrade = asyncio.create_task(release.upgrade(chart, {"size": 2}))
        await until_awaited(release, "Gizmo/web")
        await gizmos.patch({"status": None})
        await asyncio.wait_for(upgrade, 30)

    await gizmos.patch({"status": STALLED})
    monkeypatch.setattr(health, "CHANGED_GRACE_SECONDS", 1)
    error = await failure_of(bench.upgrade(chart, {"size": 3}, timeout=LONG))
    assert error.cause.endswith("has failed: broken")


async def test_an_object_that_loses_our_labels_is_still_followed(bench, gizmos):
    chart = gizmos.chart({"conditions": [{"type": "Ready", "status": "False"}]})
    async with bench.hold(timeout=LONG) as release:
        install = asyncio.create_task(release.install(chart))
        await until_awaited(release, "Gizmo/web")
        await gizmos.patch({"metadata": {"labels": None}, "status": None})
        await asyncio.wait_for(install, 30)


@pytest.mark.parametrize(
    ("status", "versions"),
    [
        ({"observedGeneration": "1"}, ("v1",)),
        ({"observedGeneration": "7d9f", "conditions": {"ready": True}}, ("v1", "v2")),
    ],
)
async def test_a_status_that_helm_cannot_read_is_checked_by_us(bench, gizmos, status, versions):
    await asyncio.wait_for(bench.install(gizmos.chart(status, versions), timeout=LONG), 30)


async def test_a_generation_as_text_can_be_behind(bench, gizmos):
    chart = gizmos.chart({"observedGeneration": "0"})
    error = await failure_of(bench.install(chart, timeout="2s"))
    assert "generation 1 has not been observed yet" in error.cause


async def test_a_crashing_pod_ends_the_wait_for_its_stateful_set(bench):
    chart = bench.chart({"a.yaml": charts.DEPLOYMENT.replace("Deployment", "StatefulSet")})
    error = await failure_of(bench.install(chart, {"outcome": "crash"}, timeout=LONG))
    assert error.cause.startswith(
        f"StatefulSet/{bench.namespace}/web has failed: Pod web-0: CrashLoopBackOff"
    )
    assert await bench.find("web-0", POD)


async def test_an_object_with_a_generated_name_is_checked_like_any_other(bench):
    job = """
apiVersion: batch/v1
kind: Job
metadata: {generateName: once-}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example}]}}}
"""
    chart, spec = (
        bench.chart({"a.yaml": charts.CONFIG_MAP, "b.yaml": job}),
        {"install": {"serverSideApply": False}},
    )
    await bench.install(chart, **spec)
    checks = [check("Job", "false", "batch/v1", failed="true")]
    error = await failure_of(bench.install(chart, name="other", healthCheckExprs=checks, **spec))
    assert error.cause.startswith(f"Job/{bench.namespace}/once-")
