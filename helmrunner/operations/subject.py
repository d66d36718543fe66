"""A release opened for looking at: its cluster, its stored revisions, and what to mask."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field

from helmrunner.api import yaml
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import SECRET, Key, Object
from helmrunner.helm import objects
from helmrunner.helm.access import AccessError, AccessPolicy, Clusters
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import StorageError
from helmrunner.helm.storage import Revision, Storage
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations import listing, secrecy
from helmrunner.operations.listing import LookupFailed
from helmrunner.operations.secrecy import Secrecy
from helmrunner.release import inventory, manifest, record
from helmrunner.release.manifest import ObjectId
from helmrunner.release.record import SOURCE_REVISION_LABEL, Record
from helmrunner.release.target import Target


@dataclass(frozen=True)
class Members:
    objects: tuple[ObjectId, ...] = ()
    hooks: tuple[ObjectId, ...] = ()
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """What to mask in their events and logs: also the data of the release's own Secrets."""

    @property
    def all(self) -> tuple[ObjectId, ...]:
        return (*self.objects, *self.hooks)


@dataclass(frozen=True)
class Subject:
    kube: KubeClient
    """The cluster that holds the HelmRelease, as the caller."""
    release: HelmRelease
    cluster: Cluster | None
    """Where the release's objects are, as its own identity if the caller may assume that."""
    observed: Cluster | None
    """The same, for Pods, events and logs, which a release's identity seldom may read."""
    records: tuple[Record, ...]
    """Newest first."""
    secrecy: Secrecy
    obstacle: str = ""
    """Why the records cannot be read."""
    skipped: tuple[str, ...] = ()
    source_revisions: Mapping[int, str] = field(default_factory=dict)
    """By Helm revision, as the records' labels tell them."""

    @property
    def notes(self) -> list[str]:
        masking = self.secrecy.notes if self.records else []
        return [*filter(None, [self.obstacle]), *self.skipped, *masking]

    @property
    def can_mask(self) -> bool:
        """False when neither the Secrets nor the records tell what the values are."""
        return not (self.obstacle and self.secrecy.unread)

    def revision(self, number: int | None = None) -> Record:
        """The newest by default."""
        if not self.records:
            raise LookupFailed(self.obstacle or f"'{self.release.key}' has no Helm revision")
        for each in self.records:
            if number in (None, each.version):
                return each
        kept = ", ".join(str(each.version) for each in reversed(self.records))
        raise LookupFailed(f"'{self.release.key}' has no revision {number}; Helm keeps {kept}")

    async def again(self) -> "Subject":
        """As it is now, for a caller that keeps watching. A deleted release stays as it was."""
        try:
            release = await listing.find(self.kube, self.release.key)
        except LookupFailed:
            return self
        if self.cluster is None or self.observed is None:
            return self
        return await _read(self.kube, release, self.cluster, self.observed, known=self.records)

    async def members(self) -> Members:
        if not self.records or self.observed is None:
            listed = inventory.objects_in(self.release.status.inventory)
            return Members(tuple(listed), (), self.secrecy.strings)
        parsed = await asyncio.to_thread(lambda: [contents(each) for each in self.records])
        secrets = set(self.secrecy.strings)
        plain: dict[ObjectId, ObjectId] = {}
        hooks: dict[ObjectId, ObjectId] = {}
        running = True
        for stored, (own, own_hooks) in zip(self.records, parsed, strict=True):
            secrets.update(secrecy.data_of([*own, *own_hooks]))
            for found, bodies in ((plain, own), (hooks, own_hooks)) if running else ():
                for each in await objects.locate(self.observed, bodies, stored.namespace):
                    found.setdefault(each.id.unversioned, each.id)
            # After a failed upgrade, objects of the revision before it still run.
            running = running and (
                stored.status == record.FAILED or record.is_pending(stored.status)
            )
        return Members(tuple(plain.values()), tuple(hooks.values()), frozenset(secrets))


@contextlib.asynccontextmanager
async def opened(kube: KubeClient, key: Key) -> AsyncIterator[Subject]:
    release = await listing.find(kube, key)
    async with contextlib.AsyncExitStack() as stack:
        # The default policy runs no exec plugin of a tenant's kubeconfig.
        clusters = await stack.enter_async_context(Clusters(kube, AccessPolicy()))
        try:
            cluster = await stack.enter_async_context(clusters.of(release))
        except AccessError as error:
            unknown = await secrecy.of(kube, release, ())
            subject = Subject(kube, release, None, None, (), unknown, obstacle=str(error))
        else:
            observed = cluster if release.spec.kube_config else Cluster(kube, cluster.discovery)
            if not release.spec.kube_config and not await _may_assume(kube, cluster.kube):
                cluster = observed
            subject = await _read(kube, release, cluster, observed)
        yield subject


def contents(stored: Record) -> tuple[list[Object], list[Object]]:
    """A revision's objects and its hooks. It parses, so it belongs in a thread."""
    try:
        hooks = [obj for hook in stored.hooks for obj in manifest.parse(hook.get("manifest", ""))]
        return manifest.parse(stored.manifest), hooks
    except yaml.YAMLError:
        raise LookupFailed(f"the manifest of revision {stored.version} is not valid YAML") from None


async def _may_assume(caller: KubeClient, identity: KubeClient) -> bool:
    if identity.user == caller.user:
        return True
    if caller.user:  # The right to impersonate is then the connection's, and not the caller's.
        return False
    try:
        await identity.request("GET", "/version")
    except errors.Forbidden:
        return False
    return True


async def _read(
    kube: KubeClient,
    release: HelmRelease,
    cluster: Cluster,
    observed: Cluster,
    *,
    known: Iterable[Record] = (),
) -> Subject:
    target = Target.current(release) or Target.desired(release)
    storage = Storage(cluster.kube, target.storage_namespace, target.name)
    unchanged = {each.resource_version: each for each in known}
    records, skipped, obstacle = [], [], ""
    sources = {}
    try:
        labels = f"owner=helm,name={target.name}"
        for secret in await cluster.kube.list(
            SECRET, storage.namespace, labels=labels, metadata_only=True
        ):
            if (revision := Revision.of(secret)) is None:
                continue
            sources[revision.version] = manifest.labels_of(secret).get(SOURCE_REVISION_LABEL, "")
            try:
                found = unchanged.get(revision.resource_version)
                if found := found or await storage.get(revision.version):
                    records.append(found)
            except StorageError as error:
                skipped.append(str(error))
    except errors.KubeError as error:
        records, obstacle = [], f"cannot read Helm's records: {error}"
    records.sort(key=lambda each: each.version, reverse=True)
    if records and not release.status.history and records[0].owner not in (None, release.key):
        # Its values are another's, whose Secrets are not known here.
        skipped.append(f"the Helm release {target} belongs to HelmRelease '{records[0].owner}'")
        records = []
    secrets = await secrecy.of(kube, release, records)
    return Subject(
        kube, release, cluster, observed, tuple(records), secrets, obstacle, tuple(skipped), sources
    )
