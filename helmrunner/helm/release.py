"""One Helm release, as `HelmRunner.hold` gives it. The actions themselves are in `actions/`."""

import copy
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.actions.control import ActionControl
from helmrunner.helm.actions.install import Install
from helmrunner.helm.actions.rollback import Rollback
from helmrunner.helm.actions.test import Test
from helmrunner.helm.actions.uninstall import Uninstall
from helmrunner.helm.actions.unlock import unlock
from helmrunner.helm.actions.upgrade import Upgrade
from helmrunner.helm.chart import Chart
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.context import ReleaseOptions, RunnerContext
from helmrunner.helm.outcome import Outcome
from helmrunner.helm.storage import Storage
from helmrunner.release.health import Health
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values


class Release:
    """A Helm release, while its mutex is locked. Each action raises `ActionError` if it fails.

    A test, a rollback and an uninstall use `values` only to mask them in messages.
    """

    def __init__(
        self,
        context: RunnerContext,
        cluster: Cluster,
        helm_release: HelmRelease,
        target: Target,
        options: ReleaseOptions | None = None,
    ) -> None:
        self.context = context
        self.cluster = cluster
        self.helm_release = helm_release
        self.target = target
        self.options = options or ReleaseOptions()
        self.storage = Storage(cluster.kube, target.storage_namespace, target.name)
        self.control = ActionControl()

    def with_options(self, options: ReleaseOptions) -> "Release":
        """Another handle on this release, for options that are only known under the mutex."""
        other = copy.copy(self)
        other.options = options
        return other

    async def observe(self) -> Record | None:
        """The newest record, whatever its status."""
        return await self.storage.last()

    async def install(self, chart: Chart, values: Values | dict[str, Any] | None = None) -> Outcome:
        return await Install(self, _as_values(values), chart).execute()

    async def upgrade(self, chart: Chart, values: Values | dict[str, Any] | None = None) -> Outcome:
        return await Upgrade(self, _as_values(values), chart).execute()

    async def test(self, values: Values | None = None) -> Outcome:
        """Runs the newest revision's tests."""
        return await Test(self, values or Values()).execute()

    async def rollback(self, version: int, values: Values | None = None) -> Outcome:
        return await Rollback(self, values or Values(), version).execute()

    async def uninstall(self, values: Values | None = None) -> Outcome:
        """Succeeds without a record when there is nothing left to uninstall."""
        return await Uninstall(self, values or Values()).execute()

    async def unlock(self, pending: Record) -> Record:
        """Marks a `pending-*` record as failed."""
        return await unlock(self.storage, pending)

    def end_wait(self, cause: str) -> None:
        """Fails the running install or upgrade, or else the next, once it only waits for health.

        A hook is left to finish, and an action whose objects are healthy already succeeds.
        """
        self.control.end_wait(cause)

    def terminate(self, cause: str) -> None:
        """Fails the running action at once, hook or not, and any that would follow it."""
        self.control.terminate(cause)

    def awaited(self) -> dict[ObjectId, Health]:
        """The objects and hooks that the running action is waiting for."""
        return self.control.run.awaited() if self.control.run else {}

    async def explain_delay(self) -> str:
        """What the running action is waiting for and why, masked. Empty if there is nothing."""
        return await self.control.run.explain_delay() if self.control.run else ""


def _as_values(values: Values | dict[str, Any] | None) -> Values:
    return values if isinstance(values, Values) else Values(values or {})
