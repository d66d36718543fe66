"""Reads a kubeconfig's fields by type. Errors name the field, and never its value."""

import base64
from pathlib import Path
from typing import Any, TypeVar

from helmrunner.kube.errors import ConfigError

Section = dict[str, Any]
T = TypeVar("T")


def text(parent: Section, name: str) -> str:
    return _typed(parent.get(name), str, f"{name} is not a string")


def flag(parent: Section, name: str) -> bool:
    return _typed(parent.get(name), bool, f"{name} is not a boolean")


def section(parent: Section, name: str) -> Section:
    return _typed(parent.get(name), dict, f"{name} section is malformed")


def texts(parent: Section, name: str) -> list[str]:
    problem = f"{name} is not a list of strings"
    return [_typed(item, str, problem) for item in _typed(parent.get(name), list, problem)]


def sections(parent: Section, name: str) -> list[Section]:
    problem = f"{name} is not a list of maps"
    return [_typed(item, dict, problem) for item in _typed(parent.get(name), list, problem)]


def file_or_data(parent: Section, name: str) -> bytes | None:
    if encoded := parent.get(f"{name}-data"):
        try:
            return base64.b64decode(encoded)
        except (TypeError, ValueError):
            raise ConfigError(f"the kubeconfig's {name}-data is not base64") from None
    return read(Path(path)) if (path := text(parent, name)) else None


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error


def _typed(value: object, kind: type[T], problem: str) -> T:
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise ConfigError(f"the kubeconfig's {problem}")
    return value
