"""A sandbox's folder: its credentials, and the state file that lists its processes."""

import asyncio
import contextlib
import dataclasses
import fcntl
import json
import os
import secrets
import shutil
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.errors import SandboxError
from helmrunner.formats import yaml
from helmrunner.kube import certificates, config
from helmrunner.sandbox.processes import Process

FORMAT = 1


@dataclass
class SandboxState:
    tools: str
    ports: dict[str, int]
    charts: str | None = None
    processes: dict[str, Process] = field(default_factory=dict)
    admission: bool = False
    """Whether webhooks on loopback are called and quotas are counted."""
    schema_urls: list[str] = field(default_factory=list)
    """The controller's `--allow-schema-urls`."""
    user_logins: bool = False
    """The controller's `--user-logins`."""

    def running(self, program: str) -> bool:
        return program in self.processes and self.processes[program].alive


def default_directory() -> Path:
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".local/state") / "helmrunner/sandbox"


class Folder:
    """Owns `sandbox.json`, `kubeconfig` and `sandbox-data`, and appends to files in `logs`."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.data = self.path / "sandbox-data"
        self.logs = self.path / "logs"
        self._state = self.path / "sandbox.json"

    def log(self, program: str) -> Path:
        return self.logs / f"{program}.log"

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            while True:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.1)
            yield
        finally:
            os.close(descriptor)

    def read(self) -> SandboxState | None:
        try:
            record = json.loads(self._state.read_bytes())
            if (found := record["format"]) != FORMAT:
                raise SandboxError(
                    f"{self._state} has format {found}, and this helmrunner reads format "
                    f"{FORMAT}: stop that sandbox with the version that started it"
                )
            processes = {name: Process(**entry) for name, entry in record["processes"].items()}
            state = SandboxState(record["tools"], record["ports"], record["charts"], processes)
            state.schema_urls = record.get("schema_urls", [])
            return dataclasses.replace(state, admission=record.get("admission", False))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise SandboxError(f"{self._state} is not a sandbox's state file ({cause})") from error

    def write(self, state: SandboxState) -> None:
        draft = self.data / "sandbox.json"
        draft.write_text(json.dumps({"format": FORMAT, **dataclasses.asdict(state)}, indent=2))
        draft.replace(self._state)

    def claim(self, state: SandboxState) -> None:
        """Starts a new sandbox's files, and overwrites none that it does not own."""
        for path in (self.kubeconfig, self.data):
            if os.path.lexists(path):
                advice = "move it, or choose another --dir"
                raise SandboxError(f"{path} exists and belongs to no sandbox: {advice}")
        self.logs.mkdir(mode=0o700, exist_ok=True)
        self.data.mkdir(mode=0o700)
        self.write(state)

    def clear(self) -> None:
        """Removes the cluster and its credentials. The logs stay."""
        self.kubeconfig.unlink(missing_ok=True)
        if self.data.exists():
            shutil.rmtree(self.data)
        self._state.unlink(missing_ok=True)


def generate_credentials(folder: Folder, *, api_port: int) -> None:
    ca = certificates.authority("helmrunner-sandbox")
    (folder.data / "ca.crt").write_bytes(ca.certificate)
    pairs = {
        "server": certificates.server(ca, ["127.0.0.1", "localhost"]),
        # etcd and the node require it, so that other users of the machine can read neither.
        "client": certificates.client(ca, "kube-apiserver"),
        "service-accounts": certificates.authority("service-accounts"),
    }
    for name, pair in pairs.items():
        (folder.data / f"{name}.crt").write_bytes(pair.certificate)
        (folder.data / f"{name}.key").write_bytes(pair.key)
    token = secrets.token_urlsafe(32)
    (folder.data / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    url = f"https://127.0.0.1:{api_port}"
    admin = config.for_token("sandbox", url, ca.certificate, "admin", token, namespace="default")
    folder.kubeconfig.touch(mode=0o600)
    folder.kubeconfig.write_text(yaml.dump(admin))
