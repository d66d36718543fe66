"""Finds the live fields that keep the server from accepting a manifest, by dry runs.

Applying merges, so the result can hold two ports of one name, or both `value` and `valueFrom`.
The chart's fields stay, and as few others as possible are removed.
"""

import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.kube import errors
from helmrunner.release.objects import fields, immutability, merge, rejection
from helmrunner.release.objects.fields import Path

DryRun = Callable[[Object], Awaitable[Object]]
"""What the server would store if the object were updated to this. Raises `ApiError`."""

_STEP = re.compile(r"\[([^\]]*)\]|([^.\[]+)")


@dataclass(frozen=True)
class Resolution:
    target: Object
    """What to write."""
    predicted: Object
    """What the server would store."""
    removed: Sequence[Path] = ()
    """The paths of the removed fields in the merged object."""


def may_be_conflict(error: errors.ApiError) -> bool:
    """Whether removing fields might help. None are removed to satisfy an admission policy."""
    return bool(rejection.field_causes(error.status)) and not immutability.fields_in(error.status)


async def resolve(merged: Object, wanted: Object, dry_run: DryRun) -> Resolution:
    """Finds the fewest fields to remove. Raises the server's error if no removal helps."""
    try:
        return Resolution(merged, await dry_run(merged))
    except errors.ApiError as error:
        if not may_be_conflict(error):
            raise
        refusal = error
    search = _Search(merged, dry_run)
    rejected = [_path(c.get("field", ""), merged) for c in rejection.field_causes(refusal.status)]
    for candidates in _widening(merged, rejected, merge.unstated(merged, wanted)):
        if await search.accepts(candidates):
            await search.restore(candidates)
            await search.narrow_to_keys()
            return search.best
    raise search.denial or refusal


@dataclass(repr=False)
class _Search:
    _merged: Object
    _dry_run: DryRun
    best: Resolution = field(init=False)
    """The smallest removal that the server has accepted so far."""
    denial: errors.ApiError | None = None
    """The first admission denial. It is the error to report, as validation had passed."""

    async def accepts(self, removed: Sequence[Path]) -> bool:
        if not removed:
            return False
        target = _without(self._merged, set(removed))
        try:
            self.best = Resolution(target, await self._dry_run(target), removed)
        except errors.ApiError as error:
            if error.transient:
                raise
            if error.denied or error.code == 403:
                self.denial = self.denial or error
            return False
        return True

    async def restore(self, paths: Sequence[Path]) -> None:
        """Restores as many of the removed fields as the server accepts, by bisection."""
        if await self.accepts([path for path in self.best.removed if path not in paths]):
            return
        if half := len(paths) // 2:
            await self.restore(paths[:half])
            await self.restore(paths[half:])

    async def narrow_to_keys(self) -> None:
        """Tries removing single keys instead of a whole map. A list item is removed whole."""
        for path in self.best.removed:
            value = fields.get(self._merged, path)
            if not isinstance(value, dict) or len(value) < 2 or _is_item(self._merged, path):
                continue
            whole, keys = self.best, [(*path, key) for key in value]
            if await self.accepts([each for each in whole.removed if each != path] + keys):
                await self.restore(keys)
                if set(keys) <= set(self.best.removed):
                    self.best = whole


def _widening(merged: Object, rejected: list[Path], unstated: list[Path]) -> Iterator[list[Path]]:
    """Yields the fields that the chart does not set, ever further around the rejected ones."""
    last: list[Path] = []
    for up in range(max(map(len, rejected)) + 1):
        found: dict[Path, None] = {}
        for scope in {path[: max(len(path) - up, 0)] for path in rejected}:
            for path in unstated:
                if path[: len(scope)] == scope:
                    found[path] = None
                elif scope[: len(path)] == path and _is_item(merged, scope):
                    found[scope] = None  # Such as one mount of another manager's container.
        if found and sorted(found) != last:
            yield (last := sorted(found))


def _path(text: str, obj: Object) -> Path:
    """Parses a field such as `spec.ports[1].name`, up to the last step that the object has."""
    path: Path = ()
    for index, name in _STEP.findall(text):
        if fields.get(obj, (*path, index or name)) is fields.ABSENT:
            break
        path = (*path, index or name)
    return path


def _is_item(obj: Object, path: Path) -> bool:
    return isinstance(fields.get(obj, path[:-1]), list)


def _without(value: Any, paths: Collection[Path]) -> Any:
    if not paths:
        return value

    def below(step: str) -> set[Path]:
        return {path[1:] for path in paths if path[0] == step}

    if isinstance(value, list):
        return [_without(v, below(str(i))) for i, v in enumerate(value) if (str(i),) not in paths]
    return {key: _without(v, below(key)) for key, v in value.items() if (key,) not in paths}
