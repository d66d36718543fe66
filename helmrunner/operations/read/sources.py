"""The sources behind a release: its HelmChart, if it has one, and where that comes from."""

from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.sources import SOURCE_KINDS, HelmChart, Source
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import annotations
from helmrunner.release.chart.source import failure_of, is_being_fetched, reference_of


@dataclass(frozen=True, kw_only=True)
class Origin:
    kind: str
    namespace: str
    name: str
    state: str
    """Ready, Progressing, Suspended, Failed, Missing or Unknown."""
    revision: str = ""
    message: str = ""


async def of(kube: KubeClient, release: HelmRelease) -> list[Origin]:
    """The object that holds the chart, and then its own source if it is a HelmChart."""
    try:
        kind, key = reference_of(release)
    except annotations.InvalidAnnotation:
        return []
    nearest, source = await _read(kube, kind, key)
    if isinstance(source, HelmChart):
        kind, name = source.spec.source_ref.kind, source.spec.source_ref.name
    elif kind == HelmChart.resource.kind and (chart := release.spec.chart):
        kind, name = chart.spec.source_ref.kind, chart.spec.source_ref.name
    else:
        return [nearest]
    upstream, _ = await _read(kube, kind, Key(key.namespace, name))
    return [nearest, upstream]


async def _read(kube: KubeClient, kind: str, key: Key) -> tuple[Origin, Source | None]:
    source, revision = None, ""
    try:
        source = SOURCE_KINDS[kind].parse(await kube.get(SOURCE_KINDS[kind].resource, *key))
    except errors.NotFound:
        state, message = "Missing", "it does not exist"
    except errors.Forbidden:
        state, message = "Unknown", "you may not read it"
    else:
        revision = source.status.artifact.revision if source.status.artifact else ""
        state, message = _state(source)
    origin = Origin(kind=kind, **key._asdict(), state=state, revision=revision, message=message)
    return origin, source


def _state(source: Source) -> tuple[str, str]:
    if failure := failure_of(source):
        return "Failed", failure
    if getattr(source.spec, "suspend", False):
        return "Suspended", ""
    # A HelmRepository of type oci is never fetched, and has no status.
    is_static = getattr(source.spec, "type", "") == "oci"
    return "Progressing" if is_being_fetched(source) and not is_static else "Ready", ""
