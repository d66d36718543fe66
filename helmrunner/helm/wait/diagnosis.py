"""Explains why an action's objects are not ready, for its error or its progress message."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from helmrunner.release.health import Health, Status
from helmrunner.release.objects.manifest import ObjectId

MAX_EXAMINED = 5
MAX_NAMED = 20
MAX_CHARACTERS = 8000
MAX_LINE_CHARACTERS = 500
MAX_LOG_LINE_CHARACTERS = 200
MAX_LOG_LINES = 10

_log = logging.getLogger(__name__)


@dataclass
class Diagnosis:
    """Why one object is not ready. Mask it before shortening it, or half a secret may show."""

    reason: str = ""
    warning: str = ""
    log: str = ""
    obstacle: str = ""
    """Why some of the above could not be read."""
    names: frozenset[str] = frozenset()
    """The names of the Pod, its containers and their images, which masking leaves readable."""


class Examine(Protocol):
    def __call__(self, id_: ObjectId, *, with_log: bool) -> Awaitable[Diagnosis]: ...


Mask = Callable[[str, Collection[str]], str]
"""Masks a text, apart from the given names."""


class Diagnoser:
    """Collects one action's diagnoses. Without `examine`, it reports only the objects' health."""

    def __init__(self, examine: Examine | None = None) -> None:
        self._examine = examine
        self._preserved: dict[ObjectId, Diagnosis] = {}
        self._lock = asyncio.Lock()

    async def preserve(self, awaited: Mapping[ObjectId, Health]) -> None:
        """Examines each new object and keeps the result, since the object may soon be deleted."""
        async with self._lock:
            new = {id_: each for id_, each in awaited.items() if id_ not in self._preserved}
            self._preserved |= await self._gather(new, with_log=True)

    async def of_failure(self, cause: str, awaited: Mapping[ObjectId, Health], mask: Mask) -> str:
        if self._examine is None:
            return cause
        await self.preserve(awaited)
        unexplained = {
            id_: each
            for id_, each in awaited.items()
            if self._preserved[id_] != Diagnosis() or f"{id_} " not in cause
        }
        report = await asyncio.to_thread(_report, unexplained, self._preserved, mask)
        return "\n".join(filter(None, [cause, report]))

    async def of_delay(self, awaited: Mapping[ObjectId, Health], mask: Mask) -> str:
        diagnoses = await self._gather(awaited, with_log=False)
        return await asyncio.to_thread(_report, awaited, diagnoses, mask)

    async def _gather(
        self, awaited: Mapping[ObjectId, Health], *, with_log: bool
    ) -> dict[ObjectId, Diagnosis]:
        diagnoses = {id_: Diagnosis() for id_ in awaited}

        async def examine(id_: ObjectId) -> None:
            try:
                if self._examine:
                    diagnoses[id_] = await self._examine(id_, with_log=with_log)
            except Exception:  # An explanation must never change an action's outcome.
                _log.exception("cannot examine %s", id_)

        await asyncio.gather(*map(examine, _worst_first(awaited)[:MAX_EXAMINED]))
        return diagnoses


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 4] + " ..."


def _worst_first(awaited: Mapping[ObjectId, Health]) -> list[ObjectId]:
    return sorted(awaited, key=lambda id_: (awaited[id_].status != Status.FAILED, str(id_)))


def _report(
    awaited: Mapping[ObjectId, Health], diagnoses: Mapping[ObjectId, Diagnosis], mask: Mask
) -> str:
    lines = []
    for id_ in _worst_first(awaited)[:MAX_NAMED]:
        lines += _describe(id_, awaited[id_], diagnoses[id_], mask)
    if len(awaited) > MAX_NAMED:
        lines.append(f"and {len(awaited) - MAX_NAMED} more")
    return shorten("\n".join(lines), MAX_CHARACTERS)


def _describe(id_: ObjectId, health: Health, found: Diagnosis, mask: Mask) -> list[str]:
    def one_line(text: str) -> str:
        return shorten(" ".join(mask(text, found.names).split()), MAX_LINE_CHARACTERS)

    lines = [one_line(f"{id_}: {found.reason or health.message}")]
    if found.warning:
        lines.append(f"  Last warning: {one_line(found.warning)}")
    if found.log.strip():
        tail = mask(found.log, found.names).rstrip().splitlines()[-MAX_LOG_LINES:]
        lines += ["  Log:", *(f"    {shorten(line, MAX_LOG_LINE_CHARACTERS)}" for line in tail)]
    if found.obstacle:
        lines.append(f"  Not examined further: {one_line(found.obstacle)}")
    return lines
