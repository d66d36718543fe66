"""Each sort of watch, and the probes, under each fault of the way to the API server."""

import asyncio
import dataclasses
import functools
import itertools
import signal

import pytest

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, HELM_REPOSITORY, Key
from helmrunner.api.sources.helmrepository import HelmRepository
from helmrunner.controller.manager import Manager
from helmrunner.controller.releases.inputs.config_watch import ConfigWatch
from helmrunner.controller.releases.live_objects import watch as live_objects_watch
from helmrunner.controller.releases.live_objects.tracker import Policy, Tracker
from helmrunner.controller.runtime import kopf_watches, probe_state, watches
from helmrunner.controller.settings import Settings
from helmrunner.kube import client, watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import TokenFile
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sandbox import programs
from helmrunner.sandbox.cluster import Sandbox
from tests.support import faulty_proxy, metrics
from tests.support.controller import DEDICATED, Controller, probe
from tests.support.faulty_proxy import DROP, EXPIRY, SILENCE
from tests.support.releases import Releases
from tests.support.waiting import eventually

WATCHED = {"reconcile.fluxcd.io/watch": "Enabled"}
ROUNDS = 8


class Scene:
    """Each round has a source, and a ConfigMap that is both referenced and released."""

    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace
        self.referrers, self.owners = set(), set()
        self._rounds = itertools.count()

    async def fill(self, create_repository):
        origin = {meta.ORIGIN_NAME_LABEL: "web", meta.ORIGIN_NAMESPACE_LABEL: self.namespace}
        self.versions = {}
        for name in [f"{fate}-{n}" for n in range(ROUNDS) for fate in ("edited", "deleted")]:
            await create_repository(name)
            metadata = {"namespace": self.namespace, "name": name, "labels": WATCHED | origin}
            made = await self.kube.create(CONFIG_MAP, {"metadata": metadata})
            self.versions[ObjectId.of(made)] = made["metadata"]["resourceVersion"]
            metadata = metadata | {"labels": {DEDICATED: "nobody"}}
            spec = {"interval": "1h", "valuesFrom": [{"kind": "ConfigMap", "name": name}]}
            spec["chartRef"] = {"kind": "OCIRepository", "name": "none"}
            head = {"apiVersion": HELM_RELEASE.api_version, "kind": HELM_RELEASE.kind}
            await self.kube.create(HELM_RELEASE, head | {"metadata": metadata, "spec": spec})

    async def set_up(self, context):
        self.context, self.store = context, context.store(HelmRepository)
        context.store(HelmRelease)
        ConfigWatch(context, lambda key: self.referrers.add(key.name)).subscribe()
        self.trackers, policy = {}, Policy(on_status=True)
        for id_, version in self.versions.items():
            tracker = Tracker(context.watches, policy, functools.partial(self.owners.add, id_.name))
            tracker.watch(context.kube.config, {id_: CONFIG_MAP})
            tracker.mark_seen({id_: version})
            self.trackers[Key(id_.namespace, id_.name)] = tracker
        self.workers = context.workers("Test", lambda _: asyncio.Event().wait(), concurrency=1)

    async def change(self):
        """Returns a check of whether all three sorts of watch have noticed."""
        number = next(self._rounds)
        edited, deleted = (Key(self.namespace, f"{f}-{number}") for f in ("edited", "deleted"))
        await self.kube.patch(HELM_REPOSITORY, *edited, {"spec": {"suspend": True}})
        await self.kube.patch(CONFIG_MAP, *edited, {"data": {"a": "b"}})
        for resource in (HELM_REPOSITORY, CONFIG_MAP):
            await self.kube.delete(resource, *deleted)
        unheard = {edited, deleted}

        def noticed():
            assert self.store.get(edited).spec.suspend and not self.store.get(deleted)
            assert self.referrers >= {edited.name, deleted.name}
            unheard.difference_update([key for key in unheard if self.trackers[key].take_changes()])
            assert not unheard and self.owners >= {edited.name, deleted.name}

        return noticed


@pytest.fixture
def hurried(monkeypatch):
    for module, name, seconds in [
        (watch, "WATCH_SECONDS", 1),
        (watch, "_LONGEST_DELAY", 0.1),
        (watch, "_LONGEST_DELAY_IF_REFUSED", 0.1),
        (client, "WATCH_GRACE_SECONDS", 0.6),
        (kopf_watches, "RETRY_DELAY", 0.1),
        (watches, "POLL_INTERVAL", 0.2),
        (watches, "DEAD_AFTER", 0.3),
        (probe_state, "STUCK_AFTER", 0.1),
        (live_objects_watch, "BLIND_AFTER", 0.1),
    ]:
        monkeypatch.setattr(module, name, seconds)


async def test_every_watch_catches_up_and_the_probes_tell_the_truth(
    kube, namespace, create_repository, tmp_path, hurried
):
    scene, token = Scene(kube, namespace), tmp_path / "token"
    await scene.fill(create_repository)
    settings = Settings(
        cache_dir=tmp_path,
        tools=tmp_path,
        watch_all_namespaces=False,
        runtime_namespace=namespace,
        health_addr="0",
        metrics_addr="0",
        leader_election_retry_period=0.1,
        graceful_shutdown_timeout=0,
    )
    async with faulty_proxy.serve(kube, tmp_path) as proxy:
        token.write_text(proxy.token)
        config = ClusterConfig.load(proxy.kubeconfig)
        manager = Manager(
            settings, dataclasses.replace(config, credentials=TokenFile(token)), scene.set_up
        )
        running = asyncio.create_task(manager.run())
        not_ready, not_live = manager.why_not_ready, manager.probe_state.why_not_live
        someone = Key(namespace, "edited-0")

        def all_is_well():
            assert (not_ready(), not_live()) == (None, None)

        async def says(why_not, text):
            """At this pace, a slow watch can be another cause for a moment."""
            await eventually(lambda: text in (why_not() or ""), 20)

        async def begin(pattern, status):
            await eventually(all_is_well, 20)
            fault = proxy.fail(pattern, status)
            proxy.cut_watches()
            return fault, await scene.change()

        try:
            # The API server is away, or refuses everyone as it does while it starts.
            for status in (DROP, 403):
                fault, noticed = await begin("", status)
                await eventually(lambda: not_ready() and scene.trackers[someone].is_blind, 20)
                assert not_live() is None
                fault.end()
                await eventually(noticed, 20)
                await eventually(lambda: not scene.trackers[someone].is_blind, 20)

            # Only a new listing can tell what happened, since no watch gets through.
            for status in (EXPIRY, 410):
                fault, noticed = await begin("watch=true", status)
                await eventually(noticed, 20)
                fault.end()

            fault, noticed = await begin("watch=true", SILENCE)
            await eventually(noticed, 20)
            await says(not_live, "though the API server answers")
            await says(not_ready, "HelmRepository")
            outage = proxy.fail("^(?!.*watch=true)", 503)
            await eventually(lambda: not_live() is None, 20)
            outage.end()
            fault.end()

            await eventually(lambda: not_ready() is None, 20)
            proxy.token = "rotated"
            token.write_text(proxy.token)
            proxy.cut_watches()
            async with scene.context.kube.stream("GET", "/version") as as_for_helm:
                assert as_for_helm.status == 200
            await eventually(await scene.change(), 20)

            await eventually(all_is_well, 20)
            scene.workers.enqueue(someone)
            await says(not_live, "no pass of Test has ended")
        finally:
            manager.stop()
            await running


@pytest.mark.own_sandbox
async def test_the_controller_outlives_a_restart_of_the_api_server(
    tools, chart_repository, tmp_path
):
    """It is paused meanwhile, so that the changes fall into the gap."""
    async with (
        Sandbox.temporary(tmp_path / "sandbox", controller=False) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
    ):
        controller = Controller([], directory=tmp_path, kubeconfig=sandbox.kubeconfig)
        releases = Releases(kube, "default", chart_repository, tmp_path, None)
        values = {"metadata": {"namespace": "default", "name": "values", "labels": WATCHED}}
        try:
            await kube.create(CONFIG_MAP, values | {"data": {"values.yaml": "message: one"}})
            await releases.publish()
            await releases.apply("valued", valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
            await releases.apply("guarded", driftDetection={"mode": "enabled"})
            await releases.apply("asleep", suspend=True)
            await releases.ready("valued")
            await releases.has("Healthy", "True", name="guarded")

            controller.process.send_signal(signal.SIGSTOP)
            await sandbox.restart(programs.API_SERVER)
            await kube.replace(CONFIG_MAP, values | {"data": {"values.yaml": "message: two"}})
            await kube.delete(CONFIG_MAP, "default", "guarded")
            await kube.patch(HELM_RELEASE, "default", "asleep", {"metadata": {"finalizers": None}})
            await kube.delete(HELM_RELEASE, "default", "asleep")
            controller.process.send_signal(signal.SIGCONT)

            async def has_caught_up():
                assert (await releases.data("valued"))["message"] == "two"
                assert await releases.find("guarded", CONFIG_MAP)
                assert "asleep" not in (await metrics.scrape(controller)).text
                assert probe(controller.health_addr, "/readyz") == (200, "ok")

            await eventually(has_caught_up)
        finally:
            controller.kill()
            print(controller.log)
