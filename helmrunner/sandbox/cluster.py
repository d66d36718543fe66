"""Starts and stops a sandbox."""

import asyncio
import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from helmrunner.api.resources import HELM_REPOSITORY
from helmrunner.errors import SandboxError
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import KubeError
from helmrunner.sandbox import egress, processes, programs, readiness
from helmrunner.sandbox.folder import Folder, SandboxState, default_directory, generate_credentials
from helmrunner.tools import pinned

_START_SECONDS = 120
_LOG_LINES = 25
# The other programs are killed at once, since they have nothing to save.
_GRACE_SECONDS = {programs.CONTROLLER: 5, programs.ETCD: 2}

OnStart = Callable[[str], object]
"""Gets the name of each program that has been started, before it is ready."""


class Sandbox:
    """A local control plane with a simulated node. All its state is in its folder."""

    def __init__(self, directory: Path | None = None, *, on_start: OnStart | None = None) -> None:
        self._on_start = on_start
        self.folder = Folder(directory or default_directory())
        self.kubeconfig = self.folder.kubeconfig

    @classmethod
    @contextlib.asynccontextmanager
    async def temporary(
        cls,
        directory: Path | None = None,
        *,
        controller: bool = True,
        charts: Path | None = None,
        admission: bool = False,
        schema_urls: Sequence[str] = (),
        user_logins: bool = False,
        on_start: OnStart | None = None,
    ) -> AsyncIterator[Self]:
        """A sandbox that ends with the block, or with this process, however that dies."""
        with tempfile.TemporaryDirectory(prefix="helmrunner-sandbox-") as scratch:
            sandbox = cls(directory or Path(scratch), on_start=on_start)
            down = [sys.executable, "-m", "helmrunner", "sandbox", "down", "--dir"]
            # This shell runs `sandbox down` when its pipe closes, as it does if we die.
            with subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sh", *down, sandbox.folder.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            ) as watchdog:
                try:
                    await sandbox.up(
                        controller=controller,
                        charts=charts,
                        admission=admission,
                        schema_urls=schema_urls,
                        user_logins=user_logins,
                    )
                    yield sandbox
                finally:
                    await sandbox.down()
                    watchdog.kill()

    @property
    def state(self) -> SandboxState:
        if state := self.folder.read():
            return state
        raise SandboxError(f"no sandbox in {self.folder.path}: run `helmrunner sandbox up`")

    async def up(
        self,
        *,
        controller: bool = True,
        charts: Path | None = None,
        admission: bool = False,
        schema_urls: Sequence[str] = (),
        user_logins: bool = False,
    ) -> None:
        """Starts what is not running, and waits until ready. An existing sandbox keeps its objects.

        With `admission`, webhooks on loopback URLs are called and quotas are counted, until `down`.
        `schema_urls` become the controller's `--allow-schema-urls`, likewise.
        With `user_logins`, a new sandbox's sources may use the user's Docker and Helm logins.
        """
        if sys.platform != "linux":
            raise SandboxError("the sandbox runs on Linux only")
        if charts and not charts.is_dir():
            raise SandboxError(f"{charts} is not a folder of charts")
        programs_folder = str(await asyncio.to_thread(pinned.ensure))
        try:
            self.folder.path.mkdir(parents=True, exist_ok=True)
            async with self.folder.locked():
                state = self.folder.read()
                if state and self.kubeconfig.exists() and self.folder.data.exists():
                    state.tools = programs_folder
                    if admission and not state.admission:
                        await self._stop(state, [programs.CONTROLLER_MANAGER, programs.API_SERVER])
                        state.admission = True
                    if schema_urls and list(schema_urls) != state.schema_urls:
                        await self._stop(state, [programs.CONTROLLER])
                        state.schema_urls = list(schema_urls)
                    await self._resume(state, controller=controller, charts=charts)
                    return
                if state:
                    await self._destroy(state)
                state = SandboxState(programs_folder, programs.free_ports(), admission=admission)
                state.schema_urls = list(schema_urls)
                state.user_logins = user_logins
                self.folder.claim(state)
                try:
                    generate_credentials(self.folder, api_port=state.ports["api"])
                    await self._start_all(state, controller, charts)
                except BaseException:
                    await self._destroy(state)
                    raise
        except (OSError, KubeError) as error:
            raise SandboxError(f"cannot start a sandbox in {self.folder.path}: {error}") from error

    async def down(self) -> bool:
        """Ends the programs and discards the cluster. Returns whether there was one."""
        if not self.folder.path.is_dir():
            return False
        async with self.folder.locked():
            if state := self.folder.read():
                await self._destroy(state)
            return state is not None

    async def stop(self, program: str) -> None:
        """Ends one program, named as in `helmrunner.sandbox.programs`."""
        async with self.folder.locked():
            await self._stop(self.state, [program])

    async def start(self, program: str) -> None:
        """Starts one program on the ports that it had, and waits until it is ready."""
        async with self.folder.locked(), self._client() as kube:
            await self._start(self.state, kube, [program])

    async def restart(self, program: str) -> None:
        await self.stop(program)
        await self.start(program)

    def log(self, program: str) -> list[str]:
        return processes.log_lines(self.folder.log(program))

    async def _resume(self, state: SandboxState, *, controller: bool, charts: Path | None) -> None:
        running = {program for program in state.processes if state.running(program)}
        try:
            await self._start_all(state, controller, charts)
        except BaseException as error:
            await self._stop(state, [name for name in state.processes if name not in running])
            if isinstance(error, SandboxError):
                down = f"helmrunner sandbox down --dir {shlex.quote(str(self.folder.path))}"
                raise SandboxError(f"{error}\nTo start afresh, first run `{down}`.") from error
            raise

    async def _start_all(self, state: SandboxState, controller: bool, charts: Path | None) -> None:
        if charts and str(charts.resolve()) != state.charts:
            state.charts = str(charts.resolve())
            await self._stop(state, [programs.CHARTS])
        if not controller:
            await self._stop(state, [programs.CONTROLLER])
        async with self._client() as kube:
            first = [programs.ETCD]
            if state.admission:
                selector = json.dumps(egress.configuration())
                (self.folder.data / egress.CONFIGURATION).write_text(selector)
                first.append(programs.EGRESS)
            await self._start(state, kube, first)
            await self._start(state, kube, [programs.API_SERVER])
            # CRDs go first, because the garbage collector looks for new kinds only twice a minute.
            await readiness.install_crds(kube)
            wanted = [programs.CONTROLLER_MANAGER, programs.NODE]
            wanted += [programs.CHARTS] if state.charts else []
            wanted += [programs.CONTROLLER] if controller else []
            await self._start(state, kube, wanted)
            if state.charts:
                type_ = {"apiVersion": HELM_REPOSITORY.api_version, "kind": HELM_REPOSITORY.kind}
                metadata = {"name": "local", "namespace": "default"}
                spec = {"url": f"http://127.0.0.1:{state.ports['charts']}", "interval": "5s"}
                repository = {**type_, "metadata": metadata, "spec": spec}
                await kube.apply(HELM_REPOSITORY, repository, manager="helmrunner")

    async def _start(self, state: SandboxState, kube: KubeClient, names: list[str]) -> None:
        self.folder.logs.mkdir(mode=0o700, exist_ok=True)
        data = self.folder.data
        for name in names:
            if not state.running(name):
                launch, log = programs.launch(name, self.folder, state), self.folder.log(name)
                state.processes[name] = processes.spawn(
                    launch.command, environment=launch.environment, directory=data, log=log
                )
                self.folder.write(state)
                if self._on_start:
                    self._on_start(name)
        watched = [name for name in state.processes if name in names or state.running(name)]
        deadline = time.monotonic() + _START_SECONDS
        for name in names:
            while True:
                ready = await readiness.is_ready(name, state, kube, folder=self.folder)
                if dead := [other for other in watched if not state.running(other)]:
                    raise self._failure(dead[0], "exited")
                if ready:
                    break
                if time.monotonic() > deadline:
                    raise self._failure(name, f"was not ready within {_START_SECONDS}s")
                await asyncio.sleep(0.1)

    async def _stop(self, state: SandboxState, names: Iterable[str]) -> None:
        for name in names:
            if process := state.processes.get(name):
                await process.stop(grace_seconds=_GRACE_SECONDS.get(name, 0))
                del state.processes[name]
        self.folder.write(state)

    async def _destroy(self, state: SandboxState) -> None:
        # The controller needs the API server for an orderly exit.
        if controller := state.processes.get(programs.CONTROLLER):
            await controller.stop(grace_seconds=_GRACE_SECONDS[programs.CONTROLLER])
        await asyncio.gather(*(each.stop(grace_seconds=0) for each in state.processes.values()))
        await asyncio.to_thread(self.folder.clear)
        await processes.wait_until_unlisted(state.processes.values())

    def _client(self) -> KubeClient:
        return KubeClient(ClusterConfig.load(self.kubeconfig))

    def _failure(self, program: str, what: str) -> SandboxError:
        tail = "\n".join(f"  {line}" for line in self.log(program)[-_LOG_LINES:]) or "  (empty)"
        return SandboxError(f"{program} {what}. The end of {self.folder.log(program)}:\n{tail}")
