"""The objects that have been found for one cluster so far, each checked once."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import cachetools

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import KUSTOMIZATION, Kustomization
from helmrunner.api.resources import HELM_RELEASE, Key, Object, ObjectRef
from helmrunner.files import kinds, read, validate
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository import artifact_generator, placeholders
from helmrunner.repository.artifact_generator import ArtifactGenerator
from helmrunner.repository.cluster import Applied
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError

_VERSIONS = ("v1", "v1beta1", "v1beta2")


@dataclass(frozen=True)
class Checked:
    applied: Applied
    ref: ObjectRef | None = None
    """Set for the kinds that `-f` takes, and for Kustomizations and ArtifactGenerators."""
    model: HelmRelease | Kustomization | ArtifactGenerator | None = None
    problems: list[str] = field(default_factory=list)
    """Why it cannot be used."""
    origin: Object | None = field(default=None, repr=False)
    """The object as `-f` gave it."""

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.applied.body).unversioned


class Objects:
    def __init__(self) -> None:
        self.by_id: dict[ObjectId, Checked] = {}
        self.by_ref: dict[ObjectRef, Checked] = {}
        self.makers: dict[Key, Object] = {}
        """For each Secret that an operator would make, the object that asks for it."""
        self.deleted: set[ObjectRef] = set()
        """What the base has and the change deletes."""

    @property
    def applied(self) -> dict[ObjectId, Applied]:
        return {id_: each.applied for id_, each in self.by_id.items()}

    @property
    def kustomizations(self) -> dict[Key, Kustomization]:
        models = (each.model for each in self.by_ref.values())
        return {each.key: each for each in models if isinstance(each, Kustomization)}

    def put(self, checked: Checked) -> None:
        self.by_id[checked.id] = checked
        if checked.ref:
            self.by_ref[checked.ref] = checked
        elif secret := placeholders.made_by(checked.applied.body):
            self.makers[secret] = checked.applied.body

    def add_from(self, other: "Objects", refs: Iterable[ObjectRef]) -> None:
        for ref in refs:
            if ref in other.by_ref:
                self.put(other.by_ref[ref])
            elif ref.key in other.makers:
                self.makers[ref.key] = other.makers[ref.key]

    def drop(self, checked: Checked) -> None:
        if self.by_id.get(checked.id) is checked:
            del self.by_id[checked.id]
            if checked.ref:
                del self.by_ref[checked.ref]


def check(
    document: Document,
    applied: Applied,
    namespace: str,
    variables: Mapping[str, str] | None = None,
    *,
    strict: bool = False,
) -> Checked:
    """Validates and converts an object. `namespace` is for one that names none, and may be empty.

    A mistake becomes the object's problem. With `strict`, one in a release's files is raised.
    """
    id_ = ObjectId.of(document.body)
    is_followed = id_.group == KUSTOMIZATION.group or (
        (id_.group, id_.kind) == (artifact_generator.GROUP, artifact_generator.KIND)
    )
    key = Key(id_.namespace or namespace, id_.name)
    try:
        if is_followed:
            return _followed(document, applied, key)
        one = read.assemble([document], namespace, variables)
        if not one.objects:
            return Checked(applied)
        ref = read.identity(one.objects[0])
        if kinds.RESOURCES[ref.kind].namespaced:
            _require_namespace(document, ref.key)
        model = one.releases[0] if one.releases else None
        return Checked(replace(applied, body=one.objects[0]), ref, model, one.problems.get(ref, []))
    except ManifestError as error:
        if strict and not is_followed:
            raise
        blank = {"metadata": key._asdict()}
        release = HelmRelease.parse(blank) if id_.kind == HELM_RELEASE.kind else None
        body = document.body | {"metadata": document.body["metadata"] | key._asdict()}
        return Checked(replace(applied, body=body), ObjectRef(id_.kind, key), release, [str(error)])


def _followed(document: Document, applied: Applied, key: Key) -> Checked:
    _require_namespace(document, key)
    body = document.body | {"metadata": document.body["metadata"] | key._asdict()}
    document, id_ = replace(document, body=body), ObjectId.of(body)
    ref = ObjectRef(id_.kind, key)
    if id_.group == artifact_generator.GROUP:
        return Checked(replace(applied, body=body), ref, artifact_generator.parse(document))
    if id_.kind != KUSTOMIZATION.kind:
        raise document.error(f"{id_.group} has no kind '{id_.kind}'", "kind")
    if id_.version not in _VERSIONS:
        problem = f"{id_.kind} has no apiVersion '{id_.api_version}'"
        raise document.error(f"{problem}; use '{KUSTOMIZATION.api_version}'", "apiVersion")
    body, model = _kustomization(document)
    return Checked(replace(applied, body=body), ref, model)


# A diff walks each side several times, and most Kustomizations are the same in all of them.
@cachetools.cached(cachetools.LRUCache(4096), key=lambda document: json.dumps(document.body))
def _kustomization(document: Document) -> tuple[Object, Kustomization]:
    body: Object = validate.checked(document) | {"apiVersion": KUSTOMIZATION.api_version}
    kinds.fold_patches(body["spec"])
    return body, read.parsed(Kustomization, body, document)


def _require_namespace(document: Document, key: Key) -> None:
    if not key.namespace:
        hint = "give it one, or give its Kustomization a targetNamespace"
        raise document.error(f"{document.body['kind']} '{key.name}' has no namespace; {hint}")
