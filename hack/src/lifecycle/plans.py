"""A release's life, drawn in full from a seed and a number before any of it is run."""

import random
import string
from dataclasses import dataclass, field, replace

from hack.src.lifecycle import designs
from hack.src.lifecycle.designs import Design, Designer, Object

PATIENT = "10m"
"""The timeout of whatever should succeed, so that no load makes it fail."""
_SHORT = "3s"

# How often each kind of step is drawn, where the release's state allows it.
_WEIGHTS = {
    "change": 22,
    "values": 6,
    "break": 15,
    "revert": 25,
    "mend": 15,
    "overtake": 3,
    "terminate": 3,
    "deny": 5,
    "edit": 12,
    "deny dry runs": 4,
    "rollback": 7,
    "sync": 15,
    "restore": 5,
    "restart": 1,
    "look": 3,
}
KINDS = ("install", *_WEIGHTS, "uninstall")
_EDITS = ("field", "field", "delete", "addition", "keep")
_UNDER_FAULTS = ("install", "change", "values", "break", "revert", "mend", "rollback", "uninstall")


@dataclass(frozen=True)
class Desired:
    """What the HelmRelease asks for."""

    chart: int
    server_side: bool
    round: int = 0
    secrets: int = 0
    timeout: str = PATIENT

    @property
    def version(self) -> str:
        return f"1.0.{self.chart}"


@dataclass(frozen=True)
class Fault:
    code: int
    after: int
    """How many of the release's requests pass first."""
    times: int
    """Zero stands for the first write of every action, however many actions there are."""


@dataclass(frozen=True)
class Step:
    kind: str
    desired: Desired
    pick: int
    """Chooses among what only the run can know, such as the stored revisions."""
    details: tuple[tuple[str, str], ...] = ()
    """What is done, and to what."""
    first: Desired | None = None
    """The desired state that is overtaken."""
    edit: str = ""
    fault: Fault | None = None

    def __str__(self) -> str:
        words = [" ".join(filter(None, each)) for each in self.details]
        words += [f"{self.fault}"] if self.fault else []
        return f"{self.kind} (chart {self.desired.version}) {', '.join(words)}".rstrip()


@dataclass(frozen=True)
class Options:
    retries: int
    remediates: bool
    cleans_up: bool
    drift: str
    history: int


@dataclass
class Plan:
    number: int
    options: Options
    own_password: str
    """The chart has it in a Secret of its own, and in no value."""
    secrets: list[dict[str, str]] = field(default_factory=list)
    charts: list[Design] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @property
    def planted(self) -> list[str]:
        return [self.own_password, *(value for each in self.secrets for value in each.values())]

    def design(self, version: str) -> Design:
        return self.charts[int(version.rpartition(".")[2])]

    def is_sound(self, version: str) -> bool:
        return not any(part.trouble for part in self.design(version).values())

    def values(self, desired: Desired) -> Object:
        return {"round": desired.round, **self.secrets[desired.secrets]}

    def spec(self, desired: Desired) -> Object:
        options = self.options
        source = {"kind": "HelmRepository", "name": "charts"}
        remediation = {"retries": options.retries, "remediateLastFailure": options.remediates}
        way = "enabled" if desired.server_side else "disabled"
        return {
            "interval": "1h",
            "timeout": desired.timeout,
            "maxHistory": options.history,
            "chart": {"spec": {"chart": "app", "version": desired.version, "sourceRef": source}},
            "values": {"round": desired.round},
            "valuesFrom": [
                {"kind": "Secret", "name": "values", "valuesKey": f"v{desired.secrets}"}
            ],
            "healthCheckExprs": [designs.HEALTH_CHECK],
            "driftDetection": {"mode": options.drift},
            "install": {"remediation": remediation, "serverSideApply": desired.server_side},
            "upgrade": {
                "remediation": remediation,
                "serverSideApply": way,
                "cleanupOnFail": options.cleans_up,
            },
            "test": {"enable": any(p.hook == "test" for p in self.charts[desired.chart].values())},
            "rollback": {"timeout": PATIENT},
            "uninstall": {"timeout": PATIENT},
        }


def draw(seed: int, number: int) -> Plan:
    return _Planner(random.Random(f"{seed}/{number}"), number).finish()


class _Planner:
    def __init__(self, chance: random.Random, number: int) -> None:
        self._chance = chance
        self._designer = Designer(chance)
        options = Options(
            retries=chance.choice((0, 0, 1)),
            remediates=chance.random() < 0.5,
            cleans_up=chance.random() < 0.2,
            drift=chance.choice(("enabled", "enabled", "warn", "disabled")),
            history=chance.choice((2, 5, 5)),
        )
        self._plan = Plan(number, options, self._secret(20))
        self._desired = Desired(0, chance.random() < 0.5, secrets=self._rotate())
        self._good: Desired | None = None
        """The last desired state with a sound chart."""
        self._released = False
        """Whether the cluster should be as desired."""

    def finish(self) -> Plan:
        self._open()
        for _ in range(self._chance.randint(4, 10)):
            kinds = [kind for kind in _WEIGHTS if self._allows(kind)]
            self._step(*self._chance.choices(kinds, [_WEIGHTS[kind] for kind in kinds]))
        self._step("uninstall")
        return self._plan

    def _open(self) -> None:
        """Three lives in ten begin with a sequence that chance alone would seldom draw."""
        plan, opening = self._plan, self._plan.number % 10
        first = self._designer.first(*(("Gizmo", "ConfigMap") if opening == 0 else ()))
        plan.charts.append(first)
        if opening > 2 and self._chance.random() < 0.2:
            self._step("break")
            return
        self._step("install", calm=opening <= 2)
        if opening == 0:
            self._step("break", changes=["to hook"], trouble="bad", calm=True)
        elif opening == 1:
            plan.options = replace(plan.options, retries=0, remediates=False, cleans_up=False)
            self._step("break", changes=["add plain"], trouble="bad", calm=True)
            self._step("revert", calm=True)
        elif opening == 2:
            plan.options = replace(plan.options, drift="enabled")
            self._step("deny dry runs")

    def _allows(self, kind: str) -> bool:
        sound = self._plan.is_sound(self._desired.version)
        return {
            "values": sound,
            "revert": not sound and self._good is not None,
            "mend": not sound,
            "edit": self._released,
            "deny dry runs": self._released,
            "rollback": len(self._plan.steps) > 1,
            "sync": sound and not self._released,
        }.get(kind, True)

    def _step(
        self, kind: str, *, changes: list[str] | None = None, trouble: str = "", calm: bool = False
    ) -> None:
        chance, plan = self._chance, self._plan
        details: list[tuple[str, str]] = []
        first, edit = None, ""
        if kind in ("break", "terminate", "overtake"):
            troubles = list(designs.TROUBLES) if kind == "break" else designs.ENDLESS
            trouble = trouble or chance.choice(troubles)
            design = self._changed(details, changes)
            details.append((f"trouble {trouble}", self._designer.spoil(design, trouble)))
            if kind == "break" and trouble in designs.ENDLESS:
                self._desired = replace(self._desired, timeout=_SHORT)
        match kind:
            case "change" | "deny" | "restart":
                self._changed(details, changes)
            case "values":
                self._desired = replace(self._desired, round=len(plan.steps))
                if chance.random() < 0.5:
                    self._desired = replace(self._desired, secrets=self._rotate())
                    details.append(("new secrets", ""))
            case "revert":
                self._desired = self._good or self._desired
            case "mend":
                self._release(designs.mended(plan.charts[self._desired.chart]))
            case "overtake":
                first = self._desired
                self._changed(details, None)
            case "edit":
                edit = chance.choice(_EDITS)
        # With drift correction on, an edit could be gone before the diff is made.
        editable = self._released and plan.options.drift != "enabled"
        if kind in ("change", "values") and editable and chance.random() < 0.3:
            edit = chance.choice(("round", "delete"))
        details += [(f"edit {edit}", "")] if edit else []
        fault = None
        if kind in _UNDER_FAULTS and not calm and chance.random() < 0.25:
            fault = Fault(
                chance.choice((429, 500, 503)), chance.randrange(30), chance.randint(1, 3)
            )
            if kind == "break" and chance.random() < 0.4:
                fault = Fault(429, 0, 0)
        pick = chance.randrange(1000)
        plan.steps.append(Step(kind, self._desired, pick, tuple(details), first, edit, fault))
        if sound := plan.is_sound(self._desired.version):
            self._good = self._desired
        if kind not in ("look", "restore"):
            self._released = sound and kind not in ("deny", "rollback")

    def _changed(self, details: list[tuple[str, str]], changes: list[str] | None) -> Design:
        """Releases a changed copy of the last sound chart."""
        chance = self._chance
        design = dict(self._plan.charts[self._good.chart if self._good else 0])
        crowded = ["drop"] if len(design) > 6 else []
        for how in changes or crowded + chance.choices(Designer.CHANGES, k=chance.randint(1, 3)):
            details.append(self._designer.change(design, how))
        self._release(design)
        if not changes and chance.random() < 0.1:
            self._desired = replace(self._desired, server_side=not self._desired.server_side)
            details.append(("other way of applying", ""))
        return design

    def _release(self, design: Design) -> None:
        self._plan.charts.append(design)
        self._desired = replace(self._desired, chart=len(self._plan.charts) - 1, timeout=PATIENT)

    def _rotate(self) -> int:
        self._plan.secrets.append({"password": self._secret(18), "pin": self._secret(6)})
        return len(self._plan.secrets) - 1

    def _secret(self, length: int) -> str:
        # The capital and the digit keep it from being a number, a word or part of a Pod's name.
        letters = self._chance.choices(string.ascii_letters + string.digits, k=length - 2)
        return f"Q{self._chance.randrange(10)}{''.join(letters)}"
