"""The source object that a HelmRelease takes its chart from."""

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_CHART, HELM_REPOSITORY, Key, ObjectRef
from helmrunner.api.sources import Artifact, ExternalArtifact, HelmChart, OCIRepository, Source
from helmrunner.release import annotations, conditions, history
from helmrunner.release.chart import version
from helmrunner.release.feature_gates import FeatureGates


def reference_of(release: HelmRelease) -> ObjectRef:
    """The kind and name of the object whose artifact is the chart."""
    spec, is_folder = release.spec, annotations.folder(release) is not None
    reference = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart and is_folder else None)
    if reference is None:
        return ObjectRef(HELM_CHART.kind, release.helm_chart_key)
    namespace = reference.namespace or release.metadata.namespace
    return ObjectRef(reference.kind, Key(namespace, reference.name))


def artifact_of(source: Source) -> Artifact:
    assert source.status.artifact is not None, "only usable sources get this far"
    return source.status.artifact


def revision_of(source: Source) -> str:
    """The source revision that the chart came from. It is empty if the version identifies it."""
    if not isinstance(source, HelmChart):
        return artifact_of(source).revision
    from_index = source.spec.source_ref.kind == HELM_REPOSITORY.kind
    return "" if from_index else source.status.observed_source_artifact_revision


def failure_of(source: Source) -> str:
    """Why the source's current spec is not ready. It is empty if ready, or not yet tried."""
    ready = conditions.find(source.status.conditions, conditions.READY)
    current = ready is not None and ready.observed_generation == source.metadata.generation
    return ready.message if ready and current and ready.status == "False" else ""


def is_being_fetched(source: Source) -> bool:
    outdated = source.status.observed_generation != source.metadata.generation
    return outdated and not isinstance(source, ExternalArtifact) and not failure_of(source)


def why_unusable(source: Source) -> str | None:
    """Why the source has no usable artifact. A source that fails to refresh keeps its last one."""
    status = source.status
    if is_being_fetched(source):
        return reasons.SOURCE_BEING_FETCHED
    if not isinstance(source, ExternalArtifact):
        if status.observed_generation != source.metadata.generation:
            return failure_of(source)
        stalled = conditions.find(status.conditions, conditions.STALLED)
        if stalled and stalled.status == "True":
            return stalled.message
    return None if status.artifact else failure_of(source) or "does not have an artifact"


def oci_digest_of(source: Source) -> str:
    """The artifact's OCI digest. It is empty for a source whose revision is the chart's version."""
    revision = artifact_of(source).revision
    has_digest = isinstance(source, ExternalArtifact) and ":" in revision
    return version.digest_in(revision) if has_digest or isinstance(source, OCIRepository) else ""


def released_version(source: Source, packaged_version: str, *, track_digest: bool) -> str:
    """The chart version to release, with any digest appended. Raises `RevisionMismatch`."""
    if not oci_digest_of(source):
        return packaged_version
    tracked = version.with_digest(packaged_version, artifact_of(source).revision)
    return tracked if track_digest else packaged_version


def wanted_version(
    release: HelmRelease, source: Source, packaged_version: str, *, track_digest: bool
) -> str:
    """The version to release. A running revision keeps its own, with or without a digest."""
    running = history.latest(release.status.history)
    if running and is_running(release, source):
        return running.chart_version
    return released_version(source, packaged_version, track_digest=track_digest)


def tracks_digests(release: HelmRelease, gates: FeatureGates) -> bool:
    """Whether digests are tracked. The status tells a process that lacks the controller's gates."""
    status = release.status
    digest = status.last_attempted_revision_digest
    tracked = not digest or version.has_digest(status.last_attempted_revision, digest)
    return tracked and not gates.disable_chart_digest_tracking


def is_pinned(source: Source, revision: str) -> bool:
    """Whether a sync chose the commit, so that the chart's version need not be a new one."""
    return bool(revision and not oci_digest_of(source) and revision_of(source))


def is_running(release: HelmRelease, source: Source) -> bool:
    """Whether the two statuses alone show that the newest revision has the source's chart."""
    if (running := history.latest(release.status.history)) is None:
        return False
    if isinstance(source, HelmChart):
        announced = (source.status.observed_chart_name, artifact_of(source).revision)
        return (running.chart_name, running.chart_version) == announced
    return bool(running.oci_digest) and running.oci_digest == oci_digest_of(source)
