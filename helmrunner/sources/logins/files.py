"""Where Helm and Docker keep a user's logins."""

import os
import sys
from pathlib import Path


class Unusable(Exception):
    """Why a file or a helper gave no login. The message quotes nothing that it holds."""


def registry_configs() -> list[Path]:
    """Helm's and then Docker's, in the order in which Helm tries them."""
    helm = _variable("HELM_REGISTRY_CONFIG") or _helm_home() / "registry" / "config.json"
    return [helm, (_variable("DOCKER_CONFIG") or _home() / ".docker") / "config.json"]


def repository_config() -> Path:
    return _variable("HELM_REPOSITORY_CONFIG") or _helm_home() / "repositories.yaml"


def read(path: Path) -> bytes:
    """Empty if there is no such file."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise Unusable(f"cannot read {path}: {error.strerror}") from None


def _helm_home() -> Path:
    default = _home() / ("Library/Preferences" if sys.platform == "darwin" else ".config")
    return _variable("HELM_CONFIG_HOME") or (_variable("XDG_CONFIG_HOME") or default) / "helm"


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises for a user without one)


def _variable(name: str) -> Path | None:
    return Path(value) if (value := os.environ.get(name)) else None
