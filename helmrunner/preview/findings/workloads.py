"""What restarts, and which images change."""

from collections.abc import Iterator, Sequence

from helmrunner.api.resources import CRD, Object
from helmrunner.compare import version_labels
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.immutable import normalized
from helmrunner.preview.findings.transition import Transition, at, containers

RESTART = "PodsRestart"

_TEMPLATE = ("spec", "template")


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    known = {image for each in transitions for image in _images(each.before).values()}
    is_first = not any(each.before and each.id.kind != CRD.kind for each in transitions)
    for each in (each for each in transitions if each.changes and not is_first):
        if each.before is None:
            # A workload that only gets a new name brings no image.
            added = {name: e for name, e in _images(each.after).items() if e not in known}
            if changes := "; ".join(_image_changes({}, added)):
                yield each.finding("ImageChanged", Severity.INFO, changes)
            continue
        old, new = (normalized(at(side, *_TEMPLATE)) for side in (each.before, each.after))
        if old != new:
            yield from restarts(each, "its Pod template changes")
        if changes := "; ".join(_image_changes(_images(each.before), _images(each.after))):
            yield each.finding("ImageChanged", Severity.INFO, changes)


def restarts(each: Transition, why: str) -> Iterator[Finding]:
    """For a workload whose Pod template changes: whether that replaces running Pods."""
    if not (each.before and each.after) or each.immutable or each.recreated or each.hook:
        return
    idle = at(each.after, "spec", "paused") is True
    idle |= any(at(side, "spec", "replicas") == 0 for side in (each.before, each.after))
    if not idle and version_labels.restarts_pods(each.after, [_TEMPLATE]):
        at_once = " all at once" * (at(each.after, "spec", "strategy", "type") == "Recreate")
        yield each.finding(RESTART, Severity.INFO, f"restarts its Pods{at_once}, as {why}")


def _images(obj: Object | None) -> dict[str, str]:
    """By container. Operators' resources, such as a Prometheus, have one in `spec.image`."""
    found = {str(each.get("name")): each.get("image") for each in containers(obj)}
    found[""] = at(obj, "spec", "image")
    return {name: image for name, image in found.items() if image and isinstance(image, str)}


def _image_changes(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    changes = (
        f"changes image {old[name]} to {image}" if name in old else f"adds image {image}"
        for name, image in new.items()
        if old.get(name) != image and (name in old or image not in old.values())
    )
    yield from dict.fromkeys(changes)
