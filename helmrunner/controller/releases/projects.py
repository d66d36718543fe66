"""Holding a release to its projects before each step. Outside any project this costs nothing."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Key
from helmrunner.api.sources import SOURCE_KINDS, OCIRepository, Source
from helmrunner.api.status import Snapshot
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.inputs.charts import Charts, ChartVersion
from helmrunner.controller.sources.lookup import StoreLookup
from helmrunner.helm.actions.attempt import MAX_CAUSE_CHARACTERS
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
from helmrunner.projects import checks
from helmrunner.projects import origins as projects_origins
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import conditions, inventory, projects
from helmrunner.release.chart import from_folder
from helmrunner.release.projects import ProjectSet, Violation
from helmrunner.release.record import Record
from helmrunner.release.values import Values
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError

_BY_NAMESPACE = "namespace"
_COMMIT_IN_LABEL = re.compile(r"(?:^|_)([0-9a-f]{12})$")


class Violated(Blocked):
    """Looked at again at the interval, since a signature can appear without any event."""

    def __init__(self, violations: Sequence[Violation]) -> None:
        said = projects.describe(tuple(dict.fromkeys(violations)))
        super().__init__(projects.VIOLATION, said, until="change", recheck=True)


class ProjectChecks:
    """Each check raises `Violated`, or another `Blocked` if it cannot be made."""

    def __init__(
        self,
        context: Context,
        facilities: RunnerContext,
        clusters: Clusters,
        artifacts: Artifacts,
        charts: Charts,
        wake: Callable[[Key], None],
    ) -> None:
        self.projects = context.projects
        self._facilities = facilities
        self._clusters = clusters
        self._artifacts = artifacts
        self._charts = charts
        self._wake = wake
        self._lookup = StoreLookup(context)
        self._provenance = projects_origins.SourceOrigins(artifacts, self._lookup)
        self._sources: dict[Key, set[str]] = {}
        """What each governed release takes its chart from."""
        self._releases = context.store(HelmRelease)
        self._releases.index(_BY_NAMESPACE, lambda release: [release.metadata.namespace])
        self.projects.subscribe(self._governance_changed)
        for model in context.stores.keys() & set(SOURCE_KINDS.values()):
            context.stores[model].subscribe(self._source_changed)

    def forget(self, key: Key) -> None:
        self._sources.pop(key, None)

    async def governance(self, release: HelmRelease) -> ProjectSet:
        try:
            return await self.projects.of(release.metadata.namespace)
        except ProjectsUnreadable as error:
            if error.transient:
                raise
            raise Blocked(projects.UNREADABLE, f"nothing is changed for now: {error}") from None

    async def admission(self, release: HelmRelease, cluster: Cluster) -> ProjectRules | None:
        """For a pass that has asked for its `governance`."""
        return await self.projects.last_known_rules(release, cluster)

    async def check_spec(self, release: HelmRelease) -> None:
        self.forget(release.key)
        if not await self.governance(release):
            return
        with _tracing():
            origins = await projects_origins.declared(self._lookup, release)
            self._sources[release.key] = {origin.subject for origin in origins}
            _refuse(await checks.of_spec(self.projects, release, self._lookup, self._clusters))

    async def why_out_of_reach(self, release: HelmRelease, helm: Release) -> str:
        """The place that the status names may be denied by now, or be one in another cluster."""
        rules = await self.admission(release, helm.cluster)
        return projects.describe(rules.of_destination(helm.target)) if rules else ""

    async def check_change(
        self,
        release: HelmRelease,
        helm: Release,
        wanted: ChartVersion,
        values: Values,
        *,
        upgrading: bool,
    ) -> bool:
        """Rehearses an install or an upgrade. False if the chart does not render in the cluster.

        The verdict is then the gateway's, so nothing may be written ahead of Helm unjudged.
        """
        if (rules := await self.admission(release, helm.cluster)) is None:
            return True
        with _tracing():
            found = await self._provenance.violations(rules.governance, wanted.source, confirm=True)
        await refuse_masked(rules.of_destination() + found, Masker.of(release, values))
        last = await helm.observe() if upgrading else None
        passwords: frozenset[str] = frozenset()
        async with self._charts.open(wanted, release) as chart:
            preview = DryRun(
                self._facilities,
                release,
                chart,
                values,
                helm.cluster,
                last,
                may_start_action=helm.options.may_start_action,
            )
            try:
                (rendered, passwords), rehearsed = await secret_lookups.render(preview), True
            except (ActionAborted, ChartError) as error:
                if not (ahead := await _written_ahead(rules, preview, wanted)):
                    return False
                rendered, rehearsed = await _once_patched(preview, ahead, str(error)), False
        found = await checks.of_manifests(rules, rendered, installing=not upgrading)
        await refuse_masked(found, Masker.of(release, values, secrets=passwords))
        return rehearsed

    async def check_stored(
        self, release: HelmRelease, helm: Release, version: int, source: Source | None = None
    ) -> None:
        """A revision that is there. `source` has the artifact that it was made from."""
        if (rules := await self.admission(release, helm.cluster)) is None:
            return
        stored = await helm.storage.get(version)
        found = await rules.of_record(stored) if stored else []
        _refuse(rules.of_destination(helm.target) + found)
        if source:
            # An origin that is down neither makes a release unready nor clears a violation.
            ready = conditions.is_true(release.status.conditions, conditions.READY)
            with contextlib.suppress(SourceError) if ready else _tracing():
                _refuse(await self._provenance.violations(rules.governance, source))

    async def check_rollback(self, release: HelmRelease, helm: Release, target: Snapshot) -> None:
        """The revision may be older than the project, so its signature is looked for anew."""
        await self.check_stored(release, helm, target.version)
        governance = await self.projects.last_known(release.metadata.namespace)
        if governance.requires_signatures and (stored := await helm.storage.get(target.version)):
            with _tracing():
                now = await revisions.source_of(self._lookup, release)
                then = await revisions.at(self._artifacts, now, _revision(now, stored, target))
                _refuse(await self._provenance.violations(governance, then))

    def _governance_changed(self, namespace: str) -> None:
        for key in self._releases.lookup(_BY_NAMESPACE, namespace):
            self._wake(key)

    def _source_changed(self, old: Source | None, new: Source | None) -> None:
        """Another URL may give the same artifact, which wakes no release by itself."""
        if old and new and old.metadata.generation != new.metadata.generation:
            subject = f"{new.kind} '{new.key}'"
            for key in [key for key, named in self._sources.items() if subject in named]:
                self._wake(key)


async def refuse_masked(violations: Sequence[Violation], masker: Masker) -> None:
    if violations:
        raise Violated(await asyncio.to_thread(checks.masked, violations, masker))


def _refuse(violations: Sequence[Violation]) -> None:
    if violations:
        raise Violated(violations)


async def _written_ahead(rules: ProjectRules, preview: DryRun, wanted: ChartVersion) -> str:
    """What the action would change before Helm stores its revision, as it reads in a message."""
    if preview.last is None and await rules.creates_namespace():
        return "its namespace was not created"
    listed = inventory.objects_in(preview.release.status.inventory)
    if wanted.content and any(map(from_folder.is_child, listed)):
        return "no HelmRelease of its folder was pruned"
    if preview.crd_policy == "Skip":
        return ""
    try:
        found = await find.find(preview.context.programs.helm, preview.chart, preview.values)
        for crd in found.definitions:
            name, replacing = crd["metadata"]["name"], preview.crd_policy == "CreateReplace"
            if replacing or not await rules.cluster.kube.find(CRD, "", name, metadata_only=True):
                break
        else:
            return ""
    except (ActionAborted, ChartError, errors.Forbidden):
        pass  # The action may have more luck.
    return "its CRDs were not applied"


async def _once_patched(preview: DryRun, ahead: str, cause: str) -> RenderedManifests:
    """Helm validates a dry run before the post-renderers, which some charts need to be valid."""
    if preview.release.spec.post_renderers:
        try:
            return await replace(preview, cluster=None).render()
        except (ActionAborted, ChartError) as error:
            if str(error) != cause:
                cause = f"{cause}; and without the cluster: {error}"
    raise await _unjudged(preview, ahead, cause) from None


async def _unjudged(preview: DryRun, ahead: str, cause: str) -> Blocked:
    release, last = preview.release, preview.last
    masker = Masker.of(release, preview.values, records=[last] if last else [])
    cause = await asyncio.to_thread(masker.message, cause)
    return Blocked(
        "UpgradeFailed" if last else "InstallFailed",
        f"the chart does not render, so it cannot be held to the release's projects, and {ahead}: "
        f"{cause[:MAX_CAUSE_CHARACTERS]}",
    )


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        message = f"Could not hold the chart to the release's projects: {error}"
        raise Blocked("ArtifactFailed", message) from error


def _revision(source: Source, stored: Record, snapshot: Snapshot) -> str:
    """What asks the source for the chart of a stored revision."""
    if isinstance(source, OCIRepository):
        if not snapshot.oci_digest:
            raise SourceError("Failed", f"the digest of revision {stored.version} is not known")
        return snapshot.oci_digest
    commit = _COMMIT_IN_LABEL.search(stored.source_revision)
    return f"sha1:{commit[1]}" if commit else snapshot.chart_version
