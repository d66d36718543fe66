"""A read-only view of a release: its cluster, its Helm records, and the secrets to mask."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import SECRET, Key, Object
from helmrunner.cloud.identities import Identities
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, AccessPolicy, Clusters
from helmrunner.helm.errors import StorageError
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.storage import RecordMetadata, Storage
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.masking import passwords
from helmrunner.masking.masker import Masker
from helmrunner.operations.read import listing, secret_values, sources
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.ownership import OwnershipCheck
from helmrunner.operations.read.secret_values import SecretValues
from helmrunner.operations.read.sources import Origin
from helmrunner.preview.hooks import of_record
from helmrunner.projects import checks
from helmrunner.projects.reader import ProjectReader, ProjectsUnreadable
from helmrunner.release import inventory, record
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import SOURCE_REVISION_LABEL, Record
from helmrunner.release.target import Target


@dataclass(frozen=True)
class ReleaseObjects:
    objects: tuple[ObjectId, ...] = ()
    hooks: tuple[ObjectId, ...] = ()
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """The strings to mask in events and logs, including the data of the release's own Secrets."""
    unproven: frozenset[ObjectId] = frozenset()

    @property
    def all(self) -> tuple[ObjectId, ...]:
        """The objects and hooks whose Pods and events may be shown."""
        return tuple(id_ for id_ in (*self.objects, *self.hooks) if id_ not in self.unproven)


@dataclass(frozen=True)
class ReleaseView:
    kube: KubeClient
    """The client for the HelmRelease's own cluster: the user's, or the server's."""
    release: HelmRelease
    cluster: Cluster | None
    """The target cluster, as the release's ServiceAccount if the caller may impersonate that."""
    observed: Cluster | None
    """The target cluster for Pods, events and logs, which that ServiceAccount can seldom read."""
    records: tuple[Record, ...]
    """Newest first."""
    secret_values: SecretValues
    obstacle: str = ""
    """Why the records cannot be read."""
    skipped: tuple[str, ...] = ()
    source_revisions: Mapping[int, str] = field(default_factory=dict)
    """The source revision of each Helm revision, from the records' labels."""
    ownership: OwnershipCheck | None = None
    """Set when the server reads for a caller, and must verify that objects are the release's."""
    shows_sources: bool = True
    projects: ProjectReader | None = None
    """By default, projects are read with `kube`."""

    @property
    def notes(self) -> list[str]:
        masking = self.secret_values.notes if self.records else []
        return [*filter(None, [self.obstacle]), *self.skipped, *masking]

    @property
    def can_mask(self) -> bool:
        """False if neither the values' Secrets nor the records can be read."""
        return not (self.obstacle and self.secret_values.unread)

    @functools.cached_property
    def masker(self) -> Masker:
        return self.masker_with(())

    def masker_with(self, secrets: Iterable[str]) -> Masker:
        """A masker that also knows `secrets`, such as those that a watch saw before a rotation."""
        known = self.secret_values.strings.union(secrets)
        return Masker.of(
            self.release, self.secret_values.values, records=self.records, secrets=known
        )

    def revision(self, number: int | None = None) -> Record:
        """The record of a revision, by default the newest."""
        if not self.records:
            raise LookupFailed(self.obstacle or f"'{self.release.key}' has no Helm revision")
        for each in self.records:
            if number in (None, each.version):
                return each
        kept = ", ".join(str(each.version) for each in reversed(self.records))
        raise LookupFailed(f"'{self.release.key}' has no revision {number}; Helm keeps {kept}")

    async def refreshed(self) -> "ReleaseView":
        """Reads the release again, for a watch. The view of a deleted release stays as it was."""
        try:
            release = await listing.find(self.kube, self.release.key)
        except LookupFailed:
            return self
        if self.cluster is None or self.observed is None:
            return self
        # The server hides the sources after a spec change, since it checked only the old reference.
        same_spec = release.metadata.generation == self.release.metadata.generation
        shows = self.shows_sources and (same_spec or self.ownership is None)
        return await _read(replace(self, release=release, shows_sources=shows), self.cluster)

    async def sources(self) -> list[Origin]:
        return await sources.of(self.kube, self.release) if self.shows_sources else []

    async def project_rules(self, notes: list[str]) -> ProjectRules | None:
        """The rules of its projects, if it has any and they can be read."""
        if self.cluster is None:
            return None
        try:
            projects = self.projects or ProjectReader(self.kube)
            return await checks.rules_for(projects, self.release, self.cluster)
        except ProjectsUnreadable as error:
            if not isinstance(error.__cause__, errors.Forbidden):  # Few tenants may read them.
                notes.append(str(error))
            return None

    async def objects(self) -> ReleaseObjects:
        listed = await self._listed_objects()
        if self.ownership is None:
            return listed
        return replace(listed, unproven=await self.ownership.unproven(listed.all))

    async def _listed_objects(self) -> ReleaseObjects:
        if not self.records or self.observed is None:
            listed = inventory.objects_in(self.release.status.inventory)
            return ReleaseObjects(tuple(listed), (), self.secret_values.strings)
        parsed = await asyncio.to_thread(lambda: [parse_record(each) for each in self.records])
        secrets = set(self.secret_values.strings)
        plain: dict[ObjectId, ObjectId] = {}
        hooks: dict[ObjectId, ObjectId] = {}
        running = True
        for stored, (own, own_hooks) in zip(self.records, parsed, strict=True):
            secrets |= await asyncio.to_thread(_secrets_in, own + own_hooks)
            for found, bodies in ((plain, own), (hooks, own_hooks)) if running else ():
                for each in await objects.locate(self.observed, bodies, stored.namespace):
                    found.setdefault(each.id.unversioned, each.id)
            # After a failed upgrade, objects of the revision before it still run.
            running &= stored.status == record.FAILED or record.is_pending(stored.status)
        return ReleaseObjects(tuple(plain.values()), tuple(hooks.values()), frozenset(secrets))


@contextlib.asynccontextmanager
async def open_view(kube: KubeClient, key: Key) -> AsyncIterator[ReleaseView]:
    release = await listing.find(kube, key)
    # The default policy runs no exec plugin of a tenant's kubeconfig.
    async with (
        Clusters(kube, AccessPolicy(), Identities.of_user(kube)) as clusters,
        open_view_in(clusters, kube, release, for_caller=False) as view,
    ):
        yield view


@contextlib.asynccontextmanager
async def open_view_in(
    clusters: Clusters, kube: KubeClient, release: HelmRelease, *, for_caller: bool
) -> AsyncIterator[ReleaseView]:
    """Set `for_caller` when the server reads for a caller with fewer permissions.

    It then verifies ownership, and never falls back from the release's identity to its own.
    """
    async with contextlib.AsyncExitStack() as stack:
        try:
            cluster = await stack.enter_async_context(clusters.of(release))
        except AccessError as error:
            unknown = await secret_values.of(kube, release, ())
            view = ReleaseView(kube, release, None, None, (), unknown, obstacle=str(error))
        else:
            observed = cluster if release.spec.kube_config else Cluster(kube, cluster.discovery)
            ownership = OwnershipCheck(cluster, release.key) if for_caller else None
            if not (
                for_caller or release.spec.kube_config or await _may_act_as(kube, cluster.kube)
            ):
                cluster = observed
            empty = ReleaseView(kube, release, cluster, observed, (), SecretValues())
            view = await _read(replace(empty, ownership=ownership), cluster)
        yield view


def parse_record(stored: Record) -> tuple[list[Object], list[Object]]:
    """A revision's objects and its hooks. Call it in a thread, since parsing can be slow."""
    try:
        return manifest.parse(stored.manifest), of_record(stored)
    except yaml.YAMLError:
        raise LookupFailed(f"the manifest of revision {stored.version} is not valid YAML") from None


def _secrets_in(bodies: list[Object]) -> frozenset[str]:
    return passwords.of(bodies).union(secret_values.data_of(bodies))


async def _may_act_as(caller: KubeClient, identity: KubeClient) -> bool:
    if identity.user == caller.user:
        return True
    if caller.user:  # A request would test the connection's permission, not the caller's.
        return False
    try:
        await identity.request("GET", "/version")
    except errors.Forbidden:
        return False
    return True


async def _read(view: ReleaseView, cluster: Cluster) -> ReleaseView:
    """The view with the current records and secrets. Unchanged records are not fetched again."""
    release, ownership = view.release, view.ownership
    target = Target.current(release) or Target.desired(release)
    storage = Storage(cluster.kube, namespace := target.storage_namespace, target.name)
    unchanged = {each.resource_version: each for each in view.records}
    records, skipped, origins, obstacle = [], [], {}, ""
    try:
        labels = f"owner=helm,name={target.name}"
        stored = await cluster.kube.list(SECRET, namespace, labels=labels, metadata_only=True)
        for secret in stored:
            if (revision := RecordMetadata.of(secret)) is None:
                continue
            origins[revision.version] = manifest.labels_of(secret).get(SOURCE_REVISION_LABEL, "")
            try:
                found = unchanged.get(revision.resource_version)
                if found := found or await storage.get(revision.version):
                    records.append(found)
            except StorageError as error:
                skipped.append(str(error))
    except errors.KubeError as error:
        records, obstacle = [], f"cannot read Helm's records: {error}"
    records.sort(key=lambda each: each.version, reverse=True)
    trusts_status = release.status.history and ownership is None
    if records and not trusts_status and records[0].owner not in (None, release.key):
        # Hide another HelmRelease's records: its Secrets are unknown, and cannot be masked.
        skipped.append(f"the Helm release {target} belongs to HelmRelease '{records[0].owner}'")
        records = []
    if records and ownership and records[0].owner is None:  # Flux and Helm record no owner.
        bodies, _ = await asyncio.to_thread(parse_record, records[0])
        located = await objects.locate(cluster, bodies, records[0].namespace)
        if not await ownership.proven(each.id for each in located):
            skipped.append(f"no object of the Helm release {target} names this HelmRelease")
            records = []
    secrets = await secret_values.of(view.kube, release, records)
    view = replace(view, records=tuple(records), secret_values=secrets, source_revisions=origins)
    return replace(view, obstacle=obstacle, skipped=tuple(skipped))
