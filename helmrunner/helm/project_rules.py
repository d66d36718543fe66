"""Checks what a release would write against the rules of its projects."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import NAMESPACE, Object, Resource
from helmrunner.api.selectors import Labels
from helmrunner.formats import yaml
from helmrunner.helm import objects, storage
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors
from helmrunner.release import projects
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import ProjectSet, Violation, rules
from helmrunner.release.projects.rules import Site, Write
from helmrunner.release.record import Record
from helmrunner.release.target import Target


@dataclass(frozen=True)
class ProjectRules:
    """Each `of_` method returns the violations that it finds. They are not masked."""

    project_set: ProjectSet
    release: HelmRelease
    cluster: Cluster
    labels_of: Callable[[str], Awaitable[Labels | None]]
    """Reads a namespace in the cluster that has the projects, whatever the release's rights."""

    def of_destination(self, target: Target | None = None) -> list[Violation]:
        """Checks the cluster and namespaces of the spec, or those of `target` if it is given."""
        release = self.release
        if target:
            spec = release.spec.replace(target_namespace=target.namespace)
            release = release.replace(spec=spec.replace(storage_namespace=target.storage_namespace))
        return rules.of_destination(self.project_set, self._site, release)

    async def of_preparation(self, crds: Iterable[Object], *, installing: bool) -> list[Violation]:
        """Checks what is written before Helm starts: the target namespace and the CRDs."""
        ids = [replace(ObjectId.of(crd), namespace="") for crd in crds]
        if installing and await self.creates_namespace():
            ids.insert(0, ObjectId("", "v1", NAMESPACE.kind, "", self.release.target_namespace))
        return [violation for id_ in ids for violation in await self.of_write(id_)]

    async def of_objects(
        self,
        wanted: Iterable[Object],
        hooks: Iterable[Object] = (),
        *,
        coming: Iterable[Resource] = (),
        namespace: str = "",
    ) -> list[Violation]:
        """Checks objects and hooks. `coming` are kinds that the cluster does not serve yet."""
        running = (hook for hook in hooks if rules.can_run(self.release.spec, hook))
        bodies = list(rules.opened([*wanted, *running]))
        namespace = namespace or self.release.target_namespace
        located = await objects.locate(self.cluster, bodies, namespace)
        cluster_wide = {(kind.group, kind.kind) for kind in coming if not kind.namespaced}
        namespaces = [each for each in located if rules.is_a(each.id, NAMESPACE)]
        given = {each.id.name: manifest.labels_of(each.body) for each in namespaces}
        found: list[Violation] = []
        for each in located:
            id_ = each.id
            if each.resource is None and (id_.group, id_.kind) in cluster_wide:
                id_ = replace(id_, namespace="")
            is_namespace = rules.is_a(id_, NAMESPACE)
            labels = manifest.labels_of(each.body) if is_namespace else given.get(id_.namespace)
            found += await self.of_write(id_, labels)
        return list(dict.fromkeys(found))

    async def of_record(self, stored: Record) -> list[Violation]:
        wanted = await asyncio.to_thread(yaml.load_all, stored.manifest)
        hooks = await asyncio.to_thread(_hooks, stored, None)
        return await self.of_objects(wanted, hooks, namespace=stored.namespace)

    async def of_hooks(self, stored: Record, events: set[str]) -> list[Violation]:
        hooks = await asyncio.to_thread(_hooks, stored, events)
        return await self.of_objects(hooks, namespace=stored.namespace)

    async def of_write(self, id_: ObjectId, labels_after: Labels | None = None) -> list[Violation]:
        namespace, labels = rules.affected_namespace(id_), None
        if namespace and projects.need_labels(self.project_set.every):
            labels = await self.labels_of(namespace)
        return rules.of_write(self.project_set, self._site, Write(id_, labels, labels_after))

    @property
    def _site(self) -> Site:
        home, config = self.release.metadata.namespace, self.cluster.kube.config
        if self.release.spec.kube_config is None:
            return Site(home)
        return Site(home, config.server, proxied=bool(config.proxy_url))

    async def creates_namespace(self) -> bool:
        spec = self.release.spec
        if not (spec.install.create_namespace and spec.target_namespace):
            return False
        with contextlib.suppress(errors.Forbidden):
            return await self.cluster.kube.find(NAMESPACE, "", spec.target_namespace) is None
        return True


def _hooks(stored: Record, events: set[str] | None) -> list[Object]:
    chosen = stored.hooks if events is None else storage.hooks_for(stored, *events)
    loaded = (each for hook in chosen for each in yaml.load_all(hook.get("manifest", "")))
    return [each for each in loaded if isinstance(each, dict)]
