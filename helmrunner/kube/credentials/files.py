"""Credentials in files that another program renews."""

import contextlib
import time
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.kube import tls
from helmrunner.kube.credentials.base import RotatingCredentials
from helmrunner.kube.errors import ConfigError

_CHECK_SECONDS = 1.0


@dataclass(eq=False)
class TokenFile(RotatingCredentials):
    path: Path
    fallback: str = field(default="", repr=False)
    """The token to use until the file has one."""

    async def obtain(self) -> str:
        try:
            token, problem = self.path.read_text("utf-8-sig").strip(), f"{self.path} is empty"
        except OSError as error:
            token, problem = "", str(error)
        except UnicodeError:
            token, problem = "", f"{self.path} is not UTF-8"
        if token:
            return f"Bearer {token}"
        if self._header:  # The file is being rewritten.
            return self._header
        if self.fallback:
            return f"Bearer {self.fallback}"
        raise ConfigError(f"cannot read the token file: {problem}")


@dataclass(eq=False)
class KeyPairFiles:
    certificate: Path
    key: Path
    first: tuple[bytes, bytes] = field(repr=False)
    """Their content when the kubeconfig was loaded."""

    def __post_init__(self) -> None:
        self._pair, self._check_at = self.first, 0.0

    def current(self) -> tuple[bytes, bytes]:
        """The files' content, or the last good one while they are being rewritten."""
        if time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + _CHECK_SECONDS
            with contextlib.suppress(OSError):
                pair = self.certificate.read_bytes(), self.key.read_bytes()
                if pair != self._pair and tls.is_key_pair(*pair):
                    self._pair = pair
        return self._pair
