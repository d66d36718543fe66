"""What releasing a manifest would do to each object in a cluster."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from helmrunner.api.resources import CRD, NAMESPACE, Key, Object, Resource
from helmrunner.compare import desired, unified
from helmrunner.compare.comparer import Comparer
from helmrunner.compare.comparison import Comparison, ComparisonState
from helmrunner.compare.dry_run import predict
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.helm import objects
from helmrunner.helm.actions import arguments
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.crds import policy
from helmrunner.helm.dry_run import render
from helmrunner.helm.objects import Located
from helmrunner.helm.storage.revisions import RecordedObject
from helmrunner.kube import errors
from helmrunner.masking import api_errors, passwords
from helmrunner.masking.masker import Masker
from helmrunner.masking.objects import LAST_APPLIED, mask
from helmrunner.preview import recorded
from helmrunner.preview.findings import apis, crds, failures
from helmrunner.preview.findings.review import Review
from helmrunner.preview.render import RenderPlan
from helmrunner.release.objects import fields, immutability, keep_policy, manifest, rejection
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record


class ObjectChanges:
    """Collects one release's diffs, warnings and errors. Only the diffs are masked."""

    def __init__(
        self,
        cluster: Cluster,
        plan: RenderPlan,
        secrets: frozenset[str],
        review: Review | None = None,
    ) -> None:
        self._cluster = cluster
        self._plan = plan
        self._release = release = plan.preview.release
        self._review = review or Review(release, "upgrade")
        self.secrets = secrets
        """The strings to mask. `compare` adds the passwords of the live Secrets."""
        last = plan.preview.last
        self._server_side = arguments.installs_server_side(release)
        if last:
            mode = release.spec.upgrade.server_side_apply
            self._server_side = arguments.is_server_side(mode, last)
        self._records: Sequence[Record] = plan.records
        self._rendered: Sequence[Object] = ()
        self.masker = self._masker()
        """Once `compare` has run, it knows the rendered and the live Secrets too."""
        self._new_namespaces: set[str] = set()
        self._new_kinds: list[Resource] = []
        """Kinds whose CRD the release adds or changes, so that no dry run can check them yet."""
        self.wanted: set[ObjectId] = set()
        self.stored: set[ObjectId] = set()
        self.diffs: list[ObjectDiff] = []
        self.warnings: list[str] = []
        self.errors: list[str] = []
        self.missing_right = ""

    async def prepare(self, manifests: render.RenderedManifests) -> None:
        """Adds what an action writes before Helm starts: the namespace, and CRDs by policy."""
        self._rendered = manifests.hooks
        spec, name = self._release.spec, self._release.target_namespace
        last, creates = self._plan.preview.last, spec.install.create_namespace
        if creates and spec.target_namespace and not last and await self._lacks_namespace(name):
            self._new_namespaces.add(name)
            metadata = {"name": name, "labels": {"name": name}}
            await self._add(None, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        templated = {ObjectId.of(obj) for obj in manifests.objects}
        own = [crd for crd in manifests.crds if ObjectId.of(crd) not in templated]
        if manifests.crd_policy != "Skip":
            for definition in own:
                await self._add_crd(definition, replaces=manifests.crd_policy != "Create")
        elif last and (spec.upgrade.crds is None or self._has_another_chart):
            await self._skip_crds(own)

    async def compare(self, wanted: Sequence[Object], stored: Sequence[Object]) -> None:
        """Adds each object's diff. If `wanted` is the `stored` manifest, only drift shows."""
        kinds = [*self._new_kinds, *(k for obj in wanted for k in render.kinds_of(obj))]
        cluster_wide = {(kind.group, kind.kind) for kind in kinds if not kind.namespaced}
        located = await objects.locate(self._cluster, wanted, self._release.target_namespace)
        for index, each in enumerate(located):
            if (each.id.group, each.id.kind) in cluster_wide:
                located[index] = replace(each, id=replace(each.id, namespace=""))
        old = await recorded.read(self._cluster, self._plan)
        self._records = old.records
        self.warnings += old.warnings
        self.stored = {each.located.id for each in old.objects.values()}
        counts = Counter(each.id.unversioned for each in located if each.id.name)
        self.wanted = set(counts)
        self.warnings += [f"{id_} is rendered {n} times" for id_, n in counts.items() if n > 1]
        final = {each.id.unversioned: each for each in located}
        located = [e for e in located if not e.id.name or final[e.id.unversioned] is e]
        self._rendered = [*self._rendered, *wanted]
        upgrades = {} if wanted is stored else await old.upgrade_bases(located, self._server_side)
        comparer = Comparer(
            self._cluster,
            self._release,
            server_side=self._server_side,
            prune_metadata=True,
            masker=self._masker(),
            upgrades=upgrades,
        )
        comparisons = await comparer.compare_all(located)
        live = [found.live for found in comparisons if found.live]
        dropped = await old.still_live(besides=self.wanted)
        live += [obj for _, obj in dropped]
        self.secrets |= await asyncio.to_thread(passwords.of, [*wanted, *stored], live)
        self.masker = self._masker(live)
        for each, found in zip(located, comparisons, strict=True):
            if found.differs:
                self._new_kinds += render.kinds_of(each.body)
                if each.id.kind == NAMESPACE.kind:
                    self._new_namespaces.add(each.id.name)
        for each, found in zip(located, comparisons, strict=True):
            await self._add_object(each, found, old.base.get(each.id.unversioned))
        for gone, obj in dropped:
            await self._prune(gone, obj)

    def _masker(self, live: Sequence[Object] = ()) -> Masker:
        values, records, secrets = self._plan.preview.values, self._records, self.secrets
        release, rendered = self._release, self._rendered
        return Masker.of(
            release, values, records=records, objects=rendered, read=live, secrets=secrets
        )

    async def _lacks_namespace(self, name: str) -> bool:
        try:
            return await self._cluster.kube.find(NAMESPACE, "", name) is None
        except errors.Forbidden:
            return False

    @property
    def _has_another_chart(self) -> bool:
        """Whether an upgrade may bring other CRDs. A local chart may keep its version."""
        last, chart = self._plan.preview.last, self._plan.preview.chart
        return bool(last and (last.chart.get("version") != chart.version or not self._plan.origin))

    async def _skip_crds(self, definitions: Sequence[Object]) -> None:
        found = [(crd, await policy.stale(self._cluster.kube, [crd])) for crd in definitions]
        names, warning = ", ".join(name for _, stale in found for name in stale), ""
        if names and self._release.spec.upgrade.crds is None:
            self.warnings.append(warning := crds.STALE.format(names))
        for crd in (crd for crd, stale in found if stale and self._has_another_chart):
            self._review.add(crds.skipped(crd, "Skip"), instead_of=warning)

    async def _add_crd(self, definition: Object, *, replaces: bool) -> None:
        kube, id_ = self._cluster.kube, replace(ObjectId.of(definition), namespace="")
        wanted = manifest.with_metadata(_shown(definition, id_), labels=self._release.origin_labels)
        live = await kube.find(CRD, "", id_.name)
        if live and not replaces:
            if self._has_another_chart and await asyncio.to_thread(crds.differs, live, definition):
                self._review.add(crds.skipped(definition, "Create"))
            return
        failure = None
        try:
            predicted = await predict(kube, CRD, wanted, live or {}, ignored=(), server_side=True)
            after = _shown(predicted, id_) if live else wanted
        except errors.ApiError as error:
            cause = await asyncio.to_thread(api_errors.describe, error, id_, self.masker)
            self.warnings.append(f"{id_}: {cause}")
            after = _overlaid(_shown(live or {}, id_), wanted)
            failure = Comparison(id_, ComparisonState.UNKNOWN, cause=cause, error=error)
        self._review.add_object(id_, live, after, refused=(), recorded=False)
        if failure:
            self._add_refusal(failure, self.warnings[-1])
        if await self._add(_shown(live, id_) if live else None, after):
            self._new_kinds += render.kinds_of(definition)

    async def _add_object(self, located: Located, found: Comparison, old: Located | None) -> None:
        id_ = located.id
        if found.state in (ComparisonState.CHANGED, ComparisonState.UNCHANGED):
            assert found.live and found.predicted, "an uncached comparison has both"
            after = fields.keeping(found.live, found.predicted, [c.path for c in found.changes])
            before, after = _shown(found.live, id_), _shown(after, id_)
            self._review.add_object(id_, before, after, refused=(), recorded=bool(old))
            if await self._add(before, after) and not old:
                self._warn_of_adoption(id_, found)
        elif found.state is ComparisonState.MISSING or (located.resource is None and not old):
            await self._add(None, _shown(located.body, id_))
            self._review.add_object(id_, None, _shown(located.body, id_))
            if found.cause and not self._is_premature(found):
                self.warnings.append(f"{id_}: {found.cause}")
                self._add_refusal(found, self.warnings[-1])
        else:
            await self._without_prediction(located, found, old)

    async def _without_prediction(
        self, located: Located, found: Comparison, old: Located | None
    ) -> None:
        """Compares the manifests themselves, since the dry run failed or was not made."""
        id_, after = located.id, _shown(desired.of(located, self._release), located.id)
        before = _shown(desired.of(old, self._release), old.id) if old else None
        if found.live and (found.owner or not old):
            before = _shown(found.live, id_)
            after = _overlaid(before, after)
        if not id_.name and old:
            return
        differs = await self._add(before, after)
        seen = self._review.add_object(
            id_,
            _as_live(before, found.live),
            after,
            refused=_immutable(found, after),
            recorded=bool(old),
        )
        if found.owner:
            self._warn_of_adoption(id_, found)
        elif found.state is ComparisonState.UNKNOWN and not self._is_premature(found):
            certain = differs and (found.live or located.resource is None) and not found.transient
            message = f"{id_}: {found.cause}" if certain else f"cannot compare {id_}: {found.cause}"
            if certain and seen.immutable and seen.recreated:
                message += "; it is recreated for that"
            (self.warnings if certain else self.errors).append(message)
            if certain and _immutable(found, after):
                self._review.superseded.append(message)
            elif certain and not seen.recreated:
                self._add_refusal(found, message, existed=bool(old))
            if not (certain or self.missing_right):
                self.missing_right = api_errors.missing_right(found.error, found.cause)

    def _add_refusal(self, found: Comparison, warning: str, *, existed: bool = False) -> None:
        """Adds a finding if the dry run failed for the object, and not for the reader's rights."""
        id_, error = found.id, found.error
        if isinstance(error, errors.UnknownKind):
            self._review.add(apis.unserved(id_, existed=existed), instead_of=warning)
        elif isinstance(error, errors.ApiError) and failures.is_refusal(error):
            self._review.add(failures.refused(id_, found.cause), instead_of=warning)

    def _warn_of_adoption(self, id_: ObjectId, found: Comparison) -> None:
        current, owner = self._plan.current, manifest.helm_release_of(found.live or {})
        ours = Key(self._release.target_namespace, self._release.release_name)
        if owner == ours or (current and owner == Key(current.namespace, current.name)):
            return
        state = f"belongs to the Helm release {owner}" if owner else "exists outside any release"
        spec, last = self._release.spec, self._plan.preview.last
        forbidden = (spec.upgrade if last else spec.install).disable_take_ownership
        outcome = "Helm will refuse to take it" if forbidden else "this release would take it over"
        self.warnings.append(f"{id_} {state}; {outcome}")
        if forbidden:
            cause = f"it {state}, and disableTakeOwnership is set"
            self._review.add(failures.refused(id_, cause), instead_of=self.warnings[-1])

    def _is_premature(self, found: Comparison) -> bool:
        """Whether the dry run failed only for a kind or a namespace that the release adds."""
        missing = found.error.status if isinstance(found.error, errors.NotFound) else {}
        details = rejection.details(missing)
        if details.get("kind") == NAMESPACE.plural and details.get("name") in self._new_namespaces:
            return True
        return any((k.group, k.kind) == (found.id.group, found.id.kind) for k in self._new_kinds)

    async def _prune(self, dropped: RecordedObject, live: Object) -> None:
        id_, newest, folder = dropped.located.id, self._records[0], self._plan.folder
        owner, origin = Key(newest.namespace, newest.name), self._release.key
        why = keep_policy.why_kept(live, owner, dropped.stated, folder=folder, origin=origin)
        if not why:
            self._review.add_object(id_, live, None)
            await self._add(_shown(live, id_), None)
        elif why != keep_policy.NOT_MADE:
            shown = await asyncio.to_thread(mask, _shown(live, id_), self.masker)
            self.diffs.append(ObjectDiff(ObjectId.of(shown), DiffAction.KEEP, note=why))

    async def _add(self, before: Object | None, after: Object | None) -> bool:
        if before == after:
            return False
        found = await asyncio.to_thread(unified.of, before, after, self.masker)
        if found:
            self.diffs.append(found)
        return found is not None


def _shown(obj: Object, id_: ObjectId) -> Object:
    """The object as a diff shows it, without the fields that only the server writes."""
    metadata = {
        "name": id_.name,
        "generateName": "" if id_.name else manifest.metadata_of(obj).get("generateName"),
        "namespace": id_.namespace,
        "labels": manifest.labels_of(obj),
        "annotations": {k: v for k, v in manifest.annotations_of(obj).items() if k != LAST_APPLIED},
    }
    body = {name: value for name, value in obj.items() if name != "status"}
    return body | {"metadata": {name: value for name, value in metadata.items() if value}}


def _immutable(found: Comparison, wanted: Object) -> tuple[str, ...] | None:
    """The fields that the dry run was refused for. None if it does not tell."""
    if not (found.live and isinstance(found.error, errors.ApiError)):
        return None
    named = immutability.fields_in(found.error.status)
    return immutability.narrowed(named, found.live, wanted) if named else None


def _as_live(before: Object | None, live: Object | None) -> Object | None:
    """With what only the live object can tell: who owns it, and a CRD's stored versions."""
    if not (before and live):
        return before
    status = {"status": live.get("status")} if live.get("kind") == CRD.kind else {}
    return before | {"metadata": _shown(live, ObjectId.of(before))["metadata"], **status}


def _overlaid(live: Any, wanted: Any) -> Any:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return live | {name: _overlaid(live.get(name), value) for name, value in wanted.items()}
    if isinstance(live, list) and isinstance(wanted, list) and len(live) == len(wanted):
        return [_overlaid(*pair) for pair in zip(live, wanted, strict=True)]
    return wanted
