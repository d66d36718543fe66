"""Every state that Helm's storage can be left in."""

import asyncio
import os
import shutil
import signal
from pathlib import Path

import pytest

from helmrunner.api.resources import DEPLOYMENT, JOB, POD, SECRET
from helmrunner.release import record
from tests.support import charts
from tests.support.waiting import eventually


async def secret(releases, name, version):
    return await releases.kube.get(SECRET, releases.namespace, record.secret_name(name, version))


async def leave(releases, name, version, status):
    stored = await secret(releases, name, version)
    body = record.decode(stored)
    body["info"]["status"] = status
    await releases.kube.replace(SECRET, record.encode(stored, body))


async def upgraded(releases, name, **spec):
    await releases.install(name, **spec)
    await releases.patch(name, values={"message": "second"})
    await releases.ready(name, revision=2)


async def test_recovery_from_each_status(releases):
    await releases.publish()

    async def recovers(name, status, expected, *, revision=1, **spec):
        await (upgraded(releases, name) if revision == 2 else releases.install(name, **spec))
        await leave(releases, name, revision, status)
        await releases.reconcile(name)
        await releases.ready(name, revision=len(expected))
        assert releases.history(name) == expected, name
        assert await releases.data(name)

    kept = {"keepHistory": True}
    await asyncio.gather(
        recovers("install", "pending-install", ["failed", "deployed"]),
        recovers(
            "upgrade", "pending-upgrade", ["superseded", "superseded", "deployed"], revision=2
        ),
        recovers("back", "pending-rollback", ["superseded", "superseded", "deployed"], revision=2),
        recovers("superseded", "superseded", ["superseded", "deployed"]),
        recovers("unknown", "unknown", ["failed", "deployed"]),
        recovers("purged", "uninstalling", ["deployed"]),
        recovers("kept", "uninstalling", ["superseded", "deployed"], uninstall=kept),
    )


async def test_two_deployed_records_and_an_unreadable_one(releases):
    await releases.publish()
    await upgraded(releases, "web")
    await leave(releases, "web", 1, "deployed")
    await releases.reconcile()
    await releases.ready(revision=2)
    await releases.patch(values={"message": "third"})
    await releases.ready(revision=3)

    name = record.secret_name("web", 3)
    await releases.kube.patch(SECRET, releases.namespace, name, {"data": {"release": "AAAA"}})
    await releases.reconcile()
    await releases.not_ready("StateError", saying=f"{releases.namespace}/{name} does not hold")
    await releases.not_ready("StateError", saying="or delete it")
    await releases.kube.delete(SECRET, releases.namespace, name)
    await releases.ready(revision=3)
    assert releases.history()[-1] == "deployed"
    assert (await releases.data())["message"] == "third"


async def test_an_uninstall_whose_hook_keeps_failing(releases, helm):
    templates = {"cm.yaml": charts.CONFIG_MAP, "hook.yaml": charts.job_hook("pre-delete")}
    await releases.publish(templates)
    helm("install", "web", str(releases.package(templates)), "--set=hookOutcome=fail")
    await leave(releases, "web", 1, "uninstalling")
    await releases.apply()
    await releases.not_ready("UninstallFailed", saying="web-hook")
    assert releases.history() == ["uninstalling"]
    await releases.patch(uninstall={"disableHooks": True})
    await releases.ready(revision=1)
    assert releases.history() == ["deployed"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("setpriv", [True, False])
async def test_helm_of_a_killed_controller_cannot_write(
    own_releases, start_controller, tools, setpriv
):
    if not Path("/proc/self").exists() or (setpriv and not shutil.which("setpriv")):
        pytest.skip("needs Linux and its setpriv")
    releases = own_releases
    controller = start_controller(environment=None if setpriv else {"PATH": str(tools)})
    await releases.publish({"hook.yaml": charts.JOB_HOOK})
    await releases.apply(values={"hookOutcome": "hang"})
    await eventually(lambda: releases.kube.list(POD, releases.namespace))
    children = Path(f"/proc/{controller.pid}/task/{controller.pid}/children")
    (orphan,) = map(int, children.read_text().split())
    before = await secret(releases, "web", 1)
    # Without a reader, Helm's next line of log would end it by SIGPIPE before it tried to write.
    with Path(f"/proc/{orphan}/fd/2").open("rb") as log:
        controller.kill()
        if not setpriv:
            assert is_running(orphan)
            os.kill(orphan, signal.SIGTERM)  # Helm now tries to record the release as failed.
        await eventually(lambda: not is_running(orphan), timeout=10)
        assert setpriv or b"updating release" in log.read()
    assert await secret(releases, "web", 1) == before
    assert releases.history() == ["pending-install"]


@pytest.mark.simulated_node
async def test_install_that_a_crash_cut_short_runs_its_hooks(own_releases, start_controller):
    releases, first = own_releases, start_controller()
    await releases.publish(
        {"app.yaml": charts.DEPLOYMENT, "h.yaml": charts.job_hook("post-install")}
    )
    await releases.apply(values={"outcome": "unready"})
    await eventually(lambda: releases.find("web", DEPLOYMENT))
    first.kill()
    await releases.patch(values=None)
    start_controller()
    await releases.ready(revision=2)
    assert await releases.find("web-hook", JOB)
