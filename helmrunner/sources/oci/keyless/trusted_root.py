"""The certificate authorities and logs that keyless signatures are checked against."""

import asyncio
import codecs
import os
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from helmrunner.api.resources import Key
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import errors, urls
from helmrunner.sources.credentials import Secret, refused
from helmrunner.sources.lookup import Lookup

FILE_VARIABLE = "HELMRUNNER_SIGSTORE_TRUSTED_ROOT"
MIRROR_VARIABLE = "TUF_MIRROR"
MIRROR_ROOT_VARIABLE = "TUF_ROOT_JSON"
"""These two are cosign's own, and so source-controller's too."""
PUBLIC_MIRROR = "https://tuf-repo-cdn.sigstore.dev"
NAME = "trusted_root.json"
REFRESH_SECONDS = 24 * 3600

Download = Callable[[str, Path | None], Coroutine[Any, Any, bytes]]


@dataclass(frozen=True)
class TrustedRoot:
    origin: str
    """Where it came from, for messages."""
    content: bytes = field(repr=False)


class TrustedRoots:
    def __init__(self, lookup: Lookup, download: Download) -> None:
        self._lookup = lookup
        self._download = download
        self._downloads: SingleFlight[bytes] = SingleFlight()
        self._downloaded: dict[str, tuple[float, bytes]] = {}

    async def close(self) -> None:
        await self._downloads.cancel()

    async def get(self, secret: Key | None) -> TrustedRoot:
        """The source's own root, or the operator's file, or the one in a TUF repository."""
        try:
            if secret:
                origin, content = f"Secret '{secret}'", await self._from_secret(secret)
            elif path := os.environ.get(FILE_VARIABLE):
                origin = f"{FILE_VARIABLE} ({path})"
                with errors.wrap(OSError, errors.FAILED, origin):
                    content = await asyncio.to_thread(Path(path).read_bytes)
            else:
                mirror = os.environ.get(MIRROR_VARIABLE, "").strip() or PUBLIC_MIRROR
                origin, content = urls.redact(mirror), await self._from_tuf(mirror)
        except errors.SourceError as error:
            raise errors.VerificationError(f"cannot get the trusted root: {error}") from error
        return TrustedRoot(origin, content.removeprefix(codecs.BOM_UTF8))

    async def _from_secret(self, key: Key) -> bytes:
        if content := (await Secret.read(self._lookup, key)).data.get(NAME):
            return content
        raise refused(key, f"has no '{NAME}'")

    async def _from_tuf(self, mirror: str) -> bytes:
        async def download() -> bytes:
            # cosign would take anything but a URL for the name of a Google Cloud bucket.
            with errors.step(MIRROR_VARIABLE):
                urls.origin(mirror)
            if urls.login(mirror):  # It would show in the list of processes.
                raise errors.failed(f"{MIRROR_VARIABLE} must not contain a login")
            first = os.environ.get(MIRROR_ROOT_VARIABLE)
            content = await self._download(mirror, Path(first).absolute() if first else None)
            self._downloaded[mirror] = time.time(), content
            return content

        when, known = self._downloaded.get(mirror, (0, b""))
        if time.time() - when < REFRESH_SECONDS:
            return known
        return await self._downloads.share(mirror, download)
