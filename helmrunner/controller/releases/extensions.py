"""The interfaces through which folders, projects, holds and shards join a reconcile.

Each method's default does nothing, so an implementation overrides only what it needs.
"""

import math
from typing import Protocol

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.status import Snapshot
from helmrunner.helm.storage import Storage
from helmrunner.release.holds import BlockedChange
from helmrunner.release.plan import Plan
from helmrunner.release.strategy import End, Failure


class Pruner(Protocol):
    """Keeps objects that Helm would delete, and deletes them once that is safe."""

    retry_after: float = math.inf
    """The seconds after which `prune` needs to run again."""

    async def why_keep(self, live: Object) -> str | None:
        """Any answer but None keeps an object that Helm is about to delete."""
        return None

    async def adopt(self, release: HelmRelease, storage: Storage) -> HelmRelease:
        """Called before an action on a stored release that the status does not describe."""
        return release

    def before_action(self, release: HelmRelease, *, remediating: bool) -> None:
        return None

    async def before_release(self, release: HelmRelease) -> HelmRelease:
        """Called after `before_action`, if the action is an install or an upgrade."""
        return release

    def after_action(self, release: HelmRelease) -> HelmRelease:
        return release

    async def prune(self, release: HelmRelease) -> HelmRelease:
        """Called when the release is in sync."""
        return release

    async def before_deletion(self, release: HelmRelease) -> HelmRelease:
        """Called before a deleted HelmRelease is uninstalled. It may raise `Blocked`."""
        return release

    async def after_deletion(self, release: HelmRelease) -> HelmRelease:
        return release


class StepChecks(Protocol):
    """Refuses what a release is not allowed to do, by raising `Blocked`."""

    async def allows_restoring(self, release: HelmRelease, stored: Snapshot) -> bool:
        """Whether a lost status may be rebuilt from the stored revision."""
        return True

    async def before_step(self, planned: Plan) -> None:
        return None

    async def after_step(self, planned: Plan, failure: Failure | None) -> None:
        return None

    async def when_in_sync(self, release: HelmRelease, stored: Snapshot) -> None:
        return None


class Gate(Protocol):
    """Makes steps wait for an approval, a window or the end of a hold."""

    @property
    def blocked(self) -> BlockedChange | None:
        """The steps that must wait. It is an input of `plan.decide`."""
        return None

    async def end_if_blocked(self, planned: Plan) -> End | None:
        return None


class Claim(Protocol):
    """The right to act on a release, where another controller may have it too."""

    async def acquire(self) -> None:
        """Called before each action. It refuses by raising."""
        return


class Default(Pruner, StepChecks, Gate, Claim):
    """Does nothing, for any of the interfaces."""
