"""Who follows whom among the releases that a reader may see, and the stages that this gives."""

import functools
from collections import Counter, defaultdict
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


@dataclass(frozen=True, eq=False)
class Leaders:
    """The followers of a wave share one, so that two large waves do not cost their product."""

    shown: list[Participant]
    absent: list[Key]
    """Those that are named, and are missing or hidden."""
    is_empty: bool
    followers: list[Participant]

    @functools.cached_property
    def keys(self) -> set[Key]:
        return {each.key for each in self.shown}

    @functools.cached_property
    def running(self) -> list[ChartId]:
        return _distinct(each.running for each in self.shown)

    @functools.cached_property
    def distinct_followers(self) -> list[Participant]:
        """One for each soak, running version and waiting version."""
        return list({_demand(each): each for each in self.followers}.values())


class Graph:
    def __init__(self, visible: Visible) -> None:
        self.visible = visible
        self.releases = {each.key: each for each in visible.participants}
        self.members = Members(
            (each.member for each in visible.participants),
            no_cross_namespace=visible.no_cross_namespace,
        )
        self.leaders: dict[Key, Leaders] = {}
        """By follower."""
        self.charts: dict[Key, str] = {}
        """The chart in whose rollout each leader and follower is shown."""
        self.in_cycle: set[Key] = set()
        """Filled by `stages`."""
        self._leads: dict[Key, list[Leaders]] = defaultdict(list)
        self._waits: dict[object, list[Wait]] = {}
        self._selected: dict[object, tuple[Key, ...]] = {}
        self._own_waves = Counter(map(self._wave_of, filter(_selects_itself, visible.participants)))
        waves: dict[tuple[str, tuple[Key, ...]], list[Participant]] = defaultdict(list)
        for key, each in sorted(self.releases.items()):
            if annotations.FOLLOWS in each.member.given:
                keys = self._leaders_of(each)
                self.charts[key] = each.chart or self._chart_among(keys)
                waves[self.charts[key], keys].append(each)
        for (chart, keys), followers in waves.items():
            self._add(chart, keys, followers)

    def distinct_followers(self, key: Key) -> list[Participant]:
        return [each for wave in self._leads.get(key, ()) for each in wave.distinct_followers]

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
            stage = {key for key in left if left.isdisjoint(self.leaders[key].keys)}
            if not stage:
                stage = self._without_tails(left)
                self.in_cycle |= stage
            yield sorted(stage)
            left -= stage

    def is_partial(self, key: Key) -> bool:
        """Whether the follower's selector may match releases that were not read."""
        follows = self.releases[key].member.follows
        is_bounded = self.visible.namespaces is None or self.visible.no_cross_namespace
        return bool(follows and follows.selector) and not is_bounded

    def waits(self, key: Key, chart: ChartId) -> list[Wait]:
        """What the controller finds, less what only seems so because a leader is hidden.

        Call it after `stages`. The followers of a wave share one answer.
        """
        release, leaders = self.releases[key], self.leaders[key]
        if leaders.is_empty and self.is_partial(key):
            return []
        asker: object = key if leaders.is_empty else leaders
        if key in self.in_cycle:
            # A cycle's message starts at the asker, but one is enough for a whole wave.
            follows = release.member.follows
            asker = (release.follows, key.namespace) if follows and follows.selector else key
        question = asker, release.member.given.get(annotations.SOAK), chart.label, chart.content
        if question not in self._waits:
            found = self.members.waits(key, chart)
            self._waits[question] = [
                e for e in found if not e.leader or self.visible.covers(e.leader.namespace)
            ]
        return self._waits[question]

    def _leaders_of(self, follower: Participant) -> tuple[Key, ...]:
        """A selector gives the same to all of its followers that it does not match.

        Several that it does match are in a cycle anyway, so each counts as its own leader too.
        """
        follows, key, is_own = follower.member.follows, follower.key, _selects_itself(follower)
        wave = self._wave_of(follower)
        if not (follows and follows.selector) or (is_own and self._own_waves[wave] == 1):
            return tuple(self.members.leaders_of(key, follower.chart))
        if (wave, is_own) not in self._selected:
            found = self.members.leaders_of(key, follower.chart)
            self._selected[wave, is_own] = tuple(sorted([*found, *[key] * is_own]))
        return self._selected[wave, is_own]

    def _wave_of(self, follower: Participant) -> object:
        scope = follower.key.namespace if self.visible.no_cross_namespace else ""
        return follower.follows, scope, follower.chart

    def _add(self, chart: str, keys: Collection[Key], followers: list[Participant]) -> None:
        """A named leader of another chart is left to its follower's message."""
        present = (self.releases[key] for key in keys if key in self.releases)
        shown = [
            each for each in present if self.charts.get(each.key, each.chart or chart) == chart
        ]
        absent = [key for key in keys if key not in self.releases]
        leaders = Leaders(shown, absent, not keys, followers)
        for each in followers:
            self.leaders[each.key] = leaders
        for each in shown:
            self.charts[each.key] = chart
            self._leads[each.key].append(leaders)

    def _chart_among(self, keys: Iterable[Key]) -> str:
        charts = (self.releases[key].chart for key in keys if key in self.releases)
        return next(filter(None, charts), "")

    def _neighbours(self, key: Key) -> list[Key]:
        """Enough to connect them all: a wave's first follower stands for the others."""
        found = [wave.followers[0].key for wave in self._leads.get(key, ())]
        if (own := self.leaders.get(key)) and own.shown:
            first = own.followers[0].key
            found += [*own.keys, *(e.key for e in own.followers)] if key == first else [first]
        return found

    def _without_tails(self, keys: set[Key]) -> set[Key]:
        """Leaves out the releases that only follow a cycle."""
        while (leading := keys & set().union(*(self.leaders[e].keys for e in keys))) != keys:
            keys = leading
        return set(keys)


def _selects_itself(release: Participant) -> bool:
    follows = release.member.follows
    return bool(follows and follows.selector and follows.selector.matches(release.member.labels))


def _distinct(charts: Iterable[ChartId]) -> list[ChartId]:
    return list({(each.label, each.content): each for each in charts}.values())


def _demand(follower: Participant) -> object:
    waiting = follower.pending and follower.pending.version
    return follower.member.given.get(annotations.SOAK), follower.summary.version, waiting
