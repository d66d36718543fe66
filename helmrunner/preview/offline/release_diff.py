"""Diffs two renders of one release: the base's and the working tree's."""

import asyncio
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.compare import unified
from helmrunner.compare.unified import ObjectDiff
from helmrunner.helm.crds import policy
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.masking.masker import Masker, Sensitive
from helmrunner.preview import findings, hooks
from helmrunner.preview.cluster_renderer import ClusterRenderer
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.preview.findings import values
from helmrunner.preview.local_source import SAME_VERSION
from helmrunner.preview.random_values import RandomValueFilter
from helmrunner.preview.render import PreviewError
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.target import Target
from helmrunner.repository import charts


@dataclass(frozen=True, repr=False)
class _Rendered:
    dry_run: DryRun
    manifests: RenderedManifests

    @property
    def objects(self) -> list[Object]:
        return self.manifests.objects + self.manifests.hooks


@dataclass
class ReleaseDiffer:
    before: ClusterRenderer
    after: ClusterRenderer
    secrets: frozenset[str] = field(repr=False)

    async def of(self, old: HelmRelease | None, new: HelmRelease) -> ReleaseDiff:
        """Diffs a release that the working tree has. An error goes into the diff."""
        was, notes = await self._base(old, "so all of it shows as added")
        diff = ReleaseDiff(new.key, warnings=notes)
        try:
            async with self.after.plan(new) as plan:
                now = _Rendered(plan.preview, await plan.preview.render())
                objects, own_hooks = now.manifests.objects, now.manifests.hooks
                random_values = RandomValueFilter(now.dry_run, now.manifests)
                lost = []
                if old and was:
                    base = functools.partial(self.before.plan, old)
                    lost = await values.lost_since_base(base, plan, now.manifests)
                    objects = await random_values.objects(was.manifests.objects)
                    own_hooks = await random_values.hooks(was.manifests.hooks)
        except PreviewError as error:
            return replace(diff, errors=(Masker.given(self.secrets).message(str(error)),))
        masker = self._masker([now, was] if was else [now])
        moved = _why_reinstalled(was.dry_run, now.dry_run) if was else ""
        crds, stale = _crds(was, now, is_upgrade=bool(was and not moved))

        def compare() -> list[ObjectDiff]:
            stored, stored_hooks = (was.manifests.objects, was.manifests.hooks) if was else ([], [])
            found = [unified.of(*pair, masker) for pair in crds]
            found += unified.between(stored, objects, masker)
            return [*filter(None, found), *hooks.between(stored_hooks, own_hooks, masker)]

        warnings = [*notes, *stale, *(self._of_version(was, now) if was else ())]
        if moved:
            effect = "the release is uninstalled, with all of its objects, and installed again"
            warnings.append(f"the {moved} changes, so {effect}")
        return replace(
            diff,
            objects=tuple(await asyncio.to_thread(compare)),
            generated=masker.fields(random_values.generated),
            warnings=masker.fields(warnings),
            reinstalled=bool(moved),
            findings=await asyncio.to_thread(findings.masked, lost, masker),
        )

    async def removed(self, old: HelmRelease) -> ReleaseDiff:
        was, notes = await self._base(old, "so its objects are not listed")
        objects = was.manifests.objects if was else []
        masker = self._masker([was] if was else [])
        found = await asyncio.to_thread(unified.between, objects, [], masker)
        return ReleaseDiff(old.key, tuple(found), warnings=notes)

    async def _base(
        self, old: HelmRelease | None, effect: str
    ) -> tuple[_Rendered | None, tuple[str, ...]]:
        if old is None:
            return None, ()
        try:
            async with self.before.plan(old) as plan:
                return _Rendered(plan.preview, await plan.preview.render()), ()
        except PreviewError as error:
            cause = Masker.given(self.secrets).message(str(error))
            return None, (f"it does not render at the base, {effect}: {cause}",)

    def _masker(self, sides: Sequence[_Rendered]) -> Masker:
        def collect() -> Sensitive:
            sensitive = Sensitive(set(self.secrets))
            for each in sides:
                release = each.dry_run.release
                sensitive.add_values(each.dry_run.values)
                sensitive.names |= {release.release_name, release.target_namespace}
            sensitive.add_objects([obj for each in sides for obj in each.objects])
            return sensitive

        return Masker(collect)

    def _of_version(self, was: _Rendered, now: _Rendered) -> Iterator[str]:
        old = charts.of(was.dry_run.release, self.before.cluster)
        new, version = charts.of(now.dry_run.release, self.after.cluster), now.dry_run.chart.version
        if not (old and new and new.by_version and was.dry_run.chart.version == version):
            return
        same_selection = (old.path, old.values_files) == (new.path, new.values_files)
        if same_selection and old.digest() != new.digest():
            yield SAME_VERSION.format(version)


def _why_reinstalled(old: DryRun, new: DryRun) -> str:
    was, now = Target.desired(old.release), Target.desired(new.release)
    in_place = new.release.spec.upgrade.chart_name_change_strategy == "InPlaceUpdate"
    changes = {
        "release namespace": was.namespace != now.namespace,
        "storage namespace": was.storage_namespace != now.storage_namespace,
        "release name": was.name != now.name,
        "chart name": old.chart.name != new.chart.name and not in_place,
    }
    return next((what for what, differs in changes.items() if differs), "")


def _crds(
    was: _Rendered | None, now: _Rendered, *, is_upgrade: bool
) -> tuple[list[tuple[Object | None, Object]], list[str]]:
    """The CRDs of `crds/` that the policy writes, and a warning of those that it leaves stale."""
    release, default = now.dry_run.release, now.dry_run.context.default_upgrade_crds
    chosen = policy.for_upgrade(release, default) if is_upgrade else policy.for_install(release)
    templated = set(map(ObjectId.of, now.manifests.objects))
    old = {ObjectId.of(crd): crd for crd in was.manifests.crds} if was else {}
    pairs = [(old.get(ObjectId.of(crd)), crd) for crd in now.manifests.crds]
    pairs = [(e, crd) for e, crd in pairs if e != crd and ObjectId.of(crd) not in templated]
    if chosen != "Skip":
        return [(e, crd) for e, crd in pairs if e is None or chosen != "Create"], []
    names = ", ".join(crd["metadata"]["name"] for _, crd in pairs)
    is_stale = names and is_upgrade and release.spec.upgrade.crds is None
    warning = f"spec.upgrade.crds is not set, so these CRDs stay as they are: {names}"
    return [], [warning] if is_stale else []
