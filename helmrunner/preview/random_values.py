"""Renders a second time to find random values, and keeps the earlier ones in their place."""

import asyncio
import base64
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.release.objects import fields
from helmrunner.release.objects.manifest import ObjectId

# Two random words, or two times of day, may start or end alike by chance.
# Each pattern is tried once per run of its characters, to avoid quadratic time on long lines.
_START_OF_WORD = re.compile(r"(?<![A-Za-z0-9+/.])[A-Za-z0-9+/.]*+\Z")
_START_OF_TIME = re.compile(r"(?<![-\d:T ])([-:T ]*+)\d[-\d:T ]*+\Z")
_END_OF_WORD = re.compile(r"\A[A-Za-z0-9+/.=]*")
_ENCODED_LINE = re.compile(r"\s*[A-Za-z0-9+/=]{40,}\s*")
_SHORTEST_CONSTANT = 2
_WORD = re.compile(r"""[^\s,;&@"']+""")
_DATE_OR_TIME = re.compile(r"\d\d:\d\d|20\d\d[-/.]?[01]\d[-/.]?[0-3]\d")
_CHECKSUM = re.compile(r"[0-9a-f]{40,}")
_CLOCK = re.compile(
    rb"[{(|=)\"-]\s*(?:now|ago|date|htmlDate|dateInZone|durationRound)\b|\bnow\s*[-|)}]"
)
_Part = Callable[[RenderedManifests], list[Object]]
Generated = list[tuple[ObjectId, list[str]]]
"""Objects, each with the pointers to its generated fields."""


def paths(first: Sequence[Object], second: Sequence[Object]) -> Generated:
    """Each object that differs between two renderings, with pointers to where."""
    return [
        (ObjectId.of(one), found)
        for one, other in zip(first, _partners(first, second), strict=True)
        if (found := [fields.pointer(path) for path in fields.differences(one, other)])
    ]


def carry_over(
    first: Sequence[Object], second: Sequence[Object], stored: Sequence[Object]
) -> list[Object]:
    """`first`, with its generated values as they are in `stored`.

    A text that is only partly generated is carried over only if the rest of it is unchanged.
    """
    by_id = {ObjectId.of(obj).unversioned: obj for obj in stored}
    named = {ObjectId.of(obj).unversioned for obj in first}
    result = []
    for one, other in zip(first, _partners(first, second), strict=True):
        id_, name = ObjectId.of(one).unversioned, ObjectId.of(other).name
        if name != id_.name:
            alike = (i for i in by_id if i.kind == id_.kind and _fits(i.name, id_.name, name))
            id_ = next((i for i in alike if i not in named), id_)
            named.add(id_)
        result.append(_carried(one, other, by_id[id_]) if id_ in by_id else one)
    return result


def checksums(one: Sequence[Object], other: Sequence[Object]) -> set[tuple[ObjectId, fields.Path]]:
    """The annotations that hold one checksum in the first manifest, and another in the second."""
    by_id = {ObjectId.of(obj): obj for obj in other}
    return {
        (ObjectId.of(obj), path)
        for obj in one
        if (partner := by_id.get(ObjectId.of(obj)))
        for path in fields.differences(obj, partner)
        if path[-2:-1] == ("annotations",)
        and all(_CHECKSUM.fullmatch(str(fields.get(each, path))) for each in (obj, partner))
    }


def _partners(first: Sequence[Object], second: Sequence[Object]) -> Sequence[Object]:
    if [obj.get("kind") for obj in first] == [obj.get("kind") for obj in second]:
        return second
    by_id = {ObjectId.of(obj): obj for obj in second}
    return [by_id.get(ObjectId.of(obj), obj) for obj in first]


def _carried(one: Any, other: Any, old: Any) -> Any:
    if one == other or old is fields.ABSENT:
        return one
    if all(isinstance(each, dict) for each in (one, other, old)):
        return {
            name: _carried(value, other.get(name, value), old.get(name, fields.ABSENT))
            for name, value in one.items()
        }
    if all(isinstance(each, list) for each in (one, other, old)) and len(one) == len(other):
        pairs = enumerate(zip(one, other, strict=True))
        return [_carried(a, b, _counterpart(a, b, index, old)) for index, (a, b) in pairs]
    if all(isinstance(each, str) for each in (one, other, old)):
        return old if _fits(*_decoded(old, one, other)) else one
    return old if type(old) is type(one) and isinstance(one, int | float) else one


def _counterpart(one: Any, other: Any, index: int, old: list[Any]) -> Any:
    name = fields.get(one, ("name",))
    if name is not fields.ABSENT and name == fields.get(other, ("name",)):
        return next((each for each in old if fields.get(each, ("name",)) == name), fields.ABSENT)
    return fields.get(old, (str(index),))


def _decoded(*texts: str) -> Sequence[str]:
    try:
        return [base64.b64decode(text, validate=True).decode() for text in texts]
    except ValueError:
        return texts


def _common_start(one: str, other: str) -> str:
    pairs = enumerate(zip(one, other, strict=False))
    return one[: next((index for index, (a, b) in pairs if a != b), len(other))]


def _fits(old: str, one: str, other: str) -> bool:
    """Whether `old` has all that is constant between two renderings of a text."""
    start = _common_start(one, other)
    end = _common_start(one[len(start) :][::-1], other[len(start) :][::-1])[::-1]
    head, newline, line = start.rpartition("\n")
    start = head + newline + _START_OF_TIME.sub(r"\1", _START_OF_WORD.sub("", line))
    end = _END_OF_WORD.sub("", end)
    start, end = (part if len(part) >= _SHORTEST_CONSTANT else "" for part in (start, end))
    if not (old.startswith(start) and old.endswith(end)):
        return False
    lines, others, olds = (
        [line for line in text.split("\n") if not _ENCODED_LINE.fullmatch(line)]
        for text in (one, other, old)
    )
    if not 1 < len(lines) == len(others):
        return _constant_words(one, other) <= set(_WORD.findall(old))
    return len(olds) == len(lines) and all(
        was == a if a == b else _fits(was, a, b)
        for was, a, b in zip(olds, lines, others, strict=True)
    )


def _constant_words(one: str, other: str) -> set[str]:
    """The words of both renderings. None count beside a time, whose day and zone only seem to."""
    if _DATE_OR_TIME.search(one):
        return set()
    shared = set(_WORD.findall(one)) & set(_WORD.findall(other))
    return {word for word in shared if len(word) >= _SHORTEST_CONSTANT}


class RandomValueFilter:
    """Renders again only if something differs, and then once for objects and hooks."""

    def __init__(self, preview: DryRun, first: RenderedManifests) -> None:
        self._preview = preview
        self._first = first
        self._second: RenderedManifests | None = None
        self.places: Generated = []

    @property
    def generated(self) -> list[str]:
        """Where generated values have been found."""
        return [f"{id_}: {', '.join(pointers)}" for id_, pointers in self.places if pointers]

    async def objects(self, stored: list[Object]) -> list[Object]:
        wanted, found = await self._filter(lambda each: each.objects, stored)
        self.places += found
        return wanted

    async def hooks(self, stored: list[Object]) -> list[Object]:
        if not stored:
            return self._first.hooks
        wanted, found = await self._filter(lambda each: each.hooks, stored)
        # Hooks often have random names, to avoid their last run, so those are not reported.
        self.places += [(id_, [p for p in at if p != "/metadata/name"]) for id_, at in found]
        return wanted

    async def _filter(self, part: _Part, stored: list[Object]) -> tuple[list[Object], Generated]:
        wanted, by_id = part(self._first), {ObjectId.of(obj): obj for obj in stored}
        if all(by_id.get(ObjectId.of(obj)) == obj for obj in wanted):
            return wanted, []
        if self._second is None:
            if await asyncio.to_thread(self._may_read_clock):
                await asyncio.sleep(1 - time.time() % 1)  # A time differs only in the next second.
            self._second = await self._preview.render()
        second = part(self._second)
        found = await asyncio.to_thread(paths, wanted, second)
        wanted = await asyncio.to_thread(carry_over, wanted, second, stored)
        if self._preview.cluster and (
            changed := await asyncio.to_thread(checksums, wanted, stored)
        ):
            for id_, path in sorted(changed & await self._random_checksums(part), key=str):
                found.append((id_, [fields.pointer(path)]))
                wanted = [
                    fields.keeping(obj, by_id[id_], [path]) if ObjectId.of(obj) == id_ else obj
                    for obj in wanted
                ]
        return wanted, found

    def _may_read_clock(self) -> bool:
        texts = (*self._preview.chart.files().values(), self._preview.values.as_file())
        return any(map(_CLOCK.search, texts))

    async def _random_checksums(self, part: _Part) -> set[tuple[ObjectId, fields.Path]]:
        """Checksums that are random without a cluster, as when `lookup` keeps a password."""
        alone = replace(self._preview, cluster=None)
        try:
            one, other = [part(await alone.render()) for _ in range(2)]
        except ActionAborted:
            return set()
        return await asyncio.to_thread(checksums, one, other)
