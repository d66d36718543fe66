"""`helm upgrade`, after the CRD policy has been applied."""

import asyncio

from helmrunner.helm.actions import arguments, crds, prechecks, removed_apis
from helmrunner.helm.actions.render import RenderingAction
from helmrunner.helm.crds import policy as crd_policy


class Upgrade(RenderingAction):
    name = "upgrade"

    async def steps(self) -> None:
        run, helm_release = self.run, self.run.helm_release
        options = helm_release.spec.upgrade
        last = await run.last_record()
        prechecks.check_namespace(self.release.target, last)
        await self.follow(last)
        policy = crd_policy.for_upgrade(helm_release, self.release.context.default_upgrade_crds)
        server_side = arguments.is_server_side(options.server_side_apply, last)
        async with crds.finding(run, self.chart, policy, warn=options.crds is None):
            await prechecks.before_writing(run, self.chart, policy, server_side=server_side)
            await crds.apply(run, policy, server_side=server_side, wait=not options.disable_wait)
            if options.force and server_side:
                run.notices.append(arguments.FORCE_IGNORED)
            label = await asyncio.to_thread(
                arguments.secret_paths, self.values, last, preserves=options.preserve_values
            )
            flags = [*arguments.upgrade(helm_release, last), label]
            await removed_apis.retry_after_mapping(run, lambda: self.render(flags))
