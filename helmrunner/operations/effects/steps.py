"""What a sync or a resume would have the controller do, going by its own plan."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from helmrunner import cel
from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.cel import threads
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations import outcomes
from helmrunner.operations.effects import Effect
from helmrunner.release import annotations, conditions, dependencies, holds
from helmrunner.release.plan import Plan
from helmrunner.release.state import Stall, Step
from helmrunner.release.target import Target

_STALLS_BEFORE_THE_PLAN = (reasons.RELEASE_NAME_TAKEN, reasons.INVALID_CEL_EXPRESSION)


@dataclass(frozen=True)
class Dependencies:
    unmet: str = ""
    """Why the controller would not start."""
    behind: Key | None = None
    """A ready dependency whose own change waits, as `holds.of` takes it."""
    unknown: str = ""

    @classmethod
    async def of(cls, kube: KubeClient, release: HelmRelease, *, additive: bool = False) -> Self:
        behind, unknown = None, ""
        for reference in release.spec.depends_on:
            key = dependencies.key_of(release, reference)
            try:
                raw = await kube.find(HELM_RELEASE, *key)
                other = HelmRelease.parse(raw) if raw else None
                check = functools.partial(
                    dependencies.why_unmet, release, reference, other, additive=additive
                )
                if why := await threads.run_for(release, check):
                    return cls(why)
            except cel.InvalidExpression as error:
                return cls(f"the readyExpr for dependency '{key}' is invalid: {error}")
            except errors.Forbidden:
                unknown = unknown or f"it may wait for dependency '{key}', which you may not read"
                continue
            if other and not reference.ready_expr and holds.is_behind(other):
                behind = key
        return cls(behind=behind, unknown=unknown)

    def doubts(self) -> Iterator[Effect]:
        if self.unknown:
            yield Effect("unknown", self.unknown, severity="warning")


def of_bad_annotation(release: HelmRelease) -> Effect | None:
    try:
        annotations.check(release)
    except annotations.InvalidAnnotation as error:
        return Effect("fail", f"it stalls: {error}", severity="critical")
    return None


def of_stall(release: HelmRelease) -> Effect | None:
    """A stall that neither a sync nor a resume ends, since the controller makes no plan."""
    stalled = conditions.find(release.status.conditions, conditions.STALLED)
    # The suspension itself has made one generation.
    generation = release.metadata.generation - int(release.spec.suspend)
    is_current = stalled and stalled.observed_generation >= generation
    if stalled and is_current and stalled.reason in _STALLS_BEFORE_THE_PLAN:
        message = f"nothing is released for as long as this is so: {stalled.message}"
        return Effect("fail", message, severity="critical")
    return of_bad_annotation(release)


def of_plan(planned: Plan) -> Effect:
    """The first step of a plan, whatever blocks it."""
    release, stored, why = planned.release, planned.stored, planned.why
    version = release.status.last_attempted_revision
    if planned.moved:
        message = f"{Target.current(release)} is uninstalled and then installed anew: {why}"
        return Effect("uninstall", message, severity="critical")
    if planned.step is Step.UNLOCK and (action := outcomes.running_action(release)):
        message = f"the running {action} ends first, and the next step depends on how"
        return Effect("continue", message, severity="warning")
    match planned.step:
        case Stall() as stall:
            return Effect("wait", f"it stays stalled: {stall.message}", severity="warning")
        case Step.INSTALL:
            return Effect("install", f"Helm installs {version}")
        case Step.UPGRADE:
            return Effect("upgrade", f"Helm upgrades to {version}, since {why or 'that is forced'}")
        case Step.ROLLBACK:
            return Effect("rollback", f"Helm rolls back: {why}", severity="warning")
        case Step.UNINSTALL | Step.FINISH_UNINSTALL:
            return Effect("uninstall", f"Helm uninstalls it first: {why}", severity="critical")
        case Step.TEST:
            return Effect("run", f"Helm runs its tests: {why}")
        case Step.UNLOCK | Step.FAIL:
            message = f"the newest revision is marked failed, and then it goes on: {why}"
            return Effect("continue", message, severity="warning")
    if planned.settled and stored:
        return Effect("keep", f"revision {stored.version} is as desired, so Helm makes no other")
    return Effect("wait", why, severity="warning")
