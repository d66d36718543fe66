import asyncio
import base64
from pathlib import Path

import pytest

from helmrunner.api import resources
from helmrunner.api.helmrelease import ValuesReference
from helmrunner.helm.errors import ActionError
from helmrunner.release.values import compose
from tests.support import charts
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

APP = {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT}
EXTRA = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}\n"


async def test_every_action_in_turn(bench):
    chart = bench.chart(APP | {"test.yaml": charts.TEST_POD})
    async with bench.hold(maxHistory=2, rollback={"recreate": True}) as release:
        assert await release.observe() is None
        installed = await release.install(chart, {"message": "one"})
        assert [str(each) for each in installed.objects] == [
            f"ConfigMap/{bench.namespace}/web",
            f"Deployment/{bench.namespace}/web",
        ]
        tested = await release.test()
        assert tested.record.hooks[0]["last_run"]["phase"] == "Succeeded"
        upgraded = await release.upgrade(chart, {"message": "two"})
        assert [(r.version, r.status) for r in upgraded.records] == [
            (2, "deployed"),
            (1, "superseded"),
        ]
        rolled_back = await release.rollback(1)
        assert "rollback.recreate" in rolled_back.notices[0].message
        assert (await release.observe()).values == {"message": "one"}
        assert (await bench.find())["data"]["message"] == "one"
        assert bench.history() == ["superseded", "deployed"], "maxHistory holds"
        with pytest.raises(ActionError, match="no revision 1"):
            await release.rollback(1)

        assert (await release.uninstall()).record.status == "uninstalled"
        assert (await release.uninstall()).records == ()
    assert bench.history() == []
    assert await bench.find() is None


async def test_timeout_raises_with_cause_log_and_record_and_cleans_up(bench):
    await bench.install(bench.chart(APP))
    with pytest.raises(ActionError) as caught:
        await bench.upgrade(
            bench.chart(APP | {"extra.yaml": EXTRA}),
            {"outcome": "unready"},
            upgrade={"timeout": "4s", "cleanupOnFail": True},
        )
    assert f"Deployment/{bench.namespace}/web" in caught.value.cause
    assert "waiting for resource" in caught.value.log
    assert caught.value.outcome.record.status == "failed"
    assert "timeout waiting for Deployment" in caught.value.outcome.record.info["description"]
    assert bench.history() == ["deployed", "failed"]
    assert await bench.find("extra") is None


async def test_waiting_and_hooks_can_be_turned_off(bench):
    job = charts.JOB_HOOK.replace("helm.sh/hook", "not-a").replace("-hook", "-job")
    chart = bench.chart(APP | {"hook.yaml": charts.JOB_HOOK, "job.yaml": job})
    values = {"outcome": "unready", "hookOutcome": "hang"}
    await bench.install(chart, values, install={"disableWait": True, "disableHooks": True})
    assert await bench.find("web-hook", resources.JOB) is None

    options = {"disableHooks": True, "disableWaitForJobs": True}
    await bench.upgrade(chart, {"hookOutcome": "hang"}, upgrade=options)
    with pytest.raises(ActionError, match="web-job"):
        await bench.upgrade(
            chart, {"hookOutcome": "hang"}, upgrade={"disableHooks": True, "timeout": "4s"}
        )


async def test_kept_history_needs_replace_unless_we_kept_it(bench):
    chart, keeping = bench.chart(APP), {"keepHistory": True, "deletionPropagation": "orphan"}
    await bench.install(chart)
    await bench.uninstall(uninstall=keeping)
    assert bench.history() == ["uninstalled"]
    assert await bench.kube.list(resources.POD, bench.namespace), "orphaned Pods stay"
    other = {"name": "other", "releaseName": "web"}
    with pytest.raises(ActionError, match="cannot reuse a name"):
        await bench.install(chart, **other)
    await bench.install(chart, install={"replace": True}, **other)
    assert bench.history() == ["superseded", "deployed"]
    await bench.uninstall(uninstall=keeping, **other)
    await bench.install(chart, **other)
    assert bench.history() == ["superseded", "superseded", "deployed"]


async def test_refused_secret_is_not_quoted(bench):
    secret = """
apiVersion: v1
kind: Secret
metadata: {name: web}
data: {login: {{ printf "u:%s" .Values.password | b64enc }} }
stringData: {pin: {{ .Values.pin }} }
"""
    chart = bench.chart({"secret.yaml": secret})
    await bench.install(chart, {"password": "a", "pin": "a"}, install={"serverSideApply": False})
    for mode in ("disabled", "enabled"):
        with pytest.raises(ActionError, match="stringData") as caught:
            values = {"password": "correct-horse", "pin": 482913}
            await bench.upgrade(chart, values, upgrade={"serverSideApply": mode})
        said = caught.value.cause + caught.value.log
        assert base64.b64encode(b"u:correct-horse").decode() not in said
        assert "482913" not in said


async def test_ownership_and_schema_checks(bench):
    metadata = {"name": "web", "namespace": bench.namespace}
    await bench.kube.create(resources.CONFIG_MAP, {"metadata": metadata}, manager="someone")
    chart = bench.chart(files={"values.schema.json": '{"required": ["size"]}'})
    lax = {"disableSchemaValidation": True}
    with pytest.raises(ActionError, match="size"):
        await bench.install(chart)
    with pytest.raises(ActionError, match="cannot be imported"):
        await bench.install(chart, install=lax | {"disableTakeOwnership": True})
    await bench.install(chart, install=lax)
    assert (await bench.find())["data"]["message"] == "hello"


async def test_server_validates_fields_unless_told_not_to(bench):
    client_side = {"serverSideApply": False}
    await bench.install(bench.chart(), install=client_side)
    misspelt = bench.chart({"cm.yaml": charts.CONFIG_MAP + "imutable: true\n"})
    with pytest.raises(ActionError, match="imutable"):
        await bench.install(misspelt, name="other")
    with pytest.raises(ActionError, match="imutable"):
        await bench.upgrade(misspelt, upgrade={"force": True})
    await bench.upgrade(misspelt, upgrade={"force": True, "disableOpenAPIValidation": True})


async def test_force_replaces_and_preserve_values_keeps(bench):
    chart = bench.chart()
    await bench.install(chart, {"message": "kept"}, install={"serverSideApply": False})
    await bench.kube.patch(resources.CONFIG_MAP, bench.namespace, "web", {"data": {"by": "hand"}})
    upgraded = await bench.upgrade(chart, upgrade={"force": True, "preserveValues": True})
    assert not upgraded.record.server_side
    assert (await bench.find())["data"] == {"message": "kept", "version": "0.1.0"}


async def test_filters_choose_the_tests(bench):
    failing = charts.TEST_POD.replace("-test", "-bad").replace('default ""', 'default "fail"', 1)
    await bench.install(bench.chart({"good.yaml": charts.TEST_POD, "bad.yaml": failing}))
    await bench.test(test={"filters": [{"name": "web-bad", "exclude": True}]})
    await bench.test(test={"filters": [{"name": "web-test"}]})
    with pytest.raises(ActionError, match="web-bad"):
        await bench.test()


async def test_the_mutex_serializes_one_release_and_others_do_not_wait(bench):
    chart = bench.chart(APP)
    await bench.install(chart)
    async with bench.hold():
        queued = [asyncio.create_task(bench.upgrade(chart, {"message": m})) for m in "ab"]
        await bench.install(chart, name="other")
        assert bench.history() == ["deployed"]
    await asyncio.gather(*queued)
    assert bench.history() == ["superseded", "superseded", "deployed"]


async def test_cancelled_action_leaves_no_lock_and_showed_no_values(bench):
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP, "h.yaml": charts.job_hook("pre-rollback")})
    await bench.install(chart, {"hookOutcome": "hang"})
    action = asyncio.create_task(bench.rollback(1))
    await eventually(lambda: bench.find("web-hook", resources.JOB))
    action.cancel()
    await asyncio.wait([action])
    assert bench.history() == ["deployed", "failed"]

    values = {"outcome": "unready", "message": "marker-in-values"}
    action = asyncio.create_task(bench.upgrade(bench.chart(APP), values))
    await eventually(lambda: bench.find("web", resources.DEPLOYMENT))
    (process,) = [p for p in _helm_processes() if bench.namespace in p]
    action.cancel()
    await asyncio.wait([action])
    assert "marker-in-values" not in process
    assert not [p for p in _helm_processes() if bench.namespace in p]


def _helm_processes():
    for directory in Path("/proc").glob("[0-9]*"):
        try:
            arguments = (directory / "cmdline").read_text(errors="replace")
            if arguments.partition("\0")[0].endswith("/helm"):
                yield arguments + (directory / "environ").read_text(errors="replace")
        except OSError:
            continue


async def test_number_from_a_secret_is_not_rounded_silently(bench):
    reference = ValuesReference(kind="Secret", name="pin", target_path="message")
    chart = bench.chart()
    with pytest.raises(ActionError, match="set literal: true"):
        await bench.install(chart, compose.compose({}, [(reference, b"12345678")], namespace=""))
    literal = reference.replace(literal=True)
    await bench.install(chart, compose.compose({}, [(literal, b"12345678")], namespace=""))
    assert (await bench.find())["data"]["message"] == "12345678"
