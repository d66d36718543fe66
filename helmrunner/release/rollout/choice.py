"""Which charts a follower with a version range may take, while its source's newest must wait."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Self

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.formats.semver import Version
from helmrunner.release import annotations, history, record, remediation
from helmrunner.release.requests import Annotation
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


def needs_no_leader(release: HelmRelease, chart: ChartId, running: ChartId | None) -> bool:
    """Whether releasing the chart is a first install, a change of values or a way back."""
    known, latest = release.status.history, history.latest(release.status.history)
    if running is None or chart.is_probably(running):
        return True
    if latest is None or latest.status == record.DEPLOYED:
        return False
    if good := history.rollback_target(known, ignore_tests=remediation.ignores_tests(release)):
        return (good.chart_name, good.chart_version) == (chart.name, chart.version)
    return len(known) == latest.version or release.status.last_attempted_release_action == "install"


def candidates(
    newest: ChartId, running: ChartId | None, passed: Sequence[ChartId], in_range: InRange
) -> list[ChartId]:
    """The charts to try in place of `newest`, the best first.

    A follower never goes below a running chart that its range allows. That chart comes last, so
    that a change of values is released with it.
    """

    def rank(chart: ChartId | None) -> Version | None:
        revisions = in_range(chart) if chart else []
        return Version.parse(revisions[0].replace("_", "+")) if revisions else None

    ceiling, floor = rank(newest), rank(running)
    others = (each for each in passed if not (running and each.is_probably(running)))
    ranked = [(found, each) for each in (*others, running) if each and (found := rank(each))]
    allowed = [e for e in ranked if ceiling and e[0] < ceiling and not (floor and e[0] < floor)]
    return [chart for _, chart in sorted(allowed, key=lambda each: each[0], reverse=True)]
