"""What an operation would do, as data that the commands print and the page shows."""

from dataclasses import dataclass
from typing import Literal

Action = Literal[
    "install",
    "upgrade",
    "rollback",
    "uninstall",
    "delete",
    "keep",
    "run",
    "skip",
    "stop",
    "continue",
    "hold",
    "wait",
    "override",
    "fail",
    "unknown",
]


@dataclass(frozen=True)
class Effect:
    action: Action
    """`unknown` names what could not be worked out, so the other effects may be incomplete."""
    message: str
    objects: tuple[str, ...] = ()
    """What it applies to, each as `Kind/namespace/name`."""
    severity: Literal["info", "warning", "critical"] = "info"
