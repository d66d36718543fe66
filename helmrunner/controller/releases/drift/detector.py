"""Noticing, reporting and correcting drift."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import Snapshot
from helmrunner.compare.comparer import Comparer, ComparisonCache
from helmrunner.compare.comparison import ComparisonState
from helmrunner.controller.context import Context
from helmrunner.controller.metrics import instruments
from helmrunner.controller.releases import events
from helmrunner.controller.releases.drift.check import DriftCheck
from helmrunner.controller.releases.drift.report import DRIFTED, DriftReport
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.releases.live_objects.watch import ObjectWatch
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import StorageError
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.release import conditions, transitions
from helmrunner.release.drift.backoff import DriftBackoff
from helmrunner.release.drift.ignore import InvalidRule
from helmrunner.release.record import Record

_REQUESTS_PER_CLUSTER = 16
_WAKE_SPACING = 0.5
"""An ignored field may change all the time, and each change would start a pass."""
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 300.0
"""An edit sets off a short burst of status writes, to which a correction can lose every try."""


@dataclass
class _Tracked:
    revision: tuple[int, int]
    """Helm's version and the object's generation. Either one changing ends all backoff."""
    memory: ComparisonCache = field(default_factory=dict)
    backoff: DriftBackoff = field(default_factory=DriftBackoff)
    retry_delay: float = _FIRST_RETRY
    woken_at: float = -_WAKE_SPACING
    timer: asyncio.TimerHandle | None = None


class DriftDetector:
    def __init__(
        self, context: Context, wake: Callable[[Key], None], values: ValuesLoader | None = None
    ) -> None:
        self._values = values
        self._context = context
        self._wake = wake
        self._watch = ObjectWatch(self._changed)
        self._tracked: dict[Key, _Tracked] = {}
        self._requests: dict[str, asyncio.Semaphore] = {}
        context.exit_stack.push_async_callback(self._close)

    async def correct(
        self, release: HelmRelease, cluster: Cluster, storage: Storage, snapshot: Snapshot
    ) -> HelmRelease:
        """Corrects drift for a sync, whatever `driftDetection.mode` and the backoff say."""
        spec = release.spec
        enabled = spec.replace(drift_detection=spec.drift_detection.replace(mode="enabled"))
        self.forget(release.key)
        checked = await self.check(release.replace(spec=enabled), cluster, storage, snapshot)
        return checked.replace(spec=spec)

    async def check(
        self, release: HelmRelease, cluster: Cluster, storage: Storage, snapshot: Snapshot
    ) -> HelmRelease:
        """Returns the release with its `Drifted` condition, which also reports errors.

        Call it in each reconcile of a deployed release, while holding the release's mutex.
        """
        if release.spec.drift_detection.mode not in ("enabled", "warn"):
            self.forget(release.key)
            drifted = conditions.find(release.status.conditions, DRIFTED)
            return transitions.without(release, DRIFTED) if drifted else release
        self._quieten(release.key)
        revision = snapshot.version, release.metadata.generation
        tracked = self._tracked.setdefault(release.key, _Tracked(revision))
        if tracked.revision != revision:
            tracked.revision, tracked.backoff = revision, DriftBackoff()
        try:
            with instruments.phase("drift"):
                return await self._check(release, cluster, storage, snapshot, tracked)
        except (errors.KubeError, StorageError, InvalidRule, yaml.YAMLError) as error:
            cause = await asyncio.to_thread(self._masker(release).message, str(error))
            if isinstance(error, errors.KubeError):
                self._retry(release.key, tracked)
            return self._publish(release, DriftReport(_name(snapshot), error=cause), snapshot)

    def _publish(
        self, release: HelmRelease, report: DriftReport, snapshot: Snapshot
    ) -> HelmRelease:
        status, reason, message = report.condition()
        # The condition records what has been reported, so a restart repeats no event.
        old = conditions.find(release.status.conditions, DRIFTED)
        changed = old is None or old.message != message[: conditions.MAX_MESSAGE_LENGTH]
        for event in report.events(changed=changed):
            self._context.events.record(
                release,
                event.reason,
                event.message,
                warning=event.warning,
                annotations=events.annotations(snapshot),
            )
        return transitions.marked(release, DRIFTED, status, reason, message)

    def _masker(self, release: HelmRelease, *records: Record) -> Masker:
        values = self._values.known(release) if self._values else None
        return Masker.of(release, values, records=records)

    def _quieten(self, key: Key) -> None:
        """No waking until the check that is beginning has ended."""
        self._watch.disarm(key)
        if (tracked := self._tracked.get(key)) and tracked.timer:
            tracked.timer.cancel()
            tracked.timer = None

    def forget(self, key: Key) -> None:
        self._quieten(key)
        self._watch.forget(key)
        self._tracked.pop(key, None)

    async def _check(
        self,
        release: HelmRelease,
        cluster: Cluster,
        storage: Storage,
        snapshot: Snapshot,
        tracked: _Tracked,
    ) -> HelmRelease:
        record = await storage.get(snapshot.version)
        if record is None:
            raise StorageError("its record is gone")
        # Per cluster, so that one that does not answer holds up no other.
        requests = self._requests.setdefault(
            cluster.kube.config.server, asyncio.Semaphore(_REQUESTS_PER_CLUSTER)
        )
        comparer = Comparer(
            cluster,
            release,
            server_side=record.server_side,
            masker=self._masker(release, record),
            requests=requests,
        )
        located = await objects.of_record(cluster, record)
        report = DriftReport(_name(snapshot))
        check = DriftCheck(
            comparer,
            report,
            memory=tracked.memory,
            backoff=tracked.backoff,
            override_managers=self._context.settings.override_managers,
        )
        self._watch.begin(release.key, cluster, located)
        correcting = release.spec.drift_detection.mode == "enabled"
        await check.run(located, correct=correcting)
        instruments.drift_checked(
            detected=len(report.detected),
            corrected=len(report.corrected),
            uncorrected=sum(found.differs for found in report.final) if correcting else 0,
        )

        seen = {
            found.id: found.resource_version
            for found in report.final
            if found.resource_version or found.state is not ComparisonState.EXCLUDED
        }
        self._watch.arm(release.key, seen)
        for paused_field in check.pauses:
            self._wake_at(release.key, paused_field.resumes_at)
        if check.failed:
            self._retry(release.key, tracked)
        else:
            tracked.retry_delay = _FIRST_RETRY
        return self._publish(release, report, snapshot)

    def _changed(self, key: Key) -> None:
        if tracked := self._tracked.get(key):
            self._wake_at(key, tracked.woken_at + _WAKE_SPACING)

    def _retry(self, key: Key, tracked: _Tracked) -> None:
        self._wake_at(key, time.monotonic() + tracked.retry_delay)
        tracked.retry_delay = min(tracked.retry_delay * 2, _LONGEST_RETRY)

    def _wake_at(self, key: Key, when: float) -> None:
        """The earliest time wins."""
        tracked, loop = self._tracked.get(key), asyncio.get_running_loop()
        deadline = loop.time() + max(0.0, when - time.monotonic())
        if tracked is None or (tracked.timer and tracked.timer.when() <= deadline):
            return
        if tracked.timer:
            tracked.timer.cancel()
        tracked.timer = loop.call_at(deadline, self._ring, key, tracked)

    def _ring(self, key: Key, tracked: _Tracked) -> None:
        tracked.timer, tracked.woken_at = None, time.monotonic()
        self._wake(key)

    async def _close(self) -> None:
        for key in list(self._tracked):
            self.forget(key)
        await self._watch.close()


def _name(snapshot: Snapshot) -> str:
    return f"{snapshot.namespace}/{snapshot.name}.v{snapshot.version}"
