"""A release's source at a revision of the caller's choice, without changing any object."""

import re
from typing import TypeVar, cast

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import ObjectMeta
from helmrunner.api.sources import (
    SOURCE_KINDS,
    Bucket,
    ExternalArtifact,
    GitRepository,
    HelmChart,
    HelmRepository,
    OCIRepository,
    Source,
)
from helmrunner.api.sources.helmchart import HelmChartSpec
from helmrunner.api.sources.ocirepository import OCIReference
from helmrunner.formats import durations
from helmrunner.release.chart.source import artifact_of, reference_of, why_unusable
from helmrunner.sources import errors, redaction
from helmrunner.sources.artifacts import Artifacts, describe, is_own
from helmrunner.sources.lookup import Lookup, require
from helmrunner.sources.provider import Pulled

S = TypeVar("S", bound=Bucket | GitRepository | HelmChart | OCIRepository)

_DIGEST = re.compile(r"sha(256|384|512):[0-9a-f]+")


async def source_at(
    artifacts: Artifacts, lookup: Lookup, release: HelmRelease, revision: str
) -> Source:
    """A copy of the release's source with an artifact that `artifacts` can open.

    `revision` is a chart version, an OCI tag or digest, or a Git branch, tag or commit. Without
    one it is what the spec selects now, fetched from the origin. Raises SourceError.
    """
    return await at(artifacts, await source_of(lookup, release), revision)


async def source_of(lookup: Lookup, release: HelmRelease) -> Source:
    """The object that the release refers to, or the HelmChart that it would have."""
    kind, key = reference_of(release)
    if release.spec.chart and kind == HelmChart.resource.kind:
        return _from_template(release, await lookup.source(HelmChart, key))
    return await require(lookup, SOURCE_KINDS[kind], key)


async def at(artifacts: Artifacts, source: Source, revision: str) -> Source:
    match source:
        case HelmChart():
            return await _chart_at(artifacts, source, revision)
        case Bucket() | GitRepository() | OCIRepository():
            return await _files_at(artifacts, source, revision)
        case ExternalArtifact() if not revision:
            if why := why_unusable(source):
                message = f"{source.kind} '{source.key}' is not ready: {redaction.in_text(why)}"
                raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)
            return source
    raise _no_revisions(source)


def _from_template(release: HelmRelease, existing: HelmChart | None) -> HelmChart:
    """The template's HelmChart, with its next generation, which can be part of the version."""
    assert release.spec.chart is not None
    template = release.spec.chart.spec
    with errors.wrap(ValueError, errors.FAILED, "the chart's interval"):
        interval = durations.format(durations.parse(template.interval or release.spec.interval))
    source_ref = {"kind": template.source_ref.kind, "name": template.source_ref.name}
    spec = HelmChartSpec.parse(template.dump() | {"interval": interval, "sourceRef": source_ref})
    if existing is None:
        key = release.helm_chart_key
        metadata = ObjectMeta(namespace=key.namespace, name=key.name, generation=1)
        return HelmChart(metadata=metadata, spec=spec)
    spec = spec.replace(suspend=existing.spec.suspend)
    if spec.dump() == existing.spec.dump():
        return existing
    metadata = existing.metadata.replace(generation=existing.metadata.generation + 1)
    return existing.replace(metadata=metadata, spec=spec)


async def _chart_at(artifacts: Artifacts, chart: HelmChart, revision: str) -> HelmChart:
    if not revision and _keeps_artifact(chart):
        return chart
    origin = await artifacts.source_of(chart)
    if revision:
        # Drop the current artifact, which would be kept as long as the version is the same.
        chart = chart.replace(status=chart.status.replace(artifact=None))
    if not isinstance(origin, HelmRepository):
        origin = await _files_at(artifacts, origin, revision)
        built_from = artifact_of(origin).revision
    else:
        built_from = chart.status.observed_source_artifact_revision
        if revision:
            chart = chart.replace(spec=chart.spec.replace(version=revision))
        if revision or not _keeps_artifact(origin):
            origin = origin.replace(status=origin.status.replace(artifact=None))
    chart = _with_artifact(chart, await artifacts.pull_chart(chart, origin))
    return chart.replace(status=chart.status.replace(observed_source_artifact_revision=built_from))


async def _files_at(artifacts: Artifacts, source: S, revision: str) -> S:
    if not revision and _keeps_artifact(source):
        return source
    if not revision:
        return _with_artifact(source, await artifacts.pull(source))
    if isinstance(source, GitRepository):
        moved = await artifacts.at_revision(source, revision)
        return _as_reconciled(source.replace(spec=moved.spec, status=moved.status))
    if not isinstance(source, OCIRepository):
        raise _no_revisions(source)
    # A tag is spelt as Helm spells a version.
    digest, tag = revision.rpartition("@")[2], revision.replace("+", "_")
    ref = OCIReference(digest=digest) if _DIGEST.fullmatch(digest) else OCIReference(tag=tag)
    tagged = source.replace(spec=source.spec.replace(ref=ref))
    return _with_artifact(source.replace(spec=tagged.spec), await artifacts.pull(tagged))


def _keeps_artifact(source: Source) -> bool:
    """A suspended source keeps its artifact, whatever its origin has by now."""
    artifact = source.status.artifact
    suspended = not isinstance(source, ExternalArtifact) and source.spec.suspend
    return suspended and artifact is not None and is_own(artifact)


def _with_artifact(source: S, pulled: Pulled) -> S:
    status = source.status.replace(artifact=describe(source, pulled), **pulled.observed)
    return _as_reconciled(cast(S, source.replace(status=status)))


def _as_reconciled(source: S) -> S:
    status = source.status.replace(observed_generation=source.metadata.generation, conditions=[])
    return cast(S, source.replace(status=status))


def _no_revisions(source: Source) -> errors.SourceError:
    message = f"{source.kind} '{source.key}' offers no choice of revision"
    return errors.SourceError(errors.UNSUPPORTED, message, retryable=False)
