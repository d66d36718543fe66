"""Healthy follows a workload's Pods after its rollout has finished."""

import asyncio

import pytest
import yaml

from helmrunner.api import resources
from helmrunner.api.resources import Key
from helmrunner.controller.releases.health.pod_watch import PodWatch
from helmrunner.controller.runtime.watch_pool import WatchPool
from helmrunner.operations.read import listing
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sandbox.outcomes import OUTCOME
from tests.support import charts
from tests.support.releases import condition
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

CRASHING = "container app is in CrashLoopBackOff: it exited with code 1"
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
WORKLOADS = {
    "rolling": ("Deployment", {"replicas": 2}),
    "recreate": ("Deployment", {"strategy": {"type": "Recreate"}}),
    "set": ("ReplicaSet", {}),
    "stateful": ("StatefulSet", ON_DELETE),
    "partition": ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
    "daemon": ("DaemonSet", ON_DELETE),
}


def pod_template(name, outcome="", **spec):
    containers = [{"name": "app", "image": "example.invalid/app:1"}]
    metadata = {"labels": {"app": name}, "annotations": {OUTCOME: outcome}}
    return {"metadata": metadata, "spec": {"containers": containers, **spec}}


def workload(name, kind, spec):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name), **spec}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


async def publish(releases, *objects):
    """A chart that renders the object that has the release's name."""
    await releases.publish(
        {
            f"{name}.yaml": f'{{{{ if eq .Release.Name "{name}" }}}}\n{yaml.dump(obj)}{{{{ end }}}}'
            for obj in objects
            for name in [obj["metadata"]["name"]]
        }
    )


async def set_outcome(releases, name, outcome):
    """Of one of the release's Pods, whose name it returns."""
    found = await releases.kube.list(resources.POD, releases.namespace, labels=f"app={name}")
    pod = min(each["metadata"]["name"] for each in found)
    patch = {"metadata": {"annotations": {OUTCOME: outcome}}}
    await releases.kube.patch(resources.POD, releases.namespace, pod, patch)
    return pod


async def test_every_kind_of_workload_is_degraded_by_a_pod_and_recovers(releases):
    bare = {"apiVersion": "v1", "kind": "Pod", **pod_template("bare")}
    bare["metadata"]["name"] = "bare"
    await publish(releases, bare, *(workload(name, *each) for name, each in WORKLOADS.items()))

    async def crash_and_recover(name):
        await releases.install(name)
        await releases.has("Healthy", "True", name=name)
        pod = await set_outcome(releases, name, "crash")
        obj = await releases.has("Healthy", "False", "Degraded", name, saying=f"{pod}: {CRASHING}")
        assert condition(obj, "Ready")["status"] == "True"
        summary = listing.summary_of(obj)
        assert summary.health == "Degraded"
        assert CRASHING in summary.health_message
        await set_outcome(releases, name, "")
        await releases.has("Healthy", "True", "Healthy", name)

    await asyncio.gather(*map(crash_and_recover, [*WORKLOADS, "bare"]))


async def test_what_the_status_of_a_workload_does_not_show(releases, kube, namespace):
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}}
    job["spec"] = {"template": pod_template("job", "hang", restartPolicy="Never")}
    late = workload("late", "Deployment", {"progressDeadlineSeconds": 6})
    others = (workload(name, "Deployment", {}) for name in ("slow", "paused"))
    await publish(releases, job, late, *others)

    async def starts_and_then_cannot_pull():
        await releases.install("slow")
        await set_outcome(releases, "slow", "hang")
        await releases.has("Healthy", "False", "Progressing", "slow")
        await set_outcome(releases, "slow", "no-image")
        await releases.has("Healthy", "False", "Degraded", "slow", saying="ImagePullBackOff")
        await set_outcome(releases, "slow", "crash")
        await releases.has("Healthy", "False", "Degraded", "slow", saying=CRASHING)

    async def crashes_while_paused():
        await releases.install("paused")
        await kube.patch(resources.DEPLOYMENT, namespace, "paused", {"spec": {"paused": True}})
        await releases.has("Healthy", "True", "Suspended", "paused")
        await set_outcome(releases, "paused", "crash")
        await releases.has("Healthy", "False", "Degraded", "paused", saying=CRASHING)

    async def stays_unready():
        await releases.install("late")
        await set_outcome(releases, "late", "unready")
        await releases.has("Healthy", "False", "Degraded", "late", saying="not been ready for 6s")

    async def job_cannot_start():
        await releases.install("job", install={"disableWaitForJobs": True})
        await releases.has("Healthy", "False", "Progressing", "job")
        await eventually(lambda: kube.list(resources.POD, namespace, labels="app=job"))
        await set_outcome(releases, "job", "no-image")
        await releases.has("Healthy", "False", "Degraded", "job", saying="ImagePullBackOff")

    await asyncio.gather(
        starts_and_then_cannot_pull(), crashes_while_paused(), stays_unready(), job_cannot_start()
    )


async def test_pods_are_watched_only_while_a_workload_needs_it(kube, namespace):
    told, pool = [], WatchPool()
    pods = PodWatch(pool, lambda release, id_: told.append(id_.name))
    ids = {name: ObjectId("apps", "v1", "Deployment", namespace, name) for name in "ab"}

    def watches():
        return sum(each.resource == resources.POD for each in pool.states)

    for name, id_ in ids.items():
        pods.follow(Key(namespace, name), kube, {id_: f"app={name}"})
    await eventually(lambda: "a" in told)
    assert watches() == 1

    pods.follow(Key(namespace, "a"), kube, {})
    told.clear()
    for name in "ab":
        pod = pod_template(name)
        pod["metadata"] |= {"name": name, "namespace": namespace}
        await kube.create(resources.POD, pod)
    await eventually(lambda: told)
    assert set(told) == {"b"}

    pods.follow(Key(namespace, "b"), kube, {})
    await eventually(lambda: watches() == 0)
    await pool.close()


async def test_a_rollback_keeps_the_log_of_the_pod_that_crashed(releases):
    logged = '        sandbox.helmrunner.io/log: "starting\\npanic: no such table"\n    spec:\n'
    await releases.publish({"app.yaml": charts.DEPLOYMENT.replace("    spec:\n", logged)})
    await releases.install()
    upgrade = {"timeout": "4s", "remediation": {"remediateLastFailure": True}}
    await releases.patch(values={"outcome": "crash"}, upgrade=upgrade)

    obj = await releases.has("Remediated", "True")

    tail = "  Log:\n    starting\n    panic: no such table"
    assert CRASHING in condition(obj, "Released")["message"]
    assert tail in condition(obj, "Released")["message"]
    assert tail in (await releases.event("UpgradeFailed"))["message"]
