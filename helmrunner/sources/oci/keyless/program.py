"""Runs cosign, with none of this process's environment but the proxy and the trusted CAs."""

import asyncio
import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from helmrunner.concurrency import threads
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.errors import SandboxError
from helmrunner.sources import errors
from helmrunner.sources.files import temp_dirs
from helmrunner.sources.oci.keyless import findings, trusted_root
from helmrunner.sources.oci.keyless.bundles import Bundle
from helmrunner.sources.oci.keyless.findings import Finding
from helmrunner.sources.oci.keyless.trusted_root import TrustedRoot
from helmrunner.tools import pinned, process
from helmrunner.tools.resource_limits import Budget

_AT_ONCE = 2
_DOWNLOAD_SECONDS = 30
_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")
_ERROR = re.compile(r"^error during command execution: (.*)", re.MULTILINE | re.DOTALL)
_TUF_ERROR = re.compile(r"trusted_root\.json from the TUF mirror \(encountered error: (.*)\), fall")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


class Signer(NamedTuple):
    """Regular expressions, which may match anywhere in the certificate's values."""

    issuer: str
    subject: str


class Cosign:
    def __init__(self) -> None:
        self._path: Path | None = None
        self._search: SingleFlight[Path] = SingleFlight()
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def close(self) -> None:
        await self._search.cancel()

    async def find(self) -> Path:
        """The program, which is fetched on first use."""
        if self._path is None:
            ensure = functools.partial(pinned.ensure, ["cosign"])
            try:
                self._path = await self._search.share((), lambda: threads.run(ensure)) / "cosign"
            except SandboxError as error:
                message = f"keyless signatures need the program cosign: {error}"
                raise errors.VerificationError(message) from error
        return self._path

    async def verify(self, bundle: Bundle, signer: Signer, root: TrustedRoot) -> Finding | None:
        """None if the signature is good. With `--trusted-root`, cosign connects to nothing."""
        arguments = [
            *("verify-blob", "--bundle=bundle.json", "--trusted-root=root.json"),
            f"--certificate-oidc-issuer-regexp={signer.issuer or '.*'}",
            f"--certificate-identity-regexp={signer.subject or '.*'}",
            f"--use-signed-timestamps={str(bundle.timestamped).lower()}",
            bundle.digest,
        ]
        async with self._slots, temp_dirs.folder() as folder:
            with errors.wrap(OSError, errors.FAILED, "cannot write cosign's files"):
                for name, content in (("bundle.json", bundle.content), ("root.json", root.content)):
                    await temp_dirs.run_in_thread((folder / name).write_bytes, content)
            finished = await self._run(arguments, folder, {})
        if not finished.returncode:
            return None
        error = _error_of(finished)
        if error.startswith("setting trusted material"):  # The rest may quote the Secret.
            raise errors.failed(f"{root.origin} does not hold a valid {trusted_root.NAME}")
        return findings.of_cosign(error)

    async def download_root(self, mirror: str, first_root: Path | None) -> bytes:
        """The trusted root in a TUF repository. Without `first_root`, cosign has Sigstore's."""
        arguments = ["initialize", f"--mirror={mirror}", f"--root={first_root or ''}"]
        names = (*_NETWORK_VARIABLES, *map(str.lower, _NETWORK_VARIABLES))
        environment = {name: os.environ[name] for name in names if name in os.environ}
        async with temp_dirs.folder() as folder:
            environment["TUF_ROOT"] = str(folder / "tuf")
            try:
                async with asyncio.timeout(_DOWNLOAD_SECONDS):
                    finished = await self._run(arguments, folder, environment)
            except TimeoutError:
                raise errors.failed(f"{mirror}: timed out after {_DOWNLOAD_SECONDS}s") from None
            found = next(folder.glob(f"tuf/*/targets/{trusted_root.NAME}"), None)
            if found and not finished.returncode:
                return await temp_dirs.run_in_thread(found.read_bytes)
        # cosign only warns of the first failure, and goes on to an older layout.
        warning = _TUF_ERROR.search(finished.stderr.decode(errors="replace"))
        cause = _LOGIN.sub("", warning[1] if warning else _error_of(finished))
        raise errors.failed(f"{mirror}: {cause[:400]}")

    async def _run(
        self, arguments: list[str], folder: Path, environment: dict[str, str]
    ) -> process.Finished:
        try:
            return await process.run(
                [await self.find(), *arguments],
                environment=environment | {"HOME": str(folder)},
                directory=folder,
                capture_stdout=False,
                budget=Budget(),
            )
        except process.ProcessError as error:
            self._path = None  # The cache of programs may have been wiped.
            raise errors.failed(str(error)) from error


def _error_of(finished: process.Finished) -> str:
    """Raises if cosign crashed or was killed, which says nothing about a signature."""
    if found := _ERROR.search(finished.stderr.decode(errors="replace")):
        return " ".join(found[1].split())
    raise errors.failed(f"cosign ended with status {finished.returncode}")
