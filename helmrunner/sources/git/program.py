"""Runs git in a scratch repository, isolated from the machine's own configuration."""

import asyncio
import contextlib
import os
import re
from pathlib import Path

from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.sources import errors, urls
from helmrunner.sources.git import failures, transport
from helmrunner.sources.git.remote import Remote
from helmrunner.tools import process

MAX_DOWNLOAD_BYTES = 2**30
_MAX_REDIRECTS = 5
OLDEST_VERSION = (2, 32)
"""Older versions would silently ignore the configuration below."""
_CONFIG = {
    "core.attributesFile": os.devnull,
    "core.hooksPath": os.devnull,
    "fetch.unpackLimit": "1",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "pack.threads": "1",
}
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "http:https:ssh",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_TRACE = {"GIT_TRACE_CURL": "1", "GIT_TRACE_CURL_NO_DATA": "1"}
_REDIRECTED = re.compile(rb"returned error: 30[12378]")
_LOCATION = re.compile(rb"(?i)<= Recv header: location: *(\S+)/info/refs\?")
_LOGIN_REFUSED = re.compile(
    r"could not read (Username|Password)|Authentication failed|returned error: 40[13]"
    r"|Permission denied \("
)
_NOT_FOUND = re.compile("repository '.*' not found")
_UNKNOWN_REF = re.compile("unadvertised|not our ref|remote ref|not valid")
_NOISE = re.compile(r"^(fatal|error): | after \d+ ms|/proc/\d+/fd/\d+", re.MULTILINE)
_VERBATIM = "* -text -eol -ident -filter -working-tree-encoding\n"


class Git:
    def __init__(self, folder: Path, remote: Remote) -> None:
        self.remote = remote
        self.tags: list[str] | None = None
        """The names that `list_tags` has found."""
        self._folder = folder
        for name in ("info", "objects/pack", "refs"):
            (folder / name).mkdir(parents=True)
        (folder / "HEAD").write_text("ref: refs/heads/none\n")
        # This overrides .gitattributes, so that files are the same bytes on every machine.
        (folder / "info/attributes").write_text(_VERBATIM)

    async def check_version(self) -> None:
        found = re.search(rb"(\d+)\.(\d+)", await self.run("version"))
        if not found or tuple(map(int, found.groups())) < OLDEST_VERSION:
            raise failures.failed("Git sources need git {}.{} or newer".format(*OLDEST_VERSION))

    async def run(self, *arguments: str | Path, input: bytes | None = None) -> bytes:
        finished = await self._start(transport.Settings(), *arguments, input=input)
        if finished.returncode:
            raise failures.failed(f"cannot read '{self.remote.url}': {self._cause(finished)}")
        return finished.stdout

    async def find(self, name: str) -> str:
        """The hash of an object that has been fetched, or nothing."""
        arguments = ("rev-parse", "--quiet", "--verify", "--end-of-options", name)
        return (await self._start(transport.Settings(), *arguments)).stdout.decode().strip()

    async def list_remote(self, *options: str, patterns: tuple[str, ...] = ()) -> dict[str, str]:
        """Hashes by reference. `<tag>^{}` is what an annotated tag points to."""
        listing = await self._run_remote(("ls-remote", *options), patterns)
        lines = (line.partition(b"\t") for line in listing.splitlines())
        return {name.decode(errors="replace"): found.decode() for found, _, name in lines}

    async def list_tags(self) -> dict[str, str]:
        """`list_remote` for all tags. A server sends them all even when one is asked for."""
        listed = await self.list_remote("--tags")
        self.tags = [n.removeprefix("refs/tags/") for n in listed if not n.endswith("^{}")]
        return listed

    async def fetch(self, *refspecs: str, depth: int = 0) -> None:
        """Fetches within the download limit. Without a depth, it fetches the whole history."""
        options = ["fetch", "--quiet", "--force", "--no-tags", "--no-recurse-submodules"]
        if depth:
            options.append(f"--depth={depth}")
        elif (self._folder / "shallow").exists():
            options.append("--unshallow")
        fetching = asyncio.ensure_future(self._run_remote(tuple(options), refspecs))
        try:
            while not fetching.done():
                await asyncio.wait([fetching], timeout=0.25)
                if self._downloaded() > MAX_DOWNLOAD_BYTES:
                    limit = f"{MAX_DOWNLOAD_BYTES // 2**20} MiB"
                    raise failures.failed(f"the download from '{self.remote.url}' exceeds {limit}")
            await fetching
        finally:
            await cancel_and_wait(fetching)

    def _downloaded(self) -> int:
        size = 0
        for pack in (self._folder / "objects/pack").iterdir():
            with contextlib.suppress(FileNotFoundError):
                size += pack.stat().st_size
        return size

    async def _run_remote(self, command: tuple[str, ...], references: tuple[str, ...]) -> bytes:
        for _ in range(_MAX_REDIRECTS + 1):
            async with transport.settings(self.remote) as settings:
                finished = await self._start(settings, *command, "--", self.remote.url, *references)
                if not finished.returncode:
                    return finished.stdout
                if not _REDIRECTED.search(finished.stderr):
                    raise self._unreachable(finished)
                self.remote = await self._redirected(settings)
        raise failures.failed(f"'{self.remote.url}' redirects more than {_MAX_REDIRECTS} times")

    async def _redirected(self, settings: transport.Settings) -> Remote:
        """The target of a redirect, which git shows only in its trace."""
        url = self.remote.url
        traced = transport.Settings(settings.config, settings.environment | _TRACE)
        finished = await self._start(traced, "ls-remote", "--", url, "HEAD")
        if not (found := _LOCATION.search(finished.stderr)):
            raise failures.failed(f"'{url}' redirects to something that is not a Git repository")
        target = urls.join(f"{url}/info/refs", found[1].decode(errors="replace"))
        if not target.startswith(("https://", f"{url.partition(':')[0]}://")):
            raise failures.failed(f"'{url}' redirects to '{urls.redact(target)}', which is refused")
        return self.remote.at(target)

    def _unreachable(self, finished: process.Finished) -> errors.SourceError:
        url, cause = self.remote.url, self._cause(finished)
        if b"Host key verification failed" in finished.stderr:
            message = f"the host key of '{url}' is not the one in the Secret's 'known_hosts'"
        elif _LOGIN_REFUSED.search(cause):
            sent = self.remote.credentials.authorization or self.remote.is_ssh
            message = f"'{url}' refused the credentials" if sent else f"'{url}' needs credentials"
        elif self.remote.app and _NOT_FOUND.search(cause):  # GitHub hides what a token cannot read.
            message = f"'{url}' does not exist, or the GitHub App is not installed on it"
        else:
            kind = failures.UnknownRef if _UNKNOWN_REF.search(cause) else errors.SourceError
            return kind(failures.GIT_OPERATION_FAILED, f"cannot fetch '{url}': {cause}")
        return errors.SourceError(errors.AUTHENTICATION_FAILED, message)

    def _cause(self, finished: process.Finished) -> str:
        text = self.remote.redact(finished.stderr.decode(errors="replace"))
        text = _NOISE.sub("", text.replace(str(self._folder), ""))
        text = text.replace(f"unable to access '{self.remote.url}/': ", "")
        text = text.partition("Could not read from remote repository")[0] or text
        return " ".join(text.split())[:500] or f"git exited with {finished.returncode}"

    async def _start(
        self, settings: transport.Settings, *arguments: str | Path, input: bytes | None = None
    ) -> process.Finished:
        config = _CONFIG | settings.config
        environment = _ENVIRONMENT | settings.environment
        environment["PATH"] = os.environ.get("PATH", os.defpath)
        environment["HOME"] = environment["GIT_DIR"] = str(self._folder)
        environment["GIT_CONFIG_COUNT"] = str(len(config))
        for index, (name, value) in enumerate(config.items()):
            environment |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
        action = f"cannot fetch '{self.remote.url}'"
        with errors.wrap(process.ProcessError, failures.GIT_OPERATION_FAILED, action):
            return await process.run(
                ["git", *arguments], environment=environment, input=input, directory=self._folder
            )
