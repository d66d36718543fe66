"""Compares hooks. They are compared as manifests, since most do not stay in the cluster."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from helmrunner.api.resources import Object
from helmrunner.compare import unified
from helmrunner.compare.unified import ObjectDiff
from helmrunner.masking.masker import Masker
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_SUFFIX = re.compile(r"-[a-z0-9]+$")


def of_record(stored: Record) -> list[Object]:
    return [obj for hook in stored.hooks for obj in manifest.parse(hook.get("manifest", ""))]


def pairs(
    before: Sequence[Object], after: Sequence[Object]
) -> list[tuple[Object | None, Object | None]]:
    """Each hook with its earlier self, whose name may have another suffix."""
    left = list(before)
    partners: dict[int, Object] = {}
    for identity in (_exact, _named, _renamed):
        for index, obj in enumerate(after):
            alike = (old for old in left if identity(old) == identity(obj))
            if index not in partners and (old := next(alike, None)):
                partners[index] = old
                left.remove(old)
    present = ((partners.get(index), obj) for index, obj in enumerate(after))
    return [*present, *((old, None) for old in left)]


def between(
    before: Sequence[Object], after: Sequence[Object], secrets: Masker | Collection[str]
) -> list[ObjectDiff]:
    """The hooks that differ. A new suffix on a name, such as a revision, is no change by itself."""
    diffs, masker = [], Masker.given(secrets)
    for was, now in pairs(before, after):
        if was and now and _nameless(was) == _nameless(now):
            continue
        if diff := unified.of(was, now, masker):
            events = masker.field(_events(now or was or {}))
            diffs.append(replace(diff, hook=True, note=f"{events} hook"))
    return diffs


def _nameless(obj: Object) -> Object:
    return obj | {"metadata": manifest.metadata_of(obj) | {"name": ""}}


def _events(obj: Object) -> str:
    events = str(manifest.annotations_of(obj).get(manifest.HOOK_ANNOTATION, ""))
    return ", ".join(each.strip() for each in events.split(","))


def _named(obj: Object) -> object:
    return ObjectId.of(obj).unversioned, manifest.metadata_of(obj).get("generateName")


def _exact(obj: Object) -> object:
    return _named(obj), _events(obj)


def _renamed(obj: Object) -> object:
    id_ = ObjectId.of(obj).unversioned
    return replace(id_, name=_SUFFIX.sub("", id_.name)), _events(obj)
