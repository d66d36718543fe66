"""What `check --base` has to install, upgrade and remove for a change. It does no I/O."""

from collections.abc import Iterable, Sequence

from helmrunner.api.resources import HELM_RELEASE, NAMESPACE, Key, ObjectRef
from helmrunner.release import dependencies
from helmrunner.release.objects import merge
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.change import Change
from helmrunner.sandbox.check.plan import Plan, release_ref


class Scope:
    def __init__(self, change: Change, schema_urls: Sequence[str] = ()) -> None:
        self.before = before = Plan(change.before, schema_urls)
        self.after = after = Plan(change.after, schema_urls)
        deleted = [id_ for id_, why_kept in change.removed.items() if not why_kept]
        gone = {Key(id_.namespace, id_.name) for id_ in deleted if id_.kind == HELM_RELEASE.kind}
        self.removed = gone & before.releases.keys() - after.releases.keys()
        self.pruned = [id_ for id_ in deleted if id_ in before.plain]
        self.pruned_namespaces = {
            id_.name for id_ in self.pruned if (id_.group, id_.kind) == ("", NAMESPACE.kind)
        }
        self.changed_objects = {
            id_
            for id_, new in after.plain.items()
            if id_ not in before.plain or before.plain[id_].body != new.body
        }
        unreadable = change.after.failed - change.before.failed
        parents = [ref.key for ref in unreadable if ref.kind == HELM_RELEASE.kind]
        self.changed = {*change.changed, *self._affected(), *parents} & after.releases.keys()
        self.changed |= self._parents(after, self.changed_objects)
        self.changed |= self._parents(before, self.pruned) & after.releases.keys()
        self.changed_kustomizations = [
            ref
            for ref in after.kustomizations
            if (old := change.before.kustomizations.get(ref.key)) is None
            or old.dependencies != change.after.kustomizations[ref.key].dependencies
        ]

    def __bool__(self) -> bool:
        objects = self.pruned or self.changed_objects
        return bool(self.changed or self.removed or objects or self.changed_kustomizations)

    def releases_after(self) -> set[Key]:
        # A Kustomization's dependencies usually bring the CRDs of its custom resources.
        custom = [id_ for id_ in self.changed_objects if not merge.is_built_in(id_.group)]
        owners = filter(None, (self.after.plain[id_].owner for id_ in custom))
        return self.after.with_needs([*map(release_ref, self.changed), *owners])

    def releases_before(self) -> set[Key]:
        # A release that only stays behind may have claims in a namespace that goes.
        housed = [key for key in self.before.releases if self.lost_namespace(self.before, key)]
        keys = {*self.releases_after(), *self.removed, *housed}
        keys |= self._parents(self.before, [*self.pruned, *self.changed_objects])
        inside = [id_ for id_ in self.before.plain if id_.namespace in self.pruned_namespaces]
        return self.before.with_needs(map(release_ref, keys | self._parents(self.before, inside)))

    def lost_namespace(self, plan: Plan, key: Key) -> str:
        """A namespace that the release lives in, and that the change prunes."""
        release = plan.releases[key]
        used = key.namespace, release.target_namespace, release.storage_namespace
        return next((name for name in used if name in self.pruned_namespaces), "")

    def _affected(self) -> list[Key]:
        """The releases that lose a dependency or a namespace, though they may be unchanged."""
        return [
            key
            for key, release in self.after.releases.items()
            if self.removed.intersection(dependencies.keys_of(release))
            or self.lost_namespace(self.after, key)
        ]

    @staticmethod
    def _parents(plan: Plan, ids: Iterable[ObjectId]) -> set[Key]:
        owners: list[ObjectRef | None] = [plan.plain[i].owner for i in ids if i in plan.plain]
        return {owner.key for owner in owners if owner and owner.kind == HELM_RELEASE.kind}
