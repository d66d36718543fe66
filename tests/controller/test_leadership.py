import asyncio
import contextlib
import dataclasses
import signal
from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, LEASE, NAMESPACE, SECRET, Key
from helmrunner.controller import leadership
from helmrunner.controller.errors import Deposed, StartError
from helmrunner.controller.manager import Manager
from helmrunner.controller.settings import FLUX_NAMESPACE, Settings
from helmrunner.controller.workers import Next
from helmrunner.kube import errors
from helmrunner.kube.fence import Fenced
from tests.support import charts
from tests.support.controller import DEDICATED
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
        context.workers("Test", self._reconcile, concurrency=1).enqueue(Key("a", "b"))

    async def _reconcile(self, key):
        self.working = True
        try:
            await self.may_finish.wait()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        return Next.done()


class Election:
    def __init__(self, kube, settings):
        self.kube, self.settings, self.replicas = kube, settings, []
        self.namespace = settings.runtime_namespace
        self.name = leadership.lease_name(settings.watch_label_selector)

    def start(self, **changes):
        settings = dataclasses.replace(self.settings, **changes)
        self.replicas.append(Replica(settings, self.kube.config))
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
        with pytest.raises(Deposed, match="successor holds the Lease"):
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
    with pytest.raises(Deposed, match="flux holds the Lease"):
        await replica.running
    assert replica.cancelled


async def test_a_missing_namespace_for_the_lease_is_named(election):
    with pytest.raises(StartError, match=r"cannot use the Lease absent/.*not found"):
        await election.start(runtime_namespace="absent").running


async def test_a_leader_that_was_paused_past_its_lease_writes_nothing(
    election, own_releases, start_controller, kube, namespace
):
    paused = start_controller(
        "--enable-leader-election",
        "--leader-election-lease-duration=5s",
        "--leader-election-renew-deadline=4s",
        "--leader-election-retry-period=200ms",
        "--graceful-shutdown-timeout=10m",
        environment={"RUNTIME_NAMESPACE": namespace},
    )
    await own_releases.publish({"deployment.yaml": charts.DEPLOYMENT})
    await own_releases.apply(values={"outcome": "unready"}, timeout="5m")
    await eventually(lambda: kube.find(DEPLOYMENT, namespace, "web"))
    paused.process.send_signal(signal.SIGSTOP)
    successor = election.start()
    await eventually(lambda: successor.working, 30)

    async def written():
        return await own_releases.find(), await kube.list(SECRET, namespace)

    before = await written()
    paused.process.send_signal(signal.SIGCONT)
    assert await asyncio.to_thread(paused.process.wait, 60) == 2
    assert "was not renewed for 4s" in paused.log
    # A Helm that is cancelled tries to mark its release as failed.
    assert await written() == before
    assert [record["metadata"]["labels"]["status"] for record in before[1]] == ["pending-install"]
    assert not successor.running.done()
