"""A controller with rights in one namespace, and projects that it cannot always read."""

import asyncio

from helmrunner.api.resources import CONFIG_MAP, SECRET
from tests.support import faulty_proxy, sources
from tests.support.releases import condition
from tests.support.waiting import eventually


async def test_a_controller_of_one_namespace(
    own_releases, start_controller, project, kube, cluster, kubectl, tmp_path
):
    releases, user = own_releases, own_releases.namespace
    kubectl("create", "rolebinding", user, "--clusterrole=cluster-admin", f"--user={user}")
    kubectl("create", "clusterrole", user, "--verb=get,list,watch", "--resource=releaseprojects")
    kubectl("create", "clusterrolebinding", user, f"--clusterrole={user}", f"--user={user}")
    kubeconfig = {"value": cluster.kubeconfig.read_text()}
    await kube.create(SECRET, sources.secret(kubeconfig, name="remote", namespace=user))
    async with faulty_proxy.serve(kube.impersonating(user), tmp_path) as proxy:
        own = await asyncio.to_thread(
            start_controller,
            *(f"--kubeconfig={proxy.kubeconfig}", "--watch-all-namespaces=false"),
            "--sources=builtin",
            environment={"RUNTIME_NAMESPACE": user},
        )
        await releases.publish()
        await releases.install(kubeConfig={"secretRef": {"name": "remote"}})

        # It may not watch namespaces, and still notices each change of a project.
        by_label = {"selector": {"matchLabels": {"kubernetes.io/metadata.name": user}}}
        await releases.has("Synced", "True")  # Or the health monitor's own check would notice it.
        await project(namespaces=by_label)
        await releases.not_ready("ProjectViolation", saying="spec.kubeConfig")
        await releases.has("Synced", "Unknown", "ProjectViolation")
        await project(namespaces={"selector": {"matchLabels": {"project": user}}})
        await releases.ready()

        fault = proxy.fail("/releaseprojects")
        proxy.cut_watches()
        await eventually(lambda: "cannot read the ReleaseProjects" in own.log)
        assert condition(await releases.reconcile(), "Ready")["status"] == "True"
        await kube.delete(CONFIG_MAP, user, "web")
        await releases.has("Synced", "False")

        await asyncio.to_thread(
            kubectl, "delete", f"clusterrole/{user}", f"clusterrolebinding/{user}"
        )
        await releases.apply("new")
        fault.end()
        await releases.not_ready(
            "ProjectsUnreadable", "new", saying="releaseprojects.helmrunner.io is forbidden"
        )
        assert releases.history("new") == []
        await asyncio.to_thread(own.stop)
