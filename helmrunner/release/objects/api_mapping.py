"""Rewriting a stored revision for the API versions that a cluster serves today."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.release.objects import manifest
from helmrunner.release.record import Record

_SEPARATOR = re.compile(r"^(---[ \t]*\r?\n)", re.MULTILINE)
_LEFT_EXTENSIONS_FOR = {
    **dict.fromkeys(("DaemonSet", "Deployment", "ReplicaSet"), "apps"),
    **dict.fromkeys(("Ingress", "NetworkPolicy"), "networking.k8s.io"),
    "PodSecurityPolicy": "policy",
}


class Api(NamedTuple):
    version: str
    """With its group, as in `apiVersion`."""
    kind: str

    @classmethod
    def of(cls, obj: Object) -> "Api":
        return cls(str(obj.get("apiVersion") or ""), str(obj.get("kind") or ""))

    @property
    def group_today(self) -> str:
        group = self.version.rpartition("/")[0]
        return _LEFT_EXTENSIONS_FOR.get(self.kind, group) if group == "extensions" else group


Successors = Mapping[Api, str | None]
"""For each removed API, the version that serves its kind now, or None if none does."""


def used_by(stored: Record) -> set[Api]:
    texts = [stored.manifest, *(hook.get("manifest", "") for hook in stored.hooks)]
    return {api for text in texts for obj in manifest.parse(text) if all(api := Api.of(obj))}


def rewrite(body: dict[str, Any], successors: Successors) -> None:
    body["manifest"] = mapped(body.get("manifest", ""), successors)
    if hooks := body.get("hooks"):
        for hook in hooks:
            hook["manifest"] = mapped(hook.get("manifest", ""), successors)
        body["hooks"] = [hook for hook in hooks if hook["manifest"]]


def mapped(text: str, successors: Successors) -> str:
    """The manifest with removed APIs replaced. Documents that need no change keep their bytes."""
    parts = ["", *_SEPARATOR.split(text)]
    documents = zip(parts[::2], (_document(each, successors) for each in parts[1::2]), strict=True)
    return "".join(separator + new for separator, new in documents if new is not None)


def describe(api: Api, successor: str | None) -> str:
    if successor:
        return f"{api.kind} was mapped from {api.version} to {successor}"
    return f"{api.kind} of {api.version} was dropped, as no version of it is served"


def _document(text: str, successors: Successors) -> str | None:
    objects = manifest.parse(text)
    if not any(Api.of(obj) in successors for obj in objects):
        return text
    versions = [successors.get(Api.of(obj), obj.get("apiVersion")) for obj in objects]
    kept = [obj | {"apiVersion": new} for obj, new in zip(objects, versions, strict=True) if new]
    source = itertools.takewhile(lambda line: line.startswith("#"), text.splitlines(keepends=True))
    return "".join(source) + yaml.dump_all(kept, blocks=False) if kept else None
