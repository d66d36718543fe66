"""Creates a source only when a release needs it, since the controller fetches every one."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.api.resources import (
    BUCKET,
    GIT_REPOSITORY,
    HELM_CHART,
    HELM_RELEASE,
    HELM_REPOSITORY,
    Key,
    Object,
    ObjectRef,
)
from helmrunner.errors import InputError
from helmrunner.files.kinds import RESOURCES
from helmrunner.formats import yaml
from helmrunner.kube import errors, watch
from helmrunner.operations.write import apply
from helmrunner.release import annotations, requests
from helmrunner.release.objects import manifest
from helmrunner.sandbox.check import adapt
from helmrunner.sandbox.check.plan import Plan, release_ref
from helmrunner.sandbox.check.session import Session
from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import temp_dirs

TREE_KINDS = (GIT_REPOSITORY.kind, BUCKET.kind)

_FOLDERS = ObjectRef(GIT_REPOSITORY.kind, Key("default", "helmrunner-folders"))


@dataclass
class Sources:
    session: Session
    plan: Plan
    suffix: str
    """Ends the names in the sandbox. A new state has new sources, so none can be read stale."""
    _created: set[ObjectRef] = field(default_factory=set)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def supply(self, release: Object) -> None:
        """Creates the release's sources, and points it at them. Raises InputError."""
        async with self._lock:
            if self.plan.is_followed(self.plan.releases[Key.of(release)]):
                await self._supply_folder(release)
            else:
                await self._supply(release, self.suffix)

    async def supply_children(self) -> None:
        """Runs without end, for the HelmReleases that charts create."""
        async for type_, obj in watch.follow(self.session.kube, HELM_RELEASE):
            if type_ in ("ADDED", "MODIFIED") and manifest.origin_of(manifest.labels_of(obj)):
                async with self._lock:
                    with contextlib.suppress(InputError):  # The child reports the missing source.
                        await self._supply(obj, "")

    async def _supply(self, obj: Object, suffix: str) -> None:
        cluster = self.plan.cluster
        for ref, reference in _references(obj):
            known = ref in cluster.local or ref in cluster.files.by_identity
            if ref in self.session.own_sources or not known:
                continue
            reference["name"] += suffix
            if ref.kind in TREE_KINDS:
                await self._supply_credentials(ref.key.namespace)
            if (renamed := _renamed(ref, suffix)) in self._created:
                continue
            self._created.add(renamed)  # It is added first, as includes may form a cycle.
            try:
                if tree := cluster.local.get(ref):
                    await self._publish(renamed, tree.root)
                    continue
                (source,) = apply.in_order([cluster.files.by_identity[ref]])
                source.get("spec", {}).pop("suspend", None)
                await self._supply(source, suffix)
                await self._apply(source, renamed)
            except InputError:
                self._created.discard(renamed)
                raise

    async def _supply_credentials(self, namespace: str) -> None:
        """Adds suspended HelmRepositories, whose credentials a chart's dependencies may use."""
        files = self.plan.cluster.files
        for ref, obj in files.by_identity.items():
            renamed = _renamed(ref, f"-credentials{self.suffix}")
            wanted = (ref.kind, ref.key.namespace) == (HELM_REPOSITORY.kind, namespace)
            if wanted and renamed not in self._created and ref not in files.problems:
                self._created.add(renamed)
                with contextlib.suppress(InputError):
                    await self._apply(obj | {"spec": obj["spec"] | {"suspend": True}}, renamed)

    async def _supply_folder(self, parent: Object) -> None:
        """Gives a parent its plain objects. The check creates its children and sources itself."""
        ref = _renamed(_FOLDERS, self.suffix)
        if ref not in self._created:
            async with temp_dirs.folder() as root:
                await temp_dirs.run_in_thread(self._write_folders, root)
                await self._publish(ref, root)
            self._created.add(ref)
        spec, given = parent["spec"], parent["metadata"].setdefault("annotations", {})
        for name in ("chartRef", "postRenderers"):  # The objects are post-rendered already.
            spec.pop(name, None)
        source = {"kind": ref.kind, **ref.key._asdict()}
        spec["chart"] = {"spec": {"chart": str(Key.of(parent)), "sourceRef": source}}
        given.pop(annotations.PATH, None)
        given[annotations.MANIFESTS] = "true"

    def _write_folders(self, root: Path) -> None:
        for key in (key for key, each in self.plan.releases.items() if self.plan.is_followed(each)):
            ids = filter(adapt.is_stored, self.plan.plain_of(release_ref(key)))
            bodies = [self.plan.plain[id_].body for id_ in ids if not adapt.is_the_sandboxs(id_)]
            # The controller refuses an empty folder.
            metadata = {"name": f"{key.name}-helmrunner-check", "namespace": key.namespace}
            filler = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
            (folder := root / str(key)).mkdir(parents=True)
            text = yaml.dump_all([*map(adapt.plain, bodies), filler], blocks=False)
            (folder / "objects.yaml").write_text(text, encoding="utf-8")

    async def _publish(self, ref: ObjectRef, root: Path) -> None:
        try:
            await self.session.objects.create_namespaces(ref.key.namespace)
            await self.session.artifacts.publish(ref, root)
        except (errors.ApiError, SourceError) as error:
            raise InputError(f"{ref.kind} '{ref.key}': {error}") from None

    async def _apply(self, source: Object, ref: ObjectRef) -> None:
        renamed = source | {"metadata": source["metadata"] | {"name": ref.key.name}}
        try:
            await self.session.objects.create_namespaces(ref.key.namespace)
            await self.session.kube.apply(RESOURCES[ref.kind], renamed, manager=requests.MANAGER)
        except errors.ApiError as error:
            secrets = self.plan.cluster.files.secrets
            raise InputError(apply.describe_rejection(source, error, secrets)) from None


def _renamed(ref: ObjectRef, suffix: str) -> ObjectRef:
    return ObjectRef(ref.kind, Key(ref.key.namespace, ref.key.name + suffix))


def _references(obj: Object) -> Iterator[tuple[ObjectRef, Object]]:
    """The sources that an object names, each with the mapping that names it."""
    spec, namespace = obj.get("spec", {}), Key.of(obj).namespace
    found = [each["repository"] for each in spec.get("include", [])]
    if obj["kind"] == HELM_RELEASE.kind:
        found += [spec.get("chartRef"), spec.get("chart", {}).get("spec", {}).get("sourceRef")]
    elif obj["kind"] == HELM_CHART.kind:
        found.append(spec["sourceRef"])
    for each in filter(None, found):
        key = Key(each.get("namespace") or namespace, each["name"])
        yield ObjectRef(each.get("kind", GIT_REPOSITORY.kind), key), each
