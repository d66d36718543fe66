"""Turns rendered YAML into the objects that are released, for actions and previews alike.

Flux sends every manifest through kustomize, which reads some scalars differently from Helm.
A chart is read as Flux reads it, or as plain Helm does if Flux could not install it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from helmrunner.api.helmrelease import HelmReleaseSpec
from helmrunner.api.resources import Object
from helmrunner.formats import kustomize_yaml, yaml
from helmrunner.helm import error_texts
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.postrender import combined, documents, plugin
from helmrunner.helm.postrender.documents import Document
from helmrunner.helm.postrender.field_types import FieldTypes
from helmrunner.helm.postrender.plugin import Plugin
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId


class _FluxFails(Exception):
    """Flux could not install the chart."""


@dataclass(frozen=True)
class ReadResult:
    objects: list[Object] = field(repr=False)
    """The objects and hooks, after the post-renderers."""
    unlike_helm: bool = False
    """Whether Helm would read something else from the documents."""
    flux_refuses: str = ""
    """Why Flux could not install the chart, if Helm's reading was used for that reason."""


@dataclass(frozen=True)
class ManifestReader:
    kustomize: Path
    spec: HelmReleaseSpec
    crds: Sequence[Object] = ()
    """The CRDs in the chart's `crds/`."""
    cluster: Cluster | None = None

    def is_ambiguous(self, rendered: list[Document]) -> bool:
        """Whether Flux and Helm read them differently. Blocks, but seldom parses."""
        return any(map(self._differs, rendered))

    async def read(self, rendered: list[Document]) -> ReadResult:
        refusal = ""
        if await asyncio.to_thread(self.is_ambiguous, rendered):
            try:
                return ReadResult(await self._as_flux(rendered), unlike_helm=True)
            except _FluxFails as error:
                refusal = str(error)
        try:
            objects = await asyncio.to_thread(documents.objects_of, rendered)
        except yaml.YAMLError as error:
            raise ActionAborted(f"the rendered manifest is not valid YAML: {error}") from None
        objects = await combined.chain(self.kustomize, self.spec, objects)
        return ReadResult(objects, flux_refuses=refusal)

    async def preview(self, dry_run: Callable[[Plugin | None], Awaitable[Object]]) -> list[Object]:
        """The objects and hooks of the release that `dry_run` gives, with the plugin if needed."""
        try:
            printed = await dry_run(None)
        except HelmFailed as error:
            if not is_undecodable(error):
                raise
        else:
            rendered = await asyncio.to_thread(documents.of_release, printed)
            return (await self.read(rendered)).objects

        async def transform(stream: bytes) -> bytes:
            result = await self.read(documents.of_stream(stream))
            return await asyncio.to_thread(documents.as_stream, result.objects)

        async with plugin.serve(transform) as served:
            printed = await dry_run(served)
        return await asyncio.to_thread(documents.objects_of_dry_run, printed)

    @property
    def _patches(self) -> bool:
        return any(entry.kustomize for entry in self.spec.post_renderers or [])

    def _skips(self, objects: list[Object]) -> bool:
        return self.spec.post_render_strategy == "nohooks" and any(map(manifest.is_hook, objects))

    def _differs(self, document: Document) -> bool:
        text = document.text
        if not (kustomize_yaml.may_differ(text) or (self._patches and "annotations" in text)):
            return False
        try:
            helms = yaml.load_all(text)
            skipped = self._skips(document.objects(helms))
            return not skipped and kustomize_yaml.read(text, built=self._patches).documents != helms
        except yaml.YAMLError:
            return False  # Flux could not install it, so Helm's reading counts.

    async def _as_flux(self, rendered: list[Document]) -> list[Object]:
        changed: dict[str, Any] = {}
        objects = await asyncio.to_thread(self._parse_as_flux, rendered, changed)
        objects = await combined.chain(self.kustomize, self.spec, objects)
        types = FieldTypes([*self.crds, *objects], self.cluster)
        for obj in objects:
            for container, path in await asyncio.to_thread(list, _occurrences(obj, changed, ())):
                text = container[path[-1]]
                if await types.accepts_string(obj, path, text):
                    continue
                if _is_released(obj):
                    where = ".".join(map(str, path))
                    raise _FluxFails(f"{where} of {ObjectId.of(obj)} would be a string")
                container[path[-1]] = changed[text]
        return objects

    def _parse_as_flux(self, rendered: list[Document], changed: dict[str, Any]) -> list[Object]:
        objects, seen = [], set()
        skips_hooks = self.spec.post_render_strategy == "nohooks"
        for document in rendered:
            try:
                if skips_hooks and self._skips(hooks := documents.objects_of([document])):
                    objects += hooks
                    continue
                reading = kustomize_yaml.read(document.text, built=self._patches)
            except yaml.YAMLError as error:
                raise _FluxFails(f"{error.problem} in {document.path or 'a template'}") from None
            changed |= reading.changed
            for obj in document.objects(reading.documents):
                id_ = ObjectId.of(obj)
                separate = self.spec.post_render_strategy == "separate" and manifest.is_hook(obj)
                if not id_.name or (id_, separate) in seen:
                    raise _FluxFails(f"{id_} has no name of its own")
                seen.add((id_, separate))
                objects.append(obj)
        return objects


def is_undecodable(error: HelmFailed) -> bool:
    """Whether Helm gave up, before storing a record, at a name or a label that is not text."""
    return error_texts.UNDECODABLE_METADATA in str(error)


def _is_released(obj: Object) -> bool:
    """False for a hook that no install or upgrade runs, and so cannot make one fail."""
    events = str(manifest.annotations_of(obj).get(manifest.HOOK_ANNOTATION, "install")).lower()
    return "install" in events or "upgrade" in events


def _occurrences(
    container: Any, texts: dict[str, Any], path: yaml.FieldPath
) -> Iterator[tuple[Any, yaml.FieldPath]]:
    """The container and the path of each value that is one of the texts."""
    for slot, value in container.items() if isinstance(container, dict) else enumerate(container):
        if isinstance(value, dict | list):
            yield from _occurrences(value, texts, (*path, slot))
        elif isinstance(value, str) and value in texts:
            yield container, (*path, slot)
