"""Forecasts the controller's first reconcile of one HelmRelease, up to its first action."""

import asyncio
from functools import partial
from typing import cast

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.api.sources import SOURCE_KINDS, HelmChart, Source
from helmrunner.api.sources.helmchart import ChartSelection
from helmrunner.api.status import Snapshot
from helmrunner.cel import threads
from helmrunner.cloud.errors import CloudError
from helmrunner.compare import stored_release
from helmrunner.controller.runtime import logs
from helmrunner.controller.settings import Settings
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.errors import StorageError
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.doctor import differences
from helmrunner.operations.doctor.report import Difference, Forecast, ForecastAction, StepAction
from helmrunner.preview import next_source
from helmrunner.release import annotations, dependencies, digests, history, holds, requests
from helmrunner.release.chart import from_folder
from helmrunner.release.chart import source as chart_source
from helmrunner.release.feature_gates import with_defaults
from helmrunner.release.plan import Plan
from helmrunner.release.state import Desired, ReleaseState, Stall, Step
from helmrunner.release.target import Target
from helmrunner.release.values import ValuesError
from helmrunner.sources import redaction
from helmrunner.sources import values as referenced
from helmrunner.sources.lookup import ClusterLookup

TIMEOUT_SECONDS = 30

_Prediction = tuple[ForecastAction, str]
"""The first action, and why."""


class FirstReconcile:
    def __init__(
        self, kube: KubeClient, clusters: Clusters, settings: Settings, release: HelmRelease
    ) -> None:
        self._kube = kube
        self._clusters = clusters
        self._settings = settings
        self._as_written = release
        self._source: Source | None = None
        self._release = with_defaults(release, settings.feature_gates)
        self._differences = list(differences.on_spec(release))

    async def forecast(self) -> Forecast:
        release = self._release
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                action, why = await self._predict()
        except AccessError as error:
            action, why = self._without_access(error)
        except (errors.KubeError, StorageError, ValuesError, ValueError) as error:
            action, why = "unknown", logs.describe(error)
        except TimeoutError:
            action, why = "unknown", f"its cluster did not answer in {TIMEOUT_SECONDS}s"
        if release.spec.suspend:
            later = "" if action == "continue" else f"; once resumed, {action}: {why}"
            action, why = "skip", f"it is suspended{later}"
        return Forecast(*release.key, action, why, tuple(self._differences))

    async def _predict(self) -> _Prediction:
        release = self._release
        if release.metadata.deletion_timestamp:
            if meta.FINALIZER not in release.metadata.finalizers:
                return "skip", "it is being deleted, and has no finalizer of ours"
            return "uninstall", "the HelmRelease is being deleted"
        why_stalled = partial(differences.stall_reasons, release, self._settings)
        if refused := await threads.run_for(release, lambda: list(why_stalled())):
            self._differences += [Difference("unsupported", why) for why in refused]
            return "stall", "its spec is refused"
        try:
            annotations.check(release)
        except annotations.InvalidAnnotation as error:
            return "stall", str(error)
        async with self._clusters.of(release) as cluster:
            storage = Storage(cluster.kube, release.storage_namespace, release.release_name)
            if stored := await storage.last():
                found = differences.on_crds(release, stored)
                self._differences += await asyncio.to_thread(list, found)
            action, why = await self._with_storage(cluster, storage)
        if unmet := await self._unmet_dependency(release):
            return "wait", f"{unmet}; then {action}: {why}"
        return action, why

    def _without_access(self, error: AccessError) -> _Prediction:
        remote = self._release.spec.kube_config
        runs_program = isinstance(error.__cause__, errors.ExecNotAllowed)
        if self._settings.insecure_kubeconfig_exec and runs_program:
            return "unknown", "its kubeconfig runs a program, which doctor never does"
        if isinstance(error.__cause__, CloudError):
            return "unknown", f"doctor cannot log in as the controller would: {error}"
        refused = remote and remote.secret_ref and isinstance(error.__cause__, errors.ConfigError)
        if error.unsupported or refused:
            self._differences.append(Difference("unsupported", str(error)))
            return "stall" if error.unsupported else "wait", "its kubeConfig is refused"
        return "wait" if error.gone else "unknown", str(error)

    async def _unmet_dependency(self, release: HelmRelease) -> str | None:
        additive = self._settings.feature_gates.additive_cel_dependency_check
        for reference in release.spec.depends_on:
            raw = await self._kube.find(HELM_RELEASE, *dependencies.key_of(release, reference))
            other = HelmRelease.parse(raw) if raw else None
            unmet = partial(dependencies.why_unmet, release, reference, other, additive=additive)
            if why := await threads.run_for(release, unmet):
                return why
        return None

    async def _with_storage(self, cluster: Cluster, storage: Storage) -> _Prediction:
        release = self._release
        objects = await referenced.fetch(release, ClusterLookup(self._kube))
        try:
            values = await asyncio.to_thread(referenced.assemble, release, objects)
        except ValuesError as error:
            return "wait" if release.spec.values_from else "stall", str(error)
        self._differences += differences.on_values(release, objects)
        algorithm = self._settings.snapshot_digest_algo
        digest = await asyncio.to_thread(digests.values_digest, values.data, algorithm)
        stored = storage.newest
        ours = stored is not None and await stored_release.is_made_for(release, cluster, stored)
        desired = await self._desired(digest, chart_matters=ours or bool(release.status.history))
        if not isinstance(desired, Desired):
            return desired
        if (
            annotations.is_follower(release)
            and stored
            and stored.chart.get("version") != desired.chart_version
        ):
            return "unknown", f"{desired.chart_version} is released once its leaders have passed it"
        written, source = self._as_written, self._source
        fetched = source and source.status.artifact and annotations.folder(written) is None
        contents = next_source.contents_of(written, source) if source and fetched else ()
        change = requests.DesiredChange(written, desired.chart_version, digest, contents)
        hold = requests.lasting_hold(requests.hold_of(release), change, source)
        if hold and hold.cause in ("revision", "local"):
            return "unknown", f"it is held at {hold.revision}, which only a download shows"
        syncing = bool((asked := requests.open_request_of(release)) and asked.operation == "sync")
        approved = syncing or change.is_approved
        hold = None if syncing else hold
        blocked = holds.of(change.release, change.id, hold, approved=approved)
        planned = await stored_release.forecast(
            release, desired, values, cluster, held=blocked, syncing=syncing, storage=storage
        )
        action, why = _first_step(planned)
        if planned.blocked_by:
            return "wait", f"{planned.blocked_by.reason}; then {action}: {why}"
        return action, why

    async def _desired(self, values_digest: str, *, chart_matters: bool) -> Desired | _Prediction:
        """The desired state by statuses alone, as artifacts are served only inside the cluster."""
        release = self._release
        kind, key = chart_source.reference_of(release)
        model = SOURCE_KINDS[kind]
        raw = await self._kube.find(model.resource, *key)
        source = self._source = model.parse(raw) if raw else None
        running = history.latest(release.status.history)
        if source:
            self._differences += differences.on_source(source)
        if release.spec.chart and model is HelmChart and not _follows_template(source, release):
            unknown = f"{kind} '{key}' has yet to be made from spec.chart as it is now"
        elif source is None:
            return "wait", f"{kind} '{key}' not found"
        elif chart_source.is_being_fetched(source):
            unknown = f"{kind} '{key}' has yet to be fetched"
        elif why := chart_source.why_unusable(source):
            return "wait", f"{kind} '{key}' is not ready: {redaction.of_source(source, why)}"
        elif running and _runs(release, running, source):
            return Desired(running.chart_name, running.chart_version, values_digest)
        else:
            revision = chart_source.artifact_of(source).revision
            if isinstance(source, HelmChart) and source.status.observed_chart_name:
                return Desired(source.status.observed_chart_name, revision, values_digest)
            unknown = f"only a download shows whether {revision} of {kind} '{key}' is another chart"
        # Without a revision of its own, the step is the same whichever chart it is.
        return ("unknown", unknown) if chart_matters else Desired("", "", values_digest)


def _first_step(planned: Plan) -> _Prediction:
    release, step, stored = planned.release, planned.step, planned.stored
    if planned.moved:
        return "uninstall", f"{planned.why}: {Target.current(release)} goes, then an install"
    if isinstance(step, Stall):
        return "stall", step.message
    if step is not Step.NOTHING:
        later = ", once its retry interval is over" * bool(planned.delay)
        action = Step.UNINSTALL if step is Step.FINISH_UNINSTALL else step
        return cast(StepAction, action.value), (planned.why or "an upgrade is forced") + later
    if planned.state is ReleaseState.UNKNOWN or stored is None:
        return "wait", planned.why
    chart = f"{stored.chart_name}@{stored.chart_version}"
    drift = "; any drift is corrected" * (release.spec.drift_detection.mode == "enabled")
    return "continue", f"revision {stored.version} of {chart} is current{drift}"


def _follows_template(source: Source | None, release: HelmRelease) -> bool:
    if not (isinstance(source, HelmChart) and release.spec.chart):
        return False
    have, want = source.spec, release.spec.chart.spec
    origins = {(spec.source_ref.kind, spec.source_ref.name) for spec in (have, want)}
    selection = all(getattr(have, f) == getattr(want, f) for f in ChartSelection.model_fields)
    return selection and len(origins) == 1


def _runs(release: HelmRelease, running: Snapshot, source: Source) -> bool:
    """Whether the source's chart is released. A folder has its revision as the app version."""
    if chart_source.is_running(release, source):
        return True
    # Only a path in the spec cannot have changed without a new generation.
    if not (release.spec.chart and from_folder.is_one(running)):
        return False
    same_spec = release.status.observed_generation == release.metadata.generation
    return same_spec and running.app_version == chart_source.artifact_of(source).revision
