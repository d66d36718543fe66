"""Finds the newest chart in a follower's range that its leaders have passed.

The controller and the previews both choose here, so that a diff shows the chart that is released.
"""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from helmrunner.api.helmrelease import HelmRelease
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
    """The chart that takes the place of the newest."""
    waits: bool = True
    """Whether the newest must wait."""
    problems: tuple[str, ...] = ()
    """Why better charts could not be taken."""
    may_recover: bool = False
    """Whether one of those has passed, and could not be fetched."""


async def range_of(artifacts: Artifacts, source: Source) -> choice.InRange | None:
    """None if the source selects one version, a branch or a digest. Raises SourceError."""
    origin = await artifacts.source_of(source) if isinstance(source, HelmChart) else source
    match origin:
        case HelmRepository() if isinstance(source, HelmChart):
            with contextlib.suppress(ValueError):
                if source.spec.version.count(".") >= 2 and semver.Version.parse(
                    source.spec.version
                ):
                    return None
            return lambda chart: _within(source.spec.version or "*", [chart.plain_version])
        case GitRepository() if (git := origin.spec.ref) and git.semver:
            if not (git.commit or git.name):
                return lambda chart: _within(git.semver, _tags(chart))
        case OCIRepository() if (oci := origin.spec.ref) and oci.semver and not oci.digest:
            return lambda chart: [tag for tag in _tags(chart) if _is_selected(oci, tag)]
    return None


async def find(
    release: HelmRelease,
    newest: ChartId,
    running: ChartId | None,
    passed: Sequence[ChartId],
    in_range: choice.InRange | None,
    fetch: Callable[[str, ChartId], Awaitable[tuple[T, ChartId]]],
) -> Found[T]:
    """Decides what the follower releases, given that its leaders have not passed `newest`.

    `fetch` gets a revision and the chart that it should have. It raises `Unavailable`.
    """
    if choice.is_no_move(release, newest, running):
        return Found(waits=False)
    is_first = choice.is_first_install(release, running)
    if in_range is None:
        return Found(waits=not is_first)
    problems: list[str] = []
    may_recover = False
    for wanted in choice.candidates(newest, None if is_first else running, passed, in_range):
        causes, is_reachable = [], False
        for revision in in_range(wanted):
            try:
                result, fetched = await fetch(revision, wanted)
            except Unavailable as error:
                causes.append(f"{wanted.label} cannot be fetched: {error}")
                continue
            if fetched.is_probably(wanted):
                return Found(result, True, tuple(problems), may_recover)
            causes.insert(0, f"the source has other files than {wanted.label} under {revision}")
            is_reachable = True
        problems.append(causes[0])
        may_recover |= not is_reachable and wanted is not running
    return Found(None, not is_first, tuple(problems), may_recover)


def identify(source: Source, name: str, version: str, content: str) -> ChartId:
    """The chart as `ChartId.of` will read it from its record."""
    tag = charts.tag_in(record.revision_label(revision_of(source)))
    return ChartId(name=name, version=version, content=content, tag=tag)


def comparable(source: Source, digest: str) -> str:
    """Drops the digest of a `values.yaml` that `valuesFiles` has replaced for this release."""
    replaced = isinstance(source, HelmChart) and source.spec.values_files
    return charts.without_values(digest) if replaced else digest


def _tags(chart: ChartId) -> list[str]:
    """A leader may have the chart from a source that spells its tags otherwise, or has none."""
    number = chart.plain_version.removeprefix("v")
    return list(dict.fromkeys(filter(None, (chart.tag, number, f"v{number}"))))


def _within(range_text: str, revisions: list[str]) -> list[str]:
    return [each for each in revisions if _is_within(range_text, each)]


def _is_within(range_text: str, revision: str) -> bool:
    with contextlib.suppress(ValueError):
        return semver.Range.parse(range_text).matches(semver.Version.parse(revision))
    return False


def _is_selected(reference: OCIReference, tag: str) -> bool:
    with contextlib.suppress(SourceError):
        return bool(newest_tag([tag], reference))
    return False
