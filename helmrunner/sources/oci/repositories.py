"""Fetches the artifact of an OCIRepository."""

import asyncio
import functools
from dataclasses import dataclass, replace
from pathlib import Path

import re2

from helmrunner.api.sources import Artifact, OCIRepository
from helmrunner.api.sources.ocirepository import LayerSelector, OCIReference
from helmrunner.cloud.identities import Identities
from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.formats import semver
from helmrunner.sources import cache, credentials, errors, urls
from helmrunner.sources.cache import Cache, OpenedFile, Scope, Stored
from helmrunner.sources.files import archive, temp_dirs
from helmrunner.sources.http import Http
from helmrunner.sources.logins import UserLogins
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.oci import pull_secrets, reference
from helmrunner.sources.oci.manifests import Descriptor, Manifest
from helmrunner.sources.oci.registry import Registries, RemoteRepository
from helmrunner.sources.oci.verification import Verifier
from helmrunner.sources.provider import Pulled, timeout_of
from helmrunner.sources.versions.tag_lists import TagLists

LAYER_OPERATION_FAILED = "OCIArtifactLayerOperationFailed"
PULL_FAILED = "OCIArtifactPullFailed"
READ_OPERATION_FAILED = "ReadOperationFailed"
MAX_LAYER_BYTES = 256 * 2**20


@dataclass(frozen=True)
class _Recipe:
    """The settings that, with the manifest's digest, decide an artifact's bytes."""

    media_type: str
    copy: bool
    ignore: str | None

    @classmethod
    def of(cls, selector: LayerSelector | None, ignored: str | None) -> "_Recipe":
        selector = selector or LayerSelector()
        return cls(selector.media_type, selector.operation == "copy", ignored)


class OCIRepositories:
    def __init__(
        self,
        lookup: Lookup,
        files: Cache,
        http: Http,
        *,
        cloud: Identities | None = None,
        logins: UserLogins | None = None,
        tag_lists: TagLists | None = None,
    ) -> None:
        self._tag_lists = tag_lists or TagLists()
        self._cloud = cloud
        self._logins = logins
        self._lookup = lookup
        self._files = files
        self._registries = Registries(http)
        self._verifier = Verifier(lookup)
        self._built: LRU[str] = LRU()
        self._builds: SingleFlight[Stored] = SingleFlight()

    async def close(self) -> None:
        await self._builds.cancel()
        await self._verifier.close()
        await self._registries.close()

    async def fetch(self, source: OCIRepository) -> Pulled:
        spec, old = source.spec, source.status.artifact
        trust = await self._verifier.trust(spec.verify, source.metadata.namespace)
        remote = await self.connect(source)
        recipe = _Recipe.of(spec.layer_selector, spec.ignore)
        async with remote.deadline():
            revision = await _revision(remote, spec.ref or OCIReference())
            # From here on only the digest is used, so a tag that moves meanwhile changes nothing.
            digest = revision.rpartition("@")[2]
            verified = ""
            if trust:
                verified = await self._verifier.check(remote, digest, trust, revision=revision)
            with errors.step(f"failed to pull artifact from '{spec.url}'", reason=PULL_FAILED):
                manifest = await remote.image(digest)
                file = None
                if old and old.revision.endswith(digest) and _recipe_of_artifact(source) == recipe:
                    file = await self._files.stored(_scope(source), old.digest)
                file = file or await self._build(remote, _scope(source), manifest, recipe)
        return Pulled(
            revision,
            file,
            metadata=manifest.annotations,
            summary=_summary(spec.url, revision, manifest),
            verified=verified,
            observed={"observed_layer_selector": spec.layer_selector},
        )

    def open(self, source: OCIRepository, artifact: Artifact) -> OpenedFile:
        async def restore() -> None:
            remote = await self.connect(source)
            with errors.step(f"failed to pull '{artifact.revision}' again", reason=PULL_FAILED):
                async with remote.deadline():
                    manifest = await remote.image(artifact.revision.rpartition("@")[2])
                    recipe = _recipe_of_artifact(source)
                    file = await self._build(remote, _scope(source), manifest, recipe)
                if file.digest != artifact.digest:
                    raise errors.failed(f"it gives {file.digest} instead of {artifact.digest}")

        return self._files.open(_scope(source), artifact.digest, restore)

    async def connect(self, source: OCIRepository) -> RemoteRepository:
        repository = reference.repository(source.spec.url)
        identity = await pull_secrets.identity_of(
            self._lookup, source, repository, cloud=self._cloud, logins=self._logins
        )
        insecure, timeout = source.spec.insecure, timeout_of(source.spec.timeout)
        remote = self._registries.connect(repository, identity, insecure=insecure, timeout=timeout)
        return replace(remote, on_tags=functools.partial(self._tag_lists.put, source, ""))

    async def _build(
        self, remote: RemoteRepository, scope: Scope, manifest: Manifest, recipe: _Recipe
    ) -> Stored:
        layer = _select(manifest, recipe.media_type)
        key = (scope, layer.digest, recipe)

        async def build() -> Stored:
            known = layer.digest if recipe.copy else self._built.get(key)
            if known and (file := await self._files.stored(scope, known)):
                return file
            with self._files.incoming() as path:
                file = await remote.download(layer.digest, path, max_bytes=MAX_LAYER_BYTES)
                if not recipe.copy:
                    async with temp_dirs.folder() as directory:
                        await temp_dirs.run_in_thread(_repack, path, directory, recipe.ignore)
                    file = await cache.measure(path)
                await self._files.keep(scope, path, file.digest)
            self._built.put(key, file.digest)
            return file

        return await self._builds.share((key, remote.timeout), build)


async def _revision(remote: RemoteRepository, ref: OCIReference) -> str:
    if ref.digest:
        return reference.checked_digest(ref.digest)
    if ref.semver:
        action = f"failed to choose a tag of {remote.repository}"
        with errors.step(action, reason=READ_OPERATION_FAILED):
            tag = await asyncio.to_thread(newest_tag, await remote.tags(), ref)
    else:
        tag = reference.checked_tag(ref.tag or "latest")
    action = f"failed to determine the digest of {remote.repository}:{tag}"
    with errors.step(action, reason=PULL_FAILED):
        return f"{tag}@{await remote.resolve(tag)}"


def filtered_tags(tags: list[str], semver_filter: str) -> dict[str, str]:
    """The tags that pass the filter, by the version that each would stand for."""
    options = re2.Options()
    options.log_errors = False
    try:
        allowed = re2.compile(semver_filter, options)
    except re2.error:
        message = f"semverFilter '{semver_filter}' is not a valid regular expression"
        raise errors.failed(message, retryable=False) from None
    return {reference.version_of(tag): tag for tag in sorted(tags) if allowed.search(tag)}


def newest_tag(tags: list[str], ref: OCIReference) -> str:
    found = filtered_tags(tags, ref.semver_filter)
    with errors.wrap(ValueError, errors.FAILED, "semver", retryable=False):
        version = semver.newest(filter(reference.is_version, found), ref.semver)
    if version is None:
        filtered = f", {len(found)} of which pass semverFilter" if ref.semver_filter else ""
        message = f"no match found for semver '{ref.semver}' among {len(tags)} tags{filtered}"
        raise errors.failed(message)
    return found[version]


def _select(manifest: Manifest, media_type: str) -> Descriptor:
    if layer := manifest.layer(media_type) if media_type else next(iter(manifest.layers), None):
        return layer
    wanted = f" with media type '{media_type}'" if media_type else ""
    message = f"failed to find a layer{wanted}; the artifact has {manifest.media_types()}"
    raise errors.SourceError(LAYER_OPERATION_FAILED, message)


def _repack(path: Path, directory: Path, ignored: str | None) -> None:
    with errors.wrap(errors.SourceError, LAYER_OPERATION_FAILED, "failed to extract the layer"):
        root, unwritten = archive.extract_kept(path, directory, ignored)
    archive.pack_tree(root, ignored, unwritten, path)


def _recipe_of_artifact(source: OCIRepository) -> _Recipe:
    """The settings that made `status.artifact`, or those of the spec if it was never reconciled."""
    status = source.status
    if status.observed_generation > 0:
        return _Recipe.of(status.observed_layer_selector, status.observed_ignore)
    return _Recipe.of(source.spec.layer_selector, source.spec.ignore)


def _scope(source: OCIRepository) -> Scope:
    spec = source.spec
    references = (spec.secret_ref, spec.cert_secret_ref, spec.proxy_secret_ref)
    secrets = [spec.service_account_name, *(each.name if each else None for each in references)]
    owner = credentials.owner_of(source, secrets)
    return Scope.of(source.kind, spec.url.rstrip("/"), owner)


def _summary(url: str, revision: str, manifest: Manifest) -> str:
    summary = f"stored artifact with revision '{revision}' from '{url}'"
    origin = manifest.annotations.get("org.opencontainers.image.source")
    commit = manifest.annotations.get("org.opencontainers.image.revision")
    if origin and commit:
        # A CI job's remote often has its token, and this text goes to Alerts.
        summary += f", origin source '{urls.redact(origin)}', origin revision '{commit[:200]}'"
    return summary
