"""`diff` of a cluster's folder against the cluster."""

import asyncio

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import HELM_RELEASE
from tests.support.fleet import config_map, kustomization, release, serve_kustomizations


async def test_a_release_that_the_files_drop_shows_as_removed(
    fleet, cluster, kube, releases, flux, kubectl
):
    namespace, chart = releases.namespace, {"kind": "HelmRepository", "name": "charts"}

    def owned_by(name):
        labels = {
            f"{KUSTOMIZATION.group}/name": name,
            f"{KUSTOMIZATION.group}/namespace": namespace,
        }
        return {"metadata": {"labels": labels}}

    def apps(**spec):
        found = kustomization("apps", "./apps", namespace, targetNamespace=namespace, **spec)
        fleet.write({"clusters/main/apps.yaml": found})
        return found

    async def diff(*arguments, code=1):
        live = "--kubeconfig", cluster.kubeconfig
        result = await asyncio.to_thread(fleet.diff, *arguments, *live, base=None, code=code)
        result.presence = {name: each.get("presence") for name, each in result.releases.items()}
        return result

    await releases.publish()
    for name, owner in ("web", "apps"), ("deep", "child"), ("foreign", "others"):
        await releases.apply(name)
        await kube.patch(HELM_RELEASE, namespace, name, owned_by(owner))
    await asyncio.gather(releases.ready("web"), releases.ready("deep"))
    live_apps = apps()
    fleet.write({"apps/web.yaml": config_map("left")})
    result = await diff()
    assert (result.presence, result.actions) == ({"web": "removed"}, {"ConfigMap/web": "prune"})

    await serve_kustomizations(kube, flux, kubectl)
    await kube.create(KUSTOMIZATION, live_apps)
    await kube.create(KUSTOMIZATION, kustomization("child", "./child", namespace))
    await kube.patch(KUSTOMIZATION, namespace, "child", owned_by("apps"))
    fleet.write({"apps/new.yaml": release("new", source=chart)})
    assert (await diff()).presence == {"new": "added", "web": "removed", "deep": "removed"}
    assert (await diff("deep")).presence == {"deep": "removed"}
    apps(prune=False)
    assert (await diff()).presence == {"new": "added", "web": "kept", "deep": "kept"}
    apps()
    await kube.patch(KUSTOMIZATION, namespace, "apps", {"spec": {"suspend": True}})
    assert "is suspended" in (await diff(code=0)).releases["new"]["warnings"][0]

    fleet.write({"clusters/other/apps.yaml": live_apps})
    arguments = "diff", "-f", ".", "--kubeconfig", cluster.kubeconfig
    refused = await asyncio.to_thread(fleet.run, *arguments, code=2)
    assert "the files have main, other; choose one with --cluster" in refused.err
