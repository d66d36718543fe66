"""`helm install`, after the target namespace and the chart's CRDs have been created."""

import contextlib

from helmrunner.api.resources import NAMESPACE
from helmrunner.helm.actions import arguments, crds, prechecks
from helmrunner.helm.actions.render import RenderingAction
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.crds import policy as crd_policy
from helmrunner.kube import errors


class Install(RenderingAction):
    name = "install"

    async def steps(self) -> None:
        run, helm_release = self.run, self.run.helm_release
        options = helm_release.spec.install
        policy = crd_policy.for_install(helm_release)
        server_side = arguments.installs_server_side(helm_release)
        await crds.find(run, self.chart, policy)
        await prechecks.before_writing(run, self.chart, policy, server_side=server_side)
        if options.create_namespace and helm_release.spec.target_namespace:
            await create_namespace(run)
        await crds.apply(run, policy, server_side=server_side, wait=not options.disable_wait)
        last = await run.last_record()
        await self.follow(last)
        flags = arguments.install(helm_release, last)
        await self.render([*flags, arguments.secret_paths(self.values, last)])


async def create_namespace(run: ActionRun) -> None:
    """Replaces Helm's `--create-namespace`, which would wipe the labels of an existing one."""
    kube, name = run.cluster.kube, run.namespace
    with contextlib.suppress(errors.Forbidden):
        if await kube.find(NAMESPACE, "", name):
            return
    with contextlib.suppress(errors.Conflict):
        await kube.create(NAMESPACE, {"metadata": {"name": name, "labels": {"name": name}}})
        run.log.add(f"created Namespace {name}")
