"""Which objects and fields `driftDetection` leaves alone."""

from collections.abc import Callable, Iterable

import re2

from helmrunner.api import kustomize
from helmrunner.api.helmrelease import IgnoreRule
from helmrunner.api.resources import HELM_RELEASE, Object
from helmrunner.api.selectors import Selector
from helmrunner.release.objects import fields, manifest
from helmrunner.release.objects.fields import Path
from helmrunner.release.objects.manifest import ObjectId

OPT_OUT = f"{HELM_RELEASE.group}/driftDetection"


class InvalidRule(ValueError):
    pass


def opts_out(obj: Object) -> bool:
    marks = manifest.labels_of(obj).get(OPT_OUT), manifest.annotations_of(obj).get(OPT_OUT)
    return any(str(mark).lower() == "disabled" for mark in marks)


class Target:
    """A Kustomize selector. Raises ValueError if a part of it cannot be parsed."""

    def __init__(self, selector: kustomize.Selector) -> None:
        self._patterns = {
            part: _matcher(part, pattern)
            for part in ("group", "version", "kind", "namespace", "name")
            if (pattern := getattr(selector, part))
        }
        self._labels = Selector(selector.label_selector)
        self._annotations = Selector(selector.annotation_selector)

    def matches(self, id_: ObjectId, obj: Object) -> bool:
        return (
            all(matches(getattr(id_, part)) for part, matches in self._patterns.items())
            and self._labels.matches(_texts(manifest.labels_of(obj)))
            and self._annotations.matches(_texts(manifest.annotations_of(obj)))
        )


class IgnoreRules:
    def __init__(self, rules: Iterable[IgnoreRule]) -> None:
        self._rules: list[tuple[Target, list[Path]]] = []
        for index, rule in enumerate(rules):
            try:
                target = Target(rule.target or kustomize.Selector())
                self._rules.append((target, [fields.parse(path) for path in rule.paths]))
            except ValueError as error:
                raise InvalidRule(f"spec.driftDetection.ignore[{index}]: {error}") from None

    def paths(self, id_: ObjectId, obj: Object) -> list[Path]:
        """The object's ignored fields. The empty path means the whole object."""
        return [path for target, paths in self._rules if target.matches(id_, obj) for path in paths]


def _matcher(part: str, pattern: str) -> Callable[[str], object]:
    # RE2 has Go's syntax, and no pattern can make it stall the controller.
    options = re2.Options()
    options.log_errors = False
    try:
        matcher: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    except re2.error:
        raise ValueError(f"target.{part} {pattern!r} is not a regular expression") from None
    return matcher


def _texts(mapping: Object) -> dict[str, str]:
    return {name: str(value or "") for name, value in mapping.items()}
