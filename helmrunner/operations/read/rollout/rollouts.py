"""Sorts the leaders and followers into one rollout for each chart."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector
from helmrunner.operations.read.rollout import progress
from helmrunner.operations.read.rollout.graph import Graph, Visible
from helmrunner.operations.read.rollout.participant import Participant, chart_id
from helmrunner.operations.read.rollout.report import (
    MOVING,
    STOPPING,
    Group,
    Progress,
    Rollout,
    Stage,
    State,
)
from helmrunner.release import annotations
from helmrunner.release.rollout.charts import ChartId

_NAME_OR_NUMBER = re.compile(r"`[^`]*`|(?<!\S)\S*[-/\d]\S*|(?<=change )\w+")
_URGENCY = ("Stopped", "Progressing", "Waiting", "Complete")


@dataclass(frozen=True)
class Wanted:
    """Chooses releases. Their leaders and followers are shown too, in any namespace."""

    namespace: str = ""
    labels: Selector = field(default_factory=Selector)
    name: str = ""
    """That of a release or of a chart."""


def of(visible: Visible, wanted: Wanted) -> list[Rollout]:
    """Those that are stopped come first."""
    if not any(annotations.FOLLOWS in each.member.given for each in visible.participants):
        return []
    graph = Graph(visible)
    chosen = [
        key
        for key, chart in graph.charts.items()
        if wanted.namespace in ("", key.namespace)
        and wanted.name in ("", key.name, chart)
        and wanted.labels.matches(graph.releases[key].member.labels)
    ]
    by_chart = defaultdict(list)
    for key in graph.connected(chosen):
        by_chart[graph.charts[key]].append(key)
    first = {str(key) for key in chosen}
    found = [_rollout(graph, chart, keys, first) for chart, keys in by_chart.items()]
    return sorted(found, key=lambda each: (_URGENCY.index(each.state), each.chart))


def _rollout(graph: Graph, chart: str, keys: Collection[Key], first: Collection[str]) -> Rollout:
    followers, layers = (key for key in keys if key in graph.leaders), list(graph.stages(keys))
    absent = {each for key in followers for each in progress.absent_leaders(graph, key)}
    found = {key: progress.of(graph, key) for layer in layers for key in layer}
    stages: list[Stage] = []
    for index, members in enumerate(layers):
        shown = [*(found[key] for key in members), *(() if index else absent)]
        shown.sort(key=lambda each: (each.name not in first, each.name))
        follows = tuple(sorted({graph.releases[key].follows for key in members} - {""}))
        if shown:
            stages.append(Stage(number=len(stages) + 1, follows=follows, groups=_groups(shown)))
    newest = _newest(
        chart, (text for each in found.values() for text in (each.wanted, each.version))
    )
    reached = {each.name for key, each in found.items() if _runs(graph.releases[key], each, newest)}
    state, stage = _state(stages, reached)
    partial = sorted({graph.releases[key].follows for key in keys if graph.is_partial(key)})
    return Rollout(
        chart=chart,
        version=newest.version,
        state=state,
        stage=stage,
        reached=len(reached),
        total=len(keys),
        stages=tuple(stages),
        notes=tuple(f"'{e}' may also match releases that are not visible to you" for e in partial),
    )


def _groups(shown: Sequence[Progress]) -> tuple[Group, ...]:
    alike, names = defaultdict(list), {each.name.partition("/")[2] for each in shown}
    for each in shown:
        shape = _shape(each.message, names)
        alike[each.state, each.version, each.wanted, each.health, shape].append(each)
    groups = map(_group, alike.values())
    return tuple(sorted(groups, key=lambda each: get_args(State).index(each.state)))


def _shape(message: str, names: Collection[str]) -> tuple[str, ...]:
    """The words of a message, without names, ids and times."""
    words = _NAME_OR_NUMBER.sub("", message).split()
    return tuple(word for word in words if word.strip(":;,.") not in names)


def _group(releases: Sequence[Progress]) -> Group:
    # The release with the most time left comes first, since the group shows its time.
    releases = sorted(releases, key=lambda each: each.until, reverse=True)
    first = releases[0]
    is_shared = all(each.message == first.message for each in releases)
    return Group(
        state=first.state,
        version=first.version,
        wanted=first.wanted,
        health=first.health,
        message=first.message if is_shared else f"{first.name}: {first.message}",
        until=first.until,
        releases=tuple(releases),
    )


def _newest(chart: str, versions: Iterable[str]) -> ChartId:
    newest = ChartId(name=chart, version="")
    for each in (newest.replace(version=version) for version in dict.fromkeys(versions) if version):
        if not newest.version or newest.is_older_than(each):
            newest = each
    return newest


def _runs(release: Participant, shown: Progress, chart: ChartId) -> bool:
    """It has not got there while other files of the same version wait."""
    is_next = chart.is_version_of(chart_id(chart.name, shown.wanted))
    return release.is_deployed and chart.is_version_of(release.running) and not is_next


def _state(
    stages: Sequence[Stage], reached: Collection[str]
) -> tuple[Literal["Stopped", "Progressing", "Waiting", "Complete"], int | None]:
    def first_with(states: Collection[State], *, unless_reached: bool = False) -> int | None:
        for stage in stages:
            for group in stage.groups:
                is_done = unless_reached and all(each.name in reached for each in group.releases)
                if group.state in states and not is_done:
                    return stage.number
        return None

    if stage := first_with(STOPPING):
        return "Stopped", stage
    if stage := first_with(MOVING):
        return "Progressing", stage
    waiting = first_with(("AwaitingApproval", "OutsideWindow", "Waiting", "Behind"))
    paused = first_with(("Held", "Suspended"), unless_reached=True)
    stage = min(filter(None, (waiting, paused)), default=None)
    return "Waiting" if stage else "Complete", stage
