"""Records in a leader's annotation what its health checks have found."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.controller.context import Context
from helmrunner.controller.releases.rollout.watch import MemberWatch
from helmrunner.controller.runtime import status
from helmrunner.release import requests
from helmrunner.release.rollout import runs
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.runs import RUNS, Runs

ContentOf = Callable[[HelmRelease], Awaitable[str]]
"""The content of a newest revision whose record has no label for it. Empty if it is unknown."""


class RunRecorder:
    """It writes nothing on a release that has never had a follower."""

    def __init__(self, context: Context, watch: MemberWatch, content_of: ContentOf) -> None:
        self._context = context
        self.watch = watch
        self._content_of = content_of
        self._healthy_until: dict[Key, datetime] = {}

    def is_leader(self, release: HelmRelease) -> bool:
        is_recorded = RUNS in release.metadata.annotations
        return is_recorded or bool(self.watch.members.followers_of(release.key))

    def next_check(self, release: HelmRelease) -> datetime | None:
        """When a soak ends, which only a check of all objects can confirm."""
        known = Runs.of(release.key, release.metadata.annotations)
        soaks = self.watch.members.soaks_on(release.key)
        return known.next_check(release, soaks) if known and self.watch.is_complete else None

    def note_action(self, release: HelmRelease) -> None:
        """Call it with the release as it was before an action, if it was being watched."""
        known = Runs.of(release.key, release.metadata.annotations)
        since = runs.healthy_since(release)
        if since and known and known.runs and known.runs[0].healthy_since == since:
            self._healthy_until[release.key] = datetime.now(UTC)

    def forget(self, key: Key) -> None:
        self._healthy_until.pop(key, None)

    async def record(
        self, release: HelmRelease, running: ChartId | None, checked_at: datetime | None
    ) -> None:
        """`release` has the conditions of the check. If they have changed, another is due."""
        if not (self.watch.is_complete and self.is_leader(release)):
            return
        key, known = release.key, Runs.of(release.key, release.metadata.annotations)
        if running and not running.content:
            current = known.runs[0].chart if known and known.runs else running
            content = current.content if current.is_probably(running) else ""
            running = running.replace(content=content or await self._content_of(release))
        soaks, until = self.watch.members.soaks_on(key), self._healthy_until.get(key)
        new = runs.updated(
            known, release, running, soaks, checked_at=checked_at, healthy_until=until
        )

        def change(now: HelmRelease) -> Object:
            if new == known or runs.healthy_since(now) != runs.healthy_since(release):
                return {}
            return {"metadata": {"annotations": {RUNS: new.text()}}}

        kube, store = self._context.kube, self._context.store(HelmRelease)
        written = await status.patch_guarded(kube, store, release, change, manager=requests.MANAGER)
        if (
            Runs.of(key, written.metadata.annotations) == new
            and self._healthy_until.get(key) == until
        ):
            self.forget(key)
