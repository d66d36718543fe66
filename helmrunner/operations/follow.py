"""Following releases until each has an outcome."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EVENT, HELM_RELEASE, Key, Object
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
    """A changed condition, an event, or a remark of our own."""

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
    judge: OutcomeReader = outcomes.of_spec,
) -> AsyncGenerator[Update]:
    """Steps, and exactly one outcome per release. Call it after writing the change.

    A change that leaves the generation alone, such as one to a `valuesFrom` Secret, is waited
    for only if `reconcile.fluxcd.io/requestedAt` was set after it.
    """
    following = _Following(kube, keys, judge)
    deadline = None if timeout is None else time.monotonic() + timeout
    tasks = following.start()
    try:
        while following.open:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(following.news.wait(), _TICK_SECONDS)
            following.news.clear()
            for task in tasks:
                if task.done():
                    task.result()
            await following.conclude()
            if timeout is not None and deadline is not None and time.monotonic() >= deadline:
                following.give_up(timeout)
            for update in following.drain():
                yield update
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@dataclass
class _Followed:
    release: HelmRelease | None = None
    verdict: StatusOutcome | None = None
    heard_at: float = field(default_factory=time.monotonic)
    failing_since: dict[str, float] = field(default_factory=dict)
    """By reason. A retry shows as progress for a moment, which must not restart the clock."""
    said: set[str] = field(default_factory=set)


class _Following:
    def __init__(self, kube: KubeClient, keys: Iterable[Key], judge: OutcomeReader) -> None:
        self._kube = kube
        self._judge = judge
        self._updates: list[Update] = []
        self._ended: dict[Key, OutcomeKind] = {}
        self.open = {key: _Followed() for key in keys}
        self.news = asyncio.Event()

    def start(self) -> list[asyncio.Task[None]]:
        tasks = []
        for namespace in {key.namespace for key in self.open}:
            names = [key.name for key in self.open if key.namespace == namespace]
            # Someone whose rights name one release may watch only that one.
            only = names[0] if len(names) == 1 else ""
            tasks.append(asyncio.create_task(self._watch_releases(namespace, only)))
            tasks.append(asyncio.create_task(self._watch_events(namespace, only)))
        return tasks

    def drain(self) -> Iterator[Update]:
        while self._updates:
            yield self._updates.pop(0)

    async def conclude(self) -> None:
        """Ends the failures that have had their time, and remarks on silence."""
        now = time.monotonic()
        # What one release lacks, such as a Secret or a CRD, another may be about to make.
        busy = any(f.release and outcomes.is_action_running(f.release) for f in self.open.values())
        for key, followed in list(self.open.items()):
            release, verdict = followed.release, followed.verdict
            if release is None:
                continue
            if verdict is None:
                if now - followed.heard_at > _SILENCE_SECONDS and outcomes.is_unobserved(release):
                    self._say(Step(key, "NoController", NO_CONTROLLER, warning=True))
                continue
            overdue = now - followed.failing_since[verdict.reason] >= verdict.patience
            if verdict.reason == outcomes.DEPENDENCY_NOT_READY:
                if cause := self._failed_dependency(release):
                    self._end(key, StatusOutcome("failed", cause, verdict.reason))
                elif overdue and not busy:
                    followed.failing_since[verdict.reason] = now
                    if not await self._may_be_unblocked(release, verdict) and (
                        followed.verdict == verdict
                    ):
                        self._end(key, verdict)
            elif overdue and not busy:
                message = f"{verdict.message}\nThe controller keeps trying."
                self._end(key, StatusOutcome(verdict.kind, message, verdict.reason))

    def give_up(self, timeout: float) -> None:
        for key, followed in list(self.open.items()):
            release = followed.release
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

    async def _may_be_unblocked(self, release: HelmRelease, verdict: StatusOutcome) -> bool:
        if "dependency cycle" in verdict.message:
            return False
        for key in dependencies.keys_of(release):
            if key in self.open:
                return True
            try:
                found = await self._kube.find(HELM_RELEASE, *key)
            except errors.KubeError:  # Not ours to see, so only the timeout can end the wait.
                return True
            theirs = outcomes.of_spec(HelmRelease.parse(found)) if found else None
            if found and (theirs is None or theirs.reason == outcomes.DEPENDENCY_NOT_READY):
                return True
        return False

    async def _watch_releases(self, namespace: str, only: str) -> None:
        fields = f"metadata.name={only}" if only else ""
        async for type_, obj in watch.follow(self._kube, HELM_RELEASE, namespace, fields=fields):
            if type_ == "SYNCED":
                for key, followed in list(self.open.items()):
                    if key.namespace == namespace and followed.release is None:
                        self._end(key, StatusOutcome("gone", "the HelmRelease does not exist"))
            elif type_ == "DELETED":
                self._end(Key.of(obj), StatusOutcome("gone", "the HelmRelease was deleted"))
            elif Key.of(obj) in self.open:
                self._see(HelmRelease.parse(obj))

    def _see(self, release: HelmRelease) -> None:
        followed = self.open[release.key]
        before, followed.release = followed.release, release
        verdict = followed.verdict = self._judge(release)
        if before is None or before.status != release.status:
            followed.heard_at = time.monotonic()
        if verdict and not verdict.patience:
            return self._end(release.key, verdict)
        if verdict:
            followed.failing_since.setdefault(verdict.reason, time.monotonic())
        for condition in release.status.conditions:
            if condition.type not in (conditions.READY, conditions.RECONCILING):
                continue
            # At first sight, only what still goes on is news.
            news = condition not in before.status.conditions if before else verdict is not None
            running = condition.reason == conditions.PROGRESSING
            if running or (news and condition.status == "False"):
                routine = running or condition.reason.endswith("NotReady")
                self._say(Step(release.key, condition.reason, condition.message, not routine))
        return None

    async def _watch_events(self, namespace: str, only: str) -> None:
        fields = f"involvedObject.kind={HELM_RELEASE.kind}"
        fields += f",involvedObject.name={only}" if only else ""
        live = False
        with contextlib.suppress(errors.Forbidden):  # The conditions alone tell the outcome.
            async for type_, event in watch.follow(self._kube, EVENT, namespace, fields=fields):
                if live and type_ != "DELETED":
                    self._say(_step_of(namespace, event))
                live = live or type_ == "SYNCED"

    def _say(self, step: Step) -> None:
        followed = self.open.get(step.key)
        headline = step.message.partition("\n")[0]
        if followed and headline not in followed.said:
            followed.said.add(headline)
            self._updates.append(step)
            self.news.set()

    def _end(self, key: Key, verdict: StatusOutcome) -> None:
        if self.open.pop(key, None):
            self._ended[key] = verdict.kind
            self._updates.append(ReleaseOutcome(key, verdict.kind, verdict.message, verdict.reason))
            self.news.set()


def _step_of(namespace: str, event: Object) -> Step:
    key = Key(namespace, event["involvedObject"].get("name", ""))
    warning = event.get("type") == "Warning"
    return Step(key, event.get("reason", ""), event.get("message", ""), warning)
