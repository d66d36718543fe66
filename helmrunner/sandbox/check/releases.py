"""Writes HelmReleases to the sandbox, and follows each to its outcome."""

import contextlib
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from helmrunner.api import meta, reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.errors import InputError
from helmrunner.kube import errors
from helmrunner.operations import follow, outcomes
from helmrunner.operations.follow import ReleaseOutcome, Step, Update
from helmrunner.operations.outcomes import StatusOutcome
from helmrunner.operations.write import apply
from helmrunner.release import annotations, history, record, requests
from helmrunner.sandbox.check import adapt
from helmrunner.sandbox.check.plan import Plan
from helmrunner.sandbox.check.session import Session
from helmrunner.sandbox.check.sources import Sources
from helmrunner.sandbox.check.updates import PASSED, Report


@dataclass(frozen=True)
class Attempt:
    outcome: ReleaseOutcome
    retrying: bool = False
    """Whether the controller has not given up, so that another release may still help it."""

    @property
    def failed(self) -> bool:
        return self.outcome.kind not in PASSED


class Releases:
    """The releases of one state of the files. `timeout` starts now."""

    def __init__(
        self, session: Session, plan: Plan, report: Report, timeout: float | None, suffix: str = ""
    ) -> None:
        self.session, self.plan, self.report = session, plan, report
        self.sources = Sources(session, plan, suffix)
        self._kube = session.kube
        self._deadline = None if timeout is None else time.monotonic() + timeout

    @property
    def time_left(self) -> float | None:
        return None if self._deadline is None else max(0, round(self._deadline - time.monotonic()))

    async def install(self, key: Key) -> Attempt:
        release, (obj,) = self.plan.releases[key], apply.in_order([self.plan.body_of(key)])
        for warning in adapt.release(obj):
            self.report(Step(key, "Adapted", warning, warning=True))
        try:
            namespaces = key.namespace, release.target_namespace, release.storage_namespace
            await self.session.objects.create_namespaces(*namespaces)
            await self.sources.supply(obj)
            await self._kube.apply(HELM_RELEASE, obj, manager=requests.MANAGER)
        except errors.ApiError as error:
            cause = apply.describe_rejection(obj, error, self.plan.cluster.files.secrets)
            return Attempt(ReleaseOutcome(key, "failed", cause))
        except InputError as error:
            return Attempt(ReleaseOutcome(key, "failed", str(error)))
        return await self.follow(key)

    async def retry(self, key: Key) -> Attempt:
        """Tries a release again from the start, even if it has stalled."""
        live = await self.find(key)
        if live and key in self.plan.releases and _has_failed_install(live):
            # The controller would upgrade it, which runs other hooks than an install.
            await self.discard(key)
            return await self.install(key)
        await self.request(key, meta.RESET_AT)
        return await self.follow(key)

    async def wait_out(self, failure: ReleaseOutcome) -> Attempt:
        """Gives the controller time to get past a failure that it is retrying."""
        live = await self.find(key := failure.key)
        latest = history.latest(live.status.history) if live else None
        if latest is None or latest.status != record.FAILED:
            await self.request(key)
        # Nothing else is running, so no dependency can arrive while we wait.
        return await self.follow(key, patient=failure.reason != reasons.DEPENDENCY_NOT_READY)

    async def follow(self, key: Key, *, patient: bool = False) -> Attempt:
        """Unless `patient`, a failure that the controller retries ends the attempt at once."""
        retrying = False

        def outcome_of(release: HelmRelease) -> StatusOutcome | None:
            nonlocal retrying
            found = outcomes.of_spec(release)
            retrying = bool(found and found.grace_seconds)
            return replace(found, grace_seconds=0) if found and not patient else found

        updates = follow.follow(self._kube, [key], timeout=self.time_left, outcome_of=outcome_of)
        outcome = await self._outcome(updates)
        return Attempt(outcome, retrying and outcome.kind == "failed")

    async def uninstall(self, key: Key) -> ReleaseOutcome:
        await self._kube.delete(HELM_RELEASE, *key)
        updates = follow.follow(
            self._kube, [key], timeout=self.time_left, outcome_of=outcomes.of_deletion
        )
        outcome = await self._outcome(updates)
        return (
            ReleaseOutcome(key, "succeeded", "it is removed") if outcome.kind == "gone" else outcome
        )

    async def discard(self, key: Key) -> None:
        """Removes what a failed install has left."""
        if not await self.patch(key, {"metadata": {"annotations": {annotations.CASCADE: None}}}):
            return
        # The deletion goes first, since a new spec alone would start an upgrade.
        await self._kube.delete(HELM_RELEASE, *key)
        await self.patch(key, {"spec": {"uninstall": {"disableHooks": True}}})
        await self.uninstall(key)

    async def request(self, key: Key, *names: str) -> None:
        """Requests a reconcile, with the further requests in `names`."""
        given = dict.fromkeys((meta.REQUESTED_AT, *names), datetime.now(UTC).isoformat())
        await self.patch(key, {"metadata": {"annotations": given}})

    async def patch(self, key: Key, patch: Object) -> bool:
        """Returns whether the release exists."""
        try:
            await self._kube.patch(HELM_RELEASE, *key, patch, manager=requests.MANAGER)
        except errors.NotFound:
            return False
        return True

    async def find(self, key: Key) -> HelmRelease | None:
        found = await self._kube.find(HELM_RELEASE, *key)
        return HelmRelease.parse(found) if found else None

    async def _outcome(self, updates: AsyncGenerator[Update]) -> ReleaseOutcome:
        async with contextlib.aclosing(updates):
            while not isinstance(update := await anext(updates), ReleaseOutcome):
                self.report(update)
        return update


def _has_failed_install(release: HelmRelease) -> bool:
    known = release.status.history
    return bool(known) and all(each.status in (record.FAILED, record.UNINSTALLED) for each in known)
