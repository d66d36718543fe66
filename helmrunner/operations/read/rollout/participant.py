"""What a rollout needs of one HelmRelease. The server keeps this for every release."""

import contextlib
import functools
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Self

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.operations import outcomes
from helmrunner.operations.read.listing import Summary
from helmrunner.release import annotations, conditions, history, holds, record, requests
from helmrunner.release.rollout import choice, verification
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.leaders import Member

_SOAK_END = re.compile(r"it soaks on \S+ until (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")


class Pending(NamedTuple):
    """A change that the controller reports as waiting."""

    reason: str
    version: str
    message: str
    until: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Participant:
    member: Member
    summary: Summary
    chart: str
    is_deployed: bool
    """Whether the newest revision is, which has the summary's version."""
    attempted: str
    """The chart version that the controller last tried to release."""
    failure: str
    """Why the last action failed. After a remediation, Ready describes the rollback instead."""
    is_rolled_back: bool
    verified_at: str
    """The end of an open verification."""
    hold: str
    """What Synced says of a hold."""
    pending: Pending | None
    has_range: bool
    """Whether it is a follower that may take an older version than its source's newest."""

    @classmethod
    def of(cls, release: HelmRelease, summary: Summary) -> Self | None:
        """None for a release that is being deleted, which the controller counts as gone."""
        if release.metadata.deletion_timestamp:
            return None
        end = verification.ends_at(release)
        in_spec = summary.wanted_chart if release.spec.chart else ""
        remediated = outcomes.current_condition(release, conditions.REMEDIATED, "True")
        types = conditions.RELEASED, conditions.TEST_SUCCESS
        failures = (outcomes.current_condition(release, each, "False") for each in types)
        latest, blocked = (
            history.latest(release.status.history),
            outcomes.blocking_condition(release),
        )
        return cls(
            member=Member.of(release.metadata),
            summary=summary,
            chart=summary.chart or in_spec,
            is_deployed=bool(latest and latest.status == record.DEPLOYED),
            attempted=release.status.last_attempted_revision,
            failure=next((each.message for each in failures if each and remediated), ""),
            is_rolled_back=bool(remediated and remediated.reason.startswith("Rollback")),
            verified_at=conditions.moment(end) if end else "",
            hold=blocked.message if blocked and blocked.reason == requests.HELD else "",
            pending=_pending(release),
            has_range=choice.PASSED in release.metadata.annotations,
        )

    @property
    def key(self) -> Key:
        return self.member.key

    @property
    def running(self) -> ChartId:
        """With its content, if the release is a leader."""
        chart, runs = chart_id(self.chart, self.summary.version), self.member.runs
        if not (runs and runs.runs):
            return chart
        recorded = runs.runs[0].chart
        return recorded if recorded.label == chart.label else chart

    @property
    def follows(self) -> str:
        """As it is written, even if it is invalid."""
        return self.member.given.get(annotations.FOLLOWS, "").strip()


@functools.lru_cache(maxsize=1024)
def chart_id(name: str, version: str) -> ChartId:
    """The releases of a rollout share a few of these."""
    return ChartId(name=name, version=version)


def _pending(release: HelmRelease) -> Pending | None:
    synced = conditions.find(release.status.conditions, holds.SYNCED)
    if synced is None or not requests.waiting_change(release):
        return None
    reason, message, until = synced.reason, synced.message, ""
    if reason == requests.AWAITING_LEADERS and (found := holds.read_leaders(message)):
        version, why = found
        end = _SOAK_END.match(why)
        return Pending(reason, version, why, end[1] if end else "")
    with contextlib.suppress(ValueError):  # The controller reports a bad annotation.
        if reason == requests.OUTSIDE_WINDOW and (window := annotations.window(release)):
            now = datetime.now(UTC)
            until = conditions.moment(now if window.is_open(now) else window.next_opening(now))
    return Pending(reason, release.status.last_attempted_revision, message, until)
