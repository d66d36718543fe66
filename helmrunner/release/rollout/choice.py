"""Which charts a follower with a version range may take, while its source's newest must wait."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Self

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.formats.semver import Version, parsed
from helmrunner.release import annotations, history, record, remediation, requests
from helmrunner.release.requests import Annotation, DesiredChange
from helmrunner.release.rollout.charts import ChartId

PASSED = "rollout.helmrunner.io/passed"
_KEPT = 10

InRange = Callable[[ChartId], list[str]]
"""The versions or tags by which a source may have a chart, as far as its range allows them."""


class Passed(Annotation):
    """What a follower's leaders have passed. With it, a preview needs no rights on the leaders."""

    follows: str
    soak: str = ""
    charts: tuple[ChartId, ...] = ()

    @classmethod
    def for_release(cls, release: HelmRelease, charts: Sequence[ChartId] = ()) -> Self:
        given = release.metadata.annotations
        follows, soak = given[annotations.FOLLOWS], given.get(annotations.SOAK, "")
        return cls(follows=follows, soak=soak, charts=tuple(charts[:_KEPT]))

    @classmethod
    def of(cls, release: HelmRelease) -> Self | None:
        """None unless the controller has written it for the leaders and the soak as they are."""
        with contextlib.suppress(KeyError, ValueError):
            found = cls.read(release.metadata.annotations[PASSED])
            return found if found.replace(charts=()) == cls.for_release(release) else None
        return None


def current(release: HelmRelease, stored: ChartId | None) -> ChartId | None:
    """The chart of the newest record. After an uninstall, the history says what to reinstall."""
    latest = history.latest(release.status.history)
    if stored or latest is None:
        return stored
    return ChartId(name=latest.chart_name, version=latest.chart_version)


def is_no_move(release: HelmRelease, chart: ChartId, running: ChartId | None) -> bool:
    """Whether releasing the chart is a change of values, or the way back from a failed upgrade."""
    if running and chart.is_probably(running):
        return True
    good = _before_failure(release)
    return good is not None and (good.chart_name, good.chart_version) == (chart.name, chart.version)


def is_first_install(release: HelmRelease, running: ChartId | None) -> bool:
    """It still is one after attempts that all failed."""
    status, latest = release.status, history.latest(release.status.history)
    if running is None or latest is None:
        return running is None
    if latest.status == record.DEPLOYED or _before_failure(release):
        return False
    return (
        len(status.history) == latest.version or status.last_attempted_release_action == "install"
    )


def is_overridden(change: DesiredChange) -> bool:
    """Whether a sync has approved the change, and is still under way or being retried."""
    status = change.release.status
    is_retried = bool(status.failures) and status.last_attempted_revision == change.chart_version
    return change.is_approved and (is_retried or bool(requests.open_request_of(change.release)))


def candidates(
    newest: ChartId, running: ChartId | None, passed: Sequence[ChartId], in_range: InRange
) -> list[ChartId]:
    """The charts to try in place of `newest`, the best first.

    A follower goes below its running chart only if the range ends below it. That chart comes last
    if the range allows it, so that a change of values is released with it.
    """

    def rank(chart: ChartId) -> Version | None:
        return next((parsed(each.replace("_", "+")) for each in in_range(chart)), None)

    if (ceiling := rank(newest)) is None:
        return []
    floor = running and rank(running)
    if running and not floor and (own := parsed(running.tag) or parsed(running.version)):
        floor = own if own < ceiling else None
    others = (each for each in passed if not (running and each.is_probably(running)))
    ranked = [(found, each) for each in (*others, running) if each and (found := rank(each))]
    allowed = [each for each in ranked if each[0] < ceiling and not (floor and each[0] < floor)]
    return [chart for _, chart in sorted(allowed, key=lambda each: each[0], reverse=True)]


def _before_failure(release: HelmRelease) -> Snapshot | None:
    """The last good revision, if the newest is not deployed."""
    known, latest = release.status.history, history.latest(release.status.history)
    if latest is None or latest.status == record.DEPLOYED:
        return None
    return history.rollback_target(known, ignore_tests=remediation.ignores_tests(release))
