"""What `doctor` reports. No text in it quotes a Secret."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["ok", "note", "problem"]
StepAction = Literal["install", "upgrade", "test", "unlock", "fail", "rollback", "uninstall"]
ForecastAction = Literal["continue", "skip", StepAction, "wait", "stall", "unknown"]


@dataclass(frozen=True)
class EnvironmentCheck:
    """One fact about the environment. Only a problem needs attention."""

    subject: str
    level: Level
    message: str


def ok(subject: str, message: str) -> EnvironmentCheck:
    return EnvironmentCheck(subject, "ok", message)


def note(subject: str, message: str) -> EnvironmentCheck:
    return EnvironmentCheck(subject, "note", message)


def problem(subject: str, message: str) -> EnvironmentCheck:
    return EnvironmentCheck(subject, "problem", message)


@dataclass(frozen=True)
class Difference:
    kind: Literal["differs", "unsupported"]
    message: str


@dataclass(frozen=True)
class RenderCheck:
    """How a release's next upgrade would compare with its stored manifest."""

    result: Literal["same", "pending", "differs", "fails", "unchecked"]
    why: str
    """The cause, and the flag that mends it if there is one."""
    changes: tuple[str, ...] = ()
    """The objects and fields that differ, without their values."""
    generated: tuple[str, ...] = ()
    """Those that differ under any controller, since they are random or follow the revision."""

    @property
    def needs_attention(self) -> bool:
        return self.result != "same"


@dataclass(frozen=True)
class Forecast:
    """What the first reconcile of one HelmRelease would do."""

    namespace: str
    name: str
    action: ForecastAction
    why: str
    remarks: tuple[Difference, ...] = ()
    render: RenderCheck | None = None
    """None unless it was asked for, and the release may have another upgrade."""

    @property
    def needs_attention(self) -> bool:
        surprising = self.render is not None and self.render.needs_attention
        return self.action not in ("continue", "skip") or bool(self.remarks) or surprising


@dataclass(frozen=True)
class DoctorReport:
    checks: list[EnvironmentCheck]
    releases: list[Forecast]
    commands: list[str]
    """For each of Flux's helm-controllers, the command that takes its place."""

    @property
    def needs_attention(self) -> bool:
        problems = any(check.level == "problem" for check in self.checks)
        return problems or any(release.needs_attention for release in self.releases)
