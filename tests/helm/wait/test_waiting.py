"""Waiting for health, with real Helm. A test that passes never comes near its timeout."""

import asyncio
import contextlib

import pytest
import yaml

from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, JOB, Resource
from helmrunner.helm.errors import ActionError
from helmrunner.release.health import Status
from tests.support import charts, pod_outcomes
from tests.support.waiting import eventually

LONG = "10m"
LEGACY = {"name": "legacy"}
POST_HOOK = charts.job_hook("post-install,post-upgrade")
JOB_WITH_TTL = """\
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template:
    metadata:
      annotations: {sandbox.helmrunner.io/outcome: "{{ .Values.jobOutcome }}"}
    spec:
      restartPolicy: Never
      containers: [{name: once, image: example.invalid/once:1}]
"""


def check(kind, current, api_version="v1", **others):
    return {"apiVersion": api_version, "kind": kind, "current": current, **others}


def by_name(healths):
    return {f"{id_.kind}/{id_.name}": health.status for id_, health in healths.items()}


async def until_awaited(release, *names):
    await eventually(lambda: by_name(release.awaited()).keys() == set(names), timeout=30)


async def let_go(bench):
    await bench.kube.patch(CONFIG_MAP, bench.namespace, "web", {"data": {"go": ""}}, manager="test")


async def failure_of(action):
    with pytest.raises(ActionError) as caught:
        await asyncio.wait_for(action, 30)
    return caught.value


async def test_expressions_decide_for_custom_and_built_in_kinds_before_post_hooks(bench):
    group = f"{bench.namespace}.example.com"
    gizmos = Resource(group, "v1", "gizmos", "Gizmo")
    chart = bench.chart(
        {
            "gizmo.yaml": f"{{apiVersion: {group}/v1, kind: Gizmo, metadata: {{name: web}}}}",
            "map.yaml": charts.CONFIG_MAP,
            "deployment.yaml": charts.DEPLOYMENT,
            "hook.yaml": POST_HOOK,
        },
        files={"crds/gizmo.yaml": yaml.safe_dump(charts.crd(group, []))},
    )
    checks = [
        check("", "status.phase == 'Up'", f"{group}/v1", failed="status.phase == 'Broken'"),
        check("ConfigMap", "data.?go.hasValue()"),
        check("Deployment", "kind == 'Deployment'", "apps/v1"),
        check("Job", "false", "batch/v1"),
    ]
    spec = {"timeout": LONG, "healthCheckExprs": checks, "install": {"serverSideApply": False}}
    values = {"outcome": "unready"}

    async def set_phase(phase):
        await bench.kube.patch(gizmos, bench.namespace, "web", {"status": {"phase": phase}})

    async with bench.hold(**spec) as release:
        install = asyncio.create_task(release.install(chart, values))
        await until_awaited(release, "Gizmo/web", "ConfigMap/web")
        await set_phase("Up")
        await until_awaited(release, "ConfigMap/web")
        assert await bench.find("web-hook", JOB) is None
        await let_go(bench)
        await asyncio.wait_for(install, 30)
        assert release.awaited() == {}
    assert await bench.find("web-hook", JOB)

    # Client-side apply writes nothing for an unchanged object, which must still be checked.
    await set_phase("Broken")
    error = await failure_of(bench.upgrade(chart, values, **spec))
    assert error.cause == (
        f"Gizmo/{bench.namespace}/web has failed: "
        "the health check 'failed' is true: status.phase == 'Broken'"
    )
    assert bench.history() == ["deployed", "failed"]
    await asyncio.wait_for(bench.uninstall(**spec), 30)


async def test_a_timeout_names_the_object_and_why(bench):
    checks = [check("ConfigMap", "data.missing == 'a-long-value'")]
    values = {"password": "a-long-value"}
    install = bench.install(bench.chart(), values, timeout="4s", healthCheckExprs=checks)
    error = await failure_of(install)
    assert error.cause.startswith(f"timeout waiting for ConfigMap/{bench.namespace}/web (")
    assert 'Key not found in map : "missing"' in error.cause
    assert by_name(error.unready) == {"ConfigMap/web": Status.IN_PROGRESS}
    assert "a-long-value" not in f"{error.cause}{error.unready}"


async def test_a_failed_object_ends_the_wait_while_another_is_in_progress(bench):
    doomed = charts.DEPLOYMENT.replace("{{ .Release.Name }}", "doomed").replace(
        "spec:\n", "spec:\n  progressDeadlineSeconds: 1\n", 1
    )
    chart = bench.chart({"a.yaml": charts.DEPLOYMENT, "b.yaml": doomed, "hook.yaml": POST_HOOK})
    error = await failure_of(bench.install(chart, {"outcome": "unready"}, timeout=LONG))
    assert error.cause.startswith(
        f"Deployment/{bench.namespace}/doomed has failed: ProgressDeadlineExceeded"
    )
    assert by_name(error.unready) == {
        "Deployment/web": Status.IN_PROGRESS,
        "Deployment/doomed": Status.FAILED,
    }
    assert (error.outcome.record.status, error.interrupted) == ("failed", False)
    assert await bench.find("web-hook", JOB) is None

    # The failed Deployment is nothing to another release, or to one that has dropped it.
    chart = bench.chart({"a.yaml": charts.DEPLOYMENT})
    await bench.install(chart, name="other")
    keep = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}
    await bench.kube.patch(DEPLOYMENT, bench.namespace, "doomed", keep, manager="test")
    await bench.upgrade(chart)
    assert await bench.find("doomed", DEPLOYMENT)


async def test_a_job_that_its_ttl_removes_counts_as_it_ended(bench):
    chart = bench.chart({"job.yaml": JOB_WITH_TTL, "map.yaml": charts.CONFIG_MAP})
    spec = {"timeout": LONG, "healthCheckExprs": [check("ConfigMap", "has(data.go)")]}

    async def job_is_gone():
        return await bench.find("once", JOB) is None

    async with bench.hold(**spec) as release:
        install = asyncio.create_task(release.install(chart))
        await until_awaited(release, "ConfigMap/web")
        await eventually(job_is_gone)
        await let_go(bench)
        await asyncio.wait_for(install, 30)

    async with bench.hold(**spec) as release:
        upgrade = asyncio.create_task(release.upgrade(chart, {"jobOutcome": "hang"}))
        await until_awaited(release, "Job/once")
        await pod_outcomes.change(bench.kube, bench.namespace, "hang", to="fail")
        error = await failure_of(upgrade)
    assert error.cause.startswith(f"Job/{bench.namespace}/once has failed: BackoffLimitExceeded")


@pytest.mark.parametrize("hook", [False, True])
async def test_a_job_that_went_before_helm_looked_counts_as_it_ended(bench, monkeypatch, hook):
    annotations = ", annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}" if hook else ""
    job = JOB_WITH_TTL.replace("{name: once}", f"{{name: once{annotations}}}")
    chart, stream = bench.chart({"job.yaml": job}), bench.kube.stream

    async def job_is_gone():
        return await bench.find("once", JOB) is None

    @contextlib.asynccontextmanager
    async def listing_late(method, target, **options):
        if method == "GET" and "/jobs?" in target:
            await eventually(job_is_gone)
        async with stream(method, target, **options) as response:
            yield response

    monkeypatch.setattr(bench.kube, "stream", listing_late)
    await asyncio.wait_for(bench.install(chart, timeout=LONG), 30)
    error = await failure_of(bench.upgrade(chart, {"jobOutcome": "fail"}, timeout=LONG))
    assert "BackoffLimitExceeded" in error.cause


@pytest.mark.parametrize("strategy", ["poller", "legacy"])
async def test_end_wait_lets_a_hook_finish_and_ends_the_wait_for_health(bench, strategy):
    hook = charts.JOB_HOOK.replace("spec:\n", "spec:\n  suspend: {{ .Release.IsInstall }}\n", 1)
    chart = bench.chart({"deployment.yaml": charts.DEPLOYMENT, "hook.yaml": hook})
    spec = {"timeout": LONG, "waitStrategy": {"name": strategy}}
    async with bench.hold(**spec) as release:
        install = asyncio.create_task(release.install(chart, {"outcome": "unready"}))
        await until_awaited(release, "Job/web-hook")
        release.end_wait("the spec has changed")
        await bench.kube.patch(JOB, bench.namespace, "web-hook", {"spec": {"suspend": False}})
        error = await failure_of(install)
        assert (error.interrupted, error.cause) == (True, "the spec has changed")
        assert by_name(error.unready) == {"Deployment/web": Status.IN_PROGRESS}
        assert (await bench.find("web-hook", JOB))["status"]["succeeded"] == 1

        upgrade = asyncio.create_task(release.upgrade(chart, {"outcome": "unready"}))
        await until_awaited(release, "Deployment/web")
        release.end_wait("and again")
        assert (await failure_of(upgrade)).cause == "and again"

        release.end_wait("before it began")
        error = await failure_of(release.upgrade(chart, {"outcome": "unready"}))
        assert (error.interrupted, error.cause) == (True, "before it began")

        error = await failure_of(release.upgrade(chart, {"hookOutcome": "fail"}))
        assert not error.interrupted
        assert by_name(error.unready) == {"Job/web-hook": Status.FAILED}
    assert bench.history() == ["failed"] * 4


async def test_expressions_that_cannot_work_are_reported(bench):
    broken = [check("ConfigMap", "a ==")]
    error = await failure_of(bench.install(bench.chart(), healthCheckExprs=broken))
    assert error.cause.startswith("spec.healthCheckExprs[0].current: failed to parse")
    assert bench.history() == []

    never = [check("ConfigMap", "false")]
    outcome = await bench.install(bench.chart(), healthCheckExprs=never, waitStrategy=LEGACY)
    assert [notice.reason for notice in outcome.notices] == ["HealthChecksIgnored"]
    await bench.uninstall(healthCheckExprs=broken)
    assert bench.history() == []


async def test_a_fake_status_is_current_for_every_kind_that_helm_evals_by_its_own_rules(bench):
    def workload(kind):
        text = charts.DEPLOYMENT.replace("Deployment", kind).replace(
            "{{ .Release.Name }}", kind.lower()
        )
        return "".join(line for line in text.splitlines(True) if "replicas:" not in line)

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    group = f"{bench.namespace}.example.com"
    templates = {f"{k}.yaml": workload(k) for k in ("StatefulSet", "DaemonSet", "ReplicaSet")} | {
        "job.yaml": JOB_WITH_TTL,
        "pod.yaml": charts.TEST_POD.replace("helm.sh/hook", "role"),
        "crd.yaml": yaml.safe_dump(charts.crd(group, [])),
        "claim.yaml": "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n"
        + yaml.safe_dump({"spec": claim}),
    }
    versions = ("v1", "apps/v1", "batch/v1", "apiextensions.k8s.io/v1")
    checks = [check("", "true", version) for version in versions]
    values = {"outcome": "crash", "jobOutcome": "hang", "testOutcome": "no-image"}
    outcome = await bench.install(bench.chart(templates), values, healthCheckExprs=checks)
    assert outcome.record.status == "deployed"
