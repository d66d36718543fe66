"""Finds the version labels and checksums that differ, which most chart upgrades change."""

import re
from collections.abc import Iterator

from helmrunner.api.resources import Object
from helmrunner.release.objects import fields, manifest
from helmrunner.release.objects.fields import Path

_VERSIONS = {"helm.sh/chart", "chart", "app.kubernetes.io/version"}
_CHECKSUM = re.compile(r"(^|[/.-])(checksums?|config-?hash)([/.-]|$)", re.IGNORECASE)
_TEMPLATE = ("spec", "template")
_JOB_TEMPLATE = ("spec", "jobTemplate")
_ROLLED_OUT = {"Deployment", "StatefulSet", "DaemonSet"}


def changed(before: Object, after: Object) -> list[Path]:
    """Those with a new value. One that appears, goes or selects Pods is a real change."""
    selector = manifest.as_map(fields.get(after, ("spec", "selector", "matchLabels")))
    found = []
    for holder in _holders(after):
        for section in ("labels", "annotations"):
            path = (*holder, "metadata", section)
            old, new = (manifest.as_map(fields.get(each, path)) for each in (before, after))
            selecting = selector if holder and section == "labels" else {}
            found += [
                (*path, name)
                for name in sorted(old.keys() & new.keys() - selecting.keys())
                if old[name] != new[name]
                and (name in _VERSIONS or (section == "annotations" and _CHECKSUM.search(name)))
            ]
    return found


def restarts_pods(obj: Object, paths: list[Path]) -> bool:
    on_delete = fields.get(obj, ("spec", "updateStrategy", "type")) == "OnDelete"
    in_template = any(path[:2] == _TEMPLATE for path in paths)
    return in_template and manifest.ObjectId.of(obj).kind in _ROLLED_OUT and not on_delete


def _holders(obj: Object) -> Iterator[Path]:
    """The parts whose metadata can change. A claim template's cannot, nor a lasting Job's."""
    yield ()
    kind = manifest.ObjectId.of(obj).kind
    is_hook = manifest.HOOK_ANNOTATION in manifest.annotations_of(obj)
    if kind in _ROLLED_OUT or (kind == "Job" and is_hook):
        yield _TEMPLATE
    elif kind == "CronJob":
        yield from (_JOB_TEMPLATE, (*_JOB_TEMPLATE, *_TEMPLATE))
