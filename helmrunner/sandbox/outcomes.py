"""Predicts what a Pod would do, from its annotations and commands."""

import enum
import posixpath
import re
from dataclasses import dataclass

from helmrunner.api.resources import Object
from helmrunner.formats import durations

OUTCOME = "sandbox.helmrunner.io/outcome"
DELAY = "sandbox.helmrunner.io/delay"
LOG = "sandbox.helmrunner.io/log"

_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "zsh"}
_LAST_STATEMENT = re.compile(r"(?:^|;|&&|(?<![|\\])\n)\s*(?:exit\s+(\d+)|false)[\s;]*\Z")


class Stage(enum.Enum):
    CREATING = enum.auto()
    NO_IMAGE = enum.auto()
    MISCONFIGURED = enum.auto()
    READY = enum.auto()
    UNREADY = enum.auto()
    CRASHING = enum.auto()
    SUCCEEDED = enum.auto()
    FAILED = enum.auto()


@dataclass(frozen=True)
class PodOutcome:
    stage: Stage
    container: str = ""
    """The container that fails. Empty if all have the same stage."""
    exit_code: int = 1
    message: str = ""


def predict(pod: Object, *, age: float) -> tuple[PodOutcome, float | None]:
    """The Pod's state `age` seconds after its arrival, and the seconds until that changes."""
    annotations = pod["metadata"].get("annotations") or {}
    policy = pod["spec"].get("restartPolicy", "Always")
    run_once = policy != "Always"
    underway = Stage.READY if run_once else Stage.CREATING
    stages = {
        # A Failed Pod would make its ReplicaSet create new ones without end.
        "fail": Stage.FAILED if run_once else Stage.CRASHING,
        "crash": Stage.CRASHING,
        "crash-later": Stage.CRASHING,
        "unready": Stage.UNREADY,
        "no-image": Stage.NO_IMAGE,
        "hang": underway,
    }
    asked = annotations.get(OUTCOME)
    if asked and asked not in stages:
        message = f"{OUTCOME} is {asked!r}, not one of {', '.join(stages)}"
        return PodOutcome(Stage.MISCONFIGURED, message=message), None
    try:
        delay = _seconds(annotations.get(DELAY) or "0")
    except ValueError:
        message = f"{DELAY} is {annotations[DELAY]!r}, not a duration such as 5s"
        return PodOutcome(Stage.MISCONFIGURED, message=message), None
    if age < delay:
        return PodOutcome(Stage.READY if asked == "crash-later" else underway), delay - age
    if asked:
        return PodOutcome(stages[asked]), None
    for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
        if code := exit_code(container.get("command", []) + container.get("args", [])):
            stage = Stage.FAILED if policy == "Never" else Stage.CRASHING
            return PodOutcome(stage, container["name"], code), None
    return PodOutcome(Stage.SUCCEEDED if run_once else Stage.READY), None


def exit_code(command: list[str]) -> int:
    """The exit code, which is 0 unless the command is `false` or a script ending in `exit N`."""
    program = posixpath.basename(command[0]) if command else ""
    if program == "false":
        return 1
    flags = [index for index, word in enumerate(command[:-1]) if re.fullmatch(r"-\w*c\w*", word)]
    if program not in _SHELLS or not flags:
        return 0
    script = command[flags[0] + 1]
    last = _LAST_STATEMENT.search(script)
    # A retry loop leaves by an earlier `exit 0`, and ends in `exit 1` only as a last resort.
    if not last or re.search(r"\b(exit|exec)\b", script[: last.start()]):
        return 0
    return int(last[1] or 1) % 256


def _seconds(text: str) -> float:
    return float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else durations.parse(text)
