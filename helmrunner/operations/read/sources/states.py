"""What one source's own status says. It is masked, and small enough to keep for every source."""

import functools
from dataclasses import dataclass, field
from typing import Literal

import pydantic

from helmrunner.api.meta import Condition
from helmrunner.api.resources import Key, Object, ObjectRef
from helmrunner.api.sources import (
    SOURCE_KINDS,
    ExternalArtifact,
    GitRepository,
    HelmChart,
    Source,
)
from helmrunner.operations.read.listing import validation_message
from helmrunner.release import conditions
from helmrunner.release.chart.source import is_being_fetched
from helmrunner.release.objects import manifest
from helmrunner.release.projects.sources import ChartOrigin
from helmrunner.sources import fetch_request, redaction, urls
from helmrunner.sources.git import includes

State = Literal["Failed", "Missing", "Unknown", "Progressing", "Suspended", "Ready", "Static"]
"""With the most urgent first."""

_LONGEST_MESSAGE = 2000


@dataclass(frozen=True, kw_only=True, slots=True)
class SourceState:
    ref: ObjectRef
    state: State
    reason: str = ""
    message: str = ""
    revision: str = ""
    url: str = ""
    interval: str = ""
    updated: str = ""
    """When the artifact last changed. No status says when the origin was last asked."""
    since: str = ""
    """When the present error first appeared."""
    cannot_fetch: str = ""
    inputs: tuple[ObjectRef, ...] = ()
    """A HelmChart's source, or the repositories that a GitRepository includes."""
    chart: str = ""
    is_generated: bool = False
    """Whether it is the HelmChart of a release's `spec.chart`."""
    origin: ChartOrigin | None = field(default=None, repr=False)
    """For the rules of projects. Its URLs are not masked."""

    @property
    def is_broken(self) -> bool:
        return self.state in ("Failed", "Missing")


def missing(ref: ObjectRef, why: str = "it does not exist") -> SourceState:
    return SourceState(ref=ref, state="Missing", message=why, cannot_fetch=why)


def unserved(ref: ObjectRef) -> SourceState:
    return missing(ref, f"the cluster does not serve the kind {ref.kind} in v1")


def unknown(ref: ObjectRef, why: str = "you may not read it") -> SourceState:
    return SourceState(ref=ref, state="Unknown", message=why, cannot_fetch=why)


def of_object(kind: str, obj: Object) -> SourceState:
    try:
        return of(SOURCE_KINDS[kind].parse(obj))
    except pydantic.ValidationError as error:  # One invalid object must not fail the whole list.
        why = f"it cannot be read: {validation_message(error)}"
        return unknown(ObjectRef(kind, Key.of(obj)), why)


def of(source: Source) -> SourceState:
    is_static, ready = fetch_request.is_static(source), _current_ready(source)
    artifact = None if is_static else source.status.artifact
    state, message = _state(source, ready)
    failure = ready if state == "Failed" else None
    origin, chart, inputs = None, "", list[ObjectRef]()
    if isinstance(source, HelmChart):
        chart, inputs = source.spec.chart, [source.source]
    else:
        origin = ChartOrigin.of(source)
    if isinstance(source, GitRepository):
        inputs = [ObjectRef(source.kind, key) for key in includes.keys(source)]
    owner = manifest.origin_of(source.metadata.labels)
    return SourceState(
        ref=ObjectRef(source.kind, source.key),
        state=state,
        reason=failure.reason if failure else "",
        message=redaction.of_source(source, message)[:_LONGEST_MESSAGE],
        revision=artifact.revision if artifact else "",
        url=urls.redact(redaction.url_of(source)),
        interval="" if is_static else getattr(source.spec, "interval", ""),
        updated=artifact.last_update_time if artifact else "",
        since=failure.last_transition_time if failure else "",
        cannot_fetch=fetch_request.why_not(source),
        inputs=_shared(tuple(inputs)),
        chart=chart,
        # The labels are not enough, since they are also on a HelmChart that a release installs.
        is_generated=bool(chart and owner and source.key.name == chart_name_of(owner)),
        origin=origin,
    )


@functools.lru_cache(maxsize=1024)
def _shared(inputs: tuple[ObjectRef, ...]) -> tuple[ObjectRef, ...]:
    """Thousands of HelmCharts may have the same source, and keep one copy of its name."""
    return inputs


def chart_name_of(release: Key) -> str:
    return f"{release.namespace}-{release.name}"


def _current_ready(source: Source) -> Condition | None:
    ready = conditions.find(source.status.conditions, conditions.READY)
    # Whoever publishes an ExternalArtifact need not record the generation.
    current = (source.metadata.generation, *[0] * isinstance(source, ExternalArtifact))
    return ready if ready and ready.observed_generation in current else None


def _state(source: Source, ready: Condition | None) -> tuple[State, str]:
    if fetch_request.is_static(source):
        return "Static", ""
    if ready and ready.status == "False":
        return "Failed", ready.message or ready.reason
    if getattr(source.spec, "suspend", False):
        last = conditions.find(source.status.conditions, conditions.READY)
        if last and last.status == "False":
            return "Suspended", f"its last fetch failed: {last.message}"
        return "Suspended", "" if source.status.artifact else "it has no artifact"
    if ready is None:
        return "Progressing", "no controller has seen this spec yet"
    if ready.status != "True" or is_being_fetched(source):
        return "Progressing", ready.message
    return ("Ready", "") if source.status.artifact else ("Progressing", "it has no artifact yet")
