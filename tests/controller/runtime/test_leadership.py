import asyncio
import contextlib
import dataclasses
import signal
from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    HELM_RELEASE,
    LEASE,
    NAMESPACE,
    POD,
    SECRET,
    Key,
)
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.errors import LeadershipLost, StartError
from helmrunner.controller.manager import Manager
from helmrunner.controller.runtime import leadership
from helmrunner.controller.settings import FLUX_NAMESPACE, Settings
from helmrunner.kube import errors, write_fence
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.write_fence import Fenced
from tests.support import charts, faulty_proxy, metrics
from tests.support.controller import DEDICATED
from tests.support.releases import condition, versions
from tests.support.waiting import eventually

UNSHARDED = "helm-controller-leader-election"


def test_leases_have_the_names_that_flux_gives_them():
    assert leadership.lease_name("") == UNSHARDED
    # As helm-controller 1.6.2 named it.
    assert leadership.lease_name("sharding.fluxcd.io/key=shard1") == f"{UNSHARDED}-73fdc1be"


@pytest.mark.parametrize(
    ("ours", "other", "expected"),
    [
        (UNSHARDED, UNSHARDED, True),
        (UNSHARDED, f"{UNSHARDED}-a", True),
        (f"{UNSHARDED}-a", UNSHARDED, True),
        (f"{UNSHARDED}-a", f"{UNSHARDED}-b", False),
        (UNSHARDED, "source-controller-leader-election", False),
    ],
)
def test_which_leases_overlap(ours, other, expected):
    assert leadership.overlaps(ours, other) == expected


class Replica:
    """A manager in this process, whose one reconcile runs until it is told to finish."""

    def __init__(self, settings, config):
        self.context, self.may_finish, self.cancelled = None, asyncio.Event(), False
        self.working = False
        self.manager = Manager(settings, config, self._set_up)
        self.running = asyncio.create_task(self.manager.run())

    async def _set_up(self, context):
        self.context = context
        self.workers = context.workers("Test", self._reconcile, concurrency=1)
        self.workers.enqueue(Key("a", "b"))

    async def _reconcile(self, key):
        self.workers.note_action(key)
        self.working = True
        try:
            await self.may_finish.wait()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        return Requeue.done()


class Election:
    def __init__(self, kube, settings):
        self.kube, self.settings, self.replicas = kube, settings, []
        self.namespace = settings.runtime_namespace
        self.name = leadership.lease_name(settings.watch_label_selector)

    def start(self, config=None, **changes):
        settings = dataclasses.replace(self.settings, **changes)
        self.replicas.append(Replica(settings, config or self.kube.config))
        return self.replicas[-1]

    async def spec(self):
        return (await self.kube.get(LEASE, self.namespace, self.name))["spec"]

    async def hold(self, holder, *, namespace=None, seconds=600, age=0):
        renewed = datetime.now(UTC) - timedelta(seconds=age)
        lease = {
            "apiVersion": LEASE.api_version,
            "kind": LEASE.kind,
            "metadata": {"namespace": namespace or self.namespace, "name": self.name},
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": seconds,
                "renewTime": renewed.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        await self.kube.apply(LEASE, lease, manager="test")

    async def renewals(self, count):
        """Returns once the Lease has been renewed that often."""
        seen = set()

        async def enough():
            seen.add((await self.spec())["renewTime"])
            return len(seen) > count

        await eventually(enough, 20)


@pytest.fixture
async def election(kube, namespace, tmp_path):
    with contextlib.suppress(errors.Conflict):
        await kube.create(NAMESPACE, {"metadata": {"name": FLUX_NAMESPACE}})
    settings = Settings(
        cache_dir=tmp_path,
        tools=tmp_path,
        health_addr="0",
        metrics_addr="0",
        runtime_namespace=namespace,
        watch_label_selector=f"{DEDICATED}={namespace}",
        enable_leader_election=True,
        leader_election_retry_period=0.1,
        graceful_shutdown_timeout=60,
    )
    election = Election(kube, settings)
    yield election
    for replica in election.replicas:
        replica.manager.stop()
        replica.manager.stop()
    await asyncio.gather(*(each.running for each in election.replicas), return_exceptions=True)
    await kube.delete(LEASE, FLUX_NAMESPACE, election.name)


async def test_the_lease_is_handed_over_once_work_has_drained(election):
    first = election.start()
    await eventually(lambda: first.working, 20)
    held = await election.spec()
    assert (held["leaseDurationSeconds"], held["leaseTransitions"]) == (35, 0)
    second = election.start(leader_election_release_on_cancel=False)
    await eventually(lambda: second.manager.why_not_ready() is None, 20)

    first.manager.stop()
    await election.renewals(3)
    assert (await election.spec())["holderIdentity"] == held["holderIdentity"]
    assert second.context is None

    first.may_finish.set()
    await first.running
    await eventually(lambda: second.working, 20)
    second.may_finish.set()
    second.manager.stop()
    await second.running
    kept = await election.spec()
    assert kept["holderIdentity"] not in ("", held["holderIdentity"])
    assert kept["leaseTransitions"] == 1


async def test_a_leader_that_is_replaced_stops_at_once(election, kube, namespace):
    await election.hold("crashed", seconds=1)
    leader = election.start()
    await eventually(lambda: leader.working, 20)
    async with leader.context.kube.for_cluster(kube.config) as remote:
        await remote.create(CONFIG_MAP, {"metadata": {"namespace": namespace, "name": "before"}})
        await election.hold("successor")
        with pytest.raises(LeadershipLost, match="successor holds the Lease"):
            await asyncio.wait_for(leader.running, 20)
        with pytest.raises(Fenced):
            await remote.delete(CONFIG_MAP, namespace, "before")
        assert await remote.find(CONFIG_MAP, namespace, "before")
    assert leader.cancelled
    assert (await election.spec())["holderIdentity"] == "successor"


async def test_flux_is_waited_for_in_its_own_namespace(election):
    await election.hold("flux", namespace=FLUX_NAMESPACE)
    replica = election.start()
    await eventually(lambda: replica.manager.why_not_ready() is None, 20)
    assert replica.context is None
    await election.hold("", namespace=FLUX_NAMESPACE)
    await eventually(lambda: replica.working, 20)


@pytest.mark.parametrize("where", [None, FLUX_NAMESPACE])
async def test_without_election_a_holder_is_never_joined(election, where):
    await election.hold("flux", namespace=where)
    with pytest.raises(StartError, match=r"flux holds the Lease .*--enable-leader-election"):
        await election.start(enable_leader_election=False).running

    await election.hold("flux", namespace=where, age=3600)
    replica = election.start(enable_leader_election=False)
    await eventually(lambda: replica.working, 20)

    async def renew_by_a_slow_clock():
        await election.hold("flux", namespace=where, age=3600)
        return replica.running.done()

    await eventually(renew_by_a_slow_clock, 20)
    with pytest.raises(LeadershipLost, match="flux holds the Lease"):
        await replica.running
    assert replica.cancelled


async def test_a_standby_is_ready_only_while_it_could_take_over(election, kube, tmp_path):
    await election.hold("flux", namespace=FLUX_NAMESPACE)
    async with faulty_proxy.serve(kube, tmp_path) as proxy:
        standby = election.start(
            ClusterConfig.load(proxy.kubeconfig), leader_election_renew_deadline=1
        )
        ask = standby.manager.why_not_ready
        for status in (faulty_proxy.SILENCE, 401):
            await eventually(lambda: ask() is None, 20)
            fault = proxy.fail("", status)
            assert (await eventually(ask, 20)).startswith("cannot use the Lease: ")
            assert standby.manager.probe_state.why_not_live() is None
            fault.end()
        refusal = proxy.fail(f"/{FLUX_NAMESPACE}/leases", 403)
        await eventually(lambda: refusal.hits > 2 or standby.working, 20)
        assert not await kube.find(LEASE, election.namespace, election.name), "Flux is still there"
        refusal.end()
        await election.hold("", namespace=FLUX_NAMESPACE)
        await eventually(lambda: standby.context, 20)


async def test_a_pause_between_headers_and_body_lets_no_write_out(kube, namespace, monkeypatch):
    closing = write_fence.Fence()
    closing.keep_open_until(1)
    moments = iter([0])
    monkeypatch.setattr(write_fence, "now", lambda: next(moments, 2))
    async with KubeClient(kube.config, fence=closing) as client:
        with pytest.raises(errors.KubeError, match="another controller may have taken over"):
            await client.create(CONFIG_MAP, {"metadata": {"namespace": namespace, "name": "late"}})
    assert not await kube.find(CONFIG_MAP, namespace, "late")


async def test_a_missing_namespace_for_the_lease_is_named(election):
    with pytest.raises(StartError, match=r"cannot use the Lease absent/.*not found"):
        await election.start(runtime_namespace="absent").running


async def test_sigterm_then_a_pause_past_the_lease(
    election, own_releases, start_controller, kube, namespace, tmp_path
):
    # Unsharded, since a shard's claim on a release would fence its writes as well.
    election.settings = dataclasses.replace(election.settings, watch_label_selector="")
    election.name = UNSHARDED

    def start(*flags, wait=True):
        return start_controller(
            "--watch-label-selector=",
            "--watch-all-namespaces=false",
            "--enable-leader-election",
            "--leader-election-lease-duration=5s",
            "--leader-election-renew-deadline=4s",
            "--leader-election-retry-period=200ms",
            "--graceful-shutdown-timeout=10m",
            *flags,
            environment={"RUNTIME_NAMESPACE": namespace},
            wait=wait,
        )

    async def shows(controller, metric, **labels):
        async def is_one():
            return (await metrics.scrape(controller)).value(metric, **labels) == 1

        await eventually(is_one)

    async def recover(name):
        for pod in await kube.list(POD, namespace):
            if pod["metadata"]["name"].startswith(f"{name}-"):
                patch = {"metadata": {"annotations": {"sandbox.helmrunner.io/outcome": None}}}
                await kube.patch(POD, namespace, pod["metadata"]["name"], patch)

    releases = own_releases
    first = start("--concurrent=1", "--concurrent-waiting=1")
    second = start(wait=False)
    await releases.publish({"deployment.yaml": charts.DEPLOYMENT})
    await releases.install("forced")
    # One action in each of the two bounds, and a forced upgrade that waits for a slot.
    for name, state in [("a", "waiting"), ("b", "working")]:
        await releases.apply(name, values={"outcome": "unready"}, timeout="5m")
        await shows(first, "helmrunner_actions_running", state=state)
    await releases.annotate(dict.fromkeys([meta.REQUESTED_AT, meta.FORCE_AT], "now"), "forced")
    await shows(first, "helmrunner_actions_running", state="queued")
    await asyncio.to_thread(second.wait_until_ready)
    standing_by = await metrics.scrape(second)
    assert standing_by.value("leader_election_master_status", name=election.name) == 0
    assert "helmrunner_release_ready" not in standing_by.names

    holder = (await election.spec())["holderIdentity"]
    first.process.terminate()
    await election.renewals(3)
    assert (await election.spec())["holderIdentity"] == holder

    async def has_left():
        await recover("a")
        await recover("b")
        return first.process.poll() is not None

    await eventually(has_left)
    assert first.process.returncode == 0
    assert first.log.count("InstallSucceeded") == 3 and "UpgradeSucceeded" not in first.log
    await releases.ready("forced", revision=2)
    await shows(second, "leader_election_master_status", name=election.name)
    for name in "ab":
        found = await releases.find(name)
        assert (condition(found, "Ready")["status"], versions(found)) == ("True", [(1, "deployed")])

    async with faulty_proxy.serve(kube, tmp_path) as remote:
        secret = {"metadata": {"namespace": namespace, "name": "remote"}}
        await kube.create(SECRET, secret | {"stringData": {"value": remote.kubeconfig.read_text()}})
        waiting = {"values": {"outcome": "unready"}, "timeout": "5m"}
        await releases.apply("near", **waiting)
        await releases.apply("far", kubeConfig={"secretRef": {"name": "remote"}}, **waiting)
        for name in ("near", "far"):
            await eventually(lambda name=name: kube.find(DEPLOYMENT, namespace, name))
        second.process.send_signal(signal.SIGSTOP)
        try:
            successor = election.start()
            await eventually(lambda: successor.working, 30)
            # Each Helm will hear that its wait is over, or be cancelled, and write its record.
            await recover("near")
            await recover("far")
            before = await kube.list(HELM_RELEASE, namespace), await kube.list(SECRET, namespace)
            sent = remote.fail("^(?!GET)")
        finally:
            second.process.send_signal(signal.SIGCONT)
        assert await asyncio.to_thread(second.process.wait, 60) == 2
    assert "was not renewed for 4s" in second.log
    assert sent.hits == 0
    assert (await kube.list(HELM_RELEASE, namespace), await kube.list(SECRET, namespace)) == before
    records = [each["metadata"].get("labels", {}) for each in before[1]]
    pending = {each["name"] for each in records if each.get("status") == "pending-install"}
    assert pending == {"near", "far"}
    assert not successor.running.done()
