"""Lists the values that releases set and that their charts ignore."""

from collections.abc import Sequence
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.concurrency.tasks import run_all
from helmrunner.helm.errors import ActionAborted
from helmrunner.kube.client import KubeClient
from helmrunner.masking.masker import Masker
from helmrunner.operations.preview import run
from helmrunner.operations.preview.files import Previews
from helmrunner.preview import secret_lookups
from helmrunner.preview.diff import as_applied
from helmrunner.preview.findings import Finding, values
from helmrunner.preview.findings.values.check import UNCHECKED
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer, fetches_nothing
from helmrunner.repository.cluster import ClusterFiles


@dataclass(frozen=True)
class UnusedValues:
    """Those of one release, masked."""

    key: Key
    findings: tuple[Finding, ...] = ()
    errors: tuple[str, ...] = ()
    cluster: str = ""

    def dump(self) -> Object:
        found = {"findings": [each.dump() for each in self.findings], "errors": list(self.errors)}
        return self.key._asdict() | found | ({"cluster": self.cluster} if self.cluster else {})


@dataclass(frozen=True)
class UnusedReport:
    releases: Sequence[UnusedValues]
    warnings: Sequence[str] = ()
    errors: Sequence[str] = ()
    """What could not be followed."""

    @property
    def any_unused(self) -> bool:
        return any(each.findings for each in self.releases)

    @property
    def failed(self) -> bool:
        """Whether a release was not checked, or only in part."""
        kinds = {finding.kind for each in self.releases for finding in each.findings}
        return bool(self.errors) or UNCHECKED in kinds or any(e.errors for e in self.releases)

    def dump(self) -> Object:
        releases = [each.dump() for each in self.releases]
        return {"releases": releases, "warnings": list(self.warnings), "errors": list(self.errors)}


async def of(renderer: Renderer, release: HelmRelease, choice: ChartChoice) -> UnusedValues:
    found: list[Finding] = []
    try:
        async with renderer.plan(release, choice, as_fetched=fetches_nothing(release)) as plan:
            try:
                rendered, _ = await secret_lookups.render(plan.preview)
            except ActionAborted:
                # A misspelt key is a likely cause, so the check still runs.
                found = await values.unused_in(plan, values.NOT_RENDERED)
                raise
            found = await values.unused_in(plan, rendered)
    except PreviewError as error:
        return UnusedValues(release.key, tuple(e for e in found if e.value), (str(error),))
    return UnusedValues(release.key, tuple(found))


async def of_files(
    previews: Previews, clusters: Sequence[tuple[ClusterFiles, KubeClient | None]]
) -> UnusedReport:
    releases: list[UnusedValues] = []
    warnings: list[str] = []
    errors: list[str] = []
    for cluster, kube in clusters:
        found, notes = await _of_cluster(previews, cluster, kube)
        prefix = f"{cluster.name}: " if cluster.name else ""
        releases += found
        warnings += [prefix + each for each in (*cluster.warnings, *notes)]
        errors += [prefix + each for each in cluster.errors]
    return UnusedReport(releases, warnings, errors)


async def _of_cluster(
    previews: Previews, cluster: ClusterFiles, kube: KubeClient | None
) -> tuple[list[UnusedValues], Sequence[str]]:
    masker = Masker.given(cluster.files.secrets)
    async with previews.open(cluster, kube) as (own, capabilities):

        async def check(release: HelmRelease) -> UnusedValues:
            try:
                choice = await own.checked_choice(release, previews.choice)
            except PreviewError as error:
                return UnusedValues(release.key, errors=(str(error),))
            live = await run.find_live(release, kube)
            return await of(own.renderer, as_applied(release, live), choice)

        releases = previews.selected(cluster)
        checked = await run_all(check, releases, on_progress=previews.on_progress)
        # A value that a hidden Secret holds is not checked, and these warnings say so.
        notes = [f"{e.key}: {w}" for e in releases for w in cluster.release_warnings.get(e.key, ())]
        notes += capabilities.warnings
    found = [
        UnusedValues(
            Key(*masker.fields(each.key)),
            each.findings,
            cluster.placed(release, each.errors),
            cluster.name,
        )
        for release, each in zip(releases, checked, strict=True)
    ]
    return found, masker.fields(notes)
