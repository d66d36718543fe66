"""What releasing a manifest would do to each object in a cluster."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from helmrunner.api.resources import CRD, NAMESPACE, Key, Object, Resource
from helmrunner.compare import desired, dry_run, unified
from helmrunner.compare.comparer import Comparer
from helmrunner.compare.comparison import Comparison, ComparisonState
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.helm import objects
from helmrunner.helm.actions import arguments, removed_apis
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.crds import policy
from helmrunner.helm.dry_run import render
from helmrunner.helm.objects import Located
from helmrunner.helm.storage import Storage, revisions
from helmrunner.helm.storage.revisions import RecordedObject
from helmrunner.kube import errors
from helmrunner.masking import api_errors, passwords
from helmrunner.masking import objects as masking_objects
from helmrunner.masking.masker import Masker
from helmrunner.preview import hooks
from helmrunner.preview.render import RenderPlan
from helmrunner.release import annotations, record
from helmrunner.release.objects import (
    api_mapping,
    fields,
    immutability,
    keep_policy,
    manifest,
    rejection,
)
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record
from helmrunner.release.target import Target

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class ObjectChanges:
    """Collects one release's findings. Only the diffs are masked."""

    def __init__(self, cluster: Cluster, plan: RenderPlan, secrets: frozenset[str]) -> None:
        self._cluster = cluster
        self._plan = plan
        self._release = release = plan.preview.release
        self.secrets = secrets
        """Grows by the passwords of the live Secrets."""
        last = plan.preview.last
        self._options = release.spec.upgrade if last else release.spec.install
        self._server_side = arguments.installs_server_side(release)
        if last:
            mode = release.spec.upgrade.server_side_apply
            self._server_side = arguments.is_server_side(mode, last)
        self._action: revisions.Action = "uninstall" if plan.replacement else "upgrade"
        self._records: Sequence[Record] = plan.records
        self._rendered: Sequence[Object] = ()
        self.masker = self._masker()
        """Once `compare` has run, it knows the rendered and the live Secrets too."""
        self._new_namespaces: set[str] = set()
        self._new_kinds: dict[tuple[str, str], Resource] = {}
        """Kinds whose CRD the release adds or changes, so that the server cannot judge them yet."""
        self.wanted: set[ObjectId] = set()
        self.stored: set[ObjectId] = set()
        self.diffs: list[ObjectDiff] = []
        self.warnings: list[str] = []
        self.errors: list[str] = []

    async def prepare(self, manifests: render.RenderedManifests) -> None:
        """What an action does before Helm starts: the namespace, and CRDs by their policy."""
        self._rendered = manifests.hooks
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
            stale = await policy.stale(kube, definitions)
            if stale:
                self.warnings.append(
                    f"spec.upgrade.crds is not set, so these CRDs stay as they are: "
                    f"{', '.join(stale)}"
                )

    async def compare(self, wanted: Sequence[Object], stored: Sequence[Object]) -> None:
        """`stored` is the current revision's manifest. If that is `wanted`, only drift shows."""
        kinds = [*self._new_kinds.values(), *(k for obj in wanted for k in render.kinds_of(obj))]
        cluster_wide = {(kind.group, kind.kind) for kind in kinds if not kind.namespaced}
        located = [
            replace(each, id=replace(each.id, namespace=""))
            if (each.id.group, each.id.kind) in cluster_wide
            else each
            for each in await objects.locate(self._cluster, wanted, self._release.target_namespace)
        ]
        held = await self._held()
        base = revisions.base_of(self._records, self._action)
        old = {
            i: h.versions[base.version]
            for i, h in held.items()
            if base and base.version in h.versions
        }
        self.stored = {each.located.id for each in held.values()}
        counts = Counter(each.id.unversioned for each in located if each.id.name)
        self.wanted = set(counts)
        self.warnings += [f"{id_} is rendered {n} times" for id_, n in counts.items() if n > 1]
        final = {each.id.unversioned: each for each in located}
        located = [e for e in located if not e.id.name or final[e.id.unversioned] is e]
        self._rendered = [*self._rendered, *wanted]
        comparer = Comparer(
            self._cluster,
            self._release,
            server_side=self._server_side,
            prune_metadata=True,
            masker=self._masker(),
            upgrades=None if wanted is stored else await self._upgrades(located, held, old),
        )
        comparisons = await comparer.compare_all(located)
        live = [found.live for found in comparisons if found.live]
        dropped = await self._find([h for id_, h in held.items() if id_ not in self.wanted])
        live += [obj for _, obj in dropped]
        self.secrets |= await asyncio.to_thread(passwords.of, [*wanted, *stored], live)
        self.masker = self._masker(live)
        for each, found in zip(located, comparisons, strict=True):
            if found.differs:
                self._new_kinds |= _by_name(render.kinds_of(each.body))
                if each.id.kind == NAMESPACE.kind:
                    self._new_namespaces.add(each.id.name)
        for each, found in zip(located, comparisons, strict=True):
            await self._object(each, found, old.get(each.id.unversioned))
        for gone, obj in dropped:
            await self._prune(gone, obj)

    def _masker(self, live: Sequence[Object] = ()) -> Masker:
        return Masker.of(
            self._release,
            self._plan.preview.values,
            records=self._records,
            objects=self._rendered,
            read=live,
            secrets=self.secrets,
        )

    async def _held(self) -> dict[ObjectId, RecordedObject]:
        """The objects of every revision since the last good one, with removed APIs mapped."""
        if not self._plan.records:
            return {}
        release, kube = self._release, self._cluster.kube
        where = (self._plan.replacement and Target.current(release)) or Target.desired(release)
        storage = Storage(kube, where.storage_namespace, where.name)
        self._records = await revisions.since_good(storage, self._plan.records[0])
        held = await revisions.objects_of(self._cluster, self._records, self._action)
        if all(each.resource for found in held.values() for each in found.versions.values()):
            return held
        mapped = []
        for stored in self._records:
            removed = await removed_apis.mapping(kube, stored)
            mapped.append(await asyncio.to_thread(removed_apis.as_mapped, stored, removed))
            if changes := "; ".join(api_mapping.describe(*each) for each in removed.items()):
                self.warnings.append(
                    f"revision {stored.version} uses APIs that the cluster no longer serves, "
                    f"so its record is rewritten first: {changes}"
                )
        return await revisions.objects_of(self._cluster, mapped, self._action)

    async def _upgrades(
        self,
        wanted: Sequence[Located],
        held: dict[ObjectId, RecordedObject],
        old: dict[ObjectId, Located],
    ) -> dict[ObjectId, dry_run.UpgradeBase]:
        earlier = {id_: [*each.versions.values()] for id_, each in held.items()}
        for stored in () if self._server_side else self._records:
            bodies = await asyncio.to_thread(hooks.of_record, stored)
            for hook in await objects.locate(self._cluster, bodies, stored.namespace):
                earlier.setdefault(hook.id.unversioned, []).append(hook)
        return {
            id_: dry_run.UpgradeBase(
                baseline=self._unmarked(old[id_]) if id_ in old else {},
                earlier=[self._unmarked(each) for each in earlier.get(id_, ())],
                after_failure=any(each.status != record.DEPLOYED for each in self._records),
                force=bool(self._plan.preview.last and self._release.spec.upgrade.force),
            )
            for id_ in (each.id.unversioned for each in wanted)
        }

    async def _find(self, held: Sequence[RecordedObject]) -> list[tuple[RecordedObject, Object]]:
        """Those that exist, each with its live object."""
        found = []
        for each in held:
            resource, id_ = each.located.resource, each.located.id
            if (
                resource
                and id_.name
                and (live := await self._cluster.kube.find(resource, id_.namespace, id_.name))
            ):
                found.append((each, live))
        return found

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
            cause = await asyncio.to_thread(api_errors.describe, error, id_, self.masker)
            self.warnings.append(f"{id_}: {cause}")
            after = _overlaid(_shown(live or {}, id_), wanted)
        if await self._add(_shown(live, id_) if live else None, after):
            self._new_kinds |= _by_name(render.kinds_of(definition))

    async def _object(self, located: Located, found: Comparison, old: Located | None) -> None:
        id_ = located.id
        if found.state in (ComparisonState.CHANGED, ComparisonState.UNCHANGED):
            assert found.live is not None
            assert found.predicted is not None
            after = fields.keeping(found.live, found.predicted, [c.path for c in found.changes])
            if await self._add(_shown(found.live, id_), _shown(after, id_)) and not old:
                self._warn_of_adoption(id_, found)
        elif found.state is ComparisonState.MISSING or (located.resource is None and not old):
            await self._add(None, _shown(located.body, id_))
            if found.cause and not self._is_premature(found):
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
        elif found.state is ComparisonState.UNKNOWN and not self._is_premature(found):
            certain = differs and (found.live or located.resource is None) and not found.transient
            message = f"{id_}: {found.cause}" if certain else f"cannot compare {id_}: {found.cause}"
            if certain and self._is_recreated(located, found):
                message += "; it is recreated for that"
            (self.warnings if certain else self.errors).append(message)

    def _is_recreated(self, located: Located, found: Comparison) -> bool:
        refusal, release = found.error, self._release
        if not found.live or not isinstance(refusal, errors.ApiError):
            return False
        key = Key(release.target_namespace, release.release_name)
        return (
            annotations.recreates(release)
            and bool(immutability.fields_in(refusal.status))
            and not immutability.why_not_recreate(found.live, located.body, key)
        )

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

    def _is_premature(self, found: Comparison) -> bool:
        """Whether the server objects only for lack of something that the release brings."""
        missing = found.error.status if isinstance(found.error, errors.NotFound) else {}
        details = rejection.details(missing)
        lacks = (
            details.get("kind") == NAMESPACE.plural and details.get("name") in self._new_namespaces
        )
        return self._is_coming(found.id) or lacks

    async def _prune(self, held: RecordedObject, live: Object) -> None:
        id_, newest, folder = held.located.id, self._records[0], None
        if annotations.folder(self._release) is not None:
            folder = keep_policy.Folder.of(self._release, replacing=bool(self._plan.replacement))
        owner, origin = Key(newest.namespace, newest.name), self._release.key
        why = keep_policy.why_kept(live, owner, held.stated, folder=folder, origin=origin)
        if not why:
            await self._add(_shown(live, id_), None)
        elif why != keep_policy.NOT_MADE:
            shown = await asyncio.to_thread(masking_objects.mask, _shown(live, id_), self.masker)
            self.diffs.append(ObjectDiff(ObjectId.of(shown), DiffAction.KEEP, note=why))

    def _stated(self, located: Located) -> Object:
        return _shown(desired.of(located, self._release), located.id)

    def _unmarked(self, located: Located) -> Object:
        """As a record has it: Helm adds its labels and annotations only to what it applies."""
        body = desired.of(located, self._release, blanks=True)
        return body | {"metadata": manifest.metadata_of(located.body)}

    async def _add(self, before: Object | None, after: Object | None) -> bool:
        if before == after:
            return False
        found = await asyncio.to_thread(unified.of, before, after, self.masker)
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
