import contextlib

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.releases.health.monitor import HealthMonitor
from helmrunner.controller.settings import Settings
from helmrunner.helm.clusters import AccessPolicy, Clusters
from helmrunner.kube.client import KubeClient
from tests.support import charts
from tests.support.controller import DEDICATED
from tests.support.releases import condition
from tests.support.waiting import eventually

APP = {"configmap.yaml": charts.CONFIG_MAP, "deployment.yaml": charts.DEPLOYMENT}


def the_rest(obj):
    others = [c for c in obj["status"]["conditions"] if c["type"] not in ("Synced", "Healthy")]
    return obj["status"] | {"conditions": others}


async def test_the_conditions_follow_the_objects_and_start_no_reconcile(releases, kube, namespace):
    await releases.publish(APP)
    installed = await releases.install()
    await releases.has("Synced", "True", "Synced")
    await releases.has("Healthy", "True", "Healthy")

    await kube.patch(DEPLOYMENT, namespace, "web", {"spec": {"paused": True, "replicas": 2}})
    await releases.has("Synced", "False", "OutOfSync", saying="web: it differs at /spec/replicas")
    await releases.has("Healthy", "True", "Suspended")
    await kube.patch(DEPLOYMENT, namespace, "web", {"spec": {"paused": False, "replicas": 1}})
    await releases.has("Synced", "True")
    await kube.delete(CONFIG_MAP, namespace, "web")
    obj = await releases.has("Healthy", "False", "Missing", saying=f"ConfigMap/{namespace}/web")
    assert the_rest(obj) == the_rest(installed)

    await releases.patch(values={"outcome": "unready"}, timeout="1s")
    failed = await releases.stalled()
    assert condition(failed, "Synced")["reason"] == "ReleaseFailed"
    await releases.has("Healthy", "False", "Progressing", saying=f"Deployment/{namespace}/web")
    await kube.delete(DEPLOYMENT, namespace, "web")
    obj = await releases.has("Healthy", "False", "Missing")
    assert the_rest(obj) == the_rest(failed)

    await releases.patch(serviceAccountName="nobody")
    await releases.has("Healthy", "Unknown", "AssessmentFailed", saying="nobody")


async def test_what_it_costs(
    own_releases, start_controller, kube, namespace, tmp_path, monkeypatch
):
    releases, controller = own_releases, start_controller("--exclude-kinds=ServiceAccount")
    account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}"
    await releases.publish(APP | {"account.yaml": account})
    await releases.install(interval="1m")
    await releases.has("Synced", "True", saying="excluded kind ServiceAccount")
    await releases.has("Healthy", "True")
    assert (await releases.event("AssessmentWarning"))["type"] == "Warning"
    controller.stop()

    # The health monitor alone takes the controller's place, so that every request is its own.
    settings = Settings(
        cache_dir=tmp_path,
        tools=tmp_path,
        exclude_kinds=("ServiceAccount",),
        watch_label_selector=f"{DEDICATED}={namespace}",
    )
    own = KubeClient(kube.config)
    context, sent, results = Context(settings, own, None), [], []
    request, workers = own.request, context.workers

    async def counting(method, path, **options):
        if "/namespaces/" in path:
            dry_run = (options.get("query") or {}).get("dryRun")
            sent.append(f"{'dry-run' if dry_run else method} {path.split(f'{namespace}/', 1)[1]}")
        return await request(method, path, **options)

    def observed(name, reconcile, **options):
        async def run(key):
            results.append(await reconcile(key))
            return results[-1]

        return workers(name, run, **options)

    async def check():
        """The requests of the next check, which leaves no timer behind."""
        await eventually(lambda: results and sent)
        assert set(results) == {Requeue.done()}
        made = sorted(sent)
        sent.clear()
        results.clear()
        return made

    async def report(**status):
        await kube.patch(DEPLOYMENT, namespace, "web", {"status": status}, subresource="status")

    monkeypatch.setattr(own, "request", counting)
    monkeypatch.setattr(context, "workers", observed)
    async with own, contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(context.exit_stack)
        await context.projects.every()
        sent.clear()  # That one list serves every release.
        HealthMonitor(context, Clusters(own, AccessPolicy())).subscribe()
        await context.store(HelmRelease).prime()
        for each in context.all_workers:
            each.start()
            stack.push_async_callback(each.stop, 5)

        record = "GET secrets/sh.helm.release.v1.web.v1"
        reads = ["GET configmaps/web", "GET deployments/web", record]
        assert await check() == [*reads, "dry-run configmaps/web", "dry-run deployments/web"]

        await report(collisionCount=1)
        assert await check() == ["GET deployments/web"]

        await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "edited"}})
        await releases.has("Synced", "False", "OutOfSync")
        assert sorted(sent) == [
            *["GET configmaps/web"] * 3,
            record,
            "PATCH helmreleases/web/status",
            "dry-run configmaps/web",
        ]
