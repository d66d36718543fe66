"""Whether the defaults in a Helm record are its chart's own.

`--reuse-values` stores the effective values of the revision before as defaults, secrets included,
and leaves no sign of it. For a record without a label, the revisions before it must tell.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.read.values import versions
from helmrunner.operations.read.values.inputs import Inputs
from helmrunner.operations.read.values.versions import OpenRenderer, Version
from helmrunner.preview.render import PreviewError
from helmrunner.release.record import Record
from helmrunner.release.values import Values, leaves, paths, secret_paths
from helmrunner.release.values.coalesce import GLOBAL, coalesce
from helmrunner.release.values.secret_paths import SecretPaths

_MAX_READS = 20
_UPGRADES = ("Upgrade complete", 'Upgrade "', "Preparing upgrade")
"""Helm's descriptions. A record with another may be a rollback to any revision."""


async def checked(
    view: ReleaseView, version: Version, inputs: Inputs, open_renderer: OpenRenderer
) -> Version:
    """The version with what other revisions, and at last today's chart, tell of its defaults."""
    history = _History(view)
    version = await history.settled(version)
    if version.secrets.covers_defaults:
        return version
    number = version.stored.version if version.stored else max(history.kept) + 1
    public: list[dict[str, Any]] = []
    for other in sorted(history.kept.keys() - {number}, key=lambda each: abs(each - number))[:2]:
        if (found := await history.read(other)) and found.secrets.preserved is False:
            public.append(found.chart.defaults)
    if not await asyncio.to_thread(_is_within, version.chart.defaults, *public):
        with contextlib.suppress(PreviewError):
            chart = await versions.todays_chart(view, inputs, open_renderer, Values(version.values))
            public.append(chart.defaults)
    return replace(version, public=tuple(public))


async def secrets_in_defaults(view: ReleaseView, stored: Record) -> set[str]:
    """A Secret's earlier values that the revision has only as defaults, as after a null."""
    marked = SecretPaths.inherited(stored)
    if not marked.bits or versions.secret_paths(view, stored).preserved is False:
        return set()
    version = await _History(view).settled(await versions.of_record(view, stored))
    if version.secrets.preserved is False:
        return set()

    def found() -> Iterator[str]:
        for path, value in paths.settings_in(version.chart.defaults):
            if paths.get(version.values, path) is paths.ABSENT and marked.includes(path):
                yield from leaves(value)

    return await asyncio.to_thread(set, found())


class _History:
    def __init__(self, view: ReleaseView) -> None:
        self._view = view
        self.kept = {each.version: each for each in view.records}
        self._read: dict[int, Version | None] = {}

    async def read(self, number: int) -> Version | None:
        if number in self.kept and number not in self._read and len(self._read) < _MAX_READS:
            self._read[number] = None
            with contextlib.suppress(LookupFailed):  # Helm may have pruned it meanwhile.
                found = await versions.of_record(self._view, self.kept[number])
                self._read[number] = await self.settled(found)
        return self._read.get(number)

    async def settled(self, version: Version) -> Version:
        stored = version.stored
        if stored is None or version.secrets.preserved is not None:
            return version
        if (number := secret_paths.restored_revision(stored)) is not None:
            original = await self.read(number)
            is_copy = original and original.values == version.values
            return replace(version, secrets=original.secrets) if original and is_copy else version
        preserved = await self._is_preserved(stored, version.chart.defaults)
        return replace(version, secrets=replace(version.secrets, preserved=preserved))

    async def _is_preserved(self, stored: Record, defaults: dict[str, Any]) -> bool | None:
        description = str(stored.info.get("description"))
        if not description.startswith(_UPGRADES):
            return False if description == "Install complete" else None
        # Helm reuses the values of the deployed revision, or else those of the last one.
        for number in range(stored.version - 1, 0, -1):
            if (base := self.kept.get(number)) is None:
                return None
            if (found := await self._is_reused(base, defaults)) is not False or base.succeeded:
                return found
        return False

    async def _is_reused(self, base: Record, defaults: dict[str, Any]) -> bool | None:
        if not await asyncio.to_thread(_is_within, base.values, defaults):
            return False
        if (old := await self.read(base.version)) is None:
            return None
        effective = await asyncio.to_thread(coalesce, old.values, old.chart.defaults)
        if not await asyncio.to_thread(_is_within, effective, defaults):
            return False
        added_nothing = await asyncio.to_thread(_is_within, effective, old.chart.defaults)
        return old.secrets.preserved if added_nothing else True


def _is_within(values: dict[str, Any], *others: dict[str, Any]) -> bool:
    """Whether the others have each value. Helm drops nulls, and overwrites a subchart's globals."""
    return all(
        any(paths.has(each, path, value) for each in others)
        for path, value in paths.settings_in(values)
        if value not in (None, {}) and GLOBAL not in path[1:]
    )
