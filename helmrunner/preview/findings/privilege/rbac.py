"""New RBAC rights: what a subject may do after a change, and might not do before it."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from helmrunner.api.resources import Object
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition, at, key_of, maps_at, texts_at
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import listed

KIND = "NewRBACRights"

_GROUP = "rbac.authorization.k8s.io"
_ROLES = ("Role", "ClusterRole")
_BINDINGS = ("RoleBinding", "ClusterRoleBinding")
_AGGREGATE = "rbac.authorization.k8s.io/aggregate-to-"
_URL = "(URL)"
_FOREIGN = "(role)"
_ESCALATING = {"bind", "escalate", "impersonate"}
_WIDER_ROLES = {"view": ("edit", "admin"), "edit": ("admin",)}
_MOST_NAMED = 4


class _Right(NamedTuple):
    """One verb on one resource. A URL, and a role whose rules are unknown, have groups of ours."""

    group: str
    resource: str
    verb: str
    name: str = ""

    def covers(self, other: "_Right") -> bool:
        if other.group == _FOREIGN:
            wider = self.group == _FOREIGN and self.resource in _WIDER_ROLES.get(other.name, ())
            return wider or self in (other, _EVERYTHING)
        if self.verb not in ("*", other.verb):
            return False
        if _URL in (self.group, other.group):
            prefixes = self.resource.endswith("*") and other.resource.startswith(self.resource[:-1])
            return self.group == other.group and (prefixes or self.resource == other.resource)
        resources = "*", other.resource, f"*/{other.resource.partition('/')[2]}"
        in_group = self.group in ("*", other.group)
        return in_group and self.resource in resources and self.name in ("", other.name)

    @property
    def is_plain(self) -> bool:
        """Whether it covers only itself, with or without a resource's name."""
        return self.group not in (_URL, _FOREIGN) and not any("*" in each for each in self[:3])

    @property
    def target(self) -> str:
        if (self.group, self.resource) == ("*", "*"):
            return "all resources"
        group = f".{self.group}" if self.group not in ("", _URL) else ""
        resource, slash, below = self.resource.partition("/")
        return f"{resource}{group}{slash}{below}" + (f" named {self.name}" if self.name else "")

    def is_critical(self, namespace: str) -> bool:
        """Whether it leads to further rights, or to the Secrets of all namespaces."""
        if self.verb in _ESCALATING or self == _EVERYTHING:
            return True
        if any(map(self._replace(name="").covers, _ESCALATIONS)):
            return True
        secrets = (_Right("", "secrets", verb) for verb in ("get", "list", "watch"))
        is_wide = self.group == _FOREIGN and self.name in ("edit", "admin")
        return not namespace and (is_wide or any(map(self.covers, secrets)))


_EVERYTHING = _Right("*", "*", "*")
_ESCALATIONS = (
    *(_Right("", name, "impersonate") for name in ("users", "groups", "serviceaccounts")),
    *(_Right(_GROUP, name, "bind") for name in ("roles", "clusterroles")),
)
"""What all verbs on these resources include."""


class _Grant(NamedTuple):
    subject: str
    """Empty for the rules of a role itself, which a binding elsewhere may give to anyone."""
    namespace: str
    """Empty for all of them."""
    role: ObjectId
    source: ObjectId
    """The binding, or else the role."""


class _Side:
    """The roles and bindings before a change, or after it."""

    def __init__(self, objects: Iterable[tuple[ObjectId, Object]]) -> None:
        self._objects = dict(objects)
        self.grants = [g for key, obj in self._objects.items() for g in _grants(key, obj)]
        self._rights: dict[ObjectId, list[_Right]] = {}
        self._by_subject = defaultdict[str, list[_Grant]](list)
        for grant in self.grants:
            self._by_subject[grant.subject].append(grant)

    def rights(self, role: ObjectId) -> list[_Right]:
        if role not in self._rights:
            self._rights[role] = list(dict.fromkeys(self._of_role(role, {role})))
        return self._rights[role]

    def held(self, subjects: Iterable[str], namespace: str) -> set[_Right]:
        grants = (grant for subject in subjects for grant in self._by_subject[subject])
        return {r for g in grants if g.namespace in ("", namespace) for r in self.rights(g.role)}

    def has(self, key: ObjectId) -> bool:
        return key in self._objects

    def _of_role(self, key: ObjectId, seen: set[ObjectId]) -> Iterator[_Right]:
        if (role := self._objects.get(key)) is None:
            is_cluster_role = key.kind == "ClusterRole"
            if is_cluster_role and key.name == "cluster-admin":
                yield from (_EVERYTHING, _Right(_URL, "*", "*"))
            else:
                name = key.name if is_cluster_role else str(key)
                yield _Right(_FOREIGN, name, "", name)
            return
        yield from (right for rule in maps_at(role, "rules") for right in _of_rule(rule))
        for selector in maps_at(role, "aggregationRule", "clusterRoleSelectors"):
            wanted = manifest.as_map(selector.get("matchLabels")).items()
            for other, obj in self._objects.items():
                is_part = other.kind == "ClusterRole" and other not in seen
                if is_part and wanted and wanted <= manifest.labels_of(obj).items():
                    seen.add(other)
                    yield from self._of_role(other, seen)


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    own = {e.key: e for e in transitions if e.is_a(_GROUP, *_ROLES, *_BINDINGS)}
    if not any(each.changes for each in own.values()):
        return
    # A hook's last run may have had another name.
    before = _Side(
        (key_of(ObjectId.of(e.before), e.default_namespace), e.before)
        for e in transitions
        if e.before and e.is_a(_GROUP, *_ROLES, *_BINDINGS)
    )
    after = _Side((key, each.after) for key, each in own.items() if each.after)
    added, removed = _accounts(transitions)
    bound = {grant.role for grant in after.grants if grant.subject}
    gained = defaultdict[ObjectId, dict[_Grant, list[_Right]]](dict)
    for grant in after.grants:
        is_deleted = before.has(grant.role) and not after.has(grant.role)
        if is_deleted or (not grant.subject and grant.role in bound):
            continue
        if grant.subject:
            # A ServiceAccount that only gets a new name gains nothing.
            earlier = removed if grant.subject in added else ()
            held = before.held((grant.subject, *earlier), grant.namespace)
        else:
            held = set(before.rights(grant.role)) if before.has(grant.role) else set()
        if new := _beyond(held, after.rights(grant.role)):
            role_changes = grant.role in own and own[grant.role].changes
            gained[grant.role if role_changes else grant.source][grant] = new
    for key, grants in gained.items():
        yield _finding(own[key], grants)


def is_role(id_: ObjectId) -> bool:
    return id_.group == _GROUP and id_.kind in _ROLES


def _beyond(held: set[_Right], rights: Iterable[_Right]) -> list[_Right]:
    """Only wildcards are searched, since an operator's role can have thousands of rights."""
    wide = [each for each in held if not each.is_plain]
    unheld = (each for each in rights if held.isdisjoint((each, each._replace(name=""))))
    return [each for each in unheld if not any(old.covers(each) for old in wide)]


def _accounts(transitions: Sequence[Transition]) -> tuple[set[str], set[str]]:
    """The ServiceAccounts that the change adds, and those that it removes."""
    accounts = [each for each in transitions if each.is_a("", "ServiceAccount")]
    added = {str(each.key) for each in accounts if each.before is None}
    return added, {str(each.key) for each in accounts if each.after is None}


def _grants(key: ObjectId, obj: Object) -> Iterator[_Grant]:
    if key.kind in _ROLES:
        yield _Grant("", key.namespace, key, key)
        for name, value in manifest.labels_of(obj).items():
            if key.kind == "ClusterRole" and name.startswith(_AGGREGATE) and value == "true":
                yield _Grant(f"those with the role {name.removeprefix(_AGGREGATE)}", "", key, key)
        return
    kind, name = str(at(obj, "roleRef", "kind")), str(at(obj, "roleRef", "name"))
    role = key_of(ObjectId(_GROUP, "", kind, "", name), key.namespace)
    for each in maps_at(obj, "subjects"):
        is_account = each.get("kind") == "ServiceAccount"
        namespace = str(each.get("namespace") or key.namespace) if is_account else ""
        subject = ObjectId("", "", str(each.get("kind")), namespace, str(each.get("name")))
        yield _Grant(str(subject), key.namespace, role, key)


def _of_rule(rule: Object) -> Iterator[_Right]:
    groups, resources = texts_at(rule, "apiGroups"), texts_at(rule, "resources")
    verbs, names = texts_at(rule, "verbs"), texts_at(rule, "resourceNames") or [""]
    yield from itertools.starmap(_Right, itertools.product(groups, resources, verbs, names))
    urls = texts_at(rule, "nonResourceURLs")
    yield from (_Right(_URL, url, verb) for url in urls for verb in verbs)


def _finding(each: Transition, grants: dict[_Grant, list[_Right]]) -> Finding:
    # An aggregated role applies only where the role that takes it in is bound.
    scopes = {g: g.namespace or ("?" if g.subject and g.source == g.role else "") for g in grants}
    critical = {r for g, rights in grants.items() for r in rights if r.is_critical(scopes[g])}
    rights = dict.fromkeys(right for found in grants.values() for right in found)
    subjects = listed(sorted({grant.subject or "whoever is bound to it" for grant in grants}))
    namespaces = sorted({grant.namespace for grant in grants})
    where = f" in namespace {listed(namespaces)}" if all(namespaces) else ""
    where = " cluster-wide" if any(g.source.kind == "ClusterRoleBinding" for g in grants) else where
    described = _describe(
        sorted(rights, key=lambda r: (r not in critical, r.resource != "secrets"))
    )
    severity = Severity.CRITICAL if critical else Severity.WARNING
    return each.finding(KIND, severity, f"gives {subjects} new rights{where}: {described}")


def _describe(rights: Sequence[_Right]) -> str:
    if _EVERYTHING in rights:
        return "all verbs on all resources"
    parts = [f"those of the role {right.name}" for right in rights if right.group == _FOREIGN]
    verbs = defaultdict[str, set[str]](set)
    for right in (right for right in rights if right.group != _FOREIGN):
        verbs[right.target].add(right.verb)
    targets = defaultdict[str, list[str]](list)
    for target, own in verbs.items():
        targets["all verbs" if "*" in own else ", ".join(sorted(own))].append(target)
    parts += [f"{own} on {listed(names)}" for own, names in targets.items()]
    return "; ".join(parts[:_MOST_NAMED]) + "; and more" * (len(parts) > _MOST_NAMED)
