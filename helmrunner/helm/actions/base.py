"""What runs around each action: the concurrency limit, the gateway, and the final checks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from helmrunner.api.actions import Action
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.helm.actions import result
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.chart import ChartError
from helmrunner.helm.errors import ActionAborted, ActionError, StorageError
from helmrunner.helm.gateway.channel import ChannelOptions
from helmrunner.helm.gateway.records import RecordHandler
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.helm.objects.pruning import Pruner
from helmrunner.helm.outcome import Outcome
from helmrunner.helm.storage import history_limit
from helmrunner.helm.wait import criteria, last_check
from helmrunner.helm.wait.diagnosis import Diagnoser
from helmrunner.kube import errors
from helmrunner.release import annotations, record
from helmrunner.release.record import Record
from helmrunner.release.values import Values

if TYPE_CHECKING:
    from helmrunner.helm.release import Release


@dataclass
class HelmAction(RecordHandler):
    """One use of an action. A subclass implements `steps`, and answers the gateway's questions."""

    name: ClassVar[Action]
    release: "Release"
    values: Values
    run: ActionRun = field(init=False, repr=False)
    pruner: Pruner = field(init=False, repr=False)

    async def steps(self) -> None:
        raise NotImplementedError

    async def execute(self) -> Outcome:
        release, context, options = self.release, self.release.context, self.release.options
        wanted = await criteria.of_action(release.helm_release, self.name)
        wait = Wait(wanted, release.storage.parsed.objects)
        with release.control.attached(wait if self.name in ("install", "upgrade") else None):
            async with (
                context.capacity.slot(options.may_start_action) as slot,
                context.gateway.open(release.cluster, self._channel_options(), wait) as endpoint,
            ):
                self.run = run = ActionRun(
                    action=self.name,
                    programs=context.programs,
                    cluster=release.cluster,
                    helm_release=release.helm_release,
                    namespace=release.target.namespace,
                    storage=release.storage,
                    endpoint=endpoint,
                    values=self.values,
                    diagnoser=Diagnoser(options.examine),
                    notices=criteria.notices(release.helm_release, self.name),
                )
                self.pruner = Pruner(run, options.why_keep, self.before_deletion)
                slot.move_to_waiting_when(self.waiting_since)
                try:
                    async with self._limiting_history(), release.control.running(run):
                        with run.records.raising_success_veto():
                            await self.steps()
                        await last_check.verify(run, self.pruner.clean_up)
                except (ActionAborted, ChartError, StorageError, errors.KubeError) as error:
                    return await result.conclude(run, error)
                except asyncio.CancelledError:
                    with contextlib.suppress(ActionError):
                        await result.conclude(run, ActionAborted("the action was cancelled"))
                    raise
                return await result.conclude(run, None)

    async def follow(self, last: Record | None) -> None:
        """Makes the new revision take over the objects of all since the last successful one."""
        self.earlier = await self.pruner.load(last)
        self.defers_deletions = last is not None and last.status != record.DEPLOYED

    async def before_success(self, secret: Object) -> None:
        await self.pruner.delete_leftovers(secret)

    async def before_deletion(self) -> None:
        """Runs before Helm deletes an object of the records, or a hook that has its name."""

    def waiting_since(self) -> float | None:
        """Since when the action has only been waiting for the cluster."""
        return self.run.endpoint.channel.waiting_since()

    def _channel_options(self) -> ChannelOptions:
        release, helm_release = self.release, self.release.helm_release
        rendering = {"install": helm_release.spec.install, "upgrade": helm_release.spec.upgrade}
        options = rendering.get(self.name)
        return ChannelOptions(
            namespace=release.target.namespace,
            storage_namespace=release.target.storage_namespace,
            labels=helm_release.origin_labels,
            strict_validation=not (options and options.disable_openapi_validation),
            should_keep=lambda live: self.pruner.should_keep(live),
            recreate=annotations.recreates(helm_release),
            project_rules=release.options.admit,
            manifest_cache=release.storage.parsed,
            record_handler=self,
        )

    @contextlib.asynccontextmanager
    async def _limiting_history(self) -> AsyncIterator[None]:
        """Applies `maxHistory` after a success or a failure, if Helm was kept from doing so."""
        failure = None
        try:
            yield
        except ActionAborted as error:
            failure = error
        if self.defers_deletions and self.name != "uninstall":
            # The next action deletes whatever this one cannot.
            with contextlib.suppress(errors.KubeError, StorageError, yaml.YAMLError):
                await history_limit.enforce(self.run, self.pruner)
        if failure:
            raise failure
