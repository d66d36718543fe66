"""Random charts: the parts that they are made of, the ways they change, and their templates."""

import itertools
import random
from dataclasses import dataclass, replace
from typing import Any

import yaml

Object = dict[str, Any]

GROUP = "lives.example.test"
LABEL = f"{GROUP}/part"
"""On every object of a chart."""
HOOK = "helm.sh/hook"
POLICY = "helm.sh/resource-policy"
HEALTH_CHECK = {
    "apiVersion": f"{GROUP}/v1",
    "kind": "Gizmo",
    "current": "spec.state == 'good'",
    "failed": "spec.state == 'bad'",
}
KEYS = ("alpha", "beta", "gamma", "delta")

TROUBLES = {
    "bad": "Gizmo",
    "stuck": "Gizmo",
    "crash": "Deployment",
    "unready": "Deployment",
    "no-image": "Deployment",
    "hook": "Job",
    "test": "Pod",
}
"""What makes a chart fail, with the kind of part that has it."""
ENDLESS = ("stuck", "crash", "unready", "no-image")
"""The troubles that only a timeout or a user ends."""

_KINDS = ("ConfigMap", "ConfigMap", "Secret", "Service", "Deployment", "Gizmo", "Gizmo")
_API_VERSIONS = {"Deployment": "apps/v1", "Job": "batch/v1", "Gizmo": f"{GROUP}/v1"}
_EVENTS = ("pre-install,pre-upgrade", "post-install,post-upgrade", "pre-upgrade")
_FIXED = ("auth", "settings")
_PASSWORD, _PIN = "{{ .Values.password }}", "{{ .Values.pin }}"


@dataclass(frozen=True)
class Part:
    kind: str
    fields: dict[str, int]
    """Each becomes a key of its data, a port, a variable or a field of its spec."""
    kept: bool = False
    hook: str = ""
    trouble: str = ""
    variant: bool = False
    """A Secret has `stringData` instead of `data`; a Deployment's Pods are slow to start."""


Design = dict[str, Part]


class Designer:
    """Changes a design in place, and says what it did. No name is used twice."""

    CHANGES = ("add", "drop", "rename", "to hook", "set field", "drop field", "add hook")

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._numbers = itertools.count(1)

    def first(self, *kinds: str) -> Design:
        design = {"auth": Part("Secret", {}, variant=True), "settings": Part("ConfigMap", {})}
        for kind in [*kinds, *self._chance.choices(_KINDS, k=self._chance.randint(1, 2))]:
            self._add(design, kind, kept=False if kind in kinds else None)
        return design

    def change(self, design: Design, how: str) -> tuple[str, str]:
        """What was done, and to which part. A change that fits no part adds one instead."""
        plain = [name for name, part in design.items() if not part.hook]
        loose = [name for name in design if name not in _FIXED]
        fitting = {
            "drop": loose,
            "rename": loose,
            "to hook": [
                name
                for name in loose
                if name in plain and design[name].kind == "ConfigMap" and not design[name].kept
            ],
            "set field": plain,
            "drop field": [name for name in plain if design[name].fields],
        }.get(how)
        if how == "add hook":
            return how, self._add(design, "Job")
        if not fitting:
            kept = False if how == "add plain" else None
            return "add", self._add(design, self._chance.choice(_KINDS), kept=kept)
        part = design[name := self._chance.choice(fitting)]
        match how:
            case "drop":
                del design[name]
            case "rename":
                design[self._name(part.kind)] = design.pop(name)
            case "to hook":
                design[name] = replace(part, hook=self._chance.choice(_EVENTS[::2]))
            case "set field":
                fields = {**part.fields, self._chance.choice(KEYS): next(self._numbers)}
                design[name] = replace(part, fields=fields)
            case "drop field":
                gone = self._chance.choice(list(part.fields))
                fields = {key: value for key, value in part.fields.items() if key != gone}
                design[name] = replace(part, fields=fields)
        return how, name

    def spoil(self, design: Design, trouble: str) -> str:
        kind = TROUBLES[trouble]
        fitting = [name for name, part in design.items() if part.kind == kind]
        name = self._chance.choice(fitting) if fitting else self._add(design, kind)
        design[name] = replace(design[name], trouble=trouble)
        return name

    def _add(self, design: Design, kind: str, *, kept: bool | None = None) -> str:
        chance = self._chance
        hook = {"Job": chance.choice(_EVENTS[:2]), "Pod": "test"}.get(kind, "")
        fields = {key: next(self._numbers) for key in chance.sample(KEYS, chance.randint(1, 3))}
        kept = (chance.random() < 0.15 and not hook) if kept is None else kept
        design[name := self._name(kind)] = Part(kind, fields, kept, hook, "", chance.random() < 0.5)
        return name

    def _name(self, kind: str) -> str:
        return f"{kind.lower()}-{next(self._numbers)}"


def mended(design: Design) -> Design:
    return {name: replace(part, trouble="") for name, part in design.items()}


def templates(design: Design, own_password: str) -> dict[str, str]:
    return {
        f"{name}.yaml": yaml.safe_dump(_object(name, part, own_password), width=1000)
        for name, part in design.items()
    }


def _object(name: str, part: Part, own_password: str) -> Object:
    annotations = {
        **({HOOK: part.hook} if part.hook else {}),
        **({POLICY: "keep"} if part.kept else {}),
    }
    metadata = {"name": name, "labels": {LABEL: name}, "annotations": annotations}
    obj = {
        "apiVersion": _API_VERSIONS.get(part.kind, "v1"),
        "kind": part.kind,
        "metadata": metadata,
    }
    data = {key: f"v{number}" for key, number in part.fields.items()}
    match part.kind:
        case "ConfigMap" if name == "settings":
            quoting = {"dsn": f"pg://app:{_PASSWORD}@db", "lines": f"first\n{_PIN}\n{_PASSWORD}"}
            return obj | {"data": data | quoting | {"round": "r{{ .Values.round }}"}}
        case "ConfigMap":
            return obj | {"data": data | {"code": f"code {_PIN}"}}
        case "Secret":
            data |= {"password": own_password if name == "auth" else _PASSWORD}
            if part.variant:
                return obj | {"stringData": data}
            encoded = {key: f'{{{{ b64enc "{value}" }}}}' for key, value in data.items()}
            return obj | {"data": encoded | {"password": "{{ b64enc .Values.password }}"}}
        case "Service":
            ports = [{"name": key, "port": 1000 + number} for key, number in part.fields.items()]
            return obj | {"spec": {"ports": [{"name": "http", "port": 80}, *ports]}}
        case "Gizmo":
            return obj | {"spec": data | {"state": part.trouble or "good"}}
    pod = _pod(name, part, data, own_password)
    if part.kind == "Pod":
        annotations |= pod["metadata"]["annotations"]
        return obj | {"spec": pod["spec"]}
    if part.kind == "Job":
        return obj | {"spec": {"backoffLimit": 0, "template": pod}}
    selector = {"matchLabels": {"app": name}}
    return obj | {"spec": {"revisionHistoryLimit": 0, "selector": selector, "template": pod}}


def _pod(name: str, part: Part, data: dict[str, str], own_password: str) -> Object:
    outcome = "fail" if part.hook and part.trouble else part.trouble
    annotations = {
        "sandbox.helmrunner.io/outcome": outcome,
        "sandbox.helmrunner.io/delay": "1s" if part.variant and not part.hook else "0",
        "sandbox.helmrunner.io/log": f"using {_PASSWORD}\n{_PIN}\npg://app:{own_password}@db",
    }
    env = [{"name": key, "value": value} for key, value in (data | {"pin": _PIN}).items()]
    spec = {
        "restartPolicy": "Never" if part.hook else "Always",
        "containers": [{"name": "app", "image": "example.invalid/app:1", "env": env}],
    }
    return {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": spec}
