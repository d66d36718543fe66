"""Which chart a preview of a follower shows: that of its next upgrade, or else the waiting one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.chart import content as chart_content
from helmrunner.preview import next_source
from helmrunner.preview.next_source import NextSource
from helmrunner.preview.rollout import passed_chart
from helmrunner.release import (
    annotations,
    conditions,
    digests,
    history,
    holds,
    record,
    requests,
    state,
)
from helmrunner.release.chart import from_folder
from helmrunner.release.record import Record
from helmrunner.release.requests import DesiredChange
from helmrunner.release.rollout import choice
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.choice import Passed
from helmrunner.release.state import Desired
from helmrunner.release.values import Values
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import Lookup


class Shown(NamedTuple):
    origin: NextSource
    chart: Chart
    warning: str = ""
    waits: bool = False
    """Whether only a sync releases it, since the leaders are not known to have passed it."""


@dataclass(frozen=True)
class Follower:
    artifacts: Artifacts
    lookup: Lookup
    release: HelmRelease
    """As it is written."""
    open_chart: Callable[[NextSource], Awaitable[Chart]]

    async def shown(
        self, origin: NextSource, own: Chart, values: Values, records: Sequence[Record]
    ) -> Shown:
        """`own` is the chart that the source has, and `records` are those of a `RenderPlan`."""
        newest = Shown(origin, own)
        release, known = self.release, Passed.of(self.release)
        running = choice.current(release, ChartId.of(records[0]) if records else None)
        chart, passed = await self._identify(newest), known.charts if known else ()
        digest = await asyncio.to_thread(digests.values_digest_for, release, values.data)
        change = DesiredChange(release, chart.version, digest, origin.contents)
        if choice.is_overridden(change) or any(map(chart.has_content_of, passed)):
            return newest
        in_range = await passed_chart.range_of(self.artifacts, origin.source)
        found = await passed_chart.find(release, chart, running, passed, in_range, self._fetch)
        leaders = f"its leaders ({release.metadata.annotations[annotations.FOLLOWS]})"
        shown, warnings = newest, []
        if (other := found.chart) and not _is_released(release, other.chart, digest):
            shown = other
            warnings.append(
                f"{leaders} have not passed {chart.label}, so this is {other.chart.version}"
            )
        elif found.waits and not requests.waiting_change(release):
            warnings.append(
                f"{chart.label} is released only once {leaders} have passed it, or by a sync"
            )
        if in_range and not known and not choice.is_no_move(release, chart, running):
            instead = "the controller takes the newest version of the range that they have passed"
            warnings.append(f"what {leaders} have passed is not known here, and {instead}")
        return shown._replace(warning="; ".join(warnings), waits=shown is newest and found.waits)

    async def _fetch(self, revision: str, _: ChartId) -> tuple[Shown, ChartId]:
        try:
            origin = await next_source.find(self.artifacts, self.lookup, self.release, revision)
            found = Shown(origin, await self.open_chart(origin))
            return found, await self._identify(found)
        except (SourceError, ChartError) as error:
            raise passed_chart.Unavailable(str(error)) from None

    async def _identify(self, found: Shown) -> ChartId:
        chart, source = found.chart, found.origin.source
        if annotations.folder(self.release) is not None:
            content = from_folder.digest_in(chart.version)
        else:
            content = await asyncio.to_thread(chart_content.digest, chart.path)
        content = passed_chart.comparable(source, content)
        return passed_chart.identify(source, chart.name, chart.version, content)


def _is_released(release: HelmRelease, chart: Chart, values_digest: str) -> bool:
    """Whether the status says that this chart and these values need no upgrade."""
    status, latest = release.status, history.latest(release.status.history)
    if latest is None or latest.status != record.DEPLOYED:
        return False
    synced = conditions.find(status.conditions, holds.SYNCED)
    is_seen = status.last_attempted_config_digest == values_digest
    # Preserved values are stored merged with earlier ones, so only the controller's word tells.
    if (
        release.spec.upgrade.preserve_values
        and is_seen
        and synced
        and synced.reason == requests.AWAITING_LEADERS
    ):
        values_digest = latest.config_digest
    return (
        state.difference(release, Desired(chart.name, chart.version, values_digest), latest) is None
    )
