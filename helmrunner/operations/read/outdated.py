"""Asks the sources of releases for their versions, for `outdated` and the web page."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.cloud.identities import Identities
from helmrunner.concurrency.tasks import run_all
from helmrunner.kube.client import KubeClient
from helmrunner.masking.masker import Masker
from helmrunner.operations.read import listing
from helmrunner.release import annotations
from helmrunner.release.chart import outdated
from helmrunner.release.chart.outdated import Versions
from helmrunner.repository import charts
from helmrunner.repository.cluster import ClusterFiles, name_of, ref_of
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import ClusterLookup, Lookup
from helmrunner.sources.versions import selection
from helmrunner.sources.versions.check import VersionCheck
from helmrunner.sources.versions.listings import Answers, OriginListings, ReadOnce
from helmrunner.sources.versions.selection import NoVersions

Permit = Callable[[HelmRelease], Awaitable[None]]
"""Raises NoVersions or SourceError for a release whose source must not be asked."""


@dataclass(frozen=True, kw_only=True)
class Row:
    cluster: str = ""
    """Set if the files have several clusters."""
    namespace: str
    name: str
    chart: str = ""
    source: str = ""
    """As `Kind/namespace/name`."""
    range: str = ""
    """The version, range or tag that the spec names."""
    versions: Versions

    def dump(self) -> Object:
        """Flat, and with every field."""
        own = {name: value for name, value in vars(self).items() if name != "versions"}
        return own | self.versions.model_dump()


class Survey:
    """One round of questions. Each source is read and asked once."""

    def __init__(
        self,
        artifacts: Artifacts,
        lookup: Lookup,
        answers: Answers | None = None,
        *,
        seconds: float | None = None,
    ) -> None:
        """A source that has not answered after `seconds` counts as failed."""
        self.lookup = ReadOnce(lookup)
        listings = OriginListings(artifacts, answers or Answers(), seconds)
        self._check = VersionCheck(self.lookup, listings)

    async def of_objects(
        self, objects: Sequence[Object], permit: Permit | None = None
    ) -> list[Row]:
        ordered = sorted(objects, key=Key.of)
        # All start at once, so that those which wait for one slow source delay no others.
        return await run_all(lambda obj: self.of_object(obj, permit), ordered, len(objects))

    async def of_object(self, obj: Object, permit: Permit | None = None) -> Row:
        try:
            return await self.of(listing.parsed(obj), permit)
        except listing.LookupFailed as error:
            return Row(**Key.of(obj)._asdict(), versions=Versions(error=str(error)))

    async def of(self, release: HelmRelease, permit: Permit | None = None) -> Row:
        snapshot, running = outdated.running(release), outdated.running_version(release)
        template, nothing = release.spec.chart, Versions(running=running)
        chart = snapshot.chart_name if snapshot else template.spec.chart if template else ""
        row = Row(**release.key._asdict(), chart=chart, versions=nothing)
        if annotations.folder(release) is not None:
            return replace(row, chart="", versions=outdated.FOLDER)
        try:
            if permit:
                await permit(release)
            (kind, key), _ = await selection.chart_of(self.lookup, release)
            row = replace(row, source=f"{kind}/{key}")
            chosen = await selection.of(self.lookup, release)
            row = replace(row, chart=chosen.chart, range=chosen.wanted)
            return replace(row, versions=await self._check.of(release, chosen))
        except NoVersions as why:
            return replace(row, versions=nothing.replace(note=str(why)))
        except SourceError as error:
            return replace(row, versions=nothing.replace(error=str(error)))


async def of_cluster(kube: KubeClient, objects: Sequence[Object], cache: Path) -> list[Row]:
    """Reads sources and Secrets with the client's rights, and otherwise uses the user's logins."""
    async with _as_user(ClusterLookup(kube), kube, cache) as survey:
        return await survey.of_objects(objects)


async def of_files(
    clusters: Sequence[ClusterFiles], wanted: Callable[[HelmRelease], bool], cache: Path
) -> list[Row]:
    """Nothing runs here, so `running` is the version that the files select."""
    answers = Answers()

    async def of_one(cluster: ClusterFiles) -> list[Row]:
        releases = sorted(filter(wanted, cluster.files.releases), key=lambda each: each.key)
        masker = Masker.given(cluster.files.secrets)
        async with _as_user(cluster.files.lookup(), None, cache, answers) as survey:
            rows = await run_all(lambda r: _in_files(survey, cluster, r), releases, len(releases))
        return [_masked(replace(row, cluster=cluster.name), masker) for row in rows]

    # One after another, since an answer is tied to the connections of the cluster that asked.
    return [row for cluster in clusters for row in await of_one(cluster)]


def unread(cluster: ClusterFiles) -> list[str]:
    """Why the files may have releases that are not listed."""
    parents = sorted(ref for ref in cluster.failed if ref.kind == HELM_RELEASE.kind)
    folders = {
        ref_of(each) for each in cluster.files.releases if annotations.folder(each) is not None
    }
    why = "cannot be read, so any releases in it are missing; `render` gives the cause"
    found = [f"the folder of {name_of(ref)} {why}" for ref in parents if ref in folders]
    masked = Masker.given(cluster.files.secrets).fields(found)
    return [cluster.about(each) for each in (*cluster.errors, *masked)]


async def _in_files(survey: Survey, cluster: ClusterFiles, release: HelmRelease) -> Row:
    async def unless_local(_: HelmRelease) -> None:
        if charts.source_of(release, cluster.files) in cluster.local:
            raise NoVersions("the chart is in the checkout, so it has no other versions")

    # A file that was exported from a cluster has a status, which says nothing about the file.
    row = await survey.of(release.replace(status=release.status.replace(history=[])), unless_local)
    found = row.versions
    # Encrypted values do not matter here, so the files' problems only explain a failure.
    if found.error:
        is_unusable = ref_of(release) in cluster.files.problems
        problems = [*[found.error] * (not is_unusable), *cluster.files.problems_of(release)]
        # `replace` does not cut the text, which would split a secret before it is masked.
        found = Versions().replace(error="; ".join(problems))
    elif found.behind != "unknown":
        found = found.replace(running=found.allowed or row.range)
    return replace(row, versions=found)


def _masked(row: Row, masker: Masker) -> Row:
    def texts(of: object) -> dict[str, Any]:
        found = {name: value for name, value in vars(of).items() if isinstance(value, str)}
        return {name: masker.field(text) for name, text in found.items() if name != "behind"}

    return replace(row, **texts(row), versions=row.versions.replace(**texts(row.versions)))


@contextlib.asynccontextmanager
async def _as_user(
    lookup: Lookup, kube: KubeClient | None, cache: Path, answers: Answers | None = None
) -> AsyncIterator[Survey]:
    cloud = Identities.of_user(kube)
    async with Artifacts(lookup, cache, cloud=cloud, user_logins=True) as artifacts:
        yield Survey(artifacts, lookup, answers)
