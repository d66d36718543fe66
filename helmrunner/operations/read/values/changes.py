"""How the effective values of two versions differ. It blocks."""

from collections.abc import Callable, Iterator
from typing import Any

from helmrunner.operations.read.values import ValueChange, explain
from helmrunner.operations.read.values.explain import Entry
from helmrunner.operations.read.values.versions import Version
from helmrunner.release.values import paths
from helmrunner.release.values.paths import ABSENT, ValuePath

Entries = dict[ValuePath, Entry]


def between(before: Version, after: Version, old: Entries, new: Entries) -> Iterator[ValueChange]:
    parents = {above for path in (*old, *new) for above in paths.prefixes(path[:-1])}
    is_same = paths.is_same if before.stored and after.stored else paths.is_stored_as
    for path in old.keys() | new.keys():
        pair = old.get(path), new.get(path)
        present = [each for each in pair if each]
        if not _differ(*pair, is_same) or all(
            e.shown.copy_of and not e.shown.is_set for e in present
        ):
            continue
        if all(each.raw is None and not each.shown.is_set for each in present):
            continue  # Helm keeps a subchart's null defaults only once one of its values is set.
        if path in parents and all(each.raw == {} and not each.shown.hidden for each in present):
            continue  # The keys that the map gained or lost are the change.
        was, now = (each.shown if each else None for each in pair)
        if pair[0] and pair[1]:
            was, now = explain.marked(pair[0], pair[1])
        defaults = (paths.get(each.chart.defaults, path) for each in (before, after))
        by_release = any(each.shown.is_set for each in present) or paths.is_same(*defaults)
        yield ValueChange(present[-1].shown.path, "release" if by_release else "chart", was, now)


def _differ(old: Entry | None, new: Entry | None, is_same: Callable[[Any, Any], bool]) -> bool:
    # Leaving a secret out because it equals the default would give it away.
    set_and_hidden = [bool(each and each.shown.is_set and each.shown.hidden) for each in (old, new)]
    if any(set_and_hidden) and not all(each and each.shown.is_set for each in (old, new)):
        return True
    return not is_same(old.raw if old else ABSENT, new.raw if new else ABSENT)
