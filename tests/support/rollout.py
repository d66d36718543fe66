"""Leaders and followers, as users see them."""

from datetime import UTC, datetime, timedelta

from helmrunner.api.resources import POD, Key
from helmrunner.release.rollout.runs import Runs
from helmrunner.sandbox.outcomes import OUTCOME
from tests.support import charts
from tests.support.releases import condition
from tests.support.waiting import eventually

FOLLOWS, SOAK, VERIFY_FOR = (f"helmrunner.io/{e}" for e in ("follows", "soak", "verify-for"))
ROLLS_BACK = {"remediation": {"remediateLastFailure": True}}


def app(version):
    """Templates whose Pods are replaced by each version."""
    deployment = charts.DEPLOYMENT.replace("app:1", f"app:{version}")
    return {"cm.yaml": charts.CONFIG_MAP, "app.yaml": deployment}


def version_of(obj):
    return obj["status"]["history"][0]["chartVersion"].partition("+")[0]


async def runs(releases, name, version):
    """Waits until the release is Ready with that chart version."""

    def is_ready(obj):
        ready = condition(obj, "Ready")
        return ready and ready["status"] == "True" and version_of(obj) == version

    return await releases.until(is_ready, name)


async def waits(releases, name, saying):
    return await releases.has("Synced", "False", "AwaitingLeaders", name, saying=saying)


async def recorded(releases, name, check):
    """Waits until the leader's record of its newest run passes the check."""

    def holds(obj):
        found = Runs.of(Key.of(obj), obj["metadata"].get("annotations", {}))
        return found and found.runs and check(found.runs[0])

    return await releases.until(holds, name)


async def crash(releases, name, remote=None):
    """Crashes the Pods that the release has now."""
    kube = remote or releases.kube
    for pod in await kube.list(POD, releases.namespace, labels=f"app={name}"):
        if "deletionTimestamp" not in pod["metadata"]:
            patch = {"metadata": {"annotations": {OUTCOME: "crash"}}}
            await kube.patch(POD, *Key.of(pod), patch)


async def time_has_passed(since, seconds):
    end = datetime.fromisoformat(since) + timedelta(seconds=seconds)
    await eventually(lambda: datetime.now(UTC) > end)
