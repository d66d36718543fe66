"""Gathers values that share a fate under their common key, so that each is said once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from helmrunner.release.values import paths
from helmrunner.release.values.paths import ValuePath


@dataclass(frozen=True)
class Subtree:
    path: ValuePath
    leaves: tuple[ValuePath, ...]
    replacement: ValuePath = ()


def gather(
    replacements: Mapping[ValuePath, ValuePath | None],
    every: Iterable[ValuePath],
    may_gather: Callable[[ValuePath], bool],
) -> list[Subtree]:
    """`replacements` has the values to gather, and `every` all that the release sets."""
    mixed = {p for leaf in every if leaf not in replacements for p in paths.prefixes(leaf)}

    def below(prefix: ValuePath, leaves: Sequence[ValuePath]) -> Iterator[Subtree]:
        if leaves == [prefix] or (prefix and prefix not in mixed and may_gather(prefix)):
            path = paths.common_prefix(leaves)
            lists = [n for n, key in enumerate(path) if isinstance(key, int) and n >= len(prefix)]
            path = path[: lists[0]] if lists else path
            target, alike = _moved(path, {leaf: replacements[leaf] for leaf in leaves})
            if len(alike) == len(leaves) or (target and len(alike) > max(1, len(leaves) / 2)):
                yield Subtree(path, tuple(alike), target)
                mixed.update(each for leaf in alike for each in paths.prefixes(leaf))
                said = set(alike)
                leaves = [leaf for leaf in leaves if leaf not in said]
        by_key: dict[str | int, list[ValuePath]] = {}
        for leaf in leaves:
            by_key.setdefault(leaf[len(prefix)], []).append(leaf)
        for key, inner in by_key.items():
            yield from below((*prefix, key), inner)

    return list(below((), list(replacements)))


def _moved(
    path: ValuePath, leaves: Mapping[ValuePath, ValuePath | None]
) -> tuple[ValuePath, list[ValuePath]]:
    """Where most of the subtree went, which may be nowhere, and the values that went there."""
    by_target: dict[ValuePath, list[ValuePath]] = {}
    for leaf, new in leaves.items():
        stem = len(new or ()) - len(leaf) + len(path)
        if not new or (stem > 0 and new[stem:] == leaf[len(path) :]):
            by_target.setdefault(new[:stem] if new else (), []).append(leaf)
    return max(by_target.items(), key=lambda item: len(item[1]), default=((), []))
