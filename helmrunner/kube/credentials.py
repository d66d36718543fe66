"""Sources of the Authorization header."""

import abc
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from helmrunner.concurrency import threads
from helmrunner.kube.errors import ConfigError


class Credentials:
    """A fixed header, or none."""

    def __init__(self, header: str | None = None) -> None:
        self._header = header

    async def header(self) -> str | None:
        return self._header

    async def replace(self, refused: str | None) -> bool:
        """Discards a header that the server refused. Returns whether there is another to try."""
        return False


class RotatingCredentials(Credentials, abc.ABC):
    """A header that is obtained again when it is old or has been refused."""

    lifetime = 60.0
    _header = None
    _valid_until = 0.0

    async def header(self) -> str | None:
        if time.monotonic() >= self._valid_until:
            self._header = await self.obtain()
            self._valid_until = time.monotonic() + self.lifetime
        return self._header

    async def replace(self, refused: str | None) -> bool:
        if self._header == refused:
            self._valid_until = 0.0
        return await self.header() != refused

    @abc.abstractmethod
    async def obtain(self) -> str: ...


@dataclass(eq=False)
class TokenFile(RotatingCredentials):
    path: Path

    async def obtain(self) -> str:
        try:
            token, problem = self.path.read_text().strip(), f"{self.path} is empty"
        except OSError as error:
            token, problem = "", str(error)
        if token:
            return f"Bearer {token}"
        if self._header:  # The file is being rewritten.
            return self._header
        raise ConfigError(f"cannot read the token file: {problem}")


@dataclass(eq=False)
class ExecPlugin(RotatingCredentials):
    """A kubeconfig's `exec` section, for plugins that print a token."""

    section: dict[str, Any] = field(repr=False)

    async def obtain(self) -> str:
        status = await threads.run(self._run)
        if "token" not in status:
            raise ConfigError(
                f"the credential plugin {self.section.get('command')} gave no token; "
                "plugins that give client certificates are not supported"
            )
        return f"Bearer {status['token']}"

    def _run(self) -> Any:
        # Imported here, as the import is slow and most kubeconfigs have no plugin.
        from kubernetes.config import exec_provider, kube_config

        try:
            section = kube_config.ConfigNode("exec", self.section)
            return exec_provider.ExecProvider(section, None).run()
        except (kube_config.ConfigException, OSError) as error:
            raise ConfigError(f"the kubeconfig's credential plugin failed: {error}") from error
