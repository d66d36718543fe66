"""Where a render differs from a stored revision, apart from what differs at every upgrade."""

import asyncio
import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

from helmrunner.api import meta
from helmrunner.api.resources import Object
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.preview import hooks, random_values
from helmrunner.release.objects import fields, manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_ORIGIN_LABELS = (meta.ORIGIN_NAME_LABEL, meta.ORIGIN_NAMESPACE_LABEL)
_TIME = re.compile(r"(?<!\d)(20\d\d)[-/.]?(\d\d)[-/.]?(\d\d)(?:[T _-]?\d\d(?:[-:.]?\d\d){0,2})?")

_Identity = tuple[ObjectId, str, int]
"""An object's id, its hook events, and which of those that share both it is."""


@dataclass(frozen=True)
class Change:
    """One object or field that an upgrade would change. It holds names, and no value."""

    id: ObjectId
    hook: bool
    what: str
    """`added`, `removed`, or a field's JSON pointer."""
    line_breaks: bool = False
    """Whether it is a text that differs only in its line breaks."""

    def __str__(self) -> str:
        return f"{'hook ' * self.hook}{self.id}: {self.what}"


async def compare(
    preview: DryRun, rendered: RenderedManifests, stored: Record
) -> tuple[list[Change], list[Change]]:
    """The changes to objects and hooks, and apart from them those that any upgrade would make.

    Raises `ActionAborted`, unmasked.
    """
    old = await asyncio.to_thread(_of_record, stored)
    new = _comparable(rendered.objects + rendered.hooks)
    every = await asyncio.to_thread(_between, old, new, dates=True)
    found = await _lasting(preview, rendered, stored, old) if every else []
    lasting = set(found)
    return found, [each for each in every if each not in lasting]


async def _lasting(
    preview: DryRun, rendered: RenderedManifests, stored: Record, old: list[Object]
) -> list[Change]:
    upgrade = await _without_random(preview, rendered, old)
    found = await asyncio.to_thread(_between, old, upgrade)
    if not found or preview.last is None:
        return found
    # An install has another `.Release.Revision` and `.Release.IsInstall`, so it shows what
    # depends on them. It also has the stored values, which `preserveValues` may have added to.
    values = replace(preview.values, data=stored.values)
    as_install = replace(preview, last=None, values=values)
    try:
        install = await _without_random(as_install, await as_install.render(), old)
    except ActionAborted:
        return found
    # A rollback copies a manifest, so a later revision may be that of an install too.
    likely, other = (install, upgrade) if stored.version == 1 else (upgrade, install)
    found = await asyncio.to_thread(_despite_revision, old, likely, other)
    return found if await asyncio.to_thread(_despite_revision, old, other, likely) else []


def _of_record(stored: Record) -> list[Object]:
    return _comparable([*manifest.parse(stored.manifest), *hooks.of_record(stored)])


async def _without_random(
    preview: DryRun, rendered: RenderedManifests, old: list[Object]
) -> list[Object]:
    steady = random_values.RandomValueFilter(preview, rendered)
    objects = await steady.objects([obj for obj in old if not manifest.is_hook(obj)])
    return _comparable(objects + await steady.hooks(list(filter(manifest.is_hook, old))))


def _comparable(objects: Sequence[Object]) -> list[Object]:
    """Drops the origin labels, which Flux stores and we do not, and metadata that is empty."""
    result = []
    for obj in objects:
        labels = {k: v for k, v in manifest.labels_of(obj).items() if k not in _ORIGIN_LABELS}
        metadata = manifest.metadata_of(obj) | {"labels": labels}
        result.append(obj | {"metadata": {name: v for name, v in metadata.items() if v}})
    return result


def _despite_revision(old: list[Object], new: list[Object], other: list[Object]) -> list[Change]:
    """The changes, without the values that differ between the two renders as well."""
    return _between(old, random_values.carry_over(new, _aligned(new, other), old))


def _aligned(objects: list[Object], others: list[Object]) -> list[Object]:
    """Each object's counterpart by name, or else by name without digits, or else by kind."""
    spare, keyed = _by_identity(others), _by_identity(objects)
    paired = {key: spare.pop(key) for key in keyed if key in spare}
    for ignored in r"\d+", ".+":
        for key in (key for key in keyed if key not in paired):
            if alike := [k for k in spare if _outline(k, ignored) == _outline(key, ignored)]:
                paired[key] = spare.pop(alike[0])
    return [paired.get(key, obj) for key, obj in keyed.items()]


def _outline(key: _Identity, ignored: str) -> object:
    id_, events, _ = key
    return replace(id_, name=re.sub(ignored, "", id_.name)), events


def _by_identity(objects: Sequence[Object]) -> dict[_Identity, Object]:
    seen: Counter[object] = Counter()
    found = {}
    for obj in objects:
        events = str(manifest.annotations_of(obj).get(manifest.HOOK_ANNOTATION, ""))
        name = ObjectId.of(obj).unversioned, events
        seen[name] += 1
        found[(*name, seen[name])] = obj
    return found


def _between(old: Sequence[Object], new: Sequence[Object], *, dates: bool = False) -> list[Change]:
    """Today's date in place of another counts only with `dates`."""
    before, after = _by_identity(old), _by_identity(new)
    found = [Change(key[0], bool(key[1]), "removed") for key in before if key not in after]
    for key, obj in after.items():
        if key in before:
            found += _of_fields(before[key], obj, dates=dates)
        else:
            found.append(Change(key[0], bool(key[1]), "added"))
    return found


def _of_fields(old: Object, new: Object, *, dates: bool) -> Iterator[Change]:
    for path in fields.differences(old, new):
        was, now = fields.get(old, path), fields.get(new, path)
        texts = isinstance(was, str) and isinstance(now, str)
        dated = texts and not dates and _is_clock(was, now)
        if not dated and not (_is_empty(was) and _is_empty(now)):
            breaks = texts and was.replace("\n", "") == now.replace("\n", "")
            yield Change(ObjectId.of(new), manifest.is_hook(new), fields.pointer(path), breaks)


def _is_empty(value: Any) -> bool:
    return value is None or value is fields.ABSENT


def _is_clock(old: str, new: str) -> bool:
    """Whether only today's date differs. Two renders cannot show that a date is the clock's."""
    if _TIME.sub("\0", old) != _TIME.sub("\0", new):
        return False
    pairs = zip(_TIME.finditer(old), _TIME.finditer(new), strict=False)
    return all(was[0] == now[0] or _is_today(now) for was, now in pairs)


def _is_today(time: re.Match[str]) -> bool:
    with contextlib.suppress(ValueError):  # A chart may use any time zone.
        return abs(date(*map(int, time.groups())) - date.today()) <= timedelta(days=1)
    return False
