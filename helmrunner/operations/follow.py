"""Watches releases, and reports their progress until each has an outcome."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass, field

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EVENT, HELM_RELEASE, Key
from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.formats import durations
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.operations import outcomes
from helmrunner.operations.outcomes import OutcomeKind, StatusOutcome
from helmrunner.release import conditions, dependencies

DEFAULT_TIMEOUT = 600.0
NO_CONTROLLER = "no controller has answered; is `helmrunner run` running for this cluster?"

_SILENCE_SECONDS = 10.0
_TICK_SECONDS = 0.5

OutcomeReader = Callable[[HelmRelease], StatusOutcome | None]


@dataclass(frozen=True)
class Step:
    """A progress message: a changed condition, an event, or a note from the client."""

    key: Key
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True)
class ReleaseOutcome:
    key: Key
    kind: OutcomeKind
    message: str
    reason: str = ""


Update = Step | ReleaseOutcome


async def follow(
    kube: KubeClient,
    keys: Iterable[Key],
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    outcome_of: OutcomeReader = outcomes.of_spec,
) -> AsyncGenerator[Update]:
    """Yields steps, and exactly one outcome per release. Call it after writing the change.

    A change that keeps the generation, such as one to a `valuesFrom` Secret, is waited for only
    if `reconcile.fluxcd.io/requestedAt` was set after it. `outcome_of` reads each status.
    """
    follower = _Follower(kube, keys, outcome_of)
    started = time.monotonic()
    tasks = follower.start()
    try:
        while follower.pending:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(follower.has_updates.wait(), _TICK_SECONDS)
            follower.has_updates.clear()
            for task in tasks:
                if task.done():
                    task.result()
            await follower.check_pending()
            if timeout is not None and time.monotonic() - started >= timeout:
                follower.time_out(timeout)
            while follower.updates:
                yield follower.updates.pop(0)
    finally:
        await cancel_and_wait(*tasks)


@dataclass
class _Pending:
    """A release whose outcome has not been reported yet."""

    release: HelmRelease | None = None
    failure: StatusOutcome | None = None
    """The current failure, which the controller is still retrying."""
    status_changed_at: float = field(default_factory=time.monotonic)
    failing_since: dict[str, float] = field(default_factory=dict)
    """When each reason was first seen. A retry briefly shows as progress, which resets none."""
    reported: set[str] = field(default_factory=set)


class _Follower:
    def __init__(self, kube: KubeClient, keys: Iterable[Key], outcome_of: OutcomeReader) -> None:
        self._kube = kube
        self._outcome_of = outcome_of
        self._ended: dict[Key, OutcomeKind] = {}
        self.pending = {key: _Pending() for key in keys}
        self.updates: list[Update] = []
        self.has_updates = asyncio.Event()

    def start(self) -> list[asyncio.Task[None]]:
        tasks = []
        for namespace in {key.namespace for key in self.pending}:
            names = [key.name for key in self.pending if key.namespace == namespace]
            # Watch a single release by name, since RBAC may allow no more than that.
            only = names[0] if len(names) == 1 else ""
            tasks.append(asyncio.create_task(self._watch_releases(namespace, only)))
            tasks.append(asyncio.create_task(self._watch_events(namespace, only)))
        return tasks

    async def check_pending(self) -> None:
        """Ends the failures that outlasted their grace period, and warns if no controller runs."""
        now = time.monotonic()
        # Wait while any release is progressing: it may create a Secret or CRD that another lacks.
        busy = any(p.release and outcomes.is_progressing(p.release) for p in self.pending.values())
        for key, pending in list(self.pending.items()):
            release, failure = pending.release, pending.failure
            if release is None:
                continue
            if failure is None:
                is_silent = now - pending.status_changed_at > _SILENCE_SECONDS
                if is_silent and outcomes.is_unobserved(release):
                    self._report(Step(key, "NoController", NO_CONTROLLER, warning=True))
                continue
            overdue = (
                not busy and now - pending.failing_since[failure.reason] >= failure.grace_seconds
            )
            if failure.reason != reasons.DEPENDENCY_NOT_READY:
                if overdue:
                    message = f"{failure.message}\nThe controller keeps trying."
                    self._end(key, StatusOutcome(failure.kind, message, failure.reason))
            elif cause := self._failed_dependency(release):
                self._end(key, StatusOutcome("failed", cause, failure.reason))
            elif overdue:
                pending.failing_since[failure.reason] = now
                # The status can change during the lookups, so compare the failure afterwards.
                if not await self._may_be_unblocked(release) and pending.failure == failure:
                    self._end(key, failure)

    def time_out(self, timeout: float) -> None:
        for key, pending in list(self.pending.items()):
            release = pending.release
            if release is None:
                state = "the API server has not answered"
            elif outcomes.is_unobserved(release):
                state = NO_CONTROLLER
            else:
                ready = conditions.find(release.status.conditions, conditions.READY)
                doing = outcomes.current_condition(release, conditions.RECONCILING, "True") or ready
                state = doing.message if doing else "it has no status"
            message = f"no outcome after {durations.format(timeout)}: {state}"
            self._end(key, StatusOutcome("timed out", message))

    def _failed_dependency(self, release: HelmRelease) -> str:
        for reference in release.spec.depends_on:
            key = dependencies.key_of(release, reference)
            if not reference.ready_expr and self._ended.get(key) == "failed":
                return f"dependency '{key}' has failed"
        return ""

    async def _may_be_unblocked(self, release: HelmRelease) -> bool:
        """Whether a dependency may still become ready, so that it is worth waiting."""
        known = {key: pending.release for key, pending in self.pending.items()}
        unreadable = set()
        while unread := dependencies.reachable_from(release.key, known.get) - known.keys():
            for key in unread:
                try:
                    found = await self._kube.find(HELM_RELEASE, *key)
                    known[key] = HelmRelease.parse(found) if found else None
                except (errors.KubeError, ValueError):
                    known[key] = None
                    unreadable.add(key)
        if dependencies.cycle_from(release.key, known.get):
            return False
        return any(
            key in self.pending or key in unreadable or _is_unsettled(known[key])
            for key in dependencies.keys_of(release)
        )

    async def _watch_releases(self, namespace: str, only: str) -> None:
        fields = f"metadata.name={only}" if only else ""
        async for type_, obj in watch.follow(self._kube, HELM_RELEASE, namespace, fields=fields):
            if type_ == "SYNCED":
                for key, pending in list(self.pending.items()):
                    if key.namespace == namespace and pending.release is None:
                        self._end(key, StatusOutcome("gone", "the HelmRelease does not exist"))
            elif type_ == "DELETED":
                self._end(Key.of(obj), StatusOutcome("gone", "the HelmRelease was deleted"))
            elif Key.of(obj) in self.pending:
                self._observe(HelmRelease.parse(obj))

    def _observe(self, release: HelmRelease) -> None:
        pending = self.pending[release.key]
        before, pending.release = pending.release, release
        outcome = pending.failure = self._outcome_of(release)
        if before is None or before.status != release.status:
            pending.status_changed_at = time.monotonic()
        if outcome and not outcome.grace_seconds:
            return self._end(release.key, outcome)
        if outcome:
            pending.failing_since.setdefault(outcome.reason, time.monotonic())
        for condition in release.status.conditions:
            if condition.type not in (conditions.READY, conditions.RECONCILING):
                continue
            # In the first status that is read, only a failure that is being retried counts as new.
            is_new = condition not in before.status.conditions if before else outcome is not None
            running = condition.reason == conditions.PROGRESSING
            if running or (is_new and condition.status == "False"):
                routine = running or condition.reason.endswith("NotReady")
                self._report(Step(release.key, condition.reason, condition.message, not routine))
        return None

    async def _watch_events(self, namespace: str, only: str) -> None:
        fields = f"involvedObject.kind={HELM_RELEASE.kind}"
        fields += f",involvedObject.name={only}" if only else ""
        synced = False
        with contextlib.suppress(errors.Forbidden):  # Events are not needed for the outcome.
            async for type_, event in watch.follow(self._kube, EVENT, namespace, fields=fields):
                if synced and type_ != "DELETED":
                    key = Key(namespace, event["involvedObject"].get("name", ""))
                    reason, message = event.get("reason", ""), event.get("message", "")
                    self._report(Step(key, reason, message, event.get("type") == "Warning"))
                synced = synced or type_ == "SYNCED"

    def _report(self, step: Step) -> None:
        pending = self.pending.get(step.key)
        headline = step.message.partition("\n")[0]
        if pending and headline not in pending.reported:
            pending.reported.add(headline)
            self.updates.append(step)
            self.has_updates.set()

    def _end(self, key: Key, outcome: StatusOutcome) -> None:
        if self.pending.pop(key, None):
            self._ended[key] = outcome.kind
            self.updates.append(ReleaseOutcome(key, outcome.kind, outcome.message, outcome.reason))
            self.has_updates.set()


def _is_unsettled(dependency: HelmRelease | None) -> bool:
    """Whether it exists, and either has no outcome yet or waits for a dependency of its own."""
    if dependency is None:
        return False
    outcome = outcomes.of_spec(dependency)
    return outcome is None or outcome.reason == reasons.DEPENDENCY_NOT_READY
