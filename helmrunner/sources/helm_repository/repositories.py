"""Fetches indexes and charts from Helm repositories, over HTTP or in a registry."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from helmrunner.api.sources import HelmRepository
from helmrunner.api.sources.common import IdentityVerification
from helmrunner.cloud.identities import Identities
from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.release.annotations import INDEX_DIGESTS
from helmrunner.sources import cache, credentials, errors, urls
from helmrunner.sources.cache import Cache, OpenedFile, Scope, Stored
from helmrunner.sources.helm_repository.access import RepositoryAccess
from helmrunner.sources.helm_repository.index import Entry, Index
from helmrunner.sources.http import Http
from helmrunner.sources.logins import UserLogins
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.oci import charts, pull_secrets, reference, verification
from helmrunner.sources.oci.charts import MAX_CHART_BYTES, PulledChart, RegistryCharts, layer_of
from helmrunner.sources.oci.identity import Identity
from helmrunner.sources.oci.registry import Registries, RemoteRepository
from helmrunner.sources.provider import timeout_of
from helmrunner.sources.versions.tag_lists import TagLists

MAX_INDEX_BYTES = 256 * 2**20
_INDEX_MEMORY_BYTES = 32 * 2**20
_STALE_INDEX = (
    f"if the index is out of date, set the annotation {INDEX_DIGESTS}: ignore "
    "on a HelmRepository with this URL"
)


class HelmRepositories:
    def __init__(
        self,
        lookup: Lookup,
        files: Cache,
        http: Http,
        *,
        fresh: bool = False,
        cloud: Identities | None = None,
        logins: UserLogins | None = None,
        tag_lists: TagLists | None = None,
    ) -> None:
        self._tag_lists = tag_lists or TagLists()
        self._cloud = cloud
        self._logins = logins
        self._lookup = lookup
        self._fresh = fresh
        self._files = files
        self._http = http
        self._registries = Registries(http)
        self._verifier = verification.Verifier(lookup)
        self._registry_charts = RegistryCharts(files, self._verifier)
        self._latest: LRU[tuple[Stored, dict[str, str]]] = LRU()
        """The index that was downloaded last, with its HTTP validators."""
        self._indexes: LRU[tuple[str, Index]] = LRU(_INDEX_MEMORY_BYTES)
        self._unlisted_digests: LRU[str] = LRU()
        self._index_downloads: SingleFlight[tuple[Stored, Index]] = SingleFlight()
        self._index_loads: SingleFlight[Index] = SingleFlight()
        self._artifact_loads: SingleFlight[Index] = SingleFlight()
        self._chart_downloads: SingleFlight[Stored] = SingleFlight()

    async def close(self) -> None:
        loads = self._artifact_loads, self._index_loads
        for calls in (self._chart_downloads, *loads, self._index_downloads):
            await calls.cancel()
        for part in (self._registry_charts, self._verifier, self._registries):
            await part.close()

    async def fetch_index(self, repository: HelmRepository) -> Stored:
        """Fetches the index from the server, with the current Secrets."""
        return (await self._refresh(repository))[0]

    async def current_index(self, repository: HelmRepository) -> Index:
        """Like `fetch_index`, for what the index lists."""
        return (await self._refresh(repository))[1]

    async def fetched_index(self, repository: HelmRepository, digest: str) -> Index | None:
        """That index, or else the one that was downloaded last. It makes no request."""
        scope = _index_scope(repository)
        latest, _ = self._latest.get(scope) or (None, None)
        for each in (digest, *([latest.digest] if latest else [])):
            if found := self._parsed(scope, each) or await self._cached_index(scope, each):
                return found
        return None

    async def index_in(
        self, repository: HelmRepository, digest: str, opener: Callable[[], OpenedFile]
    ) -> Index:
        """The index in another controller's artifact, which is opened only if it is new."""
        scope = _index_scope(repository)

        async def load() -> Index:
            async with opener() as path:
                return await self._parse(scope, digest, path)

        return self._parsed(scope, digest) or await self._artifact_loads.share(
            (scope, digest), load
        )

    async def pull(
        self,
        repository: HelmRepository,
        name: str,
        wanted: str,
        *,
        verify: IdentityVerification | None = None,
    ) -> PulledChart:
        """Puts the chart in the cache. It makes no request if index and chart are there.

        A repository of type oci has no index, so its registry is asked every time.
        """
        if repository.spec.type == "oci":
            trust = await self._verifier.trust(verify, repository.metadata.namespace)
            action = f"failed to pull chart '{name}' version '{wanted or '*'}'"
            with errors.step(action, reason=errors.CHART_PULL_ERROR):
                remote = await self.connect(repository, name)
                scope = _scope(repository)
                return await self._registry_charts.pull(remote, scope, wanted, trust=trust)
        if verify:
            feature = "spec.verify on a HelmRepository that is not of type oci"
            raise verification.unsupported(feature)
        entry = await self.choose(repository, name, wanted)
        return PulledChart(entry.version, await self._chart(repository, name, entry))

    async def choose(self, repository: HelmRepository, name: str, wanted: str) -> Entry:
        """The entry that `pull` would take from the index."""
        return await (await self._index(repository)).choose(name, wanted)

    def open_index(self, repository: HelmRepository, digest: str) -> OpenedFile:
        async def restore() -> None:
            if (await self.fetch_index(repository)).digest != digest:
                raise errors.failed(f"the repository no longer serves the index {digest}")

        return self._files.open(_index_scope(repository), digest, restore)

    def open_chart(
        self, repository: HelmRepository, name: str, version: str, digest: str
    ) -> OpenedFile:
        async def find(index: Index) -> Entry | None:
            entries = await asyncio.to_thread(index.entries, name)
            listed = [entry for entry in entries if entry.version == version]
            return max(listed, key=lambda entry: entry.digest == digest, default=None)

        async def restore() -> None:
            if repository.spec.type == "oci":
                remote = await self.connect(repository, name)
                await self._registry_charts.download(remote, _scope(repository), digest)
                return
            entry = await find(await self._index(repository))
            entry = entry or await find((await self._refresh(repository))[1])
            if entry is None:
                message = f"the repository no longer lists '{name}' version '{version}'"
                raise errors.SourceError(errors.CHART_PULL_ERROR, message)
            await self._chart(repository, name, entry, pinned=digest)

        return self._files.open(_scope(repository), digest, restore)

    async def manifest_of(
        self, repository: HelmRepository, name: str, version: str, digest: str
    ) -> tuple[RemoteRepository, str]:
        """The registry, and the digest of the chart's manifest, which a signature names."""
        remote = await self.connect(repository, name)
        async with remote.deadline():
            manifest = await remote.resolve(reference.checked_tag(version))
            if await layer_of(remote, manifest) != digest:
                message = f"the registry's '{name}' version '{version}' is not the chart {digest}"
                raise errors.SourceError(errors.CHART_PULL_ERROR, message)
        return remote, manifest

    async def _index(self, repository: HelmRepository) -> Index:
        """The index that the status names if it is cached, and otherwise the current one."""
        scope = _index_scope(repository)
        latest, _ = self._latest.get(scope) or (None, None)
        wanted = repository.status.artifact or (None if self._fresh else latest)
        digest = wanted.digest if wanted else ""

        async def load() -> Index:
            found = await self._cached_index(scope, digest) if digest else None
            return found or (await self._refresh(repository))[1]

        return self._parsed(scope, digest) or await self._index_loads.share((scope, digest), load)

    def _parsed(self, scope: Scope, digest: str) -> Index | None:
        found = self._indexes.get(scope)
        return found[1] if found and found[0] == digest else None

    async def _parse(self, scope: Scope, digest: str, path: Path) -> Index:
        index = self._parsed(scope, digest) or await Index.read(path)
        self._indexes.put(scope, (digest, index), weight=index.size)
        return index

    async def _cached_index(self, scope: Scope, digest: str) -> Index | None:
        async with self._files.find(scope, digest) as path:
            return await self._parse(scope, digest, path) if path else None

    async def _refresh(self, repository: HelmRepository) -> tuple[Stored, Index]:
        key = (_index_scope(repository), repository.spec.timeout)
        return await self._index_downloads.share_next(key, lambda: self._download_index(repository))

    async def _download_index(self, repository: HelmRepository) -> tuple[Stored, Index]:
        scope = _index_scope(repository)
        access = await self._access(repository)
        latest, validators = self._latest.get(scope) or (None, None)
        known = await self._cached_index(scope, latest.digest) if latest else None
        with errors.step("failed to fetch Helm repository index"), self._files.incoming() as path:
            url = urls.below(repository.spec.url, "index.yaml")
            download = functools.partial(
                self._http.download,
                url,
                path,
                max_bytes=MAX_INDEX_BYTES,
                timeout=timeout_of(repository.spec.timeout),
                unless=validators if known else None,
                compressed=True,
            )
            response = await access.send(url, lambda chosen: download(access=chosen))
            if latest and known and not response.modified:
                return latest, known
            file = await cache.measure(path)
            index = await self._parse(scope, file.digest, path)
            await self._files.keep(scope, path, file.digest)
        self._latest.put(scope, (file, response.validators))
        return file, index

    async def _chart(
        self, repository: HelmRepository, name: str, entry: Entry, *, pinned: str = ""
    ) -> Stored:
        """`pinned` is an artifact's digest, which is checked whatever the index or the spec say."""
        scope = _scope(repository)
        expected = pinned or ("" if _ignores_digests(repository) else entry.digest)
        # The listed digest stays in the key, so that a change of it starts a new download.
        key = (scope, name, entry, expected, bool(pinned), repository.spec.timeout)

        async def obtain() -> Stored:
            digest = expected or self._unlisted_digests.get(key)
            if digest and (file := await self._files.stored(scope, digest)):
                return file
            action = f"failed to download chart '{name}' version '{entry.version}'"
            with errors.step(action, reason=errors.CHART_PULL_ERROR):
                try:
                    file = await self._download_chart(repository, entry._replace(digest=expected))
                except errors.DigestMismatch as error:
                    if pinned or not expected:
                        raise
                    raise errors.failed(f"{error}; {_STALE_INDEX}") from None
            if not expected:
                self._unlisted_digests.put(key, file.digest)
            return file

        return await self._chart_downloads.share(key, obtain)

    async def _download_chart(self, repository: HelmRepository, entry: Entry) -> Stored:
        if entry.url.startswith("oci://"):
            return await self._download_listed(repository, entry)
        url = urls.below(repository.spec.url, entry.url)
        access = await self._access(repository)
        with self._files.incoming() as path:
            timeout = timeout_of(repository.spec.timeout)
            download = functools.partial(
                self._http.download, url, path, max_bytes=MAX_CHART_BYTES, timeout=timeout
            )
            await access.send(url, lambda chosen: download(access=chosen))
            file = await cache.measure(path, expected=entry.digest)
            await charts.check_chart(path)
            await self._files.keep(_scope(repository), path, file.digest)
        return file

    async def _download_listed(self, repository: HelmRepository, entry: Entry) -> Stored:
        """Pulls an `oci://` entry, without the index's login or client certificate."""
        where, version = reference.split(entry.url)
        identity = Identity((await self._access(repository)).anonymous())
        # An index on plain HTTP allows it too, as an attacker could rewrite that anyway.
        insecure = repository.spec.insecure or repository.spec.url.startswith("http://")
        timeout = timeout_of(repository.spec.timeout)
        remote = self._registries.connect(where, identity, insecure=insecure, timeout=timeout)
        scope, tag = _scope(repository), version or reference.checked_tag(entry.version)
        return await self._registry_charts.pull_listed(remote, scope, tag, expected=entry.digest)

    async def connect(self, repository: HelmRepository, name: str) -> RemoteRepository:
        where = reference.repository(f"{repository.spec.url.rstrip('/')}/{name}")
        identity = await pull_secrets.identity_of(
            self._lookup, repository, where, cloud=self._cloud, logins=self._logins
        )
        insecure, timeout = repository.spec.insecure, timeout_of(repository.spec.timeout)
        remote = self._registries.connect(where, identity, insecure=insecure, timeout=timeout)
        return replace(remote, on_tags=functools.partial(self._tag_lists.put, repository, name))

    async def _access(self, repository: HelmRepository) -> RepositoryAccess:
        return await RepositoryAccess.of(self._lookup, repository, self._logins)


def _scope(repository: HelmRepository) -> Scope:
    spec = repository.spec
    if spec.type != "oci":  # An OCI URL is checked together with the chart's name.
        if spec.url.startswith("oci://"):
            raise errors.invalid_url("an oci:// URL needs spec.type: oci")
        urls.origin(spec.url)  # It raises for an invalid URL.
    secrets = [ref.name if ref else None for ref in (spec.secret_ref, spec.cert_secret_ref)]
    owner = credentials.owner_of(repository, secrets)
    return Scope.of(repository.kind, spec.url.rstrip("/"), spec.pass_credentials, owner)


def _index_scope(repository: HelmRepository) -> Scope:
    if repository.spec.type == "oci":
        raise errors.failed("a HelmRepository of type oci has no index", retryable=False)
    return replace(_scope(repository), suffix=".yaml")


def _ignores_digests(repository: HelmRepository) -> bool:
    value = repository.metadata.annotations.get(INDEX_DIGESTS, "check")
    if value not in ("check", "ignore"):
        problem = f'{INDEX_DIGESTS} must be "check" or "ignore", not "{value[:50]}"'
        raise errors.SourceError(
            errors.CHART_PULL_ERROR, f"HelmRepository '{repository.key}': {problem}"
        )
    return value == "ignore"
