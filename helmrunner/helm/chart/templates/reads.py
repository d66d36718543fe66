"""Which values a chart's templates may read, in any of their branches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from helmrunner.release.values.paths import ValuePath

ANY = "\0"
"""Stands for a key that is known only when the template runs."""
Keys = tuple[str, ...]


class Access(Enum):
    WHOLE = auto()
    """The value is printed, or passed on, with all that lies below it."""
    TESTED = auto()
    """It is compared or parsed, so that a made-up one may change or break much else."""
    HIDDEN = auto()
    """Its effect may not show without a cluster, or lies inside a certificate."""


class Use(IntEnum):
    NONE = 0
    UNKNOWN = 1
    """The chart handles its values in a way that cannot be followed."""
    PART = 2
    """It is part of a map or a list that is used whole."""
    NAMED = 3


@dataclass
class _Node:
    children: "dict[str, _Node]" = field(default_factory=dict)
    accesses: set[Access] = field(default_factory=set)


class Reads:
    def __init__(self, prefixes: set[Keys]) -> None:
        self.prefixes = prefixes
        """Where the values of the chart and of each subchart lie."""
        self._root = _Node()

    def add(self, keys: Keys, access: Access | None = None) -> None:
        node = self._root
        for key in keys:
            node = node.children.get(key) or node.children.setdefault(key, _Node())
        if access:
            node.accesses.add(access)

    def use(self, path: ValuePath) -> Use:
        found = Use.NONE
        for node, is_end, is_vague in self._along(path):
            if is_end or Access.WHOLE in node.accesses:
                found = max(found, Use.UNKNOWN if is_vague else Use.NAMED if is_end else Use.PART)
        return found

    def has(self, path: ValuePath, access: Access) -> bool:
        """Whether the value itself, or for WHOLE and HIDDEN a map above it, is used that way."""
        return any(
            access in node.accesses and not is_vague and (is_end or access != Access.TESTED)
            for node, is_end, is_vague in self._along(path)
        )

    def keys_below(self, path: ValuePath) -> set[str]:
        """The keys that templates spell out for a map."""
        ends = (node for node, is_end, _ in self._along(path) if is_end)
        return {key for node in ends for key in node.children if key != ANY}

    def named(self) -> Iterator[Keys]:
        """The paths that templates spell out. A subchart's `global` is also the release's."""
        pending: list[tuple[Keys, _Node]] = [((), self._root)]
        while pending:
            keys, node = pending.pop()
            for key, child in node.children.items():
                if key != ANY:
                    inner = (key,) if key == "global" and keys in self.prefixes else (*keys, key)
                    pending.append((inner, child))
                    yield inner

    def _along(self, path: ValuePath) -> Iterator[tuple[_Node, bool, bool]]:
        """Each node that matches the start of the path, and whether it matches all of it.

        The last item says that a node stands for any value of a chart, and so tells nothing.
        """
        for keys, start in self._spellings(tuple(map(str, path))):
            nodes = [(self._root, True)]
            for depth, key in enumerate(keys):
                if depth >= start:
                    yield from ((node, False, is_vague) for node, is_vague in nodes)
                is_chart = depth + 1 < len(keys) and keys[: depth + 1] in self.prefixes
                nodes = [
                    (child, is_chart or (is_vague and name == ANY))
                    for node, is_vague in nodes
                    for name in {key, ANY}
                    if (child := node.children.get(name))
                ]
            yield from ((node, True, is_vague) for node, is_vague in nodes)

    def _spellings(self, keys: Keys) -> Iterator[tuple[Keys, int]]:
        """The path in each chart that sees it, and the depth of that chart's own values."""
        yield keys, 0
        if "global" in keys and keys[: (at := keys.index("global"))] in self.prefixes:
            for prefix in self.prefixes:
                if len(prefix) > at and prefix[:at] == keys[:at]:
                    yield (*prefix, *keys[at:]), len(prefix)
