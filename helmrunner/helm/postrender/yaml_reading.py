"""From rendered YAML to the objects that are released, for actions and previews alike.

Flux sends every manifest through kustomize, which reads some scalars otherwise than Helm does.
A chart is read as in Flux unless Flux could not install it, and then as in plain Helm.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from helmrunner.api.helmrelease import HelmReleaseSpec
from helmrunner.api.resources import Object
from helmrunner.formats import kustomize_yaml, yaml
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.postrender import combined
from helmrunner.helm.postrender.combined import Document, Plugin
from helmrunner.helm.postrender.field_types import FieldTypes
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

_UNDECODABLE = "into Go struct field ObjectMeta."
_RELEASING_EVENTS = ("install", "upgrade")


class _FluxRefuses(Exception):
    pass


@dataclass(frozen=True)
class ReadResult:
    objects: list[Object] = field(repr=False)
    """With the hooks, after the post-renderers."""
    unlike_helm: bool = False
    """Whether Helm would read something else from the documents."""
    flux_refuses: str = ""
    """Why Helm's reading was taken, if Flux's is another."""


@dataclass(frozen=True)
class ManifestReader:
    kustomize: Path
    spec: HelmReleaseSpec
    crds: Sequence[Object] = ()
    """Those of the chart's `crds/`."""
    cluster: Cluster | None = None

    def is_ambiguous(self, documents: list[Document]) -> bool:
        """Whether Flux and Helm read them differently. It blocks, but parses few or none."""
        return any(map(self._differs, documents))

    async def read(self, documents: list[Document]) -> ReadResult:
        refusal = ""
        if await asyncio.to_thread(self.is_ambiguous, documents):
            try:
                return ReadResult(await self._as_flux(documents), unlike_helm=True)
            except _FluxRefuses as error:
                refusal = str(error)
        try:
            objects = await asyncio.to_thread(combined.objects_of, documents)
        except yaml.YAMLError as error:
            raise ActionAborted(f"the rendered manifest is not valid YAML: {error}") from None
        objects = await combined.chain(self.kustomize, self.spec, objects)
        return ReadResult(objects, flux_refuses=refusal)

    async def preview(self, dry_run: Callable[[Plugin | None], Awaitable[Object]]) -> list[Object]:
        """The objects and hooks of the release that `dry_run` gives, with a plugin if it must."""
        try:
            printed = await dry_run(None)
        except HelmFailed as error:
            if not is_undecodable(error):
                raise
        else:
            documents = await asyncio.to_thread(combined.documents_of_release, printed)
            return (await self.read(documents)).objects

        async def transform(stream: bytes) -> bytes:
            result = await self.read(combined.documents_of_stream(stream))
            return await asyncio.to_thread(combined.as_stream, result.objects)

        async with combined.serve(transform) as plugin:
            printed = await dry_run(plugin)
        return await asyncio.to_thread(combined.objects_of_dry_run, printed)

    @property
    def _builds(self) -> bool:
        return any(entry.kustomize for entry in self.spec.post_renderers or [])

    def _skips(self, objects: list[Object]) -> bool:
        return self.spec.post_render_strategy == "nohooks" and any(map(manifest.is_hook, objects))

    def _differs(self, document: Document) -> bool:
        text = document.text
        if not (kustomize_yaml.may_differ(text) or (self._builds and "annotations" in text)):
            return False
        try:
            helms = yaml.load_all(text)
            return not self._skips(document.objects(helms)) and (
                kustomize_yaml.read(text, built=self._builds).documents != helms
            )
        except yaml.YAMLError:
            return False  # At most Helm installs it.

    async def _as_flux(self, documents: list[Document]) -> list[Object]:
        changed: dict[str, Any] = {}
        objects = await asyncio.to_thread(self._parse_as_flux, documents, changed)
        objects = await combined.chain(self.kustomize, self.spec, objects)
        types = FieldTypes([*self.crds, *objects], self.cluster)
        for obj in objects:
            for holder, path in await asyncio.to_thread(list, _places(obj, changed, ())):
                text = holder[path[-1]]
                if await types.takes(obj, path, text):
                    continue
                if _is_released(obj):
                    where = ".".join(map(str, path))
                    raise _FluxRefuses(f"{where} of {ObjectId.of(obj)} would be a string")
                holder[path[-1]] = changed[text]
        return objects

    def _parse_as_flux(self, documents: list[Document], changed: dict[str, Any]) -> list[Object]:
        objects, seen = [], set()
        for document in documents:
            try:
                if self.spec.post_render_strategy == "nohooks" and self._skips(
                    hooks := combined.objects_of([document])
                ):
                    objects += hooks
                    continue
                reading = kustomize_yaml.read(document.text, built=self._builds)
            except yaml.YAMLError as error:
                raise _FluxRefuses(f"{error.problem} in {document.path or 'a template'}") from None
            changed |= reading.changed
            for obj in document.objects(reading.documents):
                id_ = ObjectId.of(obj)
                apart = self.spec.post_render_strategy == "separate" and manifest.is_hook(obj)
                if not id_.name or (id_, apart) in seen:
                    raise _FluxRefuses(f"{id_} has no name of its own")
                seen.add((id_, apart))
                objects.append(obj)
        return objects


def is_undecodable(error: HelmFailed) -> bool:
    """Whether Helm gave up, before storing a record, at a name or a label that is not text."""
    return _UNDECODABLE in str(error)


def _is_released(obj: Object) -> bool:
    """False for a hook that no install or upgrade runs, and so cannot make one fail."""
    events = str(manifest.annotations_of(obj).get(manifest.HOOK_ANNOTATION, "install")).lower()
    return any(event in events for event in _RELEASING_EVENTS)


def _places(
    holder: Any, texts: dict[str, Any], path: yaml.FieldPath
) -> Iterator[tuple[Any, yaml.FieldPath]]:
    """The container and the path of each value that is one of the texts."""
    for slot, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list):
            yield from _places(value, texts, (*path, slot))
        elif isinstance(value, str) and value in texts:
            yield holder, (*path, slot)
