"""`helm rollback`, which makes a new revision from an earlier one."""

from dataclasses import dataclass

from helmrunner.helm.actions import arguments, removed_apis
from helmrunner.helm.actions.base import HelmAction
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.outcome import Notice

_RECREATE_IGNORED = Notice(
    "DeprecatedField", "spec.rollback.recreate has no effect: Helm 4 no longer restarts Pods"
)


@dataclass
class Rollback(HelmAction):
    name = "rollback"
    version: int

    async def steps(self) -> None:
        run, options = self.run, self.run.helm_release.spec.rollback
        if options.recreate:
            run.notices.append(_RECREATE_IGNORED)
        if (target := await run.storage.get(self.version)) is None:
            raise ActionAborted(f"the release has no revision {self.version}")
        if options.force and arguments.is_server_side(options.server_side_apply, target):
            run.notices.append(arguments.FORCE_IGNORED)
        await removed_apis.map_before_rollback(run, self.version)
        await self.follow(await run.last_record())
        flags = arguments.rollback(run.helm_release, target)
        await run.run_helm(["rollback", run.storage.name, str(self.version), *flags])
