"""Checks releases for drift, and enqueues a release when one of its objects is edited."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import Snapshot
from helmrunner.compare.comparer import Comparer, ComparisonCache
from helmrunner.compare.comparison import ComparisonState
from helmrunner.concurrency.backoff import Backoff
from helmrunner.controller.context import Context
from helmrunner.controller.metrics import instruments
from helmrunner.controller.releases import events
from helmrunner.controller.releases.drift.check import DriftCheck
from helmrunner.controller.releases.drift.report import CORRECTED, DRIFTED, DriftReport
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.releases.live_objects.tracker import Policy, Tracker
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

_AT_ONCE = 16
_TRACKING = Policy(once=True, spacing=0.5, backoff=Backoff(0.25, 300.0))
"""Edits enqueue once, because more would only repeat a reconcile that ends before its drift check.
The spacing limits the reconciles that an ignored field causes by changing all the time. The
first retry is early, because a correction can lose to the status writes that follow an edit."""


@dataclass
class _DriftState:
    """What is kept of one release between its checks."""

    tracker: Tracker
    revision: tuple[int, int]
    """The Helm revision and the generation. A change of either resets `backoff`."""
    cache: ComparisonCache = field(default_factory=dict)
    backoff: DriftBackoff = field(default_factory=DriftBackoff)


class DriftDetector:
    def __init__(
        self, context: Context, enqueue: Callable[[Key], None], values: ValuesLoader
    ) -> None:
        self._context = context
        self._enqueue = enqueue
        self._values = values
        self._states: dict[Key, _DriftState] = {}
        self._requests = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_AT_ONCE))
        """The limit is per cluster, so that one that does not answer delays no other."""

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
        old = conditions.find(release.status.conditions, DRIFTED)
        if release.spec.drift_detection.mode not in ("enabled", "warn"):
            self.forget(release.key)
            return transitions.without(release, DRIFTED) if old else release
        state = self._state(release, snapshot)
        state.tracker.pause()  # The check's own corrections must not enqueue the release.
        name = f"{snapshot.namespace}/{snapshot.name}.v{snapshot.version}"
        try:
            with instruments.phase("drift"):
                if (record := await storage.get(snapshot.version)) is None:
                    raise StorageError("its record is gone")
                report = await self._check(release, cluster, record, state, name)
        except (errors.KubeError, StorageError, InvalidRule, yaml.YAMLError) as error:
            masker = Masker.of(release, self._values.known(release))
            report = DriftReport(name, error=await asyncio.to_thread(masker.message, str(error)))
            if isinstance(error, errors.KubeError):
                _retry_if(state.tracker, failed=True)
        status, reason, message = report.condition()
        # The condition records what has been reported, so a restart repeats no event.
        changed = old is None or old.message != message[: conditions.MAX_MESSAGE_LENGTH]
        send, about = self._context.events.record, events.annotations(snapshot)
        for why, text in report.events(changed=changed):
            send(release, why, text, warning=why != CORRECTED, annotations=about)
        return transitions.marked(release, DRIFTED, status, reason, message)

    def forget(self, key: Key) -> None:
        if state := self._states.pop(key, None):
            state.tracker.close()

    def _state(self, release: HelmRelease, snapshot: Snapshot) -> _DriftState:
        key, revision = release.key, (snapshot.version, release.metadata.generation)
        if (state := self._states.get(key)) is None:
            tracker = Tracker(self._context.watches, _TRACKING, lambda: self._enqueue(key))
            state = self._states[key] = _DriftState(tracker, revision)
        elif state.revision != revision:
            state.revision, state.backoff = revision, DriftBackoff()
        return state

    async def _check(
        self, release: HelmRelease, cluster: Cluster, record: Record, state: _DriftState, name: str
    ) -> DriftReport:
        masker = Masker.of(release, self._values.known(release), records=[record])
        requests = self._requests[cluster.kube.config.server]
        comparer = Comparer(
            cluster, release, server_side=record.server_side, masker=masker, requests=requests
        )
        located = await objects.of_record(cluster, record)
        report, tracker = DriftReport(name), state.tracker
        tracker.watch(cluster.kube.config, {o.id: o.resource for o in located if o.resource})
        tracker.take_changes()  # The check reads every object, changed or not.
        correct = release.spec.drift_detection.mode == "enabled"
        managers = self._context.settings.override_managers
        check = DriftCheck(comparer, report, state.backoff, tracker, managers, correct)
        await check.run(located, state.cache)
        instruments.drift_checked(
            detected=len(report.detected),
            corrected=len(report.corrected),
            uncorrected=sum(found.differs for found in report.final) if correct else 0,
        )
        included = [found for found in report.final if found.state is not ComparisonState.EXCLUDED]
        existing = [found for found in report.final if found.resource_version]
        tracker.mark_seen({found.id: found.resource_version for found in included + existing})
        _retry_if(tracker, failed=check.failed)
        return report


def _retry_if(tracker: Tracker, *, failed: bool) -> None:
    tracker.note_result(failed=failed)
    if failed:
        tracker.enqueue_after(tracker.retry_delay)
