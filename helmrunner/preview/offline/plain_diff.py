"""Diffs the objects that Kustomizations and parents apply, and those that `-f` names itself."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from helmrunner.api.resources import HELM_RELEASE, NAMESPACE, Object, ObjectRef
from helmrunner.compare import unified
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.formats import yaml
from helmrunner.masking.masker import Masker, Sensitive
from helmrunner.masking.objects import mask
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values import Values
from helmrunner.repository.change import Change
from helmrunner.repository.cluster import Applied

_ENCRYPTED = "it is encrypted, and the content is unknown"
_CIPHERTEXT = "its ciphertext has changed, and the content is unknown"


def by_owner(change: Change, secrets: frozenset[str]) -> dict[ObjectRef | None, list[ObjectDiff]]:
    before, found = change.before.applied, defaultdict[ObjectRef | None, list[ObjectDiff]](list)
    for id_, new in change.after.applied.items():
        if new.differs_from(old := before.get(id_)) and (diff := _changed(old, new, secrets)):
            found[new.owner].append(diff)
    for id_, why in change.removed.items():
        found[before[id_].owner].append(_removed(before[id_], why, secrets))
    return found


def _changed(old: Applied | None, new: Applied, secrets: frozenset[str]) -> ObjectDiff | None:
    masker = masker_of([each.body for each in (old, new) if each], secrets)
    diff = unified.of(old.body if old else None, new.body, masker)
    if old and (old.ciphertext != new.ciphertext or _sealed(old.body) != _sealed(new.body)):
        unshown = ObjectDiff(ObjectId.of(mask(new.body, masker)), DiffAction.CHANGE)
        return replace(diff or unshown, note=_CIPHERTEXT)
    return replace(diff, note=_ENCRYPTED) if diff and new.guessed and not old else diff


def _removed(old: Applied, why_kept: str, secrets: frozenset[str]) -> ObjectDiff:
    body = old.body
    if not (old.owner and old.owner.kind == HELM_RELEASE.kind) and manifest.is_kept(body):
        # Helm's annotation means nothing to a Kustomization.
        body = manifest.with_metadata(body, annotations={manifest.RESOURCE_POLICY: "ignored"})
    diff = unified.of(body, None, masker := masker_of([body], secrets))
    assert diff is not None
    if diff.id.kind == NAMESPACE.kind and diff.action is DiffAction.PRUNE:
        diff = replace(diff, note="with all that it contains")
    return diff.kept(masker.field(why_kept))


def _sealed(obj: Object) -> object:
    return manifest.as_map(obj.get("spec")).get("encryptedData")


def _patches(obj: Object) -> Iterator[Object]:
    """The objects in a Kustomization's patches, which may set a Secret's data or a password."""
    listed = manifest.as_map(obj.get("spec")).get("patches")
    for entry in listed if isinstance(listed, list) else ():
        with contextlib.suppress(yaml.YAMLError):
            yield from manifest.parse(str(manifest.as_map(entry).get("patch")))


def masker_of(bodies: list[Object], secrets: frozenset[str]) -> Masker:
    def collect() -> Sensitive:
        sensitive = Sensitive(set(secrets))
        every = [*bodies, *(patch for body in bodies for patch in _patches(body))]
        for body in every:
            sensitive.add_values(Values({n: body[n] for n in ("spec", "data") if n in body}))
        sensitive.add_objects(every)
        return sensitive

    return Masker(collect)
