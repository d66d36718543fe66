"""A project's rules for what a release may write, and where."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from helmrunner.api.helmrelease import HelmRelease, HelmReleaseSpec
from helmrunner.api.project import IN_CLUSTER, Destination, KindPattern, ReleaseProject
from helmrunner.api.resources import CRD, HELM_RELEASE, NAMESPACE, RELEASE_PROJECT, Object, Resource
from helmrunner.api.selectors import Labels
from helmrunner.release import projects
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import ProjectSet, Violation, patterns

_DESTINATIONS, _NAMESPACES = "spec.destinations", "spec.namespaces"
_PROJECT_CRD = f"{RELEASE_PROJECT.plural}.{RELEASE_PROJECT.group}"


@dataclass(frozen=True)
class Site:
    """Where a HelmRelease is, and which cluster it writes to."""

    home: str
    server: str = ""
    """The API server's URL, if a kubeConfig gives one."""
    proxied: bool = False


@dataclass(frozen=True)
class Write:
    id: ObjectId
    """The object's id, with the namespace that it would really be in, or none."""
    labels: Labels | None = None
    """The labels of `affected_namespace`, if it exists."""
    labels_after: Labels | None = None
    """The labels that the release gives that namespace, if it writes it."""


def of_destination(project_set: ProjectSet, site: Site, release: HelmRelease) -> list[Violation]:
    namespaces = {"spec.targetNamespace": release.target_namespace}
    # Records in the HelmRelease's own namespace are always allowed.
    if site.server or release.storage_namespace != site.home:
        namespaces["spec.storageNamespace"] = release.storage_namespace
    found = []
    for project in project_set.projects:
        cluster = "spec.kubeConfig" if site.server else f"HelmRelease '{release.key}'"
        # The namespaces of a forbidden cluster are not checked.
        subjects = {cluster: ""} if _why_not_there(project, site, "") else namespaces
        for subject, namespace in subjects.items():
            if why := _why_not_there(project, site, namespace):
                found.append(Violation(project.metadata.name, _DESTINATIONS, subject, why))
    return found


def of_write(project_set: ProjectSet, site: Site, write: Write) -> list[Violation]:
    """For each project, the first rule that the write breaks."""
    id_, found = write.id, {}
    for project in project_set.projects:
        if broken := next(_broken(project, site, write), None):
            found[project.metadata.name] = broken
    if is_a(id_, NAMESPACE) and write.labels is not None and write.labels_after is not None:
        for project in project_set.every:
            governed = projects.selects(project, id_.name, write.labels)
            if governed and not projects.selects(project, id_.name, write.labels_after):
                why = "it must keep the labels by which the project selects it"
                found.setdefault(project.metadata.name, (_NAMESPACES, why))
    return [Violation(name, rule, str(id_), why, id_) for name, (rule, why) in found.items()]


def affected_namespace(id_: ObjectId) -> str:
    """The namespace whose labels are needed to check a write of this object, if any are."""
    if is_a(id_, NAMESPACE):
        return id_.name
    return id_.namespace if is_a(id_, HELM_RELEASE) else ""


def is_a(id_: ObjectId, resource: Resource) -> bool:
    return (id_.group, id_.kind) == (resource.group, resource.kind)


def opened(documents: Iterable[Any]) -> Iterator[Object]:
    """The objects, with lists flattened as Kubernetes' client does: whatever has `items`."""
    for document in documents:
        if not isinstance(document, dict) or not document:
            continue
        items, kind = document.get("items"), str(document.get("kind", ""))
        if not isinstance(items, list) or not kind.endswith("List"):
            yield document
        if not isinstance(items, list):
            continue
        lent = {"apiVersion": document.get("apiVersion", ""), "kind": kind.removesuffix("List")}
        yield from opened(i if i.get("kind") else i | lent for i in items if isinstance(i, dict))


def can_run(spec: HelmReleaseSpec, hook: Object) -> bool:
    """Whether the spec lets the hook run. One that is disabled is never written."""
    off = {"test", "test-success"} if not spec.test.enable else set()
    disabled = {
        "install": spec.install.disable_hooks,
        "upgrade": spec.upgrade.disable_hooks,
        "rollback": spec.rollback.disable_hooks,
        "delete": spec.uninstall.disable_hooks,
    }
    off |= {f"{when}-{a}" for a, is_off in disabled.items() if is_off for when in ("pre", "post")}
    events = str(manifest.annotations_of(hook).get(manifest.HOOK_ANNOTATION, "")).split(",")
    return any(event.strip().lower() not in off for event in events)


def _broken(project: ReleaseProject, site: Site, write: Write) -> Iterator[tuple[str, str]]:
    id_, spec = write.id, project.spec
    kind = f"{id_.kind}.{id_.group}" if id_.group else id_.kind
    if is_a(id_, RELEASE_PROJECT) or (is_a(id_, CRD) and id_.name == _PROJECT_CRD):
        yield _NAMESPACES, "a release that a project governs may not change projects"
    if _is_among(spec.denied_kinds, id_):
        yield "spec.deniedKinds", f"the kind {kind} is denied"
    if not id_.namespace and not _is_among(spec.allowed_cluster_kinds, id_):
        yield "spec.allowedClusterKinds", f"the cluster-scoped kind {kind} is not allowed"
    if id_.namespace and spec.allowed_kinds and not _is_among(spec.allowed_kinds, id_):
        yield "spec.allowedKinds", f"the kind {kind} is not allowed"
    if is_a(id_, NAMESPACE) and not id_.name:
        yield _DESTINATIONS, "a namespace with a generated name is not a permitted destination"
    if why := _why_not_there(project, site, id_.name if is_a(id_, NAMESPACE) else id_.namespace):
        yield _DESTINATIONS, why
    if is_a(id_, HELM_RELEASE):
        labels = (write.labels_after or {}) if write.labels is None else write.labels
        if site.server or not projects.selects(project, id_.namespace, labels):
            where = "in another cluster" if site.server else f"in namespace '{id_.namespace}'"
            yield _NAMESPACES, f"the project would not govern a HelmRelease {where}"


def _is_among(kinds: Sequence[KindPattern], id_: ObjectId) -> bool:
    return any(
        patterns.matches(each.kind.lower(), id_.kind.lower())
        and (each.group is None or patterns.matches(each.group, id_.group))
        for each in kinds
    )


def _why_not_there(project: ReleaseProject, site: Site, namespace: str) -> str:
    """Why the project forbids the destination. Without a namespace, only the cluster is checked."""
    here = [d for d in project.spec.destinations or [Destination()] if _leads_to(d, site)]
    cluster = f"cluster {patterns.shown(site.server)}" if site.server else "this cluster"
    if not here:
        return f"{cluster}{', through a proxy,' * site.proxied} is not a permitted destination"
    allowed = (pattern for each in here for pattern in each.namespaces or [site.home])
    if namespace and not any(patterns.matches(p, namespace) for p in allowed):
        where = f" in {cluster}" if site.server else ""
        return f"namespace '{namespace}' is not a permitted destination{where}"
    return ""


def _leads_to(destination: Destination, site: Site) -> bool:
    if destination.cluster == patterns.ANY:
        return True
    if not site.server:
        return destination.cluster == IN_CLUSTER
    # A proxy that the tenant names could lead anywhere.
    return not site.proxied and patterns.matches_url(destination.cluster, site.server)
