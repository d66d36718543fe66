"""Reads what `-f` names: HelmReleases, their sources and their values."""

import asyncio
import base64
import contextlib
import json
import re
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import HELM_RELEASE, Key, Object, ObjectRef
from helmrunner.errors import InputError
from helmrunner.files import kinds, scan, substitution, validate
from helmrunner.release.objects.manifest import ObjectId, as_map
from helmrunner.sources.lookup import LayeredLookup, Lookup, StaticLookup
from helmrunner.sources.manifests.documents import Document, has_ciphertext
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.objects import required

M = TypeVar("M", bound=KubeObject)
_UNKNOWN_KIND = ""
_Place = tuple[Path, str]


@dataclass(frozen=True)
class InputFiles:
    objects: list[Object] = field(repr=False)
    """HelmReleases, sources, ConfigMaps, Secrets and Namespaces, in today's API versions."""
    releases: list[HelmRelease] = field(repr=False)
    """The HelmReleases among `objects`. One that has problems may have an empty spec."""
    problems: Mapping[ObjectRef, list[str]]
    """Why each object that holds ciphertext or unfilled placeholders cannot be used."""
    passed_over: list[Object] = field(repr=False)
    """Objects of other kinds, unchecked."""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """Variables' values that came from a Secret, and so must not be shown."""

    def lookup(self, fallback: Lookup | None = None) -> Lookup:
        """Looks in the files, then in `fallback`. It never returns an object with problems."""
        given = StaticLookup(obj for obj in self.objects if identity(obj) not in self.problems)
        return LayeredLookup(given, fallback) if fallback else given

    @property
    def kustomizations(self) -> list[str]:
        """The names of the Flux Kustomizations that were passed over."""
        ids = map(ObjectId.of, self.passed_over)
        return [id_.name for id_ in ids if id_.group == KUSTOMIZATION.group]

    @cached_property
    def by_identity(self) -> Mapping[ObjectRef, Object]:
        return {identity(obj): obj for obj in self.objects}

    def needed_by(self, release: HelmRelease, *, credentials: bool = True) -> list[ObjectRef]:
        """The release, and all that it refers to at any depth, whether the files have it or not."""
        needed = [ObjectRef(HELM_RELEASE.kind, release.key)]
        for current in needed:
            if obj := release.dump() if current is needed[0] else self.by_identity.get(current):
                needed += [r for r in references(obj, credentials=credentials) if r not in needed]
        return needed

    def problems_of(self, release: HelmRelease, *, credentials: bool = True) -> list[str]:
        """Why this release cannot be previewed or installed from the files.

        Without `credentials`, Secrets that only give access do not count: a cluster has them.
        """
        if not self.problems:
            return []
        needed, known = self.needed_by(release, credentials=credentials), self.by_identity
        lacks_secret = any(each.kind == "Secret" and each not in known for each in needed)

        def is_needed(kind: str, key: Key) -> bool:
            if kind == _UNKNOWN_KIND:
                return lacks_secret
            if kind == HELM_RELEASE.kind:
                return key == release.key
            # An object whose namespace is still a placeholder may be in any.
            wanted = [ref.key for ref in needed if ref.kind == kind and ref.key.name == key.name]
            return key in wanted or bool(wanted and "${" in key.namespace)

        return [each for ref, found in self.problems.items() if is_needed(*ref) for each in found]


def identity(obj: Object) -> ObjectRef:
    return ObjectRef(obj["kind"], Key.of(obj))


async def read(
    paths: list[str], *, namespace: str, variables: Mapping[str, str], kustomize: Path
) -> InputFiles:
    """Reads files, folders, overlays and `-`. `namespace` is for objects that name none."""
    readings = (scan.read(path, kustomize=kustomize) for path in dict.fromkeys(paths))
    return await _read(readings, namespace, variables)


async def read_below(
    places: Iterable[_Place], *, namespace: str, variables: Mapping[str, str], kustomize: Path
) -> InputFiles:
    """Reads untrusted files. Each place is a root that cannot be left, and a path below it."""
    readings = (scan.read_below(*place, kustomize=kustomize) for place in places)
    return await _read(readings, namespace, variables)


async def _read(
    readings: Iterable[Awaitable[list[Document]]], namespace: str, variables: Mapping[str, str]
) -> InputFiles:
    try:
        found = [document for reading in readings for document in await reading]
        return await asyncio.to_thread(assemble, found, namespace, variables)
    except ManifestError as error:
        raise InputError(str(error)) from None


def assemble(
    found: list[Document], namespace: str, variables: Mapping[str, str] | None
) -> InputFiles:
    """Checks the documents. Without `variables`, placeholders are text. Raises ManifestError."""
    kept: dict[ObjectRef, tuple[Object, Document]] = {}
    problems: dict[ObjectRef, list[str]] = {}
    unrelated = []
    for written in found:
        if has_ciphertext(written.body["kind"]):
            problem = f"{written.file}: encrypted with SOPS, kind and name included"
            problems[ObjectRef(_UNKNOWN_KIND, Key("", written.file))] = [problem]
            continue
        resource = kinds.resource_of(written)
        if resource is None:
            unrelated.append(written.body)
            continue
        filled, unfilled = written, list[str]()
        if variables is not None:
            filled, unfilled = substitution.substitute(written, variables)
        (document,) = required([filled])
        obj = validate.checked(document)
        encrypted = "sops" in document.body or is_encrypted(obj)
        if not (encrypted or unfilled):
            obj = kinds.converted(obj)
        given_namespace = obj["metadata"].pop("namespace", "")
        if resource.namespaced:
            obj["metadata"]["namespace"] = given_namespace or namespace
        name = f"{resource.kind} '{Key.of(obj)}'"
        first, origin = kept.setdefault(identity(obj), (obj, document))
        if first != obj:
            raise document.error(f"{name} is already defined, differently, at {origin.place}")
        if encrypted:
            problems[identity(obj)] = [f"{document.place}: {name} is encrypted with SOPS"]
        elif unfilled:
            problem = f"{document.place}: {name} has no value for {', '.join(unfilled)}"
            problems[identity(obj)] = [f"{problem}; give one with --var or --vars-from"]
    models = [_model(obj, doc, lenient=key in problems) for key, (obj, doc) in kept.items()]
    releases = [model for model in models if isinstance(model, HelmRelease)]
    return InputFiles([obj for obj, _ in kept.values()], releases, problems, unrelated)


def _model(obj: Object, document: Document, *, lenient: bool) -> object:
    if (model := kinds.MODELS.get(obj["kind"])) is None:
        return None
    try:
        return parsed(model, obj, document)
    except ManifestError:
        if lenient:
            return model.parse({"metadata": Key.of(obj)._asdict()})
        raise


def parsed(model: type[M], obj: Object, document: Document) -> M:
    try:
        return model.parse(obj)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise document.error(problem, *first["loc"]) from None


def is_encrypted(obj: Object) -> bool:
    if has_ciphertext(json.dumps(obj)):
        return True
    # A secretGenerator wraps an encrypted file in base64.
    return obj["kind"] == "Secret" and any(map(has_ciphertext, entries_of(obj).values()))


def entries_of(obj: Object) -> dict[str, str]:
    """The data of a ConfigMap or a Secret, as text. What is not base64 stays as it is."""
    entries = {key: str(text) for key, text in as_map(obj.get("data")).items()}
    for key, text in entries.items() if obj["kind"] == "Secret" else ():
        with contextlib.suppress(ValueError):
            content = base64.b64decode(re.sub("[\r\n]", "", text), validate=True)
            entries[key] = content.decode(errors="replace")
    return entries | {key: str(text) for key, text in as_map(obj.get("stringData")).items()}


def references(obj: Object, *, credentials: bool) -> Iterator[ObjectRef]:
    namespace = Key.of(obj).namespace
    for name, reference in _mappings(obj.get("spec"), "spec"):
        kind = reference.get("kind")
        if name == "repository":
            kind = "GitRepository"
        elif name.lower().endswith("secretref"):
            kind = "Secret" if credentials else None
        elif name not in ("sourceRef", "chartRef", "valuesFrom"):
            continue
        if kind and "name" in reference:
            yield ObjectRef(kind, Key(reference.get("namespace") or namespace, reference["name"]))


def _mappings(value: Any, name: str) -> Iterable[tuple[str, Object]]:
    """Every mapping outside the values and patches, with the name of its field."""
    if isinstance(value, list):
        for item in value:
            yield from _mappings(item, name)
    elif isinstance(value, dict) and name not in ("values", "postRenderers"):
        yield name, value
        for key, item in value.items():
            yield from _mappings(item, key)
