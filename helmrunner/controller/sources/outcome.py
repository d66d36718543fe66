"""A source's new status after a fetch. It does no I/O."""

from dataclasses import dataclass, field
from typing import Any

from helmrunner.api.sources import (
    Artifact,
    Bucket,
    GitRepository,
    HelmChart,
    HelmRepository,
    OCIRepository,
)
from helmrunner.api.sources.common import SourceStatus
from helmrunner.release import conditions
from helmrunner.release.conditions import READY, RECONCILING, SOURCE_VERIFIED, STALLED, Conditions
from helmrunner.sources.errors import SourceError, VerificationError

ARTIFACT_IN_STORAGE = "ArtifactInStorage"
FETCH_FAILED = "FetchFailed"
SUCCEEDED = "Succeeded"
NEW_ARTIFACT = "NewArtifact"

Fetchable = Bucket | GitRepository | HelmChart | HelmRepository | OCIRepository


@dataclass(frozen=True)
class Fetched:
    artifact: Artifact
    reason: str
    message: str
    event_reason: str
    event_message: str
    observed: dict[str, Any] = field(default_factory=dict)
    """The status fields that only this kind has."""
    verified: str = ""
    """What the check of the signature found, if the spec asks for one."""


def succeeded(source: Fetchable, fetched: Fetched) -> SourceStatus:
    # All other conditions are dropped, including those that another controller left.
    types = (READY, ARTIFACT_IN_STORAGE, *([SOURCE_VERIFIED] if fetched.verified else []))
    kept = tuple(c for c in source.status.conditions if c.type in types)
    marks = Conditions(kept, source.metadata.generation)
    for type_ in (READY, ARTIFACT_IN_STORAGE):
        marks = marks.mark(type_, "True", fetched.reason, fetched.message)
    if fetched.verified:
        marks = marks.mark(SOURCE_VERIFIED, "True", SUCCEEDED, fetched.verified)
    return _handled(source).replace(
        artifact=fetched.artifact,
        conditions=list(marks.items),
        observed_generation=source.metadata.generation,
        **fetched.observed,
    )


def failed(source: Fetchable, error: SourceError) -> SourceStatus:
    """The status after an error. It never has an old spec's artifact at the new generation."""
    status = _handled(source)
    generation = source.metadata.generation
    marks = Conditions(tuple(status.conditions), generation)
    marks = marks.mark(READY, "False", error.reason, str(error))
    marks = marks.mark(FETCH_FAILED, "True", error.reason, str(error))
    if isinstance(error, VerificationError):
        marks = marks.mark(SOURCE_VERIFIED, "False", error.reason, str(error))
    if _invalidates_artifact(source, error):
        status, marks = status.replace(artifact=None), marks.without(ARTIFACT_IN_STORAGE)
    if error.retryable:
        marks = marks.reconciling(conditions.PROGRESSING_WITH_RETRY, "retrying the failed fetch")
        return status.replace(conditions=list(marks.items))
    marks = marks.stalled(error.reason, str(error))
    if status.observed_generation != generation:
        status = status.replace(artifact=None, observed_generation=generation)
        marks = marks.without(ARTIFACT_IN_STORAGE)
    return status.replace(conditions=list(marks.items))


def suspended(source: Fetchable) -> SourceStatus:
    """The status of a suspended source. Its artifact stays usable at the new generation."""
    status = source.status
    ready = conditions.find(status.conditions, READY)
    if ready and ready.observed_generation > status.observed_generation:
        return status  # The artifact belongs to a spec before the one that last failed.
    marks = Conditions(tuple(status.conditions), source.metadata.generation).without(RECONCILING)
    return status.replace(observed_generation=marks.generation, conditions=list(marks.items))


def is_requested(source: Fetchable) -> bool:
    return source.requested_at not in ("", source.status.last_handled_reconcile_at)


def is_usable(source: Fetchable) -> bool:
    return (
        source.status.artifact is not None
        and source.status.observed_generation == source.metadata.generation
        and not conditions.is_true(source.status.conditions, STALLED)
    )


def _invalidates_artifact(source: Fetchable, error: SourceError) -> bool:
    """Whether the revision that failed verification is the one in use, as after a key change."""
    artifact = source.status.artifact
    if artifact is None or not isinstance(error, VerificationError):
        return False
    if isinstance(source, HelmChart) and source.spec.values_files:
        # Merging values files replaces the version's build metadata, so that is ignored.
        failed, used = (x.lstrip("v").split("+")[0] for x in (error.revision, artifact.revision))
        return failed == used
    return error.revision == artifact.revision


def _handled(source: Fetchable) -> SourceStatus:
    if is_requested(source):
        return source.status.replace(last_handled_reconcile_at=source.requested_at)
    return source.status
