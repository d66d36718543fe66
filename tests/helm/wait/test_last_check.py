"""The check after Helm's success. The gateway's wait is off, so Helm sees the real objects."""

import asyncio

import pytest

from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, JOB, SECRET
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.helm.wait import last_check
from helmrunner.kube import errors
from tests.helm.wait.test_waiting import (
    JOB_WITH_TTL,
    LONG,
    by_name,
    check,
    failure_of,
    let_go,
    until_awaited,
)
from tests.support import charts, pod_outcomes
from tests.support.waiting import eventually

BAD = {"message": "bad"}
CHECKED = {
    "timeout": LONG,
    "healthCheckExprs": [check("ConfigMap", "true", failed="data.message == 'bad'")],
}
NEVER_READY = {"timeout": LONG, "healthCheckExprs": [check("ConfigMap", "has(data.go)")]}


@pytest.fixture(autouse=True)
def _without_the_gateways_wait(monkeypatch):
    monkeypatch.setattr(Wait, "note", lambda *_: None)
    monkeypatch.setattr(last_check, "SETTLE_SECONDS", 0.2)
    monkeypatch.setattr(last_check, "_POLL_SECONDS", 0.1)


async def test_a_failed_object_fails_each_action_and_leaves_the_storage_as_helm_would(bench):
    chart = bench.chart()
    error = await failure_of(bench.install(chart, BAD, **CHECKED))
    assert error.cause.startswith(f"ConfigMap/{bench.namespace}/web has failed")
    assert (error.outcome.record.status, error.transient) == ("failed", False)
    assert list(by_name(error.unready)) == ["ConfigMap/web"]
    await failure_of(bench.upgrade(chart, BAD, **CHECKED))
    assert bench.history() == ["failed", "failed"]

    await bench.upgrade(chart, **CHECKED)
    error = await failure_of(bench.upgrade(chart, BAD, **CHECKED))
    assert [each.status for each in error.outcome.records] == ["failed", "deployed"]
    await failure_of(bench.rollback(1, **CHECKED))
    assert bench.history()[2:] == ["deployed", "failed", "failed"]
    await bench.rollback(3, **CHECKED)
    assert bench.history()[-4:] == ["superseded", "failed", "failed", "deployed"]


@pytest.mark.parametrize("action", ["upgrade", "rollback"])
async def test_cleanup_on_fail_deletes_what_the_action_made(bench, action):
    old = {"a.yaml": charts.CONFIG_MAP}
    new = bench.chart(old | {"b.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: new}"})
    await bench.install(new, BAD)
    await bench.upgrade(bench.chart(old))
    spec = CHECKED | {action: {"cleanupOnFail": True}}
    await failure_of(
        bench.upgrade(new, BAD, **spec) if action == "upgrade" else bench.rollback(1, **spec)
    )
    assert await bench.find("web")
    assert not await bench.find("new", SECRET)


async def test_an_unready_object_has_the_rest_of_the_timeout(bench):
    chart = bench.chart()
    await bench.install(chart)
    error = await failure_of(bench.upgrade(chart, **NEVER_READY | {"timeout": "2s"}))
    assert error.cause.startswith(f"timeout waiting for ConfigMap/{bench.namespace}/web (")

    async with bench.hold(**NEVER_READY) as release:
        upgrade = asyncio.create_task(release.upgrade(chart))
        await eventually(lambda: release.awaited() and bench.history()[-1] == "pending-upgrade")
        await let_go(bench)
        assert (await asyncio.wait_for(upgrade, 30)).record.status == "deployed"
    assert bench.history() == ["superseded", "failed", "deployed"]


@pytest.mark.parametrize("how", ["end_wait", "terminate"])
async def test_it_can_be_cut_short(bench, how):
    await bench.install(bench.chart())
    async with bench.hold(**NEVER_READY) as release:
        upgrade = asyncio.create_task(release.upgrade(bench.chart()))
        await until_awaited(release, "ConfigMap/web")
        getattr(release, how)("enough")
        error = await failure_of(upgrade)
    assert (error.cause, error.interrupted) == ("enough", True)
    assert bench.history() == ["deployed", "failed"]


async def test_a_revision_that_was_never_checked_is_not_deployed(bench, monkeypatch):
    await bench.install(bench.chart())
    async with bench.hold() as release:

        async def terminating(*_):
            release.terminate("enough")
            await asyncio.Future()

        monkeypatch.setattr(last_check, "_locate", terminating)
        await failure_of(release.upgrade(bench.chart()))
    assert bench.history() == ["deployed", "failed"]


async def test_a_post_hook_may_remove_or_restart_an_object(bench):
    hook = charts.job_hook("post-install")
    chart = bench.chart({"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.DEPLOYMENT, "c.yaml": hook})
    slow = {"metadata": {"annotations": {"sandbox.helmrunner.io/delay": "2s"}}}
    install = asyncio.create_task(bench.install(chart, {"hookOutcome": "hang"}))
    await eventually(lambda: bench.find("web-hook", JOB))
    await bench.kube.delete(CONFIG_MAP, bench.namespace, "web")
    await bench.kube.patch(DEPLOYMENT, bench.namespace, "web", {"spec": {"template": slow}})
    await pod_outcomes.change(bench.kube, bench.namespace, "hang", to="")
    assert (await install).record.status == "deployed"


@pytest.mark.parametrize(
    ("template", "values", "spec"),
    [
        (charts.DEPLOYMENT.replace("spec:\n", "spec:\n  paused: true\n", 1), {}, {}),
        (charts.DEPLOYMENT, {"outcome": "unready"}, {"install": {"disableWait": True}}),
        (JOB_WITH_TTL, {"jobOutcome": "hang"}, {"install": {"disableWaitForJobs": True}}),
        (
            charts.DEPLOYMENT.replace(
                "spec:\n", "spec:\n  strategy: {rollingUpdate: {maxUnavailable: 1}}\n", 1
            ),
            {"outcome": "unready"},
            {"waitStrategy": {"name": "legacy"}},
        ),
    ],
    ids=["paused", "disableWait", "disableWaitForJobs", "legacy"],
)
async def test_what_is_not_waited_for_is_not_checked(bench, template, values, spec):
    await bench.install(bench.chart({"a.yaml": template}), values, **spec)


@pytest.mark.parametrize(
    ("template", "error", "fails"),
    [
        (JOB_WITH_TTL.replace("Finished: 0", "Finished: 600"), errors.NotFound(404, {}), False),
        (charts.CONFIG_MAP, errors.Forbidden(403, {}), False),
        (charts.CONFIG_MAP, errors.NotFound(404, {}), True),
        (charts.CONFIG_MAP, errors.ApiError(503, {}), True),
    ],
    ids=["expired", "forbidden", "gone", "unavailable"],
)
async def test_an_object_that_cannot_be_read(bench, monkeypatch, template, error, fails):
    get = bench.kube.get

    async def refusing(resource, *arguments, **options):
        if resource.kind in ("Job", "ConfigMap"):
            raise error
        return await get(resource, *arguments, **options)

    monkeypatch.setattr(bench.kube, "get", refusing)
    install = bench.install(bench.chart({"a.yaml": template}), timeout="2s" if fails else LONG)
    if fails:
        assert (await failure_of(install)).transient == error.transient
    else:
        await asyncio.wait_for(install, 30)
    assert bench.history() == ["failed" if fails else "deployed"]
