"""Who follows whom, and whether a follower's leaders have passed a chart."""

import contextlib
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self, get_args

from helmrunner.api.meta import ObjectMeta
from helmrunner.api.resources import Key
from helmrunner.formats import durations
from helmrunner.release import annotations, conditions, dependencies
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.rollout.follows import Follows
from helmrunner.release.rollout.runs import RUNS, Runs

WaitKind = Literal["failed", "misconfigured", "not run", "unhealthy", "soaking"]
"""From the most serious to the least."""

_READ = (annotations.FOLLOWS, annotations.SOAK, annotations.VERIFY_FOR, RUNS)


@dataclass(frozen=True)
class Member:
    """The metadata of a HelmRelease that matters to a rollout. A bad annotation counts as none."""

    key: Key
    labels: dict[str, str]
    given: dict[str, str]

    @classmethod
    def of(cls, metadata: ObjectMeta) -> Self:
        given = {name: metadata.annotations[name] for name in _READ if name in metadata.annotations}
        return cls(Key(metadata.namespace, metadata.name), metadata.labels, given)

    @functools.cached_property
    def follows(self) -> Follows | None:
        with contextlib.suppress(ValueError):
            return annotations.follows(self.given)
        return None

    @functools.cached_property
    def runs(self) -> Runs | None:
        return Runs.of(self.key, self.given)

    @property
    def settings(self) -> object:
        """All that users set."""
        return self.labels, {name: text for name, text in self.given.items() if name != RUNS}

    @property
    def failures(self) -> list[ChartId]:
        return [each.chart for each in self.runs.runs if each.failed] if self.runs else []

    def soak_on(self, leader: "Member") -> float:
        """By default the leader's verification. It is endless if the annotation cannot be read."""
        with contextlib.suppress(ValueError):
            soak = annotations.soak(self.given)
            return annotations.verify_for(leader.given) if soak is None else soak
        return math.inf


@dataclass(frozen=True)
class Wait:
    """Why a follower may not take a chart yet."""

    kind: WaitKind
    message: str
    leader: Key | None = None
    until: datetime | None = None


class Members:
    """All HelmReleases that may lead or follow, of any shard."""

    def __init__(self, members: Iterable[Member] = (), *, no_cross_namespace: bool = False) -> None:
        self._restricted = no_cross_namespace
        self._members: dict[Key, Member] = {}
        self._by_name: dict[Key, set[Key]] = defaultdict(set)
        self._waves: dict[tuple[str, str], _Wave] = {}
        """By a selector's text and the namespace that it is limited to."""
        for member in members:
            self.put(member)

    def get(self, key: Key) -> Member | None:
        return self._members.get(key)

    def put(self, member: Member) -> None:
        self.remove(member.key)
        self._members[member.key] = member
        for wave in self._waves.values():
            wave.offer(member)
        if (follows := member.follows) is None:
            return
        for key in self._named(member):
            self._by_name[key].add(member.key)
        if follows.selector:
            scope = self._scope(member, follows)
            if scope not in self._waves:
                self._waves[scope] = _Wave(follows, scope[1], self._members.values())
            self._waves[scope].followers.add(member.key)

    def remove(self, key: Key) -> None:
        if (member := self._members.pop(key, None)) is None:
            return
        for named in self._named(member):
            self._by_name[named].discard(key)
            if not self._by_name[named]:
                del self._by_name[named]
        for scope, wave in list(self._waves.items()):
            wave.leaders.discard(key)
            wave.followers.discard(key)
            if not wave.followers:
                del self._waves[scope]

    def followers_of(self, key: Key) -> set[Key]:
        """The releases that name or select it, whatever their charts."""
        selecting = (wave.followers for wave in self._waves.values() if key in wave.leaders)
        return self._by_name.get(key, set()).union(*selecting) - {key}

    def behind(self, key: Key) -> set[Key]:
        """Its followers, their followers, and so on."""
        return set(dependencies.explore(key, self.followers_of))

    def leaders_of(self, key: Key, chart: str = "") -> list[Key]:
        """A named leader may not exist. A selector skips the follower and other charts."""
        if (member := self.get(key)) is None or member.follows is None:
            return []
        if member.follows.selector is None:
            return self._named(member)
        selected = self._waves[self._scope(member, member.follows)].leaders - {key}
        return sorted(each for each in selected if self._may_run(each, chart))

    def soaks_on(self, key: Key) -> set[float]:
        """The times for which its followers want it to run a chart."""
        if (leader := self.get(key)) is None:
            return set()
        return {self._members[each].soak_on(leader) for each in self.followers_of(key)} - {math.inf}

    def waits(self, key: Key, chart: ChartId) -> list[Wait]:
        """Why the follower may not take the chart, with the most serious cause first."""
        return sorted(self._waits(key, chart.name)(chart), key=_seriousness)

    def passed(self, key: Key, name: str, *, or_under_way: bool = False) -> list[ChartId]:
        """The charts of that name that all of the follower's leaders have passed."""
        first = next(filter(None, map(self.get, self.leaders_of(key, name))), None)
        charts = [each.chart for each in first.runs.runs] if first and first.runs else []
        waits, harmless = self._waits(key, name), ("unhealthy", "soaking") if or_under_way else ()
        return [e for e in charts if e.name == name and all(w.kind in harmless for w in waits(e))]

    def _waits(self, key: Key, name: str) -> Callable[[ChartId], Iterator[Wait]]:
        follower, leaders = self._members[key], self.leaders_of(key, name)
        reached = dependencies.explore(key, self._once_per_wave(key, name))
        earlier = sorted(reached.keys() - set(leaders))
        problem = ""
        if follower.follows and not leaders:
            where = f" in namespace {key.namespace}" if self._restricted else ""
            problem = f"no other HelmRelease of that chart{where} matches '{follower.follows.text}'"
        elif cycle := dependencies.cycle_in(key, reached):
            problem = f"the releases follow each other in a cycle: {' -> '.join(map(str, cycle))}"

        def waits(chart: ChartId) -> Iterator[Wait]:
            if problem:
                yield Wait("misconfigured", problem)
                return
            yield from filter(None, (self._wait_for(each, follower, chart) for each in leaders))
            # A late failure in an earlier wave stops the chart too, wherever it has got to.
            failures = (self._failure_on(each, chart) for each in earlier)
            yield from itertools.islice(filter(None, failures), 1)

        return waits

    def _once_per_wave(self, start: Key, name: str) -> dependencies.RefersTo:
        """Gives each wave only once, or two waves would cost the product of their sizes."""
        given: set[tuple[str, str]] = set()

        def leaders_of(key: Key) -> list[Key]:
            member = self.get(key)
            if key != start and member and member.follows and member.follows.selector:
                if (scope := self._scope(member, member.follows)) in given:
                    return []
                given.add(scope)
            return self.leaders_of(key, name)

        return leaders_of

    def _failure_on(self, key: Key, chart: ChartId) -> Wait | None:
        member = self.get(key)
        run = member.runs.find(chart) if member and member.runs else None
        return (
            Wait("failed", f"it failed on {key}: {run.failed}", key) if run and run.failed else None
        )

    def _wait_for(self, key: Key, follower: Member, chart: ChartId) -> Wait | None:
        if (leader := self.get(key)) is None:
            return Wait("misconfigured", f"its leader {key} was not found", key)
        if leader.runs is None:
            return Wait("not run", f"no controller has reported yet what {key} runs", key)
        if (run := leader.runs.find(chart)) is None:
            return _not_run(key, leader.runs, chart)
        soak = follower.soak_on(leader)
        if failure := self._failure_on(key, chart):
            return failure
        if run.degraded:
            return Wait("failed", f"it turned Degraded on {key}", key)
        if not run.chart.content:
            advice = "force an upgrade there to record them"
            return Wait("not run", f"the files that {key} ran are not known; {advice}", key)
        if soak == math.inf:
            return Wait("misconfigured", f"the time to soak on {key} is not a duration", key)
        if run.has_passed(soak):
            return None
        if end := run.passes_at(soak):
            message = f"it soaks on {key} until {conditions.moment(end)}"
            return Wait("soaking", message, key, end)
        length = f" for {durations.format(soak)}" if soak else ""
        if run is leader.runs.runs[0]:
            return Wait("unhealthy", f"{key} has yet to be Ready and Healthy with it{length}", key)
        return Wait("not run", f"{key} moved on before it was Ready and Healthy{length}", key)

    def _named(self, member: Member) -> list[Key]:
        own = member.key.namespace
        keys = member.follows.keys(own) if member.follows else []
        return [each for each in keys if not self._restricted or each.namespace == own]

    def _scope(self, member: Member, follows: Follows) -> tuple[str, str]:
        return follows.text, member.key.namespace if self._restricted else ""

    def _may_run(self, key: Key, chart: str) -> bool:
        runs = self._members[key].runs
        return not (chart and runs and runs.chart) or runs.chart == chart


class _Wave:
    """The releases that one selector matches, and those that follow them."""

    def __init__(self, follows: Follows, namespace: str, members: Iterable[Member]) -> None:
        assert follows.selector is not None
        self._selector = follows.selector
        self._namespace = namespace
        self.leaders: set[Key] = set()
        self.followers: set[Key] = set()
        for member in members:
            self.offer(member)

    def offer(self, member: Member) -> None:
        if self._namespace in ("", member.key.namespace) and self._selector.matches(member.labels):
            self.leaders.add(member.key)


def _not_run(key: Key, runs: Runs, chart: ChartId) -> Wait:
    if runs.chart not in ("", chart.name):
        return Wait("misconfigured", f"its leader {key} runs another chart, {runs.chart}", key)
    if any(each.chart.is_version_of(chart) for each in runs.runs):
        return Wait("not run", f"{key} ran other files under that version", key)
    return Wait("not run", f"{key} has not run it", key)


def _seriousness(wait: Wait) -> tuple[int, float]:
    return get_args(WaitKind).index(wait.kind), -wait.until.timestamp() if wait.until else 0
