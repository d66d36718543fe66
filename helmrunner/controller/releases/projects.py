"""Checks a release against its projects. Outside any project, the checks make no request."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Key
from helmrunner.api.sources import SOURCE_KINDS, OCIRepository, Source
from helmrunner.api.status import Snapshot
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.inputs.charts import Charts, ChartVersion
from helmrunner.controller.sources.lookup import StoreLookup
from helmrunner.helm.actions.run import MAX_CAUSE_CHARACTERS
from helmrunner.helm.chart import ChartError
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import Clusters
from helmrunner.helm.context import RunnerContext
from helmrunner.helm.crds import find
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.release import Release
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.preview import secret_lookups
from helmrunner.projects import checks, origins
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import conditions, inventory, projects
from helmrunner.release.chart import from_folder
from helmrunner.release.projects import ProjectSet, Violation, sources
from helmrunner.release.record import Record
from helmrunner.release.values import Values
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError

_BY_NAMESPACE = "namespace"
_COMMIT_IN_LABEL = re.compile(r"(?:^|_)([0-9a-f]{12})$")


class Violated(Blocked):
    """A project denies the release. It is rechecked, as a signature can appear without an event."""

    def __init__(self, violations: Sequence[Violation]) -> None:
        message = projects.describe(tuple(dict.fromkeys(violations)))
        super().__init__(projects.VIOLATION, message, until="change", recheck=True)


class ProjectChecks:
    """Each check raises `Violated`, or another `Blocked` if it cannot be made."""

    def __init__(
        self,
        context: Context,
        runner: RunnerContext,
        clusters: Clusters,
        artifacts: Artifacts,
        charts: Charts,
        enqueue: Callable[[Key], None],
    ) -> None:
        self._projects = context.projects
        self._runner = runner
        self._clusters = clusters
        self._artifacts = artifacts
        self._charts = charts
        self._enqueue = enqueue
        self._lookup = StoreLookup(context)
        self._origins = origins.SourceOrigins(artifacts, self._lookup)
        self._sources: dict[Key, set[str]] = {}
        """The sources of each release that is in a project."""
        self._releases = context.store(HelmRelease)
        self._releases.index(_BY_NAMESPACE, lambda release: [release.metadata.namespace])
        self._projects.subscribe(self._projects_changed)
        for model in context.stores.keys() & set(SOURCE_KINDS.values()):
            context.stores[model].subscribe(self._source_changed)

    def forget(self, key: Key) -> None:
        self._sources.pop(key, None)

    async def projects_of(self, release: HelmRelease) -> ProjectSet:
        try:
            return await self._projects.of(release.metadata.namespace)
        except ProjectsUnreadable as error:
            if error.transient:
                raise
            raise Blocked(projects.UNREADABLE, f"nothing is changed for now: {error}") from None

    async def rules(self, release: HelmRelease, cluster: Cluster) -> ProjectRules | None:
        """The rules as `projects_of` last read them, so the reconcile must have called that."""
        return await self._projects.last_known_rules(release, cluster)

    async def check_spec(self, release: HelmRelease) -> None:
        self.forget(release.key)
        if not await self.projects_of(release):
            return
        with _blocking_on_source_error():
            declared = await origins.declared(self._lookup, release)
            self._sources[release.key] = {origin.subject for origin in declared}
            _refuse(await checks.of_spec(self._projects, release, self._lookup, self._clusters))

    async def check_local_files(self, release: HelmRelease) -> None:
        _refuse(sources.of_local_files(await self._projects.last_known(release.metadata.namespace)))

    async def why_target_denied(self, release: HelmRelease, helm: Release) -> str:
        """The projects or the kubeConfig may have changed since the status named this target."""
        rules = await self.rules(release, helm.cluster)
        return projects.describe(rules.of_destination(helm.target)) if rules else ""

    async def check_change(
        self,
        release: HelmRelease,
        helm: Release,
        desired: ChartVersion,
        values: Values,
        *,
        upgrading: bool,
    ) -> bool:
        """Checks a dry run of an install or an upgrade. False if the chart does not render.

        Only the gateway can then check the writes, so this raises if some would precede Helm's.
        """
        if (rules := await self.rules(release, helm.cluster)) is None:
            return True
        if (source := desired.source) is None:
            found = sources.of_local_files(rules.project_set)
        else:
            with _blocking_on_source_error():
                found = await self._origins.violations(rules.project_set, source, confirm=True)
        await refuse_masked(rules.of_destination() + found, Masker.of(release, values))
        last = await helm.observe() if upgrading else None
        passwords: frozenset[str] = frozenset()
        async with self._charts.open(desired, release) as chart:
            dry_run = DryRun(self._runner, release, chart, values, helm.cluster, last)
            dry_run = replace(dry_run, may_start_action=helm.options.may_start_action)
            try:
                (rendered, passwords), renders = await secret_lookups.render(dry_run), True
            except (ActionAborted, ChartError) as error:
                if not (ahead := await _writes_before_helm(rules, dry_run, desired)):
                    return False
                rendered, renders = await _render_without_cluster(dry_run, ahead, str(error)), False
        found = await checks.of_manifests(rules, rendered, installing=not upgrading)
        await refuse_masked(found, Masker.of(release, values, secrets=passwords))
        return renders

    async def check_stored(
        self, release: HelmRelease, helm: Release, version: int, source: Source | None = None
    ) -> None:
        """Checks a stored revision, and the `source` that it was made from if that is given."""
        if (rules := await self.rules(release, helm.cluster)) is None:
            return
        stored = await helm.storage.get(version)
        found = await checks.of_revision(rules, stored) if stored else []
        _refuse(rules.of_destination(helm.target) + found)
        if source:
            # An origin that is down neither makes a release unready nor clears a violation.
            ready = conditions.is_true(release.status.conditions, conditions.READY)
            with contextlib.suppress(SourceError) if ready else _blocking_on_source_error():
                _refuse(await self._origins.violations(rules.project_set, source))

    async def check_rollback(self, release: HelmRelease, helm: Release, target: Snapshot) -> None:
        """Also checks the target's signature, as the revision may be older than the project."""
        await self.check_stored(release, helm, target.version)
        known = await self._projects.last_known(release.metadata.namespace)
        if known.requires_signatures and (stored := await helm.storage.get(target.version)):
            with _blocking_on_source_error():
                now = await revisions.source_of(self._lookup, release)
                then = await revisions.at(self._artifacts, now, _revision(now, stored, target))
                _refuse(await self._origins.violations(known, then))

    def _projects_changed(self, namespace: str) -> None:
        for key in self._releases.lookup(_BY_NAMESPACE, namespace):
            self._enqueue(key)

    def _source_changed(self, old: Source | None, new: Source | None) -> None:
        """Another URL may give the same artifact, which would enqueue no release."""
        if old and new and old.metadata.generation != new.metadata.generation:
            subject = f"{new.kind} '{new.key}'"
            for key in [key for key, named in self._sources.items() if subject in named]:
                self._enqueue(key)


async def refuse_masked(violations: Sequence[Violation], masker: Masker) -> None:
    if violations:
        raise Violated(await asyncio.to_thread(checks.masked, violations, masker))


def _refuse(violations: Sequence[Violation]) -> None:
    if violations:
        raise Violated(violations)


async def _writes_before_helm(rules: ProjectRules, dry_run: DryRun, desired: ChartVersion) -> str:
    """Names, for a message, what the action would write before Helm stores its revision."""
    if dry_run.last is None and await rules.creates_namespace():
        return "its namespace was not created"
    listed = inventory.objects_in(dry_run.release.status.inventory)
    if desired.content and any(map(from_folder.is_child, listed)):
        return "no HelmRelease of its folder was pruned"
    if dry_run.crd_policy == "Skip":
        return ""
    try:
        found = await find.find(dry_run.context.programs.helm, dry_run.chart, dry_run.values)
        for crd in found.definitions:
            name, replacing = crd["metadata"]["name"], dry_run.crd_policy == "CreateReplace"
            if replacing or not await rules.cluster.kube.find(CRD, "", name, metadata_only=True):
                break
        else:
            return ""
    except (ActionAborted, ChartError, errors.Forbidden):
        pass  # The action may still find CRDs, and apply them.
    return "its CRDs were not applied"


async def _render_without_cluster(dry_run: DryRun, ahead: str, cause: str) -> RenderedManifests:
    """Helm validates a dry run before the post-renderers, which some charts need to be valid."""
    if dry_run.release.spec.post_renderers:
        try:
            return await replace(dry_run, cluster=None).render()
        except (ActionAborted, ChartError) as error:
            if str(error) != cause:
                cause = f"{cause}; and without the cluster: {error}"
    raise await _cannot_check(dry_run, ahead, cause) from None


async def _cannot_check(dry_run: DryRun, ahead: str, cause: str) -> Blocked:
    release, last = dry_run.release, dry_run.last
    masker = Masker.of(release, dry_run.values, records=[last] if last else [])
    cause = await asyncio.to_thread(masker.message, cause)
    return Blocked(
        "UpgradeFailed" if last else "InstallFailed",
        f"the chart does not render, so it cannot be checked against the release's projects, "
        f"and {ahead}: {cause[:MAX_CAUSE_CHARACTERS]}",
    )


@contextlib.contextmanager
def _blocking_on_source_error() -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        message = f"Could not hold the chart to the release's projects: {error}"
        raise Blocked(reasons.ARTIFACT_FAILED, message) from error


def _revision(source: Source, stored: Record, snapshot: Snapshot) -> str:
    """The source revision that a stored Helm revision's chart came from."""
    if isinstance(source, OCIRepository):
        if not snapshot.oci_digest:
            raise SourceError("Failed", f"the digest of revision {stored.version} is not known")
        return snapshot.oci_digest
    commit = _COMMIT_IN_LABEL.search(stored.source_revision)
    return f"sha1:{commit[1]}" if commit else snapshot.chart_version
