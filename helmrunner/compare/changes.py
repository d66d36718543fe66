"""What releasing a manifest would do to each object in a cluster."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from helmrunner.api.resources import CRD, NAMESPACE, Key, Object, Resource
from helmrunner.compare import desired, dry_run, masking, passwords, unified
from helmrunner.compare.comparer import Comparer
from helmrunner.compare.comparison import Comparison, State
from helmrunner.compare.render import Plan
from helmrunner.compare.unified import Action, ObjectDiff
from helmrunner.helm import arguments, crds, objects, preview
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.kube import errors
from helmrunner.release import annotations, fields, folder_chart, manifest
from helmrunner.release.manifest import ObjectId

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Changes:
    """Collects one release's findings. Only the diffs are masked."""

    def __init__(self, cluster: Cluster, plan: Plan, secrets: frozenset[str]) -> None:
        self._cluster = cluster
        self._plan = plan
        self._release = release = plan.preview.release
        self.secrets = secrets
        """Grows by the passwords of the live Secrets."""
        last = plan.preview.last
        self._options = release.spec.upgrade if last else release.spec.install
        server_side = arguments.installs_server_side(release)
        if last:
            server_side = arguments.is_server_side(release.spec.upgrade.server_side_apply, last)
        values = replace(plan.preview.values, secrets=secrets)
        self._comparer = Comparer(
            cluster, release, server_side=server_side, values=values, prune_metadata=True
        )
        self._new_namespaces: set[str] = set()
        self._new_kinds: dict[tuple[str, str], Resource] = {}
        """Kinds whose CRD the release adds or changes, so that the server cannot judge them yet."""
        self.wanted: set[ObjectId] = set()
        self.stored: set[ObjectId] = set()
        self.diffs: list[ObjectDiff] = []
        self.warnings: list[str] = []
        self.errors: list[str] = []

    async def prepare(self, manifests: preview.Manifests) -> None:
        """What an action does before Helm starts: the namespace, and CRDs by their policy."""
        spec, kube, name = self._release.spec, self._cluster.kube, self._release.target_namespace
        creates = spec.install.create_namespace and spec.target_namespace
        if creates and not self._plan.preview.last and await self._lacks_namespace(name):
            self._new_namespaces.add(name)
            metadata = {"name": name, "labels": {"name": name}}
            await self._add(None, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        templated = {ObjectId.of(obj) for obj in manifests.objects}
        definitions = [crd for crd in manifests.crds if ObjectId.of(crd) not in templated]
        if manifests.crd_policy != "Skip":
            for definition in definitions:
                await self._definition(definition, replaces=manifests.crd_policy != "Create")
        elif self._plan.preview.last and spec.upgrade.crds is None:
            stale = await crds.stale(kube, definitions)
            if stale:
                self.warnings.append(
                    f"spec.upgrade.crds is not set, so these CRDs stay as they are: "
                    f"{', '.join(stale)}"
                )

    async def compare(self, wanted: Sequence[Object], stored: Sequence[Object]) -> None:
        """`stored` is the manifest of the current revision."""
        kinds = [*self._new_kinds.values(), *(k for obj in wanted for k in preview.kinds_of(obj))]
        cluster_wide = {(kind.group, kind.kind) for kind in kinds if not kind.namespaced}
        located = [
            replace(each, id=replace(each.id, namespace=""))
            if (each.id.group, each.id.kind) in cluster_wide
            else each
            for each in await objects.locate(self._cluster, wanted, self._release.target_namespace)
        ]
        namespace = self._plan.current.namespace if self._plan.current else ""
        before = await objects.locate(self._cluster, stored, namespace)
        old = {each.id.unversioned: each for each in before}
        self.stored = {each.id for each in before}
        counts = Counter(each.id.unversioned for each in located if each.id.name)
        self.wanted = set(counts)
        self.warnings += [f"{id_} is rendered {n} times" for id_, n in counts.items() if n > 1]
        final = {each.id.unversioned: each for each in located}
        located = [e for e in located if not e.id.name or final[e.id.unversioned] is e]
        comparisons = await self._comparer.compare_all(located)
        live = [found.live for found in comparisons if found.live]
        self.secrets |= await asyncio.to_thread(passwords.of, [*wanted, *stored], live)
        for each, found in zip(located, comparisons, strict=True):
            if found.differs:
                self._new_kinds |= _by_name(preview.kinds_of(each.body))
                if each.id.kind == NAMESPACE.kind:
                    self._new_namespaces.add(each.id.name)
        for each, found in zip(located, comparisons, strict=True):
            await self._object(each, found, old.get(each.id.unversioned))
        for each in before:
            if each.resource is None and not self._is_coming(each.id):
                self.warnings.append(
                    f"Helm will refuse the upgrade: the current revision holds {each.id} in "
                    f"{each.id.api_version}, which the cluster no longer serves"
                )
            elif each.resource and each.id.name and each.id.unversioned not in self.wanted:
                await self._prune(each.resource, each.id)

    async def _lacks_namespace(self, name: str) -> bool:
        try:
            return await self._cluster.kube.find(NAMESPACE, "", name) is None
        except errors.Forbidden:
            return False

    async def _definition(self, definition: Object, *, replaces: bool) -> None:
        kube, id_ = self._cluster.kube, replace(ObjectId.of(definition), namespace="")
        wanted = manifest.with_metadata(_shown(definition, id_), labels=self._release.origin_labels)
        live = await kube.find(CRD, "", id_.name)
        if live and not replaces:
            return
        after = wanted
        try:
            predicted = await dry_run.predict(
                kube, CRD, wanted, live or {}, ignored=(), server_side=True
            )
            after = _shown(predicted, id_) if live else wanted
        except errors.ApiError as error:
            self.warnings.append(f"{id_}: {self._comparer.describe(error, id_)}")
            after = _overlaid(_shown(live or {}, id_), wanted)
        if await self._add(_shown(live, id_) if live else None, after):
            self._new_kinds |= _by_name(preview.kinds_of(definition))

    async def _object(self, located: Located, found: Comparison, old: Located | None) -> None:
        id_ = located.id
        if found.state in (State.CHANGED, State.UNCHANGED):
            assert found.live is not None
            assert found.predicted is not None
            after = fields.keeping(found.live, found.predicted, [c.path for c in found.changes])
            if old and self._plan.current and not self._plan.current.server_side:
                after = _without_dropped(after, self._stated(old), self._stated(located))
            if await self._add(_shown(found.live, id_), _shown(after, id_)) and not old:
                self._warn_of_adoption(id_, found)
        elif found.state is State.MISSING or (located.resource is None and not old):
            await self._add(None, _shown(located.body, id_))
            if found.cause and not self._is_premature(id_, found.cause):
                self.warnings.append(f"{id_}: {found.cause}")
        else:
            await self._without_prediction(located, found, old)

    async def _without_prediction(
        self, located: Located, found: Comparison, old: Located | None
    ) -> None:
        """The server would not say, or was not asked, so the manifests themselves are compared."""
        id_, after = located.id, self._stated(located)
        before = self._stated(old) if old else None
        if found.live and (found.owner or not old):
            before = _shown(found.live, id_)
            after = _overlaid(before, after)
        if not id_.name and old:
            return
        differs = await self._add(before, after)
        if found.owner:
            self._warn_of_adoption(id_, found)
        elif found.state is State.UNKNOWN and not self._is_premature(id_, found.cause):
            certain = differs and (found.live or located.resource is None) and not found.transient
            message = f"{id_}: {found.cause}" if certain else f"cannot compare {id_}: {found.cause}"
            (self.warnings if certain else self.errors).append(message)

    def _warn_of_adoption(self, id_: ObjectId, found: Comparison) -> None:
        current, owner = self._plan.current, manifest.helm_release_of(found.live or {})
        ours = [Key(self._release.target_namespace, self._release.release_name)]
        if owner in (*ours, *([Key(current.namespace, current.name)] if current else [])):
            return
        state = f"belongs to the Helm release {owner}" if owner else "exists outside any release"
        refused = self._options.disable_take_ownership
        outcome = "Helm will refuse to take it" if refused else "this release would take it over"
        self.warnings.append(f"{id_} {state}; {outcome}")

    def _is_coming(self, id_: ObjectId) -> bool:
        return (id_.group, id_.kind) in self._new_kinds

    def _is_premature(self, id_: ObjectId, cause: str) -> bool:
        """Whether the server objects only for lack of something that the release brings."""
        no_namespace = f'namespaces "{id_.namespace}" not found' in cause
        return self._is_coming(id_) or (no_namespace and id_.namespace in self._new_namespaces)

    async def _prune(self, resource: Resource, id_: ObjectId) -> None:
        live = await self._cluster.kube.find(resource, id_.namespace, id_.name)
        if live is None:
            return
        if why := self._why_keep(id_, live):
            shown = ObjectId.of(masking.mask(_shown(live, id_), self.secrets))
            self.diffs.append(ObjectDiff(shown, Action.KEEP, note=why))
        else:
            await self._add(_shown(live, id_), None)

    def _why_keep(self, id_: ObjectId, live: Object) -> str:
        current, owner = self._plan.current, manifest.helm_release_of(live)
        if manifest.is_kept(live):
            return "helm.sh/resource-policy is keep"
        if current and owner not in (None, Key(current.namespace, current.name)):
            return f"it now belongs to Helm release {owner}"
        if annotations.folder(self._release) is None:
            return ""
        if folder_chart.is_child(id_) and Key.of(live) == self._release.key:
            return "a parent does not prune itself"
        if self._plan.replacement and (folder_chart.is_child(id_) or folder_chart.is_precious(id_)):
            return f"a change of target deletes no {id_.kind}"
        if folder_chart.is_precious(id_) and not folder_chart.may_be_pruned(live):
            return f'a {id_.kind} is pruned only with the annotation {annotations.PRUNE}: "true"'
        return ""

    def _stated(self, located: Located) -> Object:
        return _shown(desired.of(located, self._release), located.id)

    async def _add(self, before: Object | None, after: Object | None) -> bool:
        if before == after:
            return False
        found = await asyncio.to_thread(unified.of, before, after, self.secrets)
        if found:
            self.diffs.append(found)
        return found is not None


def _by_name(kinds: list[Resource]) -> dict[tuple[str, str], Resource]:
    return {(kind.group, kind.kind): kind for kind in kinds}


def _shown(obj: Object, id_: ObjectId) -> Object:
    """Without what only the server writes."""
    metadata = {
        "name": id_.name,
        "generateName": "" if id_.name else manifest.metadata_of(obj).get("generateName"),
        "namespace": id_.namespace,
        "labels": manifest.labels_of(obj),
        "annotations": {
            k: v for k, v in manifest.annotations_of(obj).items() if k != _LAST_APPLIED
        },
    }
    body = {name: value for name, value in obj.items() if name != "status"}
    return body | {"metadata": {name: value for name, value in metadata.items() if value}}


def _overlaid(live: Any, wanted: Any) -> Any:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return live | {name: _overlaid(live.get(name), value) for name, value in wanted.items()}
    if isinstance(live, list) and isinstance(wanted, list) and len(live) == len(wanted):
        return [_overlaid(*pair) for pair in zip(live, wanted, strict=True)]
    return wanted


def _without_dropped(value: Any, old: Any, new: Any) -> Any:
    """Client-side apply removes what the manifest has dropped, which a dry run does not show."""
    if all(isinstance(each, dict) for each in (value, old, new)):
        kept = (name for name in value if name in new or name not in old)
        return {name: _without_dropped(value[name], old.get(name), new.get(name)) for name in kept}
    if all(isinstance(each, list) for each in (value, old, new)):
        for key in ("mountPath", "name", "containerPort", "port"):
            if all(isinstance(item, dict) and key in item for item in (*value, *old, *new)):
                keyed = [{str(item[key]): item for item in each} for each in (value, old, new)]
                if len(keyed[0]) == len(value):
                    return list(_without_dropped(*keyed).values())
    return value
