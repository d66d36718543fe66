"""The APIs that a cluster would serve: those of the CRDs that the files and their charts bring."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Object
from helmrunner.concurrency.tasks import run_all
from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Chart
from helmrunner.helm.crds import find
from helmrunner.helm.dry_run.render import api_versions_of, kinds_of
from helmrunner.preview.cluster_renderer import ClusterRenderer
from helmrunner.preview.render import PreviewError
from helmrunner.release import annotations
from helmrunner.repository import change, placeholders
from helmrunner.repository import charts as local_charts
from helmrunner.repository.cluster import listed

# Helm knows the built-in groups. Those without a dot are, and a few well-known others.
_BUILT_IN = (
    rb"(?:[a-z0-9]+|(?:networking|storage|certificates|scheduling|admissionregistration"
    rb"|apiextensions|rbac\.authorization|coordination|discovery|node)\.k8s\.io)"
)
_ASKS = re.compile(rb'APIVersions\b(?!\.Has +"%s[/"])|\.Capabilities\b(?!\.)' % _BUILT_IN)


@dataclass(frozen=True)
class _Traits:
    asks: bool
    """Whether its output may depend on which CRDs exist."""
    templates_crds: bool


@dataclass
class Known:
    """What has been learnt of charts and releases. Clusters, and both sides of a diff, share it."""

    on_progress: Callable[[int, int], None] = lambda done, total: None
    traits: dict[str, _Traits] = field(default_factory=dict)
    brought: dict[str, frozenset[str]] = field(default_factory=dict)
    asks: dict[str, bool] = field(default_factory=dict)
    without_crds: set[str] = field(default_factory=set)
    """The charts that have no CRD whatever the values, by how their releases select them."""

    async def traits_of(self, chart: Chart) -> _Traits:
        digest = hashlib.sha256(chart.path.read_bytes()).hexdigest()
        if digest not in self.traits:
            files = await asyncio.to_thread(chart.files)
            texts = [
                content
                for name, content in files.items()
                if not (charts.is_crd_file(name) or name.endswith(".md"))
            ]
            kind = re.compile(rb"kind\W+%s\b" % CRD.kind.encode())
            self.traits[digest] = _Traits(
                any(map(_ASKS.search, texts)), any(map(kind.search, texts))
            )
        return self.traits[digest]


class Capabilities:
    """Looks into the other charts only once a chart asks. `renderer` must not call back."""

    def __init__(self, renderer: ClusterRenderer, known: Known) -> None:
        self._renderer, self._known = renderer, known
        self._all: frozenset[str] | None = None
        self._lock = asyncio.Lock()
        self._unread: list[str] = []

    @property
    def warnings(self) -> list[str]:
        names = listed(sorted(set(self._unread)))
        effect = "give any APIs that they bring with --api-versions"
        return [f"the CRDs of {names} are unknown, as they do not render; {effect}"] * bool(names)

    async def for_chart(self, chart: Chart) -> frozenset[str]:
        return await self.all() if (await self._known.traits_of(chart)).asks else frozenset()

    async def all(self) -> frozenset[str]:
        async with self._lock:
            if self._all is None:
                releases = self._renderer.cluster.files.releases
                self._all = await self.of(releases)
                self._unread = [str(e.key) for e in releases if not self._is_read(e)]
        return self._all

    async def of(self, releases: Iterable[HelmRelease]) -> frozenset[str]:
        """The APIs that the plain objects and these releases bring."""
        plain = _served(self._renderer.cluster.files.passed_over)
        return plain.union(
            *await run_all(self._brought, releases, on_progress=self._known.on_progress)
        )

    async def asks(self, release: HelmRelease) -> bool:
        await self._brought(release)
        return self._known.asks.get(self._chart_key(release), False)

    def _is_read(self, release: HelmRelease) -> bool:
        known = self._known
        return (
            annotations.folder(release) is not None
            or self._chart_key(release) in known.without_crds
            or self._key(release) in known.brought
        )

    def _key(self, release: HelmRelease) -> str:
        return placeholders.digest(change.inputs_of(release, self._renderer.cluster))

    def _chart_key(self, release: HelmRelease) -> str:
        cluster, spec = self._renderer.cluster, release.spec
        needed = cluster.files.needed_by(release.replace(spec=spec.replace(values_from=[])))[1:]
        specs = [cluster.files.by_identity.get(ref, {}).get("spec") or ref for ref in needed]
        local = local_charts.of(release, cluster)
        return repr((spec.chart and spec.chart.spec, specs, local))

    async def _brought(self, release: HelmRelease) -> frozenset[str]:
        known, chart_key = self._known, self._chart_key(release)
        if not self._is_read(release):
            try:
                async with self._renderer.plan(release) as plan:
                    dry_run, crds = plan.preview, list[Object]()
                    traits = await known.traits_of(dry_run.chart)
                    known.asks[chart_key] = traits.asks
                    if traits.templates_crds:
                        crds += (await dry_run.render()).objects
                    if dry_run.chart.has_crds and dry_run.crd_policy != "Skip":
                        helm = dry_run.context.programs.helm
                        crds += (await find.find(helm, dry_run.chart, dry_run.values)).definitions
            except PreviewError:
                return frozenset()
            known.brought[self._key(release)] = _served(crds)
            if not (traits.templates_crds or dry_run.chart.has_crds):
                known.without_crds.add(chart_key)
        if chart_key in known.without_crds:
            return frozenset()
        return known.brought.get(self._key(release), frozenset())


def _served(objects: Iterable[Object]) -> frozenset[str]:
    return api_versions_of(kind for obj in objects for kind in kinds_of(obj))
