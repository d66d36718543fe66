"""From a HelmRelease to the manifests that the controller would release."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.sources import Source
from helmrunner.files.selection import checkout_of
from helmrunner.formats import yaml
from helmrunner.helm.actions import prechecks
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.runner import HelmRunner
from helmrunner.helm.storage import Storage
from helmrunner.kube.errors import KubeError
from helmrunner.masking import origins
from helmrunner.masking.masker import Masker
from helmrunner.masking.objects import mask
from helmrunner.preview import next_source, secret_lookups
from helmrunner.preview.next_source import NextSource
from helmrunner.release import annotations, record, requests, target
from helmrunner.release.chart import from_folder, references
from helmrunner.release.chart import source as chart_source_module
from helmrunner.release.chart.version import RevisionMismatch
from helmrunner.release.drift.ignore import InvalidRule
from helmrunner.release.feature_gates import FeatureGates, with_defaults
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values, ValuesError
from helmrunner.sources import values as referenced
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.manifests import content as manifests_content
from helmrunner.sources.manifests import folder as folders
from helmrunner.sources.manifests.errors import ManifestError

_LONGEST_CAUSE = 4000
_UNKNOWN_GATES = FeatureGates(external_artifact=True)
_EXPLAINED = (
    *(AccessError, KubeError, StorageError, InvalidRule, annotations.InvalidAnnotation),
    *(SourceError, ChartError, RevisionMismatch, ManifestError, manifests_content.UnreadableFolder),
    *(ValuesError, ActionAborted, yaml.YAMLError),
)


class PreviewError(Exception):
    """The message names the cause, and quotes no values."""


@dataclass(frozen=True, kw_only=True)
class ChartChoice:
    """What takes the place of the chart that the spec selects."""

    revision: str = ""
    chart: Path | None = None
    """A chart's folder or archive, or the folder of manifests of a release that has one."""
    root: Path | None = None
    """If given, nothing outside it is read on behalf of `chart`."""
    packaged: Path | None = None
    """The archive, if one has been made of the folder `chart` already."""


@dataclass(frozen=True)
class RenderPlan:
    """What the next action would start from."""

    preview: DryRun
    records: tuple[Record, ...] = ()
    """The newest revision, followed by the deployed one if that is another."""
    replacement: str | None = None
    """What has changed such that the release is uninstalled first."""
    origin: NextSource | None = None
    """None for a chart of the caller's own."""

    @property
    def current(self) -> Record | None:
        """The revision whose objects Helm would prune."""
        return self.records[-1] if self.records else None


@dataclass(frozen=True)
class Renderer:
    """Without `clusters` it works like `helm template`, and a chart's `lookup` finds nothing."""

    runner: HelmRunner
    artifacts: Artifacts
    lookup: Lookup
    clusters: Clusters | None = None
    kube_version: str = ""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """To be masked, besides what `valuesFrom` takes from Secrets."""
    from_scratch: bool = False
    """Helm's records are not read, so every release is rendered as a first install."""
    vet: Callable[[HelmRelease, Source], Awaitable[None]] | None = None
    """Given the fetched source before any of it is rendered. It may raise."""
    gates: FeatureGates = _UNKNOWN_GATES
    """The controller's, where they are known."""

    async def render(self, release: HelmRelease, choice: ChartChoice) -> RenderedManifests:
        """With Secret data and secret values masked. Raises PreviewError."""
        async with self.plan(release, choice, as_fetched=fetches_nothing(release)) as plan:
            found, secrets = await secret_lookups.render(plan.preview)
            if plan.records and release.spec.upgrade.preserve_values:
                secrets |= origins.preserved(plan.records[-1].values, plan.preview.values.data)
        masker = Masker.of(
            release,
            plan.preview.values,
            records=plan.records,
            objects=found.objects + found.hooks,
            secrets=secrets,
        )

        def masked(objects: Iterable[Object]) -> list[Object]:
            return [mask(obj, masker) for obj in objects]

        objects, hooks = await asyncio.to_thread(
            lambda: (masked(found.objects), masked(found.hooks))
        )
        return replace(found, objects=objects, hooks=hooks)

    @contextlib.asynccontextmanager
    async def plan(
        self, release: HelmRelease, choice: ChartChoice, *, as_fetched: bool = False
    ) -> AsyncIterator[RenderPlan]:
        """Errors that can be explained leave as PreviewError, also those of the block.

        With `as_fetched` the chart is the source's artifact, not what its origin has by now.
        """
        values: Values | None = None
        records: tuple[Record, ...] = ()
        try:
            async with contextlib.AsyncExitStack() as stack:
                annotations.check(release)
                release = with_defaults(release, self.gates)
                if annotations.folder(release) is not None:
                    release = from_folder.with_defaults(release)
                values = await referenced.load(release, self.lookup)
                values = replace(values, secrets=values.secrets | self.secrets)
                origin = await self._origin(release, choice, as_fetched=as_fetched)
                chart = await self._chart(stack, release, choice, origin)
                cluster = None
                if self.clusters:
                    cluster = await stack.enter_async_context(self.clusters.of(release))
                replacement = target.change_of(release, chart.name)
                where = (replacement and Target.current(release)) or Target.desired(release)
                records = (
                    await _records(cluster, where) if cluster and not self.from_scratch else ()
                )
                last = records[0] if records and not replacement else None
                prechecks.check_namespace(where, last)
                preview = DryRun(
                    self.runner.context, release, chart, values, cluster, last, self.kube_version
                )
                yield RenderPlan(preview, records, replacement, origin)
        except _EXPLAINED as error:
            masker = Masker.of(release, values, records=records, secrets=self.secrets)
            cause = await asyncio.to_thread(masker.message, str(error))
            raise PreviewError(cause[:_LONGEST_CAUSE]) from None

    async def _origin(
        self, release: HelmRelease, choice: ChartChoice, *, as_fetched: bool
    ) -> NextSource | None:
        if choice.chart or choice.packaged:
            return None
        if refusal := references.refusal(release, self.gates, no_cross_namespace=False):
            raise ActionAborted(refusal.message)
        found = await next_source.find(
            self.artifacts, self.lookup, release, choice.revision, as_fetched=as_fetched
        )
        if self.vet:
            await self.vet(release, found.source)
        return found

    async def _chart(
        self,
        stack: contextlib.AsyncExitStack,
        release: HelmRelease,
        choice: ChartChoice,
        origin: NextSource | None,
    ) -> Chart:
        folder = annotations.folder(release)
        kustomize = self.runner.context.programs.kustomize
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="helmrunner-chart-"))
        copy = Path(scratch, "chart.tgz")
        if choice.chart and folder is not None:
            content = await _local_folder(choice.chart, choice.root, kustomize)
            return await stack.enter_async_context(manifests_content.as_chart(content, release))
        if choice.packaged:
            return await asyncio.to_thread(Chart.read, choice.packaged)
        if choice.chart:
            if not await asyncio.to_thread(choice.chart.is_dir):
                return await asyncio.to_thread(Chart.read, choice.chart.absolute())
            namespace = release.metadata.namespace
            if choice.root:
                recipe = Recipe.plain(str(choice.chart.relative_to(choice.root)))
                await self.artifacts.build(choice.root, recipe, copy, namespace)
            else:
                await self.artifacts.package(choice.chart, copy, namespace=namespace)
            return await asyncio.to_thread(Chart.read, copy)
        assert origin is not None
        source = origin.source
        if folder is not None:
            content = await manifests_content.read(
                self.artifacts, source, folder, kustomize=kustomize
            )
            return await stack.enter_async_context(manifests_content.as_chart(content, release))
        path = await stack.enter_async_context(self.artifacts.open(source))
        chart = await asyncio.to_thread(Chart.read, path)
        track = chart_source_module.tracks_digests(release, self.gates)
        version = chart_source_module.wanted_version(
            release, source, chart.version, track_digest=track
        )
        if version == chart.version:
            return chart
        return await asyncio.to_thread(chart.with_version, version, copy)


def fetches_nothing(release: HelmRelease) -> bool:
    """Whether the cluster's own object goes ahead by an approval or a resume, without a fetch."""
    return bool(release.metadata.uid and (release.spec.suspend or requests.waiting_id(release)))


async def _local_folder(
    path: Path, root: Path | None, kustomize: Path
) -> manifests_content.FolderContent:
    """An overlay may use bases from anywhere in the checkout that holds it."""

    def place() -> tuple[Path, str]:
        folder = path if root else path.resolve()
        top = root or checkout_of(folder) or folder
        return top, str(folder.relative_to(top))

    objects = await folders.build(*await asyncio.to_thread(place), kustomize=kustomize)
    version = await asyncio.to_thread(from_folder.version, objects)
    return manifests_content.FolderContent(objects, version, "local")


async def _records(cluster: Cluster, where: Target) -> tuple[Record, ...]:
    storage = Storage(cluster.kube, where.storage_namespace, where.name)
    stored = await storage.revisions()
    if not stored or stored[0].status == record.UNINSTALLED:
        return ()
    deployed = next((each for each in stored if each.status == record.DEPLOYED), stored[0])
    found = [await storage.get(n) for n in dict.fromkeys((stored[0].version, deployed.version))]
    return tuple(each for each in found if each)
