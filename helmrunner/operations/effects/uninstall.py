"""What an uninstall deletes and what it leaves, by the decisions that the action itself takes."""

import asyncio
import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, NAMESPACE, PERSISTENT_VOLUME_CLAIM, Key, Object
from helmrunner.helm import objects
from helmrunner.helm.actions import removed_apis
from helmrunner.helm.actions.uninstall import why_hooks_are_skipped
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.helm.objects.pruning import why_projects_deny
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.storage import Storage, revisions
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.operations.effects import Effect
from helmrunner.operations.read import listing
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView, parse_record
from helmrunner.operations.write.delete import why_left_running
from helmrunner.preview.findings import data, hook_runs
from helmrunner.preview.findings.transition import at
from helmrunner.release import annotations, history, inventory
from helmrunner.release.chart import from_folder
from helmrunner.release.objects import keep_policy, manifest
from helmrunner.release.objects.keep_policy import Folder, Stated
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.target import Target

_READS_AT_ONCE = 8
_ORDER = ("uninstall", "unknown", "wait", "run", "skip", "delete", "keep")
_SEVERITIES = ("critical", "warning", "info")
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob")
_CLAIM = ObjectId("", "v1", PERSISTENT_VOLUME_CLAIM.kind, "", "")
_DELETED = Effect("delete", "these objects are deleted")
_UNPROVEN = "these cannot be read or are not labelled as this release's, so they may go or stay"
_CLEANED_UP = (
    "an operator or a finalizer may hold these up, and remove more with them, "
    "also outside the cluster"
)
_NOT_LISTED = Effect(
    "unknown",
    "not listed: what these objects own, such as Pods, and what a hook or an operator removes",
)


async def of(view: ReleaseView, cluster: Cluster) -> list[Effect]:
    """The view must have a record. Raises KubeError, StorageError and YAMLError."""
    notes: list[str] = []
    found = _Uninstall(view, cluster, await view.project_rules(notes))
    found.effects += [Effect("unknown", each, severity="warning") for each in notes]
    await found.add_manifest()
    await found.add_inventory()
    await found.add_claims()
    await found.add_hooks()
    return await asyncio.to_thread(found.result)


def is_folder(release: HelmRelease) -> bool:
    known = history.latest(release.status.history)
    return from_folder.is_one(known) if known else annotations.folder(release) is not None


@dataclass(repr=False)
class _Uninstall:
    view: ReleaseView
    cluster: Cluster
    rules: ProjectRules | None
    effects: list[Effect] = field(default_factory=list)
    fates: dict[ObjectId, Effect] = field(default_factory=dict)
    """By unversioned id, as `live` is."""
    live: dict[ObjectId, Object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._release = release = self.view.release
        self._last = self.view.records[0]
        self._orphans = release.spec.uninstall.deletion_propagation == "orphan"
        self._folder = Folder.of(release) if is_folder(release) else None

    async def add_manifest(self) -> None:
        last, kube = self._last, self.cluster.kube
        target = Target.current(self._release) or Target.desired(self._release)
        records = await revisions.since_good(
            Storage(kube, target.storage_namespace, target.name), last
        )
        records = [each for each in records if each.namespace == last.namespace]
        recorded = await revisions.objects_of(self.cluster, records, "uninstall")
        if not all(each.located.resource for each in recorded.values()):
            records = [(await removed_apis.mapped(kube, each))[0] for each in records]
            recorded = await revisions.objects_of(self.cluster, records, "uninstall")
        for id_, live in await self._read(each.located for each in recorded.values()):
            self.fates[id_] = await self._fate(id_, live, recorded[id_].stated)

    async def add_inventory(self) -> None:
        """Adds what no manifest has: the CRDs of `crds/`, and what a folder has yet to prune."""
        listed = inventory.objects_in(self._release.status.inventory)
        stubs = [_stub(id_) for id_ in listed if id_.unversioned not in self.fates]
        for id_, live in await self._read(await self._locate(stubs)):
            is_own = manifest.origin_of(manifest.labels_of(live)) == self._release.key
            if self._folder and is_own:
                self.fates[id_] = await self._fate(id_, live, None)
            elif _is_crd(id_):
                self.fates[id_] = Effect("keep", "Helm never deletes the CRDs of `crds/`")
            else:
                self.fates[id_] = Effect("keep", "the release's manifest no longer has these")
        spec = self._release.spec
        if spec.install.create_namespace and spec.target_namespace:
            id_ = ObjectId("", "", NAMESPACE.kind, "", self._last.namespace)
            kept = Effect("keep", "Helm never deletes the namespace of `createNamespace`")
            self.fates.setdefault(id_, kept)

    async def add_claims(self) -> None:
        for id_, live in list(self.live.items()):
            if (id_.group, id_.kind) != ("apps", "StatefulSet") or not self._goes(id_):
                continue
            fate = Effect("keep", f"{id_} leaves its claims behind, with their data")
            if data.deletes_claims(live) and not self._orphans:
                message = f"the retention policy of {id_} deletes its claims"
                fate = Effect(
                    "delete", f"{message}, which can delete their volumes", (), "critical"
                )
            for name in await self._claims_of(id_, live):
                claim = replace(_CLAIM, namespace=id_.namespace, name=name).unversioned
                # Kubernetes deletes such a claim even if the manifest has it, and keeps it.
                if fate.action == "delete" or claim not in self.fates:
                    self.fates[claim] = fate

    async def add_hooks(self) -> None:
        """Earlier revisions count too, since a hook's name may differ in each."""
        parsed = await asyncio.to_thread(lambda: [parse_record(e)[1] for e in self.view.records])
        located = await self._locate([hook for hooks in parsed for hook in hooks])
        others = {e.id.unversioned: e for e in located if e.id.unversioned not in self.fates}
        stays = Effect("keep", "Helm does not delete what hooks have made")
        for id_, _ in await self._read(others.values()):
            self.fates[id_] = stays
        due = [e for e in located[: len(parsed[0])] if hook_runs.delete_events(e.body)]
        if not due:
            return
        why = "`disableHooks` is set" if self._release.spec.uninstall.disable_hooks else ""
        if why := why or await why_hooks_are_skipped(self.cluster.kube, self.rules, self._last):
            names = tuple(str(_named(each)) for each in due)
            self.effects.append(Effect("skip", f"the delete hooks do not run: {why}", names))
            return
        for each in sorted(due, key=lambda e: "pre-delete" not in hook_runs.delete_events(e.body)):
            id_, events = _named(each), " and ".join(hook_runs.delete_events(each.body))
            self.effects.append(Effect("run", f"the {events} hooks run", (str(id_),)))
            if hook_runs.goes_after_success(each.body) and not _is_crd(id_):
                self.fates[id_] = Effect("delete", "these hooks are deleted once they succeed")
            elif id_ in others or not each.id.name:
                self.fates[id_] = stays

    def result(self) -> list[Effect]:
        """Blocks."""
        last, spec = self._last, self._release.spec.uninstall
        fates = {id_: self._final(id_, fate) for id_, fate in self.fates.items()}
        records = "its history is kept" if spec.keep_history else "its history is deleted"
        message = f"the Helm release {last.namespace}/{last.name} is uninstalled, and {records}"
        found = [Effect("uninstall", message), *self.effects]
        found += [replace(fates[id_], objects=(str(id_),)) for id_ in sorted(fates, key=str)]
        owners = sorted(str(e) for e in fates if e.kind in _WORKLOADS and fates[e] == _DELETED)
        if self._orphans:
            whose = ", ".join(owners) or "the deleted objects"
            message = f"`deletionPropagation` is orphan, so what {whose} own stays, Pods included"
            found.append(Effect("keep", message, severity="warning"))
        if self._folder:
            found.append(Effect("keep", "an object that has moved to another folder stays too"))
        going = (e for e, fate in fates.items() if fate.action == "delete" and e in self.live)
        if managed := sorted(str(e) for e in going if _has_own_cleanup(e, self.live[e])):
            found.append(Effect("unknown", _CLEANED_UP, tuple(managed), "warning"))
        return [*_masked(_merged(found), self.view.masker), _NOT_LISTED]

    async def _fate(self, id_: ObjectId, live: Object, stated: Stated | None) -> Effect:
        owner, origin = Key(self._last.namespace, self._last.name), self._release.key
        why = keep_policy.why_kept(live, owner, stated, folder=self._folder, origin=origin)
        if why := why or await why_projects_deny(self.rules, live, origin):
            return Effect("keep", why)
        if not from_folder.is_child(id_):
            loss = data.loss_of(id_)
            message = f"each {id_.kind} here is deleted, {loss}"
            return Effect("delete", message, severity="critical") if loss else _DELETED
        if self._folder and (why := keep_policy.why_child_blocks(live)):
            message = f"the deletion waits for each HelmRelease here: {why}"
            return Effect("wait", message, severity="warning")
        with contextlib.suppress(LookupFailed):
            if left := why_left_running(listing.parsed(live), cascade=True):
                message = f"these are deleted, but their Helm releases are left running: {left}"
                return Effect("delete", message, severity="warning")
        message = "these are deleted, which can uninstall objects that are not listed here"
        return Effect("delete", message, severity="critical")

    def _final(self, id_: ObjectId, fate: Effect) -> Effect:
        """Kubernetes deletes a kept object with its namespace, its CRD or its owners."""
        if fate.action != "keep":
            return fate
        causes = [ObjectId("", "", NAMESPACE.kind, "", id_.namespace)]
        causes += [e for e, live in self.live.items() if _is_crd(e) and _defines(live, id_)]
        owners = set() if self._orphans else _owner_uids(self.live.get(id_, {}))
        going = {at(live, "metadata", "uid"): e for e, live in self.live.items() if self._goes(e)}
        if owners and owners <= going.keys():
            causes += sorted((going[uid] for uid in owners), key=str)
        if cause := next(filter(self._goes, causes), None):
            message = f"Helm would keep these, but they go with {cause}"
            return Effect("delete", message, severity="critical")
        return fate

    def _goes(self, id_: ObjectId) -> bool:
        return id_ in self.fates and self.fates[id_].action == "delete"

    async def _claims_of(self, id_: ObjectId, live: Object) -> list[str]:
        """A claim outlives a scale-down, so the number of replicas does not tell which exist."""
        prefixes = [f"{name}-{id_.name}-" for name in sorted(data.claim_names(live))]
        if not prefixes:
            return []
        try:
            kube = self.cluster.kube
            found = await kube.list(PERSISTENT_VOLUME_CLAIM, id_.namespace, metadata_only=True)
        except errors.Forbidden:
            return [f"{prefix}*" for prefix in prefixes]
        pattern = re.compile(f"({'|'.join(map(re.escape, prefixes))})[0-9]+")
        return [name for each in found if pattern.fullmatch(name := each["metadata"]["name"])]

    async def _locate(self, bodies: list[Object]) -> list[Located]:
        return await objects.locate(self.cluster, bodies, self._last.namespace)

    async def _read(self, located: Iterable[Located]) -> list[tuple[ObjectId, Object]]:
        """The objects that exist. One that the reader may not know of gets an unknown fate."""
        served = [each for each in located if each.resource and each.id.name]
        ownership, limit = self.view.ownership, asyncio.Semaphore(_READS_AT_ONCE)

        async def read(each: Located) -> Object | None:
            assert each.resource is not None
            async with limit:
                try:
                    if not (ownership and await ownership.unproven([each.id])):
                        kube = self.cluster.kube
                        return await kube.find(each.resource, each.id.namespace, each.id.name)
                except errors.Forbidden:
                    pass
            if not (manifest.is_hook(each.body) and hook_runs.goes_after_success(each.body)):
                self.fates[each.id.unversioned] = _unproven(each)
            return None

        answers = zip(served, await asyncio.gather(*map(read, served)), strict=True)
        found = [(each.id.unversioned, live) for each, live in answers if live]
        self.live.update(found)
        return found


def _unproven(located: Located) -> Effect:
    """What the record alone says of an object."""
    if manifest.is_hook(located.body):
        return Effect("keep", "Helm does not delete these hooks, if they still exist")
    if manifest.is_kept(located.body):
        return Effect("keep", keep_policy.BY_POLICY)
    return Effect("unknown", _UNPROVEN, severity="warning")


def _has_own_cleanup(id_: ObjectId, live: Object) -> bool:
    """A custom resource, or one with a finalizer other than Kubernetes' guard of a volume."""
    finalizers = manifest.metadata_of(live).get("finalizers") or ()
    is_custom = "." in id_.group and not id_.group.endswith(".k8s.io")
    has_finalizer = any(not each.startswith("kubernetes.io/") for each in finalizers)
    return (is_custom or has_finalizer) and not from_folder.is_child(id_)


def _merged(effects: Iterable[Effect]) -> list[Effect]:
    """Joins the effects that differ only in their objects, and sorts them."""
    groups: dict[Effect, list[str]] = {}
    for each in effects:
        groups.setdefault(replace(each, objects=()), []).extend(each.objects)
    found = (replace(each, objects=tuple(names)) for each, names in groups.items())
    return sorted(found, key=lambda e: (_ORDER.index(e.action), _SEVERITIES.index(e.severity)))


def _masked(effects: Iterable[Effect], masker: Masker) -> list[Effect]:
    return [
        replace(each, message=masker.field(each.message), objects=masker.fields(each.objects))
        for each in effects
    ]


def _stub(id_: ObjectId) -> Object:
    metadata = {"namespace": id_.namespace, "name": id_.name}
    return {"apiVersion": id_.api_version, "kind": id_.kind, "metadata": metadata}


def _named(hook: Located) -> ObjectId:
    name = hook.id.name or f"{manifest.metadata_of(hook.body).get('generateName', '')}*"
    return replace(hook.id.unversioned, name=name)


def _is_crd(id_: ObjectId) -> bool:
    return (id_.group, id_.kind) == (CRD.group, CRD.kind)


def _defines(crd: Object, id_: ObjectId) -> bool:
    return (at(crd, "spec", "group"), at(crd, "spec", "names", "kind")) == (id_.group, id_.kind)


def _owner_uids(live: Object) -> set[str]:
    return {each["uid"] for each in manifest.metadata_of(live).get("ownerReferences") or ()}
