"""Pulls Helm charts from a registry."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.sources import errors
from helmrunner.sources.cache import Cache, Scope, Stored
from helmrunner.sources.helm_repository import index
from helmrunner.sources.http import StatusError
from helmrunner.sources.oci import reference
from helmrunner.sources.oci.registry import RemoteRepository
from helmrunner.sources.oci.verification import Trust, Verifier

MAX_CHART_BYTES = 50 * 2**20
_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_CHART_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_LOOSE = re.compile(r"v|(\d+\.){0,2}0\d|[^+]*?-([^+]*\.)?0\d+(\.|\+|$)")
"""Matches a version with a `v`, or with a number that has a leading zero."""


@dataclass(frozen=True)
class PulledChart:
    version: str
    file: Stored
    verified: str = ""
    """The result of signature verification, if it was asked for."""


class RegistryCharts:
    """A chart's file is its layer, so the digest of the file is enough to fetch it again."""

    def __init__(self, files: Cache, verifier: Verifier) -> None:
        self._files = files
        self._verifier = verifier
        self._downloads: SingleFlight[Stored] = SingleFlight()

    async def close(self) -> None:
        await self._downloads.cancel()

    async def pull(
        self, remote: RemoteRepository, scope: Scope, wanted: str, *, trust: Trust | None = None
    ) -> PulledChart:
        """`wanted` is a version or a range."""
        async with remote.deadline():
            version = await _choose(remote, wanted)
            digest = await remote.resolve(reference.checked_tag(version))
            verified = ""
            if trust:
                verified = await self._verifier.check(remote, digest, trust, revision=version)
            file = await self.download(remote, scope, await layer_of(remote, digest))
        return PulledChart(version, file, verified)

    async def pull_listed(
        self, remote: RemoteRepository, scope: Scope, tag_or_digest: str, *, expected: str
    ) -> Stored:
        """Pulls an index entry's chart. `expected` is its digest, its manifest's, or empty."""
        async with remote.deadline():
            digest = tag_or_digest if ":" in tag_or_digest else await remote.resolve(tag_or_digest)
            layer = await layer_of(remote, digest)
            if expected in ("", digest, layer):
                return await self.download(remote, scope, layer)
            try:
                return await self.download(remote, scope, expected)  # The tag may have moved.
            except StatusError:
                raise errors.DigestMismatch(expected, f"the registry has {layer}") from None

    async def download(self, remote: RemoteRepository, scope: Scope, layer: str) -> Stored:
        async def obtain() -> Stored:
            if file := await self._files.stored(scope, layer):
                return file
            with self._files.incoming() as path:
                file = await remote.download(layer, path, max_bytes=MAX_CHART_BYTES)
                await check_chart(path)
                await self._files.keep(scope, path, layer)
            return file

        return await self._downloads.share((scope, layer, remote.timeout), obtain)


async def check_chart(path: Path) -> None:
    try:
        await asyncio.to_thread(Chart.read, path)
    except ChartError as error:
        raise errors.failed(str(error)) from error


async def layer_of(remote: RemoteRepository, digest: str) -> str:
    manifest = await remote.image(digest)
    if layer := manifest.layer(*_CHART_LAYERS):
        return layer.digest
    message = f"{remote.repository}@{digest} is not a Helm chart: it has {manifest.media_types()}"
    raise errors.failed(message)


async def metadata_at(remote: RemoteRepository, tag: str) -> dict[str, Any] | None:
    """The chart's Chart.yaml, which Helm pushes as the config. None if another tool pushed it."""
    async with remote.deadline():
        config = (await remote.image(await remote.resolve(reference.checked_tag(tag)))).config
        if config.media_type != _CHART_CONFIG:
            return None
        with errors.wrap(ValueError, errors.FAILED, "the chart's config is not JSON"):
            found = orjson.loads(await remote.small_blob(config.digest))
    return found if isinstance(found, dict) else None


async def _choose(remote: RemoteRepository, wanted: str) -> str:
    wanted = reference.version_of(wanted)
    if reference.is_version(wanted):
        return wanted  # Listing tags is slow, and some registries forbid it.
    name = remote.repository.name.rpartition("/")[2]
    return await asyncio.to_thread(choose_tag, name, await remote.tags(), wanted)


def choose_tag(name: str, tags: list[str], wanted: str) -> str:
    """The version that a range selects."""
    versions = list(filter(reference.is_version, map(reference.version_of, tags)))
    # Helm lists only strict semantic versions, so Flux never chooses another for a range.
    # With none at all Flux fails, so taking the others moves no release that Flux ran.
    published = [each for each in versions if not _LOOSE.match(each)] or versions
    try:
        return index.choose_version(name, published, reference.version_of(wanted))
    except errors.SourceError as error:
        skipped = max(set(versions) - set(published), default="")
        hint = f"; as in Helm, a range skips a tag such as '{skipped}', so name it exactly"
        # Make the error retryable, as no index update will follow when the version is pushed.
        message = f"{error}{hint if skipped else ''}"
        raise errors.SourceError(error.reason, message, absent=True) from None
