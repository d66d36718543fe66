"""Guesses the key that a value should be set under, from the names of keys. It blocks."""

import difflib
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from helmrunner.preview.findings.values.chart_values import ChartValues
from helmrunner.release.values import paths
from helmrunner.release.values.paths import ValuePath

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_GENERIC = {"enabled", "enable", "create", "name", "type", "port", "value", "key", "path", "host"}
_GENERIC |= {"annotations", "labels"}
_OTHER_MEANING = {"existing", "extra"}
_MAX_KEY_LENGTH = 80
_MAX_SEARCHES = 500


class Suggestions:
    """Among the keys of `chart`. With `old`, among those that are new in it."""

    def __init__(self, chart: ChartValues, old: ChartValues | None = None) -> None:
        self._chart = chart
        self._old = old
        self._children = _children_of(chart.known)
        self._old_children = _children_of(old.known if old else ())
        self.candidates = sorted(chart.known - old.known if old else chart.known, key=_shortest)
        self._words = functools.cache(_words)
        self._searches = 0
        self._maps: dict[ValuePath, list[ValuePath]] = {}
        self._found: dict[ValuePath, ValuePath | None] = {}

    def for_misspelt(self, path: ValuePath) -> ValuePath | None:
        """The path with its keys corrected, or else moved to where the chart has such a key."""
        self._searches += 1
        if self._searches > _MAX_SEARCHES:
            return None
        if (corrected := self._corrected(path)) and corrected != path:
            return corrected
        for prefix in reversed(list(paths.prefixes(path))):
            if not self._chart.is_unread(prefix):
                break
            moved = self._by_name(prefix)
            if moved and self._chart.reads.use(whole := (*moved, *path[len(prefix) :])):
                return whole
        return None

    def for_moved(self, path: ValuePath, printed_alike: Collection[ValuePath]) -> ValuePath | None:
        """`printed_alike` are the new keys that end up where the value did."""
        assert self._old is not None
        own = [prefix for prefix in paths.prefixes(path) if prefix in self._old.known] or [path]
        key, rest = own[-1], path[len(own[-1]) :]
        gone = [prefix for prefix in own if prefix not in self._chart.known]
        moved = next(filter(None, (self._with_map(prefix, key) for prefix in gone)), None)
        if not moved and key in gone:
            maps = [(*new, *key[len(old) :]) for old in gone for new in self._maps.get(old, ())]
            moved = next(filter(None, map(self._by_name, [*maps[:1], key])), None)
        guess = (*moved, *rest) if moved else None
        # All keys of a free-form map are printed alike, so there the name says more.
        if printed_alike and guess not in printed_alike and not (guess and _has_own_keys(rest)):
            best = max(printed_alike, key=lambda each: self._likeness(path, each))
            if len(printed_alike) == 1 or self._likeness(path, best) >= 0.5:
                return best
        return guess

    def _corrected(self, path: ValuePath) -> ValuePath | None:
        """The path with the nearest spelling in place of each key that the chart lacks."""
        fixed: ValuePath = ()
        for key in path:
            if self._chart.is_unread((*fixed, key)) or not self._chart.reads.use((*fixed, key)):
                close = _closest(
                    key, {*self._children[fixed], *self._chart.reads.keys_below(fixed)} - {key}
                )
                default = paths.get(self._chart.defaults, (*fixed, close or ""))
                if close is None or (len(fixed) + 1 < len(path) and isinstance(default, str | int)):
                    return None
                key = close
            fixed = (*fixed, key)
        return fixed

    def _with_map(self, gone: ValuePath, path: ValuePath) -> ValuePath | None:
        """The path within a new map that has most of the keys of one that is gone."""
        keys = self._old_children[gone]
        if len(keys - _GENERIC) < 2:
            return None
        if gone not in self._maps:
            scores = {
                each: len(keys & other) / len(keys | other) + self._likeness(gone, each)
                for each in self.candidates
                if (other := self._children.get(each)) and len(keys & other) >= len(keys) / 2
            }
            alike = (each for each, score in scores.items() if score >= 0.9)
            self._maps[gone] = sorted(alike, key=lambda each: -scores[each])
        moved = (self._corrected((*each, *path[len(gone) :])) for each in self._maps[gone])
        return next((each for each in moved if each in self._chart.known), None)

    def _by_name(self, path: ValuePath) -> ValuePath | None:
        if path not in self._found and len(self._found) < _MAX_SEARCHES:
            alike = [
                each for each in self.candidates if each != path and self._is_alike(path, each)
            ]
            if (
                not alike
                and self._old
                and path[-1] not in _GENERIC
                and len(words := self._words(path)) > 2
            ):
                # A deprecated key gives way to one that was there already.
                last = self._words(path[-1:])
                known = (each for each in self._chart.known if words <= self._words(each))
                alike = sorted((e for e in known if last <= self._words(e[-1:])), key=_shortest)
            alike.sort(key=lambda each: -self._likeness(path, each))
            best = {self._likeness(path, each) for each in alike[:2]}
            is_tie = len(alike) > 1 and len(best) == 1 and self._old is None
            self._found[path] = alike[0] if alike and not is_tie else None
        return self._found.get(path)

    def _is_alike(self, path: ValuePath, other: ValuePath) -> bool:
        last, other_last = self._words(path[-1:]), self._words(other[-1:])
        if last.isdisjoint(self._words(other)) and path[:-1] != other[:-1]:
            return False
        is_nested = self._words(path) <= self._words(other) or self._words(other) <= self._words(
            path
        )
        if other[0] not in (path[0], "global") and path[:1] in self._chart.known and not is_nested:
            return False  # It belongs to another component.
        if last == other_last:
            if path[-1] not in _GENERIC:
                return is_nested or self._likeness(path, other) >= 0.5 or self._is_only(other)
            # `a.b.enabled` is another switch than `a.enabled`, for as long as `a` remains.
            is_below = other[: len(path) - 1] == path[:-1]
            return is_nested and not is_below and self._likeness(path, other) >= 0.8
        if self._old is None:
            return self._words(path) == self._words(other)
        if (other_last - last) & _OTHER_MEANING or (
            self._children.get(other) and not self._old_children.get(path)
        ):
            return False
        if path[:-1] == other[:-1]:
            is_part = last <= other_last or other_last <= last
            return is_part or _closest(path[-1], [other[-1]]) is not None
        is_shared = last & self._words(other) and other_last & self._words(path)
        return bool(is_shared) and self._likeness(path, other) >= 0.65

    def _likeness(self, one: ValuePath, other: ValuePath) -> float:
        """From 0 to 1: the share of their words that both paths have."""
        first, second = self._words(one), self._words(other)
        return 2 * len(first & second) / (len(first) + len(second) or 1)

    def _is_only(self, path: ValuePath) -> bool:
        return self._last_keys[path[-1]] == 1

    @functools.cached_property
    def _last_keys(self) -> dict[str | int, int]:
        counts = defaultdict[str | int, int](int)
        for each in self._chart.known:
            counts[each[-1]] += 1
        return counts


def _children_of(known: Iterable[ValuePath]) -> defaultdict[ValuePath, set[str | int]]:
    children = defaultdict[ValuePath, set[str | int]](set)
    for path in known:
        children[path[:-1]].add(path[-1])
    return children


def _has_own_keys(rest: ValuePath) -> bool:
    return any(isinstance(key, str) for key in rest)


def _shortest(path: ValuePath) -> tuple[int, str]:
    return len(path), str(path)


def _closest(key: str | int, others: Iterable[str | int]) -> str | None:
    folded = {str(each)[:_MAX_KEY_LENGTH].casefold(): str(each) for each in sorted(others, key=str)}
    close = difflib.get_close_matches(str(key)[:_MAX_KEY_LENGTH].casefold(), folded, 1, 0.7)
    # `dnsConfig` is another thing than `config`, and no spelling of it.
    is_qualified = close and close[0][3:].endswith(str(key).casefold())
    return folded[close[0]] if close and not is_qualified else None


def _words(path: ValuePath) -> frozenset[str]:
    keys = (key[:_MAX_KEY_LENGTH] for key in path if isinstance(key, str))
    return frozenset(word.lower().removesuffix("s") for key in keys for word in _WORD.findall(key))
