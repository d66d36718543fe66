"""What a chart's files say about its values, before anything is rendered."""

import difflib
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Files
from helmrunner.helm.chart.templates import flow
from helmrunner.helm.chart.templates.reads import Reads, Use
from helmrunner.helm.chart.tree import ChartTree
from helmrunner.release.values import compose, paths
from helmrunner.release.values.paths import ValuePath

_SWITCHES = ("enabled", "enable", "create", "deploy", "install")
_WORD = re.compile(rb"[\w-]+")


@dataclass(frozen=True, repr=False)
class ChartValues:
    """Its methods may block."""

    title: str
    """The chart's name and version."""
    files: Files
    defaults: dict[str, Any]
    merged: dict[str, Any]
    """The user's values over the defaults."""
    reads: Reads
    _followed: dict[ValuePath, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Files, values: Mapping[str, Any], *, notes: bool) -> "ChartValues":
        """`notes` says whether NOTES.txt counts as a template. Raises ChartError."""
        tree, metadata = ChartTree.of(files), charts.metadata_of(files)
        defaults = tree.defaults()
        merged = compose.merge(defaults, values)
        reads = flow.reads_of(tree, [merged], notes=notes)
        return cls(f"{metadata['name']} {metadata['version']}", files, defaults, merged, reads)

    @functools.cached_property
    def known(self) -> frozenset[ValuePath]:
        """The keys that the chart offers: those that it reads, and the defaults that it may."""
        listed = {p for leaf, _ in paths.leaves_in(self.defaults) for p in paths.prefixes(leaf)}
        plain = (path for path in listed if all(isinstance(key, str) for key in path))
        return frozenset({*self.reads.named(), *filter(self.reads.use, plain)})

    def switched_off(self, path: ValuePath) -> ValuePath | None:
        """The switch that turns off a feature around the value."""
        for above in paths.prefixes(path[:-1]):
            for switch in ((*above, name) for name in _SWITCHES):
                is_off = paths.get(self.merged, switch) is False
                if is_off and switch != path and self.reads.use(switch):
                    return switch
        return None

    def is_unread(self, path: ValuePath) -> bool:
        """Whether no other values would give it an effect, as far as the files tell."""
        if (use := self.reads.use(path)) in (Use.UNKNOWN, Use.PART) and self._has_misspelt_key(
            path
        ):
            return True
        if use != Use.UNKNOWN:
            return use == Use.NONE
        for prefix in paths.prefixes(path):
            key, default = prefix[-1], paths.get(self.defaults, prefix)
            is_absent = default is paths.ABSENT
            if is_absent and self.reads.use(prefix) < Use.PART and self._is_followed(prefix[:-1]):
                return True
            if not self._is_mentioned(key) and (is_absent or prefix == path):
                return not self.switched_off(path)
            if not (default and isinstance(default, dict)):
                break  # The keys of a free-form map are the user's own.
        return False

    def _has_misspelt_key(self, path: ValuePath) -> bool:
        """A map may be passed on whole, and yet be read only by keys that templates spell out."""
        return not self.switched_off(path) and any(
            difflib.get_close_matches(str(key)[:80], self.reads.keys_below(path[:depth]), 1, 0.85)
            for depth, key in enumerate(path)
            if not self._is_mentioned(key)
            and paths.get(self.defaults, path[: depth + 1]) is paths.ABSENT
        )

    def _is_mentioned(self, key: str | int) -> bool:
        return isinstance(key, int) or key.encode(errors="replace") in self._words

    def _is_followed(self, path: ValuePath) -> bool:
        """Whether templates name most keys of a default map, and so would name any other."""
        if path not in self._followed:
            keys = paths.get(self.defaults, path)
            named = sum(self.reads.use((*path, key)) == Use.NAMED for key in keys)
            self._followed[path] = bool(keys) and named >= 0.75 * len(keys)
        return self._followed[path]

    @functools.cached_property
    def _words(self) -> set[bytes]:
        texts = (t for n, t in self.files.items() if charts.own_path(n).startswith("templates/"))
        return {word for text in texts for word in _WORD.findall(text)}
