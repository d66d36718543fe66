"""Differences between objects, as unified diffs that are safe to show."""

import difflib
import enum
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.compare import version_labels
from helmrunner.formats import yaml
from helmrunner.masking.masker import Masker
from helmrunner.masking.objects import mask, mask_pair
from helmrunner.release.objects import fields, keep_policy, manifest
from helmrunner.release.objects.manifest import ObjectId


class DiffAction(enum.StrEnum):
    ADD = "add"
    CHANGE = "change"
    PRUNE = "prune"
    KEEP = "keep"
    """The object leaves the release, but stays in the cluster."""


@dataclass(frozen=True)
class Folded:
    """A change, split into its version labels and checksums and the rest."""

    values: tuple[str, ...]
    """Each label or checksum, with its old and its new value."""
    rest: tuple[str, ...]
    """The hunks without them. Empty if nothing else changes."""
    restarts: bool
    """Whether one of them is in a Pod template, so that Pods restart."""

    def dump(self) -> Object:
        return {"values": list(self.values), "rest": list(self.rest), "restarts": self.restarts}

    @classmethod
    def parse(cls, data: Object) -> "Folded":
        return cls(tuple(data["values"]), tuple(data["rest"]), data["restarts"])


@dataclass(frozen=True)
class ObjectDiff:
    id: ObjectId
    action: DiffAction
    lines: tuple[str, ...] = ()
    """Hunks without file headers or line ends. Each line starts with `@@`, `+`, `-` or a space."""
    note: str = ""
    hook: bool = False
    """Whether it is a hook. Hooks are compared as manifests, and a pruned one is just not run."""
    folded: Folded | None = None
    """Set if version labels or checksums change. `lines` has them too."""

    @property
    def header(self) -> tuple[str, str]:
        old = "/dev/null" if self.action is DiffAction.ADD else f"a/{self.id}"
        new = "/dev/null" if self.action is DiffAction.PRUNE else f"b/{self.id}"
        return f"--- {old}", f"+++ {new}"

    def kept(self, why: str) -> "ObjectDiff":
        """Turns the pruning of an object into keeping it, unless `why` is empty."""
        prunes = self.action is DiffAction.PRUNE and not self.hook
        return ObjectDiff(self.id, DiffAction.KEEP, note=why) if why and prunes else self

    def dump(self) -> Object:
        return {
            "apiVersion": self.id.api_version,
            "kind": self.id.kind,
            "namespace": self.id.namespace,
            "name": self.id.name,
            "action": self.action.value,
            "note": self.note,
            "hook": self.hook,
            "diff": "".join(f"{line}\n" for line in self.lines),
            "folded": self.folded.dump() if self.folded else None,
        }


def between(
    before: Iterable[Object],
    after: Iterable[Object],
    secrets: Masker | Collection[str],
    *,
    namespace: str = "",
) -> list[ObjectDiff]:
    """The objects that differ between two manifests. `secrets` must cover both of them.

    An object that names no namespace is the same as one that names `namespace`.
    """
    old, new, secrets = _by_id(before, namespace), _by_id(after, namespace), Masker.given(secrets)
    diffs = (of(old.get(id_), new.get(id_), secrets) for id_ in new | old)
    return [each for each in diffs if each]


def of(
    before: Object | None, after: Object | None, secrets: Masker | Collection[str]
) -> ObjectDiff | None:
    """The diff of one object, which may be absent on either side. None if nothing differs."""
    masker = Masker.given(secrets)
    if before is not None and after is not None:
        if not any(fields.differences(before, after)):
            return None
        id_ = ObjectId.of(mask(_identity(after), masker))
        old, new = mask_pair(before, after, masker)
        return ObjectDiff(id_, DiffAction.CHANGE, _hunks(old, new), folded=_folded(old, new))
    if after is not None:
        shown = mask(after, masker)
        return ObjectDiff(ObjectId.of(shown), DiffAction.ADD, _hunks(None, shown))
    if before is None:
        return None
    shown = mask(before, masker)
    if manifest.is_kept(before):
        return ObjectDiff(ObjectId.of(shown), DiffAction.KEEP, note=keep_policy.BY_POLICY)
    return ObjectDiff(ObjectId.of(shown), DiffAction.PRUNE, _hunks(shown, None))


def _folded(before: Object, after: Object) -> Folded | None:
    if not (paths := version_labels.changed(before, after)):
        return None
    values = (f"{p[-1]}: {fields.get(before, p)} -> {fields.get(after, p)}" for p in paths)
    rest = _hunks(before, fields.keeping(after, before, paths))
    return Folded(tuple(dict.fromkeys(values)), rest, version_labels.restarts_pods(after, paths))


def _identity(obj: Object) -> Object:
    id_ = ObjectId.of(obj)
    metadata = {"namespace": id_.namespace, "name": id_.name}
    return {"apiVersion": id_.api_version, "kind": id_.kind, "metadata": metadata}


def _by_id(objects: Iterable[Object], namespace: str) -> dict[tuple[ObjectId, int], Object]:
    """Numbers objects that share a name, or have none, so that they are paired in order."""
    counters = defaultdict[ObjectId, Iterator[int]](itertools.count)
    named = ((ObjectId.of(obj).unversioned, obj) for obj in objects)
    ids = ((replace(id_, namespace=id_.namespace or namespace), obj) for id_, obj in named)
    return {(id_, next(counters[id_])): obj for id_, obj in ids}


def _hunks(before: Any, after: Any) -> tuple[str, ...]:
    return tuple(difflib.unified_diff(_lines(before), _lines(after), lineterm=""))[2:]


def _lines(obj: Any) -> list[str]:
    return [] if obj is None else yaml.dump(_sorted(obj)).removesuffix("\n").split("\n")


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _sorted(value[name]) for name in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
