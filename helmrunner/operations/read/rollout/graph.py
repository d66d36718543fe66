"""Who follows whom among the releases that a reader may see, and the stages that this gives."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from helmrunner.api.resources import Key
from helmrunner.operations.read.rollout.participant import Participant
from helmrunner.release import annotations, dependencies
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.leaders import Members, Wait


@dataclass(frozen=True)
class Visible:
    participants: Collection[Participant]
    namespaces: Collection[str] | None = None
    """Those that were read. None means all."""
    no_cross_namespace: bool = False

    def covers(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces


class Graph:
    def __init__(self, visible: Visible) -> None:
        self.visible = visible
        self.releases = {each.key: each for each in visible.participants}
        self.members = Members(
            (each.member for each in visible.participants),
            no_cross_namespace=visible.no_cross_namespace,
        )
        self.leaders: dict[Key, tuple[Key, ...]] = {}
        """Of each follower. A named leader may be missing, hidden or of another chart."""
        self.followers: dict[Key, list[Key]] = defaultdict(list)
        self.charts: dict[Key, str] = {}
        """The chart in whose rollout each leader and follower is shown."""
        self._in_cycle: set[Key] = set()
        self._waits: dict[object, list[Wait]] = {}
        for key, each in sorted(self.releases.items()):
            if annotations.FOLLOWS in each.member.given:
                self.leaders[key] = tuple(self.members.leaders_of(key, each.chart))
                self.charts[key] = each.chart or self._chart_among(self.leaders[key])
        for key, leaders in self.leaders.items():
            chart = self.charts[key]
            for leader in filter(self.releases.__contains__, leaders):
                if self.charts.get(leader, self.releases[leader].chart or chart) == chart:
                    self.charts[leader] = chart
                    self.followers[leader].append(key)

    def shown_leaders(self, key: Key) -> list[Key]:
        chart = self.charts[key]
        return [each for each in self.leaders.get(key, ()) if self.charts.get(each) == chart]

    def connected(self, starts: Iterable[Key]) -> set[Key]:
        """The releases, and all that a chain of leaders and followers joins to them."""
        found: set[Key] = set()
        for start in starts:
            if start not in found:
                found |= {start, *dependencies.explore(start, self._neighbours)}
        return found

    def stages(self, keys: Collection[Key]) -> Iterator[list[Key]]:
        """Each release comes after all of its leaders. Those of a cycle share a stage.

        The first stage has no follower, and may be empty.
        """
        yield sorted(key for key in keys if key not in self.leaders)
        left = {key for key in keys if key in self.leaders}
        while left:
            stage = {key for key in left if left.isdisjoint(self.shown_leaders(key))}
            if not stage:
                stage = {key for key in left if key in self._explore(key, left)}
                self._in_cycle |= stage
            yield sorted(stage)
            left -= stage

    def is_partial(self, key: Key) -> bool:
        """Whether the follower's selector may match releases that were not read."""
        follows = self.releases[key].member.follows
        is_bounded = self.visible.namespaces is None or self.visible.no_cross_namespace
        return bool(follows and follows.selector) and not is_bounded

    def waits(self, key: Key, chart: ChartId) -> list[Wait]:
        """What the controller finds, less what only seems so because a leader is hidden.

        Call it after `stages`. The followers of a wave share one answer, unless they form a cycle.
        """
        member, leaders = self.releases[key].member, self.leaders.get(key)
        if not leaders and (leaders is None or self.is_partial(key)):
            return []
        own = key if key in self._in_cycle or not leaders else None
        question = (own, leaders, member.given.get(annotations.SOAK), chart.label, chart.content)
        if question not in self._waits:
            found = self.members.waits(key, chart)
            self._waits[question] = [
                each for each in found if not each.leader or self.visible.covers(each.leader[0])
            ]
        return self._waits[question]

    def _chart_among(self, keys: Iterable[Key]) -> str:
        charts = (self.releases[key].chart for key in keys if key in self.releases)
        return next(filter(None, charts), "")

    def _neighbours(self, key: Key) -> list[Key]:
        return [*self.shown_leaders(key), *self.followers.get(key, ())]

    def _explore(self, key: Key, among: set[Key]) -> Collection[Key]:
        return dependencies.explore(key, lambda e: among.intersection(self.shown_leaders(e)))
