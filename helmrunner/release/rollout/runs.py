"""What a leader has run, and how that went. Its controller keeps this in an annotation.

A follower reads nothing else of a leader. The conditions would not do, since they keep saying
Healthy while no controller runs.
"""

import contextlib
import math
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from pydantic import Field

from helmrunner.api.base import Model
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import Snapshot
from helmrunner.release import annotations, conditions, history, record, remediation, state
from helmrunner.release.conditions import HEALTHY
from helmrunner.release.health.levels import HealthStatus
from helmrunner.release.requests import Annotation
from helmrunner.release.rollout import verification
from helmrunner.release.rollout.charts import ChartId

RUNS = "rollout.helmrunner.io/runs"
KEPT = 30

# The causes are fixed words, because a follower in another namespace quotes them.
UPGRADE_FAILED, TEST_FAILED = "the release failed", "a test failed"
TURNED_DEGRADED, ROLLED_BACK = "it turned Degraded after the upgrade", "it was rolled back"


class Run(Model):
    chart: ChartId
    healthy_since: Annotated[str, Field(pattern=r"^(2.*Z)?$")] = ""
    """Set while the release runs the chart, Ready and Healthy."""
    seconds: float | None = None
    """The longest time without a break that a health check has confirmed. None if there is none."""
    degraded: bool = False
    """Whether the release is Degraded with the chart, or was when it left it."""
    failed: str = ""
    """The cause, until the release has been Ready and Healthy for its `verify-for`."""
    verified: bool = False
    """Whether it has been so at some time. A failed upgrade that keeps the chart is then the
    fault of the values."""

    def has_passed(self, soak: float) -> bool:
        has_lasted = self.seconds is not None and self.seconds >= soak
        return has_lasted and not (self.failed or self.degraded)

    def passes_at(self, soak: float) -> datetime | None:
        """When it has soaked for that long, if nothing breaks."""
        if not self.healthy_since or soak == math.inf:
            return None
        # A condition's time is rounded down to the second.
        seconds = soak + 1 if soak else 0
        return datetime.fromisoformat(self.healthy_since) + timedelta(seconds=seconds)


class Runs(Annotation):
    release: str
    """Whose they are, so that a copy of the HelmRelease under another name has passed nothing."""
    chart: str = ""
    """The name of the release's chart. A selector leaves out the releases of other charts."""
    runs: tuple[Run, ...] = ()
    """The chart of the newest revision, followed by the earlier ones."""

    @classmethod
    def of(cls, key: Key, annotations: Mapping[str, str]) -> Self | None:
        """None if the annotation is missing, unreadable or another release's."""
        with contextlib.suppress(KeyError, ValueError):
            found = cls.read(annotations[RUNS])
            for each in found.runs:
                each.passes_at(0)
            return found if found.release == str(key) else None
        return None

    def find(self, chart: ChartId) -> Run | None:
        """The run of that very chart, or else the failure to release its version."""
        exact = (each for each in self.runs if each.chart.has_content_of(chart))
        unread = (e for e in self.runs if not e.chart.content and e.chart.is_version_of(chart))
        return next(exact, None) or next(unread, None)

    def next_check(self, release: HelmRelease, soaks: Collection[float]) -> datetime | None:
        """When the next of the followers' soak times ends, or else a failure."""
        if not self.runs:
            return None
        current = self.runs[0]
        if current.failed:
            return current.passes_at(_verify_for(release))
        ends = (current.passes_at(soak) for soak in soaks if not current.has_passed(soak))
        return min(filter(None, ends), default=None)


def updated(
    known: Runs | None,
    release: HelmRelease,
    running: ChartId | None,
    soaks: Collection[float],
    *,
    checked_at: datetime | None,
    healthy_until: datetime | None = None,
) -> Runs:
    """Adds what the status says. It changes only if a follower could notice the difference.

    `running` is the newest revision's chart. `checked_at` is when its objects were last read, and
    only time up to then counts. `healthy_until` is when an action ended the recorded run.
    """
    runs, latest = list(known.runs if known else ()), history.latest(release.status.history)
    if runs and healthy_until:
        runs[0] = _with_time(runs[0], healthy_until)
    if running and latest:
        runs = _with_first(runs, running, latest)
        runs[0] = _as_now(runs[0], release, latest, soaks, checked_at)
    elif runs:
        runs[0] = runs[0].replace(healthy_since="")
    if latest and (failure := _failed_attempt(release, latest)):
        runs = _with_failure(runs, *failure)
    template = release.spec.chart
    in_spec = template.spec.chart.rstrip("/").rpartition("/")[2] if template else ""
    name = latest.chart_name if latest else in_spec
    return Runs(release=str(release.key), chart=name, runs=tuple(runs[:KEPT]))


def healthy_since(release: HelmRelease) -> str:
    """Since when the newest revision is Ready and Healthy. Empty if it is not."""
    latest = history.latest(release.status.history)
    found = [conditions.find(release.status.conditions, e) for e in (conditions.READY, HEALTHY)]
    times = [each.last_transition_time for each in found if each and each.status == "True"]
    deployed = latest is not None and latest.status == record.DEPLOYED
    good = deployed and len(times) == len(found) and not verification.has_failed(release)
    return max(times) if good else ""


def _with_first(runs: list[Run], running: ChartId, latest: Snapshot) -> list[Run]:
    same = next((each for each in runs if each.chart.is_probably(running)), Run(chart=running))
    others = [each for each in runs if each is not same]
    if runs and runs[0] is not same:
        left = others[0].replace(healthy_since="")
        if latest.action == "rollback" or running.is_older_than(left.chart):
            left = left.replace(failed=left.failed or ROLLED_BACK, seconds=None, verified=False)
        others[0] = left
    return [same.replace(chart=running), *others]


def _as_now(
    run: Run,
    release: HelmRelease,
    latest: Snapshot,
    soaks: Collection[float],
    checked_at: datetime | None,
) -> Run:
    healthy = conditions.find(release.status.conditions, HEALTHY)
    if healthy and (healthy.status == "True" or healthy.reason == HealthStatus.DEGRADED):
        run = run.replace(degraded=healthy.status != "True")
    run = run.replace(healthy_since=healthy_since(release))
    if why := _why_failed(release, latest):
        return run if run.verified else run.replace(failed=run.failed or why, seconds=None)
    # A reinstall opens no verification, so a failure ends by the time alone.
    if (
        checked_at
        and (cleared_at := run.passes_at(_verify_for(release)))
        and cleared_at <= checked_at
    ):
        run = run.replace(failed="")
    if run.healthy_since and not (run.failed or verification.is_open(release)):
        run = run.replace(verified=True)
    later = _with_time(run, checked_at) if checked_at else run
    return later if any(later.has_passed(e) != run.has_passed(e) for e in soaks) else run


def _with_time(run: Run, until: datetime) -> Run:
    if run.failed or not run.healthy_since:
        return run
    seconds = (until.astimezone(UTC) - datetime.fromisoformat(run.healthy_since)).total_seconds()
    return run.replace(seconds=max(round(seconds - 1, 3), run.seconds or 0))


def _why_failed(release: HelmRelease, latest: Snapshot) -> str:
    released = conditions.find(release.status.conditions, conditions.RELEASED)
    reason = released.reason if released and released.status == "False" else ""
    if verification.has_failed(release) or reason == verification.FAILED:
        failed = verification.has_failed(release) or latest.status == record.FAILED
        return TURNED_DEGRADED if failed else ""
    if latest.status == record.FAILED:
        return "" if reason in state.UNFINISHED_REASONS else UPGRADE_FAILED
    counts = release.spec.test.enable and not remediation.ignores_tests(release)
    return TEST_FAILED if counts and history.has_failed_test(latest) else ""


def _verify_for(release: HelmRelease) -> float:
    with contextlib.suppress(ValueError):
        return annotations.verify_for(release.metadata.annotations)
    return math.inf


def _failed_attempt(release: HelmRelease, latest: Snapshot) -> tuple[ChartId, str] | None:
    """A chart whose upgrade has failed, and that was rolled back or never stored."""
    status = release.status
    is_current = status.last_attempted_generation == release.metadata.generation
    if (
        not (is_current and status.failures)
        or status.last_attempted_revision == latest.chart_version
    ):
        return None
    chart = ChartId(name=latest.chart_name, version=status.last_attempted_revision)
    released = conditions.find(status.conditions, conditions.RELEASED)
    test = conditions.find(status.conditions, conditions.TEST_SUCCESS)
    if released and released.status == "False":
        why = TURNED_DEGRADED if released.reason == verification.FAILED else UPGRADE_FAILED
        return None if released.reason in state.UNFINISHED_REASONS else (chart, why)
    return (chart, TEST_FAILED) if test and test.status == "False" else None


def _with_failure(runs: list[Run], chart: ChartId, why: str) -> list[Run]:
    if not any(each.chart.version == chart.version for each in runs):
        runs = [*runs[:1], Run(chart=chart), *runs[1:]]
    return [
        each.replace(failed=why, seconds=None, verified=False)
        if each.chart.version == chart.version
        else each
        for each in runs
    ]
