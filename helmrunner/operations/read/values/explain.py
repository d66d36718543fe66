"""Finds the origin of each effective value, and decides whether it may be shown. It blocks.

A stored value is shown only if it is known to be no Secret's: because today's inline values or a
ConfigMap have the same, or because the record's label says so.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from helmrunner.masking import objects
from helmrunner.masking.masker import MASK
from helmrunner.masking.values import ValueMasker
from helmrunner.operations.read import secret_values
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.read.values import (
    HIDDEN,
    EffectiveValue,
    Hidden,
    Overridden,
    ValueOrigin,
    versions,
)
from helmrunner.operations.read.values.inputs import Input, Inputs, Supply
from helmrunner.operations.read.values.versions import Version
from helmrunner.release.values import paths
from helmrunner.release.values.coalesce import GLOBAL, coalesce, undecided
from helmrunner.release.values.paths import ABSENT, ValuePath
from helmrunner.release.values.secret_paths import SPLIT, SecretPaths

_UNKNOWN = ValueOrigin("Unknown")


class Entry(NamedTuple):
    raw: Any
    """The unmasked value, only for comparing. ABSENT if it is removed."""
    shown: EffectiveValue


@dataclass(frozen=True)
class _Traced:
    """Stands for a value while Helm's rules move it, so that no copy loses its origin."""

    path: ValuePath
    value: Any = field(repr=False)
    is_set: bool


class Explainer:
    def __init__(
        self,
        view: ReleaseView,
        inputs: Inputs,
        shown: Sequence[Version],
        withheld: Collection[tuple[str, str]] = (),
    ) -> None:
        """`withheld` are the objects that the caller may not read, by kind and name."""
        self._view = view
        self._inputs = inputs
        self._withheld = withheld
        self._released = [each.values for each in view.records]
        several = [each.data for each in inputs.all]
        for each in shown:
            several += [
                each.values,
                each.chart.defaults,
                coalesce(each.values, each.chart.defaults),
            ]
        self._masker = ValueMasker(view.masker, several)

    def entries(self, version: Version) -> dict[ValuePath, Entry]:
        own, defaults = (
            _traced(version.values, (), True),
            _traced(version.chart.defaults, (), False),
        )
        effective = coalesce(own, defaults, version.chart.subcharts)
        found = {}
        for path, item in paths.settings_in(effective):
            source = item if isinstance(item, _Traced) else _source_of_empty(version, path, item)
            if source:
                found[path] = Entry(source.value, self._explained(version, path, source))
        for path, value in paths.settings_in(version.values):
            if value is None and paths.get(effective, path) is ABSENT:
                shown = self._explained(version, path, _Traced(path, None, True))
                found[path] = Entry(ABSENT, replace(shown, removed=not shown.hidden))
        for path in undecided(version.values, version.chart):
            shown = self._explained(version, path, _Traced(path, None, False))
            found.setdefault(path, Entry(None, replace(shown, is_set=False, uncertain=True)))
        return found

    def is_preserved(self, version: Version) -> bool:
        """Whether its defaults are the effective values of the revision before."""
        known = version.secrets.preserved
        return self._view.release.spec.upgrade.preserve_values if known is None else known

    def _explained(self, version: Version, path: ValuePath, source: _Traced) -> EffectiveValue:
        supply, overrides = None, []
        if source.is_set:
            supply, hidden = self._judge(version.secrets, source.path, source.value)
            origin = supply.winner.origin if supply else _UNKNOWN
        else:
            origin, hidden = (
                self._default_origin(version),
                self._why_default_hidden(version, source),
            )
        own = paths.get(version.values, path)
        is_set = own is not ABSENT and (source.is_set or own != {})
        if source.path != path and is_set:
            shadowed, why = self._judge(version.secrets, path, own)
            value = _mask(why) if why or isinstance(own, dict) else self._masker.value(path, own)
            overrides.append(Overridden(shadowed.winner.origin if shadowed else _UNKNOWN, value))
        elif source.path == path and source.is_set:
            overrides = list(self._overridden(version, path, supply))
        return EffectiveValue(
            path=self._spelt(version, path, supply, hidden),
            value=_mask(hidden) if hidden else self._masker.value(source.path, source.value),
            origin=origin,
            is_set=is_set,
            hidden=hidden,
            copy_of=self._spelt(version, source.path, supply, hidden) * (source.path != path),
            edits_list=bool(supply and supply.edits_list),
            overrides=overrides,
        )

    def _judge(
        self, secrets: SecretPaths, path: ValuePath, value: Any
    ) -> tuple[Supply | None, Hidden]:
        """The inputs that give a value today, if any do, and why it must be hidden."""
        today = self._inputs.at(path)
        supply = today if today and paths.is_stored_as(today.value, value) else None
        if today and today.is_secret:
            return supply, "secret"
        if secrets.includes(path) and not (supply and self._inputs.is_complete):
            return None, "secret"
        if supply is None:
            return None, "unproven" if secrets.bits is None else ""
        is_withheld = any(self._is_withheld(each, path, value) for each in supply.parts)
        return supply, "forbidden" if is_withheld else ""

    def _is_withheld(self, given: Input, path: ValuePath, value: Any) -> bool:
        """Anyone who edits a spec can name an object, so it counts only once it is released."""
        is_unreadable = (given.origin.kind, given.origin.name) in self._withheld
        return is_unreadable and not any(paths.has(each, path, value) for each in self._released)

    def _overridden(
        self, version: Version, path: ValuePath, supply: Supply | None
    ) -> Iterator[Overridden]:
        for each in supply.others if supply else ():
            value = paths.get(each.data, path)
            if each.is_secret:
                yield Overridden(each.origin, MASK)
            elif self._is_withheld(each, path, value):
                yield Overridden(each.origin, HIDDEN)
            else:
                yield Overridden(each.origin, self._masker.value(path, value))
        default = paths.get(version.chart.defaults, path)
        if default is not ABSENT and default is not None:
            is_map = default and isinstance(default, dict)
            parts = paths.settings_in(default, path) if is_map else [(path, default)]
            reasons = (self._why_default_hidden(version, _Traced(*each, False)) for each in parts)
            why = next(filter(None, reasons), "")
            value = _mask(why) if why else self._masker.value(path, default)
            yield Overridden(self._default_origin(version), value)

    def _default_origin(self, version: Version) -> ValueOrigin:
        return ValueOrigin("Preserved" if self.is_preserved(version) else "Default")

    def _why_default_hidden(self, version: Version, default: _Traced) -> Hidden:
        """`--reuse-values` stores the earlier values as defaults, secrets included."""
        secrets, value = version.secrets, default.value
        if secrets.preserved is False:
            return ""
        for path in _with_globals(default.path):
            if secrets.includes(path):
                return "secret"
            if any(paths.is_same(value, each) for each in self._hidden_earlier.get(path, ())):
                return "unproven"
            own = paths.get(version.values, path)
            if secrets.bits is None and own is not ABSENT and self._judge(secrets, path, own)[1]:
                return "unproven"
        if not (secrets.covers_defaults or self._is_public(version, default)):
            return "unproven"
        # `import-values` copies defaults to other paths.
        is_copy = isinstance(value, str) and value in self._hidden_texts
        return "unproven" if is_copy and self.is_preserved(version) else ""

    def _is_public(self, version: Version, default: _Traced) -> bool:
        """Whether a chart, the inline values or a ConfigMap are known to have the same."""
        path, value = default.path, default.value
        if value in (None, {}) or any(paths.has(each, path, value) for each in version.public):
            return True
        return any(not self._judge(SecretPaths(), each, value)[1] for each in _with_globals(path))

    @functools.cached_property
    def _hidden_earlier(self) -> dict[ValuePath, list[Any]]:
        found: dict[ValuePath, list[Any]] = {}
        for stored in self._view.records:
            secrets = versions.secret_paths(self._view, stored)
            for path, value in paths.settings_in(stored.values):
                if self._judge(secrets, path, value)[1]:
                    found.setdefault(path, []).append(value)
        return found

    @functools.cached_property
    def _hidden_texts(self) -> set[str]:
        every = (value for values in self._hidden_earlier.values() for value in values)
        return {value for value in every if value and isinstance(value, str)}

    def _spelt(self, version: Version, path: ValuePath, supply: Supply | None, why: Hidden) -> str:
        """The chart's own keys stay, since masking a word in one would give that word away."""
        charts = [version.chart.defaults] if version.secrets.preserved is False else version.public
        public = max((_depth_in(each, path) for each in charts), default=0)
        if why and not (supply or public) and self._may_be_secret_key(version, path[0]):
            return HIDDEN
        keys = [*path[:public], *(self._masker.key(str(key)) for key in path[public:])]
        if supply and (known := self._known_keys(supply.winner)) is not None:
            own = path[: path.index(GLOBAL)] if GLOBAL in path else ()
            depth = max(
                public,
                *(_depth_in(each, path) for each in known),
                *(len(own) + _depth_in(each, path[len(own) :]) for each in known if own),
            )
            keys = [*keys[:depth], HIDDEN] if depth < len(keys) else keys
        return paths.spelt(tuple(keys))

    def _may_be_secret_key(self, version: Version, key: str | int) -> bool:
        """Whether a top-level key may be what an earlier Secret's data had after a comma."""
        references = self._view.release.spec.values_from
        targets = [r.target_path for r in references if r.kind == "Secret" and r.target_path]
        secrets = version.secrets
        if not (secrets.includes(SPLIT) or (targets and secrets.bits is None)):
            return False
        known = [e.data for e in self._inputs.all if not (e.is_secret and e.origin.target_path)]
        return not any(key in each for each in (*known, *map(secret_values.target_of, targets)))

    def _known_keys(self, given: Input) -> list[dict[str, Any]] | None:
        """Where its keys must be found to be shown. None if all may be."""
        if given.is_secret and given.origin.target_path:  # After a comma, its data is read as keys.
            return [given.target, self._inputs.inline]
        if (given.origin.kind, given.origin.name) in self._withheld:
            return [given.target, self._inputs.inline, *self._released]
        return None


def marked(before: Entry, after: Entry) -> tuple[EffectiveValue, EffectiveValue]:
    """Two differing values, with the masks that hide the change marked."""
    old, new = before.shown, after.shown
    if old.hidden and new.hidden:
        return replace(old, value=objects.BEFORE), replace(new, value=objects.AFTER)
    if old.hidden or new.hidden or old.removed or new.removed:
        return old, new
    one, other = objects.distinct(before.raw, after.raw, old.value, new.value)
    return replace(old, value=one), replace(new, value=other)


def _mask(why: str) -> str:
    return MASK if why == "secret" else HIDDEN


def _traced(value: Any, path: ValuePath, is_set: bool) -> Any:
    if isinstance(value, dict):
        return {name: _traced(item, (*path, name), is_set) for name, item in value.items()}
    return None if value is None else _Traced(path, value, is_set)


def _source_of_empty(version: Version, path: ValuePath, value: Any) -> _Traced | None:
    """Where a null or an empty map is from. None for a map whose keys were all removed."""
    for each in _with_globals(path):
        if (own := paths.get(version.values, each)) is not ABSENT:
            return _Traced(each, value, True) if own == value else None
    is_added = path[-1] == GLOBAL and path[:-1] in version.chart.subcharts
    return None if is_added else _Traced(path, value, False)


def _with_globals(path: ValuePath) -> Iterator[ValuePath]:
    """The path, and the global values of its parent charts that it may be a copy of."""
    yield path
    if GLOBAL in path:
        start = path.index(GLOBAL)
        yield from ((*path[:depth], *path[start:]) for depth in range(start))


def _depth_in(values: dict[str, Any], path: ValuePath) -> int:
    return sum(paths.get(values, each) is not ABSENT for each in paths.prefixes(path))
