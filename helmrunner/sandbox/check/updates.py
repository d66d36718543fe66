"""What a check reports besides the progress of releases."""

from collections.abc import Callable
from dataclasses import dataclass

from helmrunner.api.resources import Key
from helmrunner.operations.follow import ReleaseOutcome, Step, Update
from helmrunner.release.objects.manifest import ObjectId

Report = Callable[[Update], None]

PASSED = ("ready", "held", "suspended", "succeeded")
"""The outcomes that do not fail a check. A removed release has `succeeded`."""


@dataclass(frozen=True)
class ObjectOutcome(ReleaseOutcome):
    """The failure of a plain object or a claim. The name in its key includes the kind."""


def failure(id_: ObjectId, cause: str) -> ObjectOutcome:
    return ObjectOutcome(Key("", str(id_)), "failed", cause)


def warning(id_: ObjectId, reason: str, message: str) -> Step:
    return Step(Key("", str(id_)), reason, message, warning=True)
