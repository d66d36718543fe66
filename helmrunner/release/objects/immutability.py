"""Changes that the API server will always refuse, and which objects may be recreated for them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.release import annotations, conditions
from helmrunner.release.health import kstatus
from helmrunner.release.objects import manifest, merge, rejection
from helmrunner.release.objects.manifest import ObjectId

REASON = "ImmutableField"

_MAX_NAMED = 5
_ADVICE = "Revert the change, or give the object a new name"
_OFFER = f', or set the annotation {annotations.RECREATE}: "true" to have it recreated'
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_WORDING = re.compile(
    r"immutable|may not (?:change|be changed)"
    r"|can(?:no| no|')t (?:change|be (?:changed|modified|updated))"
    r"|updates to (?:statefulset spec|\w+ are forbidden)|can not be less than (?:previous|status)",
    re.IGNORECASE,
)
_NEVER_DELETED = {
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    (HELM_RELEASE.group, HELM_RELEASE.kind),
}
_BUILT_IN_GROUPS = {
    f"{name}.k8s.io"
    for name in ("networking", "node", "rbac.authorization", "scheduling", "storage")
}
_FIXED_IN_STATEFUL_SET = ("selector", "serviceName", "volumeClaimTemplates", "podManagementPolicy")


@dataclass(frozen=True)
class Refused:
    id: ObjectId
    fields: tuple[str, ...]
    obstacle: str = ""
    """Why the object cannot be recreated. Empty if only the annotation is missing."""
    said: str = ""
    """The API server's message."""

    def __str__(self) -> str:
        remark = f" (it is not recreated: {self.obstacle})" if self.obstacle else ""
        said = f" [the server says: {self.said}]" if self.said else ""
        return f"{self.id}: {describe_fields(self.fields)}{remark}{said}"


def describe_fields(fields: Sequence[str]) -> str:
    return f"{', '.join(fields)} {'is' if len(fields) == 1 else 'are'} immutable"


def is_cause(cause: Object) -> bool:
    """Whether a validation cause says that a built-in kind's field is immutable.

    Causes have no type for this, so the message decides, without the values that it quotes.
    """
    return bool(_WORDING.search(_QUOTED.sub("", cause.get("message", ""))))


def fields_in(status: Object) -> tuple[str, ...]:
    """The fields that the API server calls immutable. A CRD's own messages do not count."""
    if not merge.is_built_in(rejection.details(status).get("group", "")):
        return ()
    return _fields(filter(is_cause, rejection.field_causes(status)))


def fields_in_both(update: Object, replacement: Object) -> tuple[str, ...]:
    """The fields that an update and a whole replacement are both refused for.

    They are immutable if the server would create that very replacement.
    """
    again = {(c.get("field"), c["reason"]) for c in rejection.field_causes(replacement)}
    causes = rejection.field_causes(update)
    return _fields(cause for cause in causes if (cause.get("field"), cause["reason"]) in again)


def narrowed(fields: tuple[str, ...], live: Object, wanted: Object) -> tuple[str, ...]:
    """The fields that really differ. For a StatefulSet or a claim, the server names all of spec."""
    if fields != ("spec",):
        return fields
    old, new = live.get("spec") or {}, wanted.get("spec") or {}
    if is_stateful_set(live):
        names = [name for name in _FIXED_IN_STATEFUL_SET if name in new]
    else:
        names = list(new) if live["kind"] == "PersistentVolumeClaim" else []
    return tuple(f"spec.{n}" for n in names if not _within(new[n], old.get(n))) or fields


def is_stateful_set(obj: Object) -> bool:
    id_ = ObjectId.of(obj)
    return (id_.group, id_.kind) == ("apps", "StatefulSet")


def orphans_pods(live: Object, wanted: Object) -> bool:
    """Whether the new StatefulSet would not adopt the Pods of the old one."""
    selector = kstatus.field(wanted, "spec", "selector", "matchLabels") or {}
    return not _within(selector, kstatus.field(live, "spec", "template", "metadata", "labels"))


def why_not_recreate(live: Object, wanted: Object, release: Key | None) -> str:
    id_, owner = ObjectId.of(live), manifest.helm_release_of(live)
    if (id_.group, id_.kind) in _NEVER_DELETED:
        return f"a {id_.kind} is never deleted for this"
    if "." in id_.group and id_.group not in _BUILT_IN_GROUPS:
        return "its operator may delete data along with it"
    if owner is None:
        return "it does not belong to the release"
    if owner != release:
        return f"it belongs to Helm release {owner}"
    if manifest.is_kept(live) or manifest.is_kept(wanted):
        return "its resource policy is keep"
    return "" if wanted else "it is not in the release's manifest"


def describe(refused: Sequence[Refused]) -> str:
    more = [f"and {len(refused) - _MAX_NAMED} more"] if len(refused) > _MAX_NAMED else []
    return "; ".join([*map(str, refused[:_MAX_NAMED]), *more])


def advice(refused: Sequence[Refused]) -> str:
    return _ADVICE + ("" if all(each.obstacle for each in refused) else _OFFER)


def refusal_of(release: HelmRelease) -> str:
    """The message of the last install or upgrade, if it failed for an immutable field."""
    released = conditions.find(release.status.conditions, conditions.RELEASED)
    return released.message if released and released.reason == REASON else ""


def is_recreate_newly_allowed(release: HelmRelease) -> bool:
    """Whether the recreate annotation was added after the refusal. No generation shows that."""
    return annotations.recreates(release) and _OFFER in refusal_of(release)


def _fields(causes: Iterable[Object]) -> tuple[str, ...]:
    named = (cause.get("field", "") for cause in causes)
    return tuple(dict.fromkeys("the object" if f in ("", "<nil>") else f for f in named))


def _within(wanted: Any, live: Any) -> bool:
    """Whether the values are equal, apart from what the server fills in."""
    if isinstance(wanted, dict):
        return all(_within(v, manifest.as_map(live).get(name)) for name, v in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(_within, wanted, live))
    return bool(wanted == live) or wanted is None or not (wanted or live)
