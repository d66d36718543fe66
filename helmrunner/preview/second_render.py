"""A rendering with its generated values as they were before, so that they make no difference."""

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
_Fresh = list[tuple[ObjectId, list[str]]]


class RandomValueFilter:
    """Renders again only if something differs, and then once for objects and hooks."""

    def __init__(self, preview: DryRun, first: RenderedManifests) -> None:
        self._preview = preview
        self._first = first
        self._second: RenderedManifests | None = None
        self._fresh: _Fresh = []

    @property
    def generated(self) -> list[str]:
        """Where generated values have been found."""
        return [f"{id_}: {', '.join(pointers)}" for id_, pointers in self._fresh if pointers]

    async def objects(self, stored: list[Object]) -> list[Object]:
        wanted, fresh = await self._steady(lambda each: each.objects, stored)
        self._fresh += fresh
        return wanted

    async def hooks(self, stored: list[Object]) -> list[Object]:
        if not stored:
            return self._first.hooks
        wanted, fresh = await self._steady(lambda each: each.hooks, stored)
        # A random name is how a hook avoids its last run, and no news.
        self._fresh += [(id_, [p for p in at if p != "/metadata/name"]) for id_, at in fresh]
        return wanted

    async def _steady(self, part: _Part, stored: list[Object]) -> tuple[list[Object], _Fresh]:
        wanted, by_id = part(self._first), {ObjectId.of(obj): obj for obj in stored}
        if all(by_id.get(ObjectId.of(obj)) == obj for obj in wanted):
            return wanted, []
        if self._second is None:
            await asyncio.sleep(1 - time.time() % 1)  # So that a timestamp is another too.
            self._second = await self._preview.render()
        second = part(self._second)
        fresh = await asyncio.to_thread(random_values.paths, wanted, second)
        wanted = await asyncio.to_thread(random_values.carry_over, wanted, second, stored)
        if doubtful := await asyncio.to_thread(random_values.checksums, wanted, stored):
            for id_, path in sorted(doubtful & await self._random_checksums(part), key=str):
                fresh.append((id_, [fields.pointer(path)]))
                wanted = [
                    fields.keeping(obj, by_id[id_], [path]) if ObjectId.of(obj) == id_ else obj
                    for obj in wanted
                ]
        return wanted, fresh

    async def _random_checksums(self, part: _Part) -> set[tuple[ObjectId, fields.Path]]:
        """A chart that keeps its password by `lookup` hashed a random one when it was installed."""
        alone = replace(self._preview, cluster=None)
        try:
            one, other = [part(await alone.render()) for _ in range(2)]
        except ActionAborted:
            return set()
        return await asyncio.to_thread(random_values.checksums, one, other)
