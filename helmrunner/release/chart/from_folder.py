"""A folder's objects as a chart, so that they are released by the same code as any other."""

import hashlib
import json
from collections.abc import Iterable

from helmrunner.api import resources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.status import Snapshot
from helmrunner.formats import yaml
from helmrunner.release import annotations
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

NAME = "manifests"
"""The chart's name. It is the same for every folder, so a renamed folder is not a new chart."""

UNAWAITED_GROUPS = (resources.HELM_RELEASE.group, resources.SOURCE_GROUP)
"""The groups that are not waited for: a failing child or source must not block the next commit."""

_VERSION = "0.0.0+"
_TEMPLATE = b"""\
{{- range $path, $_ := .Files.Glob "objects/*" }}
---
{{ $.Files.Get $path }}
{{- end }}
"""
_PROTECTED = (resources.CRD, resources.NAMESPACE, resources.PERSISTENT_VOLUME_CLAIM)


def version(objects: Iterable[Object]) -> str:
    """The chart's version. It depends on the objects, not on comments, file names or order."""
    texts = sorted(json.dumps(obj, sort_keys=True) for obj in objects)
    return _VERSION + hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]


def digest_in(chart_version: str) -> str:
    return chart_version.removeprefix(_VERSION)


def is_one(snapshot: Snapshot) -> bool:
    return snapshot.chart_name == NAME and snapshot.chart_version.startswith(_VERSION)


def files(objects: list[Object], *, revision: str) -> dict[str, bytes]:
    """The chart's files. One template copies the objects, so they are never read as templates."""
    metadata = {"apiVersion": "v2", "name": NAME, "version": version(objects)}
    return {
        "Chart.yaml": yaml.dump(metadata | {"appVersion": revision}).encode(),
        "templates/objects.yaml": _TEMPLATE,
        **{f"objects/{index:06}": _text(obj).encode() for index, obj in enumerate(objects)},
    }


def objects_in(chart_files: dict[str, bytes]) -> list[Object]:
    """The reverse of `files`."""
    return [yaml.load(chart_files[n]) for n in sorted(chart_files) if n.startswith("objects/")]


def needed_crds(objects: list[Object]) -> list[Object]:
    """The CRDs that must be served before Helm can read the other objects."""
    used = {(id_.group, id_.kind) for id_ in map(ObjectId.of, objects)}
    return [
        obj
        for obj in objects
        if obj["kind"] == resources.CRD.kind
        and isinstance(spec := obj.get("spec"), dict)
        and (spec.get("group"), (spec.get("names") or {}).get("kind")) in used
    ]


def with_defaults(release: HelmRelease) -> HelmRelease:
    spec = release.spec
    install = spec.install.model_copy(update={"crds": "CreateReplace"})
    upgrade = spec.upgrade.replace(crds="CreateReplace", cleanup_on_fail=False)
    return release.replace(spec=spec.replace(install=install, upgrade=upgrade))


def is_child(id_: ObjectId) -> bool:
    return (id_.group, id_.kind) == (resources.HELM_RELEASE.group, resources.HELM_RELEASE.kind)


def needs_prune_annotation(id_: ObjectId) -> bool:
    """Whether pruning needs the annotation, because it takes data or other objects with it."""
    return any((id_.group, id_.kind) == (each.group, each.kind) for each in _PROTECTED)


def may_be_pruned(live: Object) -> bool:
    return manifest.annotations_of(live).get(annotations.PRUNE) == "true"


def _text(obj: Object) -> str:
    text = yaml.dump(obj, blocks=False)
    if "<no" not in text:
        return text
    # Helm deletes "<no value>" from whatever a template prints.
    return yaml.as_json(obj).replace("<no value>", "\\u003cno value>")
