"""Runs the Helm executable, with a fixed environment and resource limits."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pyhelm3

from helmrunner.formats.semver import Version
from helmrunner.helm.chart import values_schema
from helmrunner.helm.chart.linked_schemas import SchemaUrls
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.log_capture import ActionLog
from helmrunner.tools import limits, process
from helmrunner.tools.resource_limits import Budget

_ENVIRONMENT = {
    # Helm needs no state of its own, and the gateway is a better cache than a disk.
    "HOME": "/proc/nonexistent",  # Not even root can make it.
    "KUBECACHEDIR": f"{os.devnull}/unwritable",
    "KUBECONFIG": os.devnull,
    "HELM_PLUGINS": "",
    "HELM_DRIVER": "secret",
    # Helm needs only the gateway, and Go uses no proxy for loopback. Nothing listens on port 0.
    "HTTP_PROXY": "http://127.0.0.1:0",
    "HTTPS_PROXY": "http://127.0.0.1:0",
    # The API server's own priority and fairness does the throttling.
    "HELM_QPS": "1000",
    "HELM_BURST_LIMIT": "1000",
    # The gateway refuses streaming lists, so Helm would fall back to plain ones anyway.
    "KUBE_FEATURE_WatchListClient": "false",
    # Most runs are so short that garbage collection only costs time.
    "GOGC": "off",
    "GOMEMLIMIT": "192MiB",
    "GOMAXPROCS": "1",
    "GODEBUG": "memprofilerate=0",
    # Helm has no translations, but at each start it parses those of kubectl's help, which it
    # never shows. English has the largest catalogue, and takes a third of that start.
    "LC_ALL": "fr_FR.UTF-8",
}


class HelmFailed(ActionAborted):
    """Helm reported an error, or exceeded a resource limit."""


class HelmKilled(HelmFailed):
    """A signal ended Helm."""


class HelmCommand(pyhelm3.Command):  # type: ignore[misc]
    """pyhelm3's commands, run without a shell and with nothing of our own environment."""

    def __init__(self, executable: Path, schema_urls: SchemaUrls | None = None) -> None:
        super().__init__(executable=str(executable))
        self._path = executable
        self._schema_urls = schema_urls
        self._known_version: Version | None = None

    async def run(
        self,
        command: Sequence[values_schema.Argument],
        input: bytes | None = None,
        *,
        environment: Mapping[str, str] | None = None,
        log: ActionLog | None = None,
        capture_stdout: bool = True,
        pass_fds: Sequence[int] = (),
        rendering: Callable[[], bool] = lambda: True,
    ) -> bytes:
        """Returns stdout. `rendering` says whether the limits for rendering still apply."""
        log = log or ActionLog()
        try:
            async with values_schema.guard(command, self._schema_urls) as guarded:
                finished = await process.run(
                    [self._path, *guarded.arguments],
                    environment={**_ENVIRONMENT, **(environment or {})},
                    input=input,
                    capture_stdout=capture_stdout,
                    on_stderr=log.feed,
                    pass_fds=pass_fds,
                    budget=Budget(rendering),
                    max_output=limits.RELEASE_BYTES,
                )
        except process.ProcessError as error:
            raise HelmFailed(str(error)) from error
        log.feed(b"\n")
        if finished.returncode < 0:
            raise HelmKilled(f"Helm was ended by signal {-finished.returncode}")
        if finished.returncode:
            error_text = guarded.explain(log.error or "".join(log.lines()[-1:]))
            raise HelmFailed(error_text or f"Helm exited with status {finished.returncode}")
        return finished.stdout

    async def known_version(self) -> Version:
        if self._known_version is None:
            self._known_version = Version.parse((await self.version()).strip())
        return self._known_version
