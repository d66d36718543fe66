"""`helm test`, on the newest revision."""

from helmrunner.helm.actions import arguments, removed_apis
from helmrunner.helm.actions.base import HelmAction


class Test(HelmAction):
    name = "test"

    async def steps(self) -> None:
        run = self.run
        last = await run.last_record()
        if last and run.helm_release.spec.test.filters:
            # While it runs the chosen tests, Helm would store the record without its other hooks.
            self.defers_update = lambda update: (
                len(update.hooks) < len(run.edited.get(last.version, last).hooks)
            )
        command = ["test", run.storage.name, *arguments.test(run.helm_release)]
        await removed_apis.retry_after_mapping(run, lambda: run.run_helm(command))
