"""Compares a release's objects with the cluster once, and corrects those that differ."""

import contextlib
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from helmrunner.api.resources import Resource
from helmrunner.compare import correction
from helmrunner.compare.comparer import Comparer, ComparisonCache
from helmrunner.compare.comparison import Comparison, ComparisonState, FieldChange
from helmrunner.controller.releases.drift.report import DriftReport, places
from helmrunner.controller.releases.live_objects.tracker import Tracker
from helmrunner.formats import durations
from helmrunner.helm.objects import Located
from helmrunner.kube import errors
from helmrunner.kube.retry import retry_on_conflict
from helmrunner.release.drift.backoff import DriftBackoff, FieldBackoff

_ATTEMPTS = 3
_WHOLE_OBJECT = FieldChange(())


@dataclass
class DriftCheck:
    comparer: Comparer
    report: DriftReport
    backoff: DriftBackoff
    tracker: Tracker
    override_managers: Collection[str]
    correct: bool
    failed: bool = False
    """Whether something went wrong that is worth trying again before the interval."""

    async def run(self, objects: Sequence[Located], cache: ComparisonCache) -> None:
        compared = await self.comparer.compare_all(objects, cache=cache)
        # Corrections run one by one in Helm's order, so a namespace precedes what is in it.
        for located, found in zip(objects, compared, strict=True):
            if located.resource and self._is_overridden(found):
                found = await self._override(located, located.resource)
            if found.differs:
                self.report.detected.append(found)
                if self.correct and located.resource:
                    found = await self._correct(located, located.resource, found)
            if located.resource and correction.must_share_labels(located, found):
                kube, labels = self.comparer.kube, self.comparer.release.origin_labels
                with contextlib.suppress(errors.KubeError):  # The next check tries again.
                    found = await correction.share_labels(kube, located.resource, found, labels)
            self.failed |= found.state is ComparisonState.UNKNOWN and (
                found.transient or not located.resource
            )
            self.report.final.append(found)

    def _is_overridden(self, found: Comparison) -> bool:
        return found.state is not ComparisonState.EXCLUDED and any(
            correction.is_overridden(name, self.override_managers) for name in found.managers
        )

    async def _override(self, located: Located, resource: Resource) -> Comparison:
        found = await self.comparer.compare(located)
        if found.live is None or not self._is_overridden(found):
            return found
        try:
            await correction.take_over(
                self.comparer.kube, resource, found.live, self.override_managers
            )
        except errors.KubeError as error:
            cause = f"cannot take over its fields: {await self.comparer.explain(error, found)}"
            transient = error.transient or isinstance(error, errors.Conflict)
            return replace(found, state=ComparisonState.UNKNOWN, cause=cause, transient=transient)
        after = await self.comparer.compare(located)
        # The fields are ours now, but the report should still say who changed them.
        changes = (FieldChange.of(found.live, change.path) for change in after.changes)
        return replace(after, changes=tuple(changes))

    async def _correct(self, located: Located, resource: Resource, found: Comparison) -> Comparison:
        """Returns the comparison as it is after the correction."""
        is_fresh = found.predicted is not None  # A cached comparison lacks what a write needs.

        async def attempt() -> Comparison:
            nonlocal found, is_fresh
            if not is_fresh:
                found = await self.comparer.compare(located)
            is_fresh = False
            return await self._write(located, resource, found)

        try:
            return await retry_on_conflict(attempt, attempts=_ATTEMPTS)
        except errors.KubeError as error:
            self.failed = True
            cause = await self.comparer.explain(error, found)
            self.report.uncorrected.append(f"{found.id}: {cause}")
            return found

    async def _write(self, located: Located, resource: Resource, found: Comparison) -> Comparison:
        if not found.differs:
            return found
        now, kube = time.monotonic(), self.comparer.kube
        changes = found.changes or (_WHOLE_OBJECT,)
        paused = {c: p for c in changes if (p := self.backoff.paused((found.id, c.path), now))}
        if due := [change for change in changes if change not in paused]:
            if found.state is ComparisonState.MISSING:
                # Unlike an apply, a create cannot take over an object that has appeared meanwhile.
                written = await kube.create(resource, self.comparer.new_object(located))
                self.report.corrected.append(f"{found.id} created")
            else:
                written = await correction.correct(kube, resource, found, due)
                self.report.corrected.append(f"{found.id} restored at {places(due)}")
            for change in due:
                self.backoff.corrected((found.id, change.path), now)
            found = Comparison(
                found.id,
                ComparisonState.CHANGED if paused else ComparisonState.UNCHANGED,
                changes=tuple(paused),
                resource_version=written["metadata"].get("resourceVersion", ""),
            )
        for change, backoff in paused.items():
            self.tracker.enqueue_after(backoff.resumes_at - time.monotonic())
            self.report.uncorrected.append(f"{found.id}: {_backing_off(change, backoff)}")
        return found


def _backing_off(change: FieldChange, backoff: FieldBackoff) -> str:
    who = " and ".join(change.managers) or "something"
    action = f"changing {change.pointer}" if change.path else "deleting it"
    return (
        f"{who} keeps {action}; backing off for {durations.format(backoff.pause)}. "
        "If that is intended, add a rule to spec.driftDetection.ignore"
    )
