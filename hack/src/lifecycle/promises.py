"""What must hold after a step, checked on the cluster's objects with no code of helmrunner."""

import base64
import gzip
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from hack.src.lifecycle.designs import HOOK, KEYS, POLICY, Object

READY = "Ready is true only if the objects were healthy"
OBJECTS = "live objects and fields are those of the deployed revision"
DIFF = "diff predicted what happened"
BOUNDED = "revisions are bounded"
SECRET = "a planted secret appears nowhere"
UNINSTALL = "an uninstall leaves only what is kept"
KEPT = "what is kept stays"
PROGRESS = "every step ends, and a sound one in success"
ALL = (READY, OBJECTS, DIFF, BOUNDED, SECRET, UNINSTALL, KEPT, PROGRESS)

ADDITION = "added-by-another"
"""A label that others put on objects, and that no chart has."""


class Broken(Exception):
    def __init__(self, promise: str, detail: str) -> None:
        super().__init__(detail)
        self.promise = promise


def keep(promise: str, breaches: Iterable[str]) -> None:
    if found := list(breaches):
        raise Broken(promise, "; ".join(found))


class Revision:
    """One of Helm's records."""

    def __init__(self, secret: Object) -> None:
        self._secret = secret
        self.number = int(secret["metadata"]["labels"]["version"])
        self.status = secret["metadata"]["labels"]["status"]

    @cached_property
    def record(self) -> Object:
        packed = base64.b64decode(base64.b64decode(self._secret["data"]["release"]))
        return json.loads(gzip.decompress(packed))

    @property
    def version(self) -> str:
        return self.record["chart"]["metadata"]["version"]

    @cached_property
    def objects(self) -> dict[str, Object]:
        documents = yaml.load_all(self.record["manifest"], yaml.CSafeLoader)
        return {obj["metadata"]["name"]: obj for obj in documents if obj}


@dataclass(frozen=True)
class Snapshot:
    live: dict[str, Object] = field(default_factory=dict)
    """By name, which tells the kind too."""
    revisions: list[Revision] = field(default_factory=list)

    @property
    def deployed(self) -> Revision | None:
        """The newest revision, if it is deployed."""
        return next((each for each in self.revisions[-1:] if each.status == "deployed"), None)


def condition(release: Object, type_: str) -> Object:
    found = release.get("status", {}).get("conditions", [])
    return next((each for each in found if each["type"] == type_), {})


def holds(release: Object, type_: str) -> bool:
    return condition(release, type_).get("status") == "True"


def is_kept(obj: Object) -> bool:
    return obj["metadata"].get("annotations", {}).get(POLICY) == "keep"


def is_hook(obj: Object) -> bool:
    return HOOK in obj["metadata"].get("annotations", {})


def unhealthy(now: Snapshot) -> Iterator[str]:
    if not now.deployed:
        yield "the newest revision is not deployed"
        return
    for name in now.deployed.objects:
        if not (obj := now.live.get(name)):
            yield f"{name} is missing"
        elif obj["kind"] == "Gizmo" and obj["spec"]["state"] != "good":
            yield f"{name} is {obj['spec']['state']}"
        elif obj["kind"] == "Deployment":
            status, wanted = obj["status"], obj["spec"]["replicas"]
            counts = [
                status.get(k, 0) for k in ("replicas", "updatedReplicas", "availableReplicas")
            ]
            seen = status.get("observedGeneration") == obj["metadata"]["generation"]
            if not seen or counts != [wanted] * 3:
                yield f"{name} has not rolled out: {counts} Pods exist, are new and are available"


def leftovers(now: Snapshot) -> Iterator[str]:
    wanted = now.deployed.objects if now.deployed else {}
    for name, obj in now.live.items():
        if name not in wanted and not is_kept(obj) and not is_hook(obj):
            yield f"{name} is left over"


def departures(now: Snapshot) -> Iterator[str]:
    """Where the live objects are not as the deployed revision has them."""
    for name, wanted in (now.deployed.objects if now.deployed else {}).items():
        if name not in now.live:
            yield f"{name} is missing"
            continue
        live, fields = _fields(now.live[name]), _fields(wanted)
        for path, value in fields.items():
            if live.get(path) != value:
                yield f"{name} has {live.get(path)!r} at {'.'.join(path)}, not {value!r}"
        for path in _entries(live) - _entries(fields):
            yield f"{name} still has {'.'.join(path)}"


def _entries(paths: Iterable[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """The keys, ports and variables that only a chart adds, and any item that repeats a name."""
    return {
        path[: index + 1]
        for path in paths
        for index, key in enumerate(path)
        if key in KEYS or key.endswith("'")
    }


def lost(before: Snapshot, now: Snapshot, spared: Iterable[str]) -> Iterator[str]:
    for name in before.live.keys() - set(spared):
        uid = now.live.get(name, {}).get("metadata", {}).get("uid")
        if is_kept(before.live[name]) and uid != before.live[name]["metadata"]["uid"]:
            yield f"{name} was deleted"


def mispredictions(diff: Object, before: Snapshot, now: Snapshot) -> Iterator[str]:
    """For a change that succeeded. Hooks come and go by Helm's own rules, and are left out."""
    yield from (f"it could not compare: {error}" for error in diff["errors"])
    yield from (f"it warned that {each}" for each in diff["warnings"] if "refuse" in each)
    assert now.deployed
    hooks = {hook["name"] for hook in now.deployed.record.get("hooks") or []}
    hooks |= {name for name, obj in before.live.items() if is_hook(obj)}
    said = {each["name"]: each for each in diff["objects"] if not each["hook"]}
    for name in sorted({*said, *before.live, *now.live} - hooks):
        old, new = (_fields(each.live.get(name, {})) for each in (before, now))
        happened = "add" if not old else "prune" if not new else "change"
        happened = "nothing" if old == new else happened
        predicted = said.get(name, {}).get("action", "nothing")
        if predicted == "keep" and old:
            predicted = "nothing"
        if predicted != happened:
            yield f"{name}: it said {predicted}, and what happened was {happened}"
        elif happened == "change" and before.live[name]["kind"] in ("ConfigMap", "Gizmo"):
            yield from _unshown(name, said[name]["diff"], old, new)


def _unshown(name: str, text: str, old: Object, new: Object) -> Iterator[str]:
    """Compares the lines about the keys that hold nothing secret."""
    shown = set(re.findall(rf"^([-+]) +({'|'.join(KEYS)}|round): (\w+)$", text, re.MULTILINE))
    changed = {
        (sign, path[-1], value)
        for sign, these, those in (("-", old, new), ("+", new, old))
        for path, value in these.items()
        if path[-1] in (*KEYS, "round") and those.get(path) != value
    }
    if shown != changed:
        yield f"{name}: it showed {sorted(shown)}, and what happened was {sorted(changed)}"


def leaks(where: str, text: str, planted: Iterable[str]) -> Iterator[str]:
    for secret in planted:
        for form in (secret, base64.b64encode(secret.encode()).decode()):
            if (at := text.find(form)) >= 0:
                yield f"{form} is in {where}: ...{text[max(at - 160, 0) : at + 40]}..."
                return


def _fields(obj: Object) -> dict[tuple[str, ...], Any]:
    """The leaves that a chart or a user can set. Named items of a list go by their names."""
    if not obj:
        return {}
    plain = {k: base64.b64encode(v.encode()).decode() for k, v in obj.get("stringData", {}).items()}
    metadata = obj["metadata"]
    # Helm, the controller and Kubernetes keep their own books under other keys.
    labels = {k: v for k, v in metadata["labels"].items() if ".example.test/" in k or k == ADDITION}
    annotations = {k: v for k, v in (metadata.get("annotations") or {}).items() if k == POLICY}
    content = {"data": obj.get("data", {}) | plain, "spec": obj.get("spec", {})}
    return dict(_leaves(content | {"labels": labels, "annotations": annotations}, ()))


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            twin = any(other["name"] == item["name"] for other in value[:index])
            yield from _leaves(item, (*path, item["name"] + "'" * twin))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    else:
        yield path, value
