"""Renders a second time to find random values, and keeps the earlier ones in their place."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from helmrunner.api.resources import Object
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.preview import random_values
from helmrunner.release.objects import fields
from helmrunner.release.objects.manifest import ObjectId

_Part = Callable[[RenderedManifests], list[Object]]
_Generated = list[tuple[ObjectId, list[str]]]


class RandomValueFilter:
    """Renders again only if something differs, and then once for objects and hooks."""

    def __init__(self, preview: DryRun, first: RenderedManifests) -> None:
        self._preview = preview
        self._first = first
        self._second: RenderedManifests | None = None
        self._generated: _Generated = []

    @property
    def generated(self) -> list[str]:
        """Where generated values have been found."""
        return [f"{id_}: {', '.join(pointers)}" for id_, pointers in self._generated if pointers]

    async def objects(self, stored: list[Object]) -> list[Object]:
        wanted, found = await self._filter(lambda each: each.objects, stored)
        self._generated += found
        return wanted

    async def hooks(self, stored: list[Object]) -> list[Object]:
        if not stored:
            return self._first.hooks
        wanted, found = await self._filter(lambda each: each.hooks, stored)
        # Hooks often have random names, to avoid their last run, so those are not reported.
        self._generated += [(id_, [p for p in at if p != "/metadata/name"]) for id_, at in found]
        return wanted

    async def _filter(self, part: _Part, stored: list[Object]) -> tuple[list[Object], _Generated]:
        wanted, by_id = part(self._first), {ObjectId.of(obj): obj for obj in stored}
        if all(by_id.get(ObjectId.of(obj)) == obj for obj in wanted):
            return wanted, []
        if self._second is None:
            await asyncio.sleep(1 - time.time() % 1)  # Timestamps differ only in the next second.
            self._second = await self._preview.render()
        second = part(self._second)
        found = await asyncio.to_thread(random_values.paths, wanted, second)
        wanted = await asyncio.to_thread(random_values.carry_over, wanted, second, stored)
        if changed := await asyncio.to_thread(random_values.checksums, wanted, stored):
            for id_, path in sorted(changed & await self._random_checksums(part), key=str):
                found.append((id_, [fields.pointer(path)]))
                wanted = [
                    fields.keeping(obj, by_id[id_], [path]) if ObjectId.of(obj) == id_ else obj
                    for obj in wanted
                ]
        return wanted, found

    async def _random_checksums(self, part: _Part) -> set[tuple[ObjectId, fields.Path]]:
        """Checksums that are random without a cluster, as when `lookup` keeps a password."""
        alone = replace(self._preview, cluster=None)
        try:
            one, other = [part(await alone.render()) for _ in range(2)]
        except ActionAborted:
            return set()
        return await asyncio.to_thread(random_values.checksums, one, other)
