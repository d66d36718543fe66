"""What a reviewer of a diff must not miss. Each module finds one group of kinds."""

from dataclasses import dataclass
from enum import StrEnum

from helmrunner.api.resources import Object
from helmrunner.release.objects.manifest import ObjectId


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    def reaches(self, threshold: "Severity") -> bool:
        levels = list(Severity)
        return levels.index(self) >= levels.index(threshold)


@dataclass(frozen=True)
class Finding:
    kind: str
    """A stable name in CamelCase, which scripts may match."""
    severity: Severity
    message: str
    """One sentence that names the object or the value. It never quotes what a value is set to."""
    object: ObjectId | None = None
    value: str = ""
    """The path of a value, as `--set` writes it."""
    replacement: str = ""
    """The path that `value` has probably become."""

    def dump(self) -> Object:
        about = {"object": str(self.object or ""), "value": self.value}
        given = {k: v for k, v in (about | {"replacement": self.replacement}).items() if v}
        return {"kind": self.kind, "severity": str(self.severity), **given, "message": self.message}
