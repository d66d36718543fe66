"""Finds other controllers' objects that download artifacts, which builtin sources do not serve."""

import functools
from collections.abc import Iterator

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import (
    BUCKET,
    GIT_REPOSITORY,
    HELM_CHART,
    OCI_REPOSITORY,
    Key,
    Object,
    ObjectRef,
    Resource,
)
from helmrunner.controller.settings import Settings
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery

READERS = (
    KUSTOMIZATION,
    Resource("source.extensions.fluxcd.io", "v1beta1", "artifactgenerators", "ArtifactGenerator"),
    Resource("infra.contrib.fluxcd.io", "v1alpha2", "terraforms", "Terraform"),
)
_FETCHED = {each.kind: each for each in (BUCKET, GIT_REPOSITORY, HELM_CHART, OCI_REPOSITORY)}
_NAMED = 3
_REMEDY = "Keep Flux's source-controller, and pass --sources=external"


async def warnings(kube: KubeClient, settings: Settings) -> list[str]:
    """What builtin sources would break, and what could not be looked at. It only reads."""
    found = []
    for reader in READERS:
        try:
            # Discovery comes first, because a missing right hides that a kind is not served.
            await Discovery().resource(kube, reader.api_version, reader.kind)
            keys = await _affected(kube, settings, reader)
        except (errors.UnknownKind, errors.NotFound):
            continue
        except errors.KubeError as error:
            unknown = f"cannot tell whether a {reader.kind} needs the artifact of a builtin source"
            found.append(f"{unknown}: {error}. If one does: {_REMEDY}")
            continue
        if keys:
            more = f" and {len(keys) - _NAMED} more" * (len(keys) > _NAMED)
            names = ", ".join(map(str, keys[:_NAMED])) + more
            effect = f"so {reader.kind} {names} cannot download any"
            found.append(f"builtin sources serve no artifacts, {effect}. {_REMEDY}")
    return found


async def _affected(kube: KubeClient, settings: Settings, reader: Resource) -> list[Key]:
    """The objects that read a source which this controller reconciles."""
    namespace = settings.watch_namespace
    try:
        objects = await kube.list(reader)
    except errors.Forbidden:
        if not namespace:
            raise
        objects = await kube.list(reader, namespace)
    wanted = {Key.of(obj): set(_sources_of(obj)) for obj in objects}
    ours: set[ObjectRef] = set()
    watched = functools.partial(kube.list, labels=settings.watch_label_selector, metadata_only=True)
    for kind in {ref.kind for refs in wanted.values() for ref in refs} & _FETCHED.keys():
        ours |= {ObjectRef(kind, Key.of(each)) for each in await watched(_FETCHED[kind], namespace)}
    return sorted(key for key, refs in wanted.items() if refs & ours)


def _sources_of(obj: Object) -> Iterator[ObjectRef]:
    spec = obj.get("spec") or {}
    for each in spec.get("sources") or [spec.get("sourceRef") or {}]:
        namespace = each.get("namespace") or Key.of(obj).namespace
        yield ObjectRef(each.get("kind", ""), Key(namespace, each.get("name", "")))
