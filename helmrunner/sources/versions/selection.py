"""What a release asks of its source: a chart in an index, or a tag in a registry or in Git."""

import re
from dataclasses import dataclass

from helmrunner.api.helmrelease import ChartTemplateSpec, HelmRelease
from helmrunner.api.resources import Key, ObjectRef
from helmrunner.api.sources import GitRepository, HelmChart, HelmRepository, OCIRepository
from helmrunner.api.sources.gitrepository import GitReference
from helmrunner.api.sources.helmchart import HelmChartSpec
from helmrunner.api.sources.ocirepository import OCIReference
from helmrunner.formats import durations
from helmrunner.release import annotations
from helmrunner.release.chart import outdated
from helmrunner.release.chart.source import reference_of
from helmrunner.sources import errors
from helmrunner.sources.git.references import TAGS
from helmrunner.sources.lookup import Lookup, require
from helmrunner.sources.oci import reference
from helmrunner.sources.versions.tag_lists import Tagged

_DEFAULT_INTERVAL = 60.0
_PREFIXED = re.compile(r"(|.*?[-/_@])(v?[0-9]+\.[0-9]+\.[0-9]+(?:[-+].*)?)")


class NoVersions(Exception):
    """The release follows something that has no versions. The message says what."""


@dataclass(frozen=True)
class Selection:
    source: Tagged
    chart: str
    """Its name in a repository, or its path in Git."""
    wanted: str
    """A range, a version or a tag."""
    pinned: bool = False
    """Whether `wanted` is one tag. An index decides that for itself."""
    prefix: str = ""
    """What precedes the version in Git tags such as `web-1.2.3`."""
    chart_interval: str = ""
    """That of the HelmChart, at which a HelmRepository of type oci is asked."""

    @property
    def seconds(self) -> float:
        """How often the source's controller asks the origin."""
        by_chart = isinstance(self.source, HelmRepository) and not self.is_indexed
        text = self.chart_interval if by_chart else self.source.spec.interval
        with errors.wrap(ValueError, errors.FAILED, "the source's interval"):
            return durations.parse(text or "0") or _DEFAULT_INTERVAL

    @property
    def is_indexed(self) -> bool:
        return isinstance(self.source, HelmRepository) and self.source.spec.type != "oci"

    @property
    def named(self) -> str:
        return f"{self.source.kind} '{self.source.key}'"


async def chart_of(
    lookup: Lookup, release: HelmRelease
) -> tuple[ObjectRef, ChartTemplateSpec | HelmChartSpec | None]:
    """The source behind any HelmChart, and that HelmChart's choice. Raises SourceError."""
    if not (release.spec.chart or release.spec.chart_ref):
        raise errors.failed("either spec.chart or spec.chartRef must be set")
    kind, key = ref = reference_of(release)
    if kind != HelmChart.resource.kind:
        return ref, None
    spec = (release.spec.chart or await require(lookup, HelmChart, key)).spec
    return ObjectRef(spec.source_ref.kind, Key(key.namespace, spec.source_ref.name)), spec


async def of(lookup: Lookup, release: HelmRelease) -> Selection:
    """Raises NoVersions and SourceError."""
    if annotations.folder(release) is not None:
        raise NoVersions(outdated.FOLDER.note)
    (kind, key), spec = await chart_of(lookup, release)
    if kind == OCIRepository.resource.kind:
        return _in_registry(await require(lookup, OCIRepository, key))
    if spec and kind == GitRepository.resource.kind:
        return _in_git(await require(lookup, GitRepository, key), spec.chart)
    if spec and kind == HelmRepository.resource.kind:
        source, wanted = await require(lookup, HelmRepository, key), spec.version or "*"
        pinned = source.spec.type == "oci" and reference.is_version(reference.version_of(wanted))
        interval = spec.interval or release.spec.interval
        return Selection(source, spec.chart, wanted, pinned, chart_interval=interval)
    raise NoVersions(f"{kind} '{key}' has no versions to choose from")


def _in_registry(source: OCIRepository) -> Selection:
    ref, name = source.spec.ref or OCIReference(), source.spec.url.rstrip("/").rpartition("/")[2]
    if ref.semver and not ref.digest:
        return Selection(source, name, ref.semver)
    # A tag beside a digest says which version that is.
    if reference.is_version(reference.version_of(ref.tag)):
        return Selection(source, name, ref.tag, pinned=True)
    if ref.digest:
        raise NoVersions(f"{source.kind} '{source.key}' is pinned to a digest")
    tag = ref.tag or "latest"
    raise NoVersions(f"{source.kind} '{source.key}' follows the tag '{tag}', which is no version")


def _in_git(source: GitRepository, chart: str) -> Selection:
    ref = source.spec.ref or GitReference()
    if ref.semver and not (ref.commit or ref.name):
        return Selection(source, chart, ref.semver)
    tag = ref.tag
    if ref.name:
        tag = ref.name.removeprefix(TAGS).removesuffix("^{}") if ref.name.startswith(TAGS) else ""
    if not ref.commit and (found := _PREFIXED.fullmatch(tag)):
        return Selection(source, chart, tag, pinned=True, prefix=found[1])
    if ref.commit:
        what = "is pinned to a commit"
    elif tag:
        what = f"follows the tag '{tag}', which is no version"
    else:
        what = (
            f"follows '{ref.name}'"
            if ref.name
            else f"follows the branch '{ref.branch or 'master'}'"
        )
    raise NoVersions(f"{source.kind} '{source.key}' {what}")
