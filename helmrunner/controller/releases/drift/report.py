"""The condition and events that report a drift check. They name fields, never their values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from helmrunner.compare.comparison import Comparison, ComparisonState, FieldChange
from helmrunner.release import conditions

DRIFTED = "Drifted"
DETECTED = "DriftDetected"
NOT_DETECTED = "NoDriftDetected"
DETECTION_FAILED = "DriftDetectionFailed"
CORRECTED = "DriftCorrected"
CORRECTION_FAILED = "DriftCorrectionFailed"

_MOST_OBJECTS, _MOST_FIELDS = 30, 8


@dataclass
class DriftReport:
    release: str
    error: str | None = None
    """Why the check could not run at all."""
    detected: list[Comparison] = field(default_factory=list)
    final: list[Comparison] = field(default_factory=list)
    """Every object, as it is after any correction."""
    corrected: list[str] = field(default_factory=list)
    uncorrected: list[str] = field(default_factory=list)

    def condition(self) -> tuple[conditions.Status, str, str]:
        if self.error is not None:
            message = f"Could not check release {self.release} for drift: {self.error}"
            return "Unknown", DETECTION_FAILED, message
        drifted = [difference(each) for each in self.final if each.differs]
        unknown = [f"{c.id}: {c.cause}" for c in self.final if c.state is ComparisonState.UNKNOWN]
        foreign = [f"{each.id}: {each.cause}" for each in self.final if each.owner]
        rest = _section("Not corrected", self.uncorrected) + _section("Left alone", foreign)
        if drifted:
            message = self._drifted(drifted) + _section("Could not compare", unknown)
            return "True", DETECTED, message + rest
        if unknown:
            message = f"Could not compare release {self.release} with the cluster:"
            return "Unknown", DETECTION_FAILED, message + _lines(unknown) + rest
        return "False", NOT_DETECTED, f"No drift detected for release {self.release}{rest}"

    def events(self, *, changed: bool) -> Iterator[tuple[str, str]]:
        """The reasons and messages to send: all if the condition `changed`, else corrections."""
        if self.detected and (changed or self.corrected):
            yield DETECTED, self._drifted([difference(each) for each in self.detected])
        if self.corrected:
            message = f"Corrected the drift of release {self.release}:{_lines(self.corrected)}"
            yield CORRECTED, message
        if self.uncorrected and changed:
            message = f"Did not correct the drift of release {self.release}:"
            yield CORRECTION_FAILED, message + _lines(self.uncorrected)
        status, reason, message = self.condition()
        if status == "Unknown" and changed:
            yield reason, message

    def _drifted(self, lines: Sequence[str]) -> str:
        return f"Release {self.release} has drifted from its desired state:{_lines(lines)}"


def difference(found: Comparison) -> str:
    if found.state is ComparisonState.MISSING:
        return f"{found.id} is missing"
    return f"{found.id} changed at {places(found.changes)}"


def places(changes: Iterable[FieldChange]) -> str:
    named = [
        change.pointer + (f" (by {' and '.join(change.managers)})" if change.managers else "")
        for change in changes
    ]
    return ", ".join(_at_most(named, _MOST_FIELDS))


def _section(title: str, lines: Sequence[str]) -> str:
    return f"\n{title}:{_lines(lines)}" if lines else ""


def _lines(lines: Sequence[str]) -> str:
    return "".join(f"\n{line}" for line in _at_most(lines, _MOST_OBJECTS))


def _at_most(items: Sequence[str], most: int) -> Sequence[str]:
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most} more"]
