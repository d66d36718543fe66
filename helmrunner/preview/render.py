"""Renders the manifests that the controller would release for a HelmRelease."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources import Source
from helmrunner.files.selection import checkout_of
from helmrunner.formats import yaml
from helmrunner.helm import error_texts
from helmrunner.helm.actions import prechecks
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.runner import HelmRunner
from helmrunner.helm.storage import Storage
from helmrunner.kube.errors import KubeError
from helmrunner.masking import api_errors, origins
from helmrunner.masking.masker import Masker
from helmrunner.masking.objects import mask
from helmrunner.preview import next_source, secret_lookups
from helmrunner.preview.next_source import NextSource
from helmrunner.preview.rollout.follower import Follower
from helmrunner.release import annotations, record, requests, target
from helmrunner.release.chart import from_folder, references
from helmrunner.release.chart.source import tracks_digests, wanted_version
from helmrunner.release.chart.version import RevisionMismatch
from helmrunner.release.drift.ignore import InvalidRule
from helmrunner.release.feature_gates import FeatureGates, with_defaults
from helmrunner.release.objects import keep_policy
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values, ValuesError
from helmrunner.sources import values as referenced
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.errors import AUTHENTICATION_FAILED, SourceError
from helmrunner.sources.files import temp_dirs
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.manifests import content
from helmrunner.sources.manifests import folder as folders
from helmrunner.sources.manifests.content import FolderContent
from helmrunner.sources.manifests.errors import ManifestError

_MAX_CAUSE_LENGTH = 4000
_UNKNOWN_GATES = FeatureGates(external_artifact=True)
_EXPECTED_ERRORS = (
    *(AccessError, KubeError, StorageError, InvalidRule, annotations.InvalidAnnotation),
    *(SourceError, ChartError, RevisionMismatch, ManifestError, content.UnreadableFolder),
    *(ValuesError, ActionAborted, yaml.YAMLError),
)


class PreviewError(Exception):
    """A preview failed. The message names the cause, and quotes no values."""

    missing_right = ""
    """The right that the reader lacks, if that is the cause."""
    fails = False
    """Whether the controller would fail too. If not, the cause may be the reader's access."""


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
    """The source of the chart. None for a local chart."""
    rollout: str = ""
    """For a follower, why this chart is shown, or that it must wait."""
    awaits_leaders: bool = False

    @property
    def current(self) -> Record | None:
        """The revision whose objects Helm would prune."""
        return self.records[-1] if self.records else None

    @property
    def folder(self) -> keep_policy.Folder | None:
        """What decides the pruning of a folder of manifests. None for a chart."""
        if annotations.folder(self.preview.release) is None:
            return None
        return keep_policy.Folder.of(self.preview.release, replacing=bool(self.replacement))


@dataclass(frozen=True)
class Renderer:
    """Renders releases. Without `clusters` it works like `helm template`: `lookup` is empty."""

    runner: HelmRunner
    artifacts: Artifacts
    lookup: Lookup
    clusters: Clusters | None = None
    kube_version: str = ""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """Strings to mask, besides what `valuesFrom` takes from Secrets."""
    from_scratch: bool = False
    """Whether to ignore Helm's records, and render every release as a first install."""
    check_source: Callable[[HelmRelease, Source], Awaitable[None]] | None = None
    """Checks the fetched source before it is rendered, and may raise."""
    gates: FeatureGates = _UNKNOWN_GATES
    """The controller's feature gates, where they are known."""
    api_versions: tuple[str, ...] = ()
    """The APIs that templates see beyond Helm's own, when there is no cluster."""
    served: Callable[[Chart], Awaitable[frozenset[str]]] | None = None
    """Gives more of them for a chart."""

    async def render(self, release: HelmRelease, choice: ChartChoice) -> RenderedManifests:
        """The manifests, with Secret data and secret values masked. Raises PreviewError."""
        async with self.plan(release, choice, as_fetched=fetches_nothing(release)) as plan:
            found, secrets = await secret_lookups.render(plan.preview)
            if plan.records and release.spec.upgrade.preserve_values:
                secrets |= origins.preserved(plan.records[-1].values, plan.preview.values.data)
        values, every = plan.preview.values, found.objects + found.hooks
        masker = Masker.of(release, values, records=plan.records, objects=every, secrets=secrets)
        objects = await asyncio.to_thread(lambda: [mask(obj, masker) for obj in found.objects])
        hooks = await asyncio.to_thread(lambda: [mask(obj, masker) for obj in found.hooks])
        return replace(found, objects=objects, hooks=hooks)

    @contextlib.asynccontextmanager
    async def plan(
        self, release: HelmRelease, choice: ChartChoice, *, as_fetched: bool = False
    ) -> AsyncIterator[RenderPlan]:
        """Gathers a dry run's inputs. Expected errors, the block's too, become PreviewError.

        With `as_fetched` the chart is the source's artifact, not what its origin has by now.
        """
        values: Values | None = None
        records: tuple[Record, ...] = ()
        try:
            async with contextlib.AsyncExitStack() as stack:
                annotations.check(release)
                written, release = release, with_defaults(release, self.gates)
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
                if cluster and not self.from_scratch:
                    records = await _records(storage_of(cluster, release, replacement))
                rollout, waits, is_live = "", False, cluster is not None and not self.from_scratch
                if is_live and origin and annotations.is_follower(release) and not choice.revision:
                    open_chart = functools.partial(self._chart, stack, release, choice)
                    follower = Follower(self.artifacts, self.lookup, written, open_chart)
                    shown = await follower.shown(origin, chart, values, records)
                    origin, chart, rollout, waits = shown
                last = records[0] if records and not replacement else None
                prechecks.check_namespace(Target.desired(release), last)
                context = self.runner.context
                preview = DryRun(context, release, chart, values, cluster, last, self.kube_version)
                if cluster is None:
                    served = await self.served(chart) if self.served else ()
                    preview = replace(
                        preview, api_versions=frozenset({*self.api_versions, *served})
                    )
                yield RenderPlan(preview, records, replacement, origin, rollout, waits)
        except _EXPECTED_ERRORS as error:
            masker = Masker.of(release, values, records=records, secrets=self.secrets)
            cause = await asyncio.to_thread(masker.message, str(error))
            failure = PreviewError(cause[:_MAX_CAUSE_LENGTH])
            if isinstance(error, ActionAborted):  # Helm reports a 403 only as text.
                failure.missing_right = api_errors.quoted_right(cause)
            else:
                failure.missing_right = api_errors.missing_right(error, cause)
            failure.fails = not failure.missing_right and _is_in_the_inputs(error)
            raise failure from None

    async def _origin(
        self, release: HelmRelease, choice: ChartChoice, *, as_fetched: bool
    ) -> NextSource | None:
        if choice.chart or choice.packaged:
            return None
        if refusal := references.refusal(release, self.gates, no_cross_namespace=False):
            raise ActionAborted(refusal.message)
        artifacts, lookup, revision = self.artifacts, self.lookup, choice.revision
        found = await next_source.find(artifacts, lookup, release, revision, as_fetched=as_fetched)
        if self.check_source:
            await self.check_source(release, found.source)
        return found

    async def _chart(
        self,
        stack: contextlib.AsyncExitStack,
        release: HelmRelease,
        choice: ChartChoice,
        origin: NextSource | None,
    ) -> Chart:
        folder, kustomize = annotations.folder(release), self.runner.context.programs.kustomize
        if folder is not None and choice.chart:
            found = await _local_folder(choice.chart, choice.root, kustomize)
            return await stack.enter_async_context(content.as_chart(found, release))
        if folder is not None and origin:
            found = await content.read(self.artifacts, origin.source, folder, kustomize=kustomize)
            return await stack.enter_async_context(content.as_chart(found, release))
        copy = await stack.enter_async_context(temp_dirs.folder()) / "chart.tgz"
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
        path = await stack.enter_async_context(self.artifacts.open(origin.source))
        chart = await asyncio.to_thread(Chart.read, path)
        track = tracks_digests(release, self.gates)
        version = wanted_version(release, origin.source, chart.version, track_digest=track)
        if version == chart.version:
            return chart
        return await asyncio.to_thread(chart.with_version, version, copy)


def _is_in_the_inputs(error: Exception) -> bool:
    if isinstance(error, SourceError):
        # The reader may lack a cloud identity that the controller has.
        return error.absent or not (error.retryable or error.reason == AUTHENTICATION_FAILED)
    if isinstance(error, ActionAborted):  # Helm's other errors may be a lock or an outage.
        return bool(error_texts.BAD_CHART.search(str(error)))
    return not isinstance(error, AccessError | KubeError | StorageError)


def fetches_nothing(release: HelmRelease) -> bool:
    """Whether a live HelmRelease waits for an approval or a resume, which fetch nothing."""
    return bool(release.metadata.uid and (release.spec.suspend or requests.waiting_id(release)))


async def _local_folder(path: Path, root: Path | None, kustomize: Path) -> FolderContent:
    """Builds a local folder. An overlay may use bases from anywhere in its checkout."""
    folder = path if root else await asyncio.to_thread(path.resolve)
    top = root or await asyncio.to_thread(checkout_of, folder) or folder
    objects = await folders.build(top, str(folder.relative_to(top)), kustomize=kustomize)
    return FolderContent(objects, await asyncio.to_thread(from_folder.version, objects), "local")


def storage_of(cluster: Cluster, release: HelmRelease, replacement: str | None) -> Storage:
    """The storage that the next action starts from: the old target's, if that is replaced."""
    where = (replacement and Target.current(release)) or Target.desired(release)
    return Storage(cluster.kube, where.storage_namespace, where.name)


async def _records(storage: Storage) -> tuple[Record, ...]:
    stored = await storage.revisions()
    if not stored or stored[0].status == record.UNINSTALLED:
        return ()
    deployed = next((each for each in stored if each.status == record.DEPLOYED), stored[0])
    found = [await storage.get(n) for n in dict.fromkeys((stored[0].version, deployed.version))]
    return tuple(each for each in found if each)
