"""Finds the newest chart in a follower's range that its leaders have passed.

The controller and the previews both choose here, so that a diff shows the chart that is released.
"""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from helmrunner.api.sources import GitRepository, HelmChart, HelmRepository, OCIRepository, Source
from helmrunner.api.sources.ocirepository import OCIReference
from helmrunner.formats import semver
from helmrunner.release import record
from helmrunner.release.chart.source import revision_of
from helmrunner.release.rollout import charts, choice
from helmrunner.release.rollout.charts import ChartId
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.oci.repositories import newest_tag

T = TypeVar("T")


class Unavailable(Exception):
    """The source cannot give a chart at that revision."""


@dataclass(frozen=True)
class Found(Generic[T]):
    chart: T | None = None
    problems: tuple[str, ...] = ()
    """Why better charts, which have passed, could not be taken."""


async def range_of(artifacts: Artifacts, source: Source) -> choice.RevisionOf | None:
    """None if the source selects one version, a branch or a digest. Raises SourceError."""
    origin = await artifacts.source_of(source) if isinstance(source, HelmChart) else source
    match origin:
        case HelmRepository() if isinstance(source, HelmChart):
            with contextlib.suppress(ValueError):
                if source.spec.version.count(".") >= 2 and semver.Version.parse(
                    source.spec.version
                ):
                    return None
            return lambda chart: _if_within(chart.plain_version, source.spec.version or "*")
        case GitRepository() if (git := origin.spec.ref) and git.semver:
            if not (git.commit or git.name):
                return lambda chart: _if_within(chart.tag or chart.plain_version, git.semver)
        case OCIRepository() if (oci := origin.spec.ref) and oci.semver and not oci.digest:
            return functools.partial(_oci_tag, oci)
    return None


async def find(
    newest: ChartId,
    running: ChartId | None,
    passed: Sequence[ChartId],
    revision_in_range: choice.RevisionOf,
    fetch: Callable[[str, ChartId], Awaitable[tuple[T, ChartId]]],
) -> Found[T]:
    """`fetch` gets a revision and the chart that it should have. It raises `Unavailable`."""
    problems = []
    for revision, wanted in choice.candidates(newest, running, passed, revision_in_range):
        try:
            result, fetched = await fetch(revision, wanted)
        except Unavailable as error:
            problems.append(f"{wanted.label} cannot be fetched: {error}")
            continue
        if fetched.is_probably(wanted):
            return Found(result, tuple(problems))
        problems.append(f"the source has other files than {wanted.label} under {revision}")
    return Found(None, tuple(problems))


def identify(source: Source, name: str, version: str, content: str) -> ChartId:
    """The chart as `ChartId.of` will read it from its record."""
    tag = charts.tag_in(record.revision_label(revision_of(source)))
    return ChartId(name=name, version=version, content=content, tag=tag)


def comparable(source: Source, digest: str) -> str:
    """Drops the digest of a `values.yaml` that `valuesFiles` has replaced for this release."""
    replaced = isinstance(source, HelmChart) and source.spec.values_files
    return charts.without_values(digest) if replaced else digest


def _if_within(revision: str, range_text: str) -> str:
    with contextlib.suppress(ValueError):
        if semver.Range.parse(range_text).matches(semver.Version.parse(revision)):
            return revision
    return ""


def _oci_tag(reference: OCIReference, chart: ChartId) -> str:
    with contextlib.suppress(SourceError):
        return newest_tag([chart.tag or chart.plain_version], reference)
    return ""
