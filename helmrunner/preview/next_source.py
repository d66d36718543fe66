"""The artifact that a sync would release, found without changing any object."""

import asyncio
import contextlib
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources import HelmChart, Source
from helmrunner.helm.chart import content as chart_content
from helmrunner.release import annotations
from helmrunner.release.chart.source import artifact_of, oci_digest_of, revision_of, why_unusable
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts, is_own
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import Lookup

_DOWNLOAD_SECONDS = 10.0
"""A short limit, since Flux's source-controller serves artifacts only inside the cluster."""


@dataclass(frozen=True)
class NextSource:
    source: Source
    contents: tuple[str, ...]
    """Names of the chart's files, for `DesiredChange`."""
    warning: str = ""
    """Why the controller may have other files under the same version."""


async def find(
    artifacts: Artifacts,
    lookup: Lookup,
    release: HelmRelease,
    revision: str = "",
    *,
    as_fetched: bool = False,
) -> NextSource:
    """What the origin has now, or with `as_fetched` the source's artifact. Raises SourceError."""
    referred = await revisions.source_of(lookup, release)
    if revision:
        return _of(release, await revisions.at(artifacts, referred, revision))
    usable = why_unusable(referred) is None
    if as_fetched and usable and await _can_open(artifacts, referred):
        return _of(release, referred)
    newest = await revisions.at(artifacts, referred, "")
    if usable and as_fetched and _revision(newest) != _revision(referred):
        with contextlib.suppress(SourceError):
            newest = await revisions.at(artifacts, referred, _revision(referred))
    if not (isinstance(referred, HelmChart) and await _is_external(artifacts, referred)):
        return _of(release, newest)
    ours, theirs = artifact_of(newest), referred.status.artifact
    warning = ""
    # Flux keeps a chart for as long as its version stays, whatever the origin has by now.
    if usable and theirs and theirs.revision == ours.revision and theirs.digest != ours.digest:
        if not as_fetched and await _can_open(artifacts, referred):
            return _of(release, referred)
        warning = (
            f"the artifact of HelmChart '{referred.key}' cannot be downloaded from here, so the "
            f"chart is the origin's; files that changed there under version {ours.revision} are "
            "not released"
        )
    # Two controllers do not package a chart into the same bytes, so only its origin names it.
    comparable = Recipe.of(ours) is None and (not theirs or theirs.digest.startswith("sha256:"))
    contents = (ours.digest if comparable else _origin_name(newest),)
    return NextSource(newest, contents, warning)


def contents_of(release: HelmRelease, source: Source) -> tuple[str, ...]:
    """Names for the chart's files, the most stable first. A folder's version already is one."""
    if annotations.folder(release) is not None:
        return ()
    artifact = artifact_of(source)
    if isinstance(source, HelmChart) and not is_own(artifact):
        return artifact.digest, _origin_name(source)
    return (oci_digest_of(source) or artifact.digest,)


async def matches_origin(artifacts: Artifacts, source: Source) -> bool:
    """Whether the artifact has the files of a preview that could not download it.

    Raises SourceError or ChartError.
    """
    rebuilt = await revisions.at(artifacts, source, "")
    if _revision(rebuilt) != _revision(source):
        rebuilt = await revisions.at(artifacts, source, _revision(source))
    async with artifacts.open(source) as theirs, artifacts.open(rebuilt) as ours:
        return await asyncio.to_thread(chart_content.is_same, theirs, ours)


def _origin_name(chart: Source) -> str:
    return revision_of(chart) or "rebuilt"


def _of(release: HelmRelease, source: Source) -> NextSource:
    return NextSource(source, contents_of(release, source))


def _revision(source: Source) -> str:
    return revision_of(source) or artifact_of(source).revision


async def _is_external(artifacts: Artifacts, chart: HelmChart) -> bool:
    artifact = chart.status.artifact or (await artifacts.source_of(chart)).status.artifact
    return artifact is not None and not is_own(artifact)


async def _can_open(artifacts: Artifacts, source: Source) -> bool:
    seconds = None if is_own(artifact_of(source)) else _DOWNLOAD_SECONDS
    try:
        async with asyncio.timeout(seconds), artifacts.open(source):
            return True
    except (SourceError, TimeoutError):
        return False
