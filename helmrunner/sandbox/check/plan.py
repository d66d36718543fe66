"""What there is to install in one cluster, and what has to wait for what. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from helmrunner.api.artifact_generator import ArtifactGenerator
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import HELM_RELEASE, SOURCE_GROUP, Key, Object, ObjectRef
from helmrunner.files.kinds import RESOURCES
from helmrunner.files.read import identity
from helmrunner.operations.write import apply
from helmrunner.release import annotations, dependencies
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import Applied, ClusterFiles, id_of

_READ = {(resource.group, resource.kind) for resource in RESOURCES.values()}
_FLUX = (HELM_RELEASE.group, SOURCE_GROUP, KUSTOMIZATION.group, ArtifactGenerator.resource.group)


@dataclass(frozen=True)
class Need:
    """A release that must have an outcome first, or a Kustomization that must be applied."""

    ref: ObjectRef
    through: str = ""
    """The `dependsOn` of a Kustomization that asks for it, in words."""
    fatal: bool = True
    """Whether its failure is also that of whatever waits."""
    strict: bool = True
    """Whether Flux would wait too. Other needs are dropped when nothing else can go on."""


def release_ref(key: Key) -> ObjectRef:
    return ObjectRef(HELM_RELEASE.kind, key)


class Plan:
    def __init__(self, cluster: ClusterFiles, schema_urls: Sequence[str] = ()) -> None:
        self.schema_urls = schema_urls
        self.cluster, files = cluster, cluster.files
        self.releases = {release.key: release for release in files.releases}
        self.kustomizations = [ObjectRef(KUSTOMIZATION.kind, key) for key in cluster.kustomizations]
        self.plain = {
            id_: applied
            for id_, applied in cluster.applied.items()
            if (id_.group, id_.kind) not in _READ and id_.group not in _FLUX and id_.name
        }
        """The objects that are neither releases, nor sources, nor Kustomizations."""
        for obj in apply.in_order(files.objects):
            id_ = ObjectId.of(obj).unversioned
            if id_.group not in _FLUX and identity(obj) not in files.problems:
                known = cluster.applied.get(id_) or Applied(obj, "")
                self.plain[id_] = Applied(obj, known.place, known.owner)
        self._owned: dict[ObjectRef | None, list[ObjectId]] = defaultdict(list)
        for id_, applied in {**cluster.applied, **self.plain}.items():
            self._owned[applied.owner].append(id_)
        nodes = [*self.kustomizations, *map(release_ref, self.releases)]
        self.needs = {
            node: [need for need in self._needs_of(node) if need.ref != node] for node in nodes
        }

    def plain_of(self, owner: ObjectRef | None) -> list[ObjectId]:
        return [id_ for id_ in self._owned.get(owner, ()) if id_ in self.plain]

    def body_of(self, key: Key) -> Object:
        return self.cluster.files.by_identity[release_ref(key)]

    def is_followed(self, release: HelmRelease) -> bool:
        """Whether it is a folder parent whose objects are among the cluster's."""
        ref = release_ref(release.key)
        is_read = ref in self._owned and ref not in self.cluster.failed
        return is_read and annotations.folder(release) is not None

    def with_needs(self, nodes: Iterable[ObjectRef]) -> set[Key]:
        """The releases among `nodes`, and all that `nodes` need at any depth."""
        found = [node for node in nodes if node in self.needs]
        seen = set(found)
        for node in found:
            new = {need.ref for need in self.needs[node]} & self.needs.keys() - seen
            seen |= new
            found += new
        return {node.key for node in found if node.kind == HELM_RELEASE.kind}

    def known_failures(self, keys: Iterable[Key]) -> dict[Key, str]:
        """The releases that are known to fail without trying them, with the cause.

        A missing dependency is not among the causes, as another release may still create it.
        """
        chosen, failed = {key: self.releases[key] for key in sorted(keys)}, {}
        for key, release in chosen.items():
            local = release.replace(spec=release.spec.replace(kube_config=None))
            if problems := self.cluster.files.problems_of(local):
                failed[key] = "\n".join(["cannot be installed from these files:", *problems])
            elif cycle := dependencies.cycle_from(key, self.releases.get):
                failed[key] = f"dependency cycle {' -> '.join(map(str, cycle))}"
        queue = list(failed)
        for cause in queue:
            for key, release in chosen.items():
                if key not in failed and cause in dependencies.keys_of(release):
                    failed[key] = f"dependency '{cause}' has failed"
                    queue.append(key)
        return failed

    def _owner_of(self, id_: ObjectId) -> ObjectRef | None:
        found = self.cluster.applied.get(id_)
        return found.owner if found else None

    def _needs_of(self, node: ObjectRef) -> Iterator[Need]:
        if owner := self._owner_of(id_of(node)):
            yield Need(owner)
        if node.kind == HELM_RELEASE.kind:
            yield from self._needs_of_release(self.releases[node.key])
            return
        for key in self.cluster.kustomizations[node.key].dependencies:
            through = f"Kustomization '{node.key}' depends on '{key}'"
            yield from self._needs_until_ready(ObjectRef(node.kind, key), through, set())

    def _needs_of_release(self, release: HelmRelease) -> Iterator[Need]:
        for reference in release.spec.depends_on:
            key = dependencies.key_of(release, reference)
            yield Need(release_ref(key), fatal=not reference.ready_expr)
        files = self.cluster.files
        for ref in files.needed_by(release)[1:]:
            obj = files.by_identity.get(ref)
            if obj and (owner := self._owner_of(ObjectId.of(obj).unversioned)):
                yield Need(owner, fatal=False, strict=False)

    def _needs_until_ready(
        self, ref: ObjectRef, through: str, seen: set[ObjectRef]
    ) -> Iterator[Need]:
        yield Need(ref, through)
        if ref in seen or (found := self.cluster.kustomizations.get(ref.key)) is None:
            return
        seen.add(ref)
        checked = {(each.get("kind"), each.get("name")) for each in found.spec.health_checks}
        for id_ in self._owned.get(ref, ()):
            member = ObjectRef(id_.kind, Key(id_.namespace, id_.name))
            awaited = found.spec.wait or (id_.kind, id_.name) in checked
            if id_.group == HELM_RELEASE.group:
                yield Need(member, through, strict=awaited)
            elif id_.group == KUSTOMIZATION.group and awaited:
                yield from self._needs_until_ready(member, through, seen)
