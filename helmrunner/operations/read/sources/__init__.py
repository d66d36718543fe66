"""The sources behind a release: its HelmChart, if it has one, and where that comes from."""

from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_CHART, Key, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read.sources import states
from helmrunner.operations.read.sources.states import SourceState
from helmrunner.release import annotations
from helmrunner.release.chart.source import reference_of


@dataclass(frozen=True, kw_only=True)
class Origin:
    kind: str
    namespace: str
    name: str
    state: str
    """Ready, Static, Progressing, Suspended, Failed, Missing or Unknown."""
    revision: str = ""
    message: str = ""


async def of(kube: KubeClient, release: HelmRelease) -> list[Origin]:
    """The object that holds the chart, and then its own source if it is a HelmChart."""
    try:
        kind, key = reference_of(release)
    except annotations.InvalidAnnotation:
        return []
    found = [await read(kube, ObjectRef(kind, key))]
    if kind == HELM_CHART.kind and found[0].inputs:
        found.append(await read(kube, found[0].inputs[0]))
    elif kind == HELM_CHART.kind and (chart := release.spec.chart):
        named = chart.spec.source_ref
        found.append(await read(kube, ObjectRef(named.kind, Key(key.namespace, named.name))))
    return [_origin(each) for each in found]


async def read(kube: KubeClient, ref: ObjectRef) -> SourceState:
    try:
        obj = await kube.get(SOURCE_KINDS[ref.kind].resource, *ref.key)
    except errors.NotFound:
        return states.missing(ref)
    except errors.Forbidden:
        return states.unknown(ref)
    return states.of_object(ref.kind, obj)


def _origin(source: SourceState) -> Origin:
    return Origin(
        kind=source.ref.kind,
        **source.ref.key._asdict(),
        state=source.state,
        revision=source.revision,
        message=source.message,
    )
