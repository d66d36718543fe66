"""Diffs two renders of one release: the base's and the working tree's."""

import asyncio
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.compare import unified
from helmrunner.compare.unified import ObjectDiff
from helmrunner.helm.crds import policy
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.masking.masker import Masker, Sensitive
from helmrunner.preview import hooks
from helmrunner.preview.cluster_renderer import ClusterRenderer
from helmrunner.preview.diff import ReleaseDiff, unrendered
from helmrunner.preview.findings import Finding, apis, failures, lookups, values
from helmrunner.preview.findings import crds as crd_findings
from helmrunner.preview.findings.lookups import UpgradeOnly
from helmrunner.preview.findings.review import Action, Review, inputs_of
from helmrunner.preview.local_source import SAME_VERSION
from helmrunner.preview.random_values import RandomValueFilter
from helmrunner.preview.render import PreviewError, RenderPlan
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.target import Target
from helmrunner.repository import charts

_NO_BASE = "The release does not render at the base"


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
        lost: list[Finding] = []
        try:
            async with self.after.plan(new) as plan:
                try:
                    now = _Rendered(plan.preview, await _with_hooks(plan).render())
                except ActionAborted as error:
                    if old and was and failures.may_be_for_a_value(str(error)):
                        base = functools.partial(self.before.plan, old)
                        lost = await values.lost_since_base(base, plan, values.NOT_RENDERED)
                    raise
                objects, own_hooks = now.manifests.objects, now.manifests.hooks
                random_values = RandomValueFilter(_with_hooks(plan), now.manifests)
                if was:
                    objects = await random_values.objects(was.manifests.objects)
                    own_hooks = await random_values.hooks(was.manifests.hooks)
                review = await asyncio.to_thread(_review, was, now, objects, own_hooks)
                if old and was and review.action:
                    await self._review_values(review, old, plan, now.manifests, random_values)
        except PreviewError as error:
            cause = Masker.given(self.secrets).message(str(error))
            return replace(unrendered(new.key, cause, lost), warnings=notes)
        masker = self._masker([now, was] if was else [now])
        crds, stale = _crds(was, now, is_upgrade=bool(was and not review.reinstall))
        if any(each.kind == crd_findings.SKIPPED for each in review.found):
            review.superseded += stale

        def compare() -> list[ObjectDiff]:
            stored, stored_hooks = (was.manifests.objects, was.manifests.hooks) if was else ([], [])
            found = [unified.of(*pair, masker) for pair in crds]
            namespace = "" if review.reinstall else new.target_namespace
            found += unified.between(stored, objects, masker, namespace=namespace)
            return [*filter(None, found), *hooks.between(stored_hooks, own_hooks, masker)]

        warnings = [*notes, *stale, *(self._of_version(was, now) if was else ())]
        warnings += [review.add_reinstall()] if review.reinstall else []
        diff = ReleaseDiff(
            new.key,
            objects=tuple(await asyncio.to_thread(compare)),
            generated=masker.fields(random_values.generated),
            warnings=masker.fields(warnings),
            reinstalled=bool(review.reinstall),
        )
        if old and not was:
            return replace(diff, findings=(failures.not_compared(_NO_BASE),))
        return await asyncio.to_thread(diff.with_findings, review, masker)

    async def _review_values(
        self,
        review: Review,
        old: HelmRelease,
        plan: RenderPlan,
        rendered: RenderedManifests,
        random_values: RandomValueFilter,
    ) -> None:
        """Adds the findings that take further renders. Call it inside the plan's block."""
        base = functools.partial(self.before.plan, old)
        review.found += await values.lost_since_base(base, plan, rendered)
        dry_run, at_base = _with_hooks(plan), functools.partial(self._upgrade_only, old)
        await review.add_upgrade_only(dry_run, rendered, at_base)
        await review.add_generated(random_values.places, dry_run, rendered, looked_up=False)

    async def _upgrade_only(self, old: HelmRelease, existing: list[Object]) -> UpgradeOnly:
        try:
            async with self.before.plan(old) as plan:
                dry_run = _with_hooks(plan)
                return await lookups.only_in_upgrade(dry_run, await dry_run.render(), existing)
        except PreviewError:
            return UpgradeOnly()  # All that only an upgrade renders then counts as new.

    async def removed(self, old: HelmRelease) -> ReleaseDiff:
        was, notes = await self._base(old, "so its objects are not listed")
        objects = was.manifests.objects if was else []
        masker = self._masker([was] if was else [])
        found = await asyncio.to_thread(unified.between, objects, [], masker)
        diff = ReleaseDiff(old.key, tuple(found), warnings=notes)
        if was is None:
            return replace(diff, findings=(failures.not_compared(_NO_BASE),))
        review = await asyncio.to_thread(Review.of_uninstall, old, objects, was.manifests.hooks)
        return await asyncio.to_thread(diff.with_findings, review, masker)

    async def _base(
        self, old: HelmRelease | None, effect: str
    ) -> tuple[_Rendered | None, tuple[str, ...]]:
        if old is None:
            return None, ()
        try:
            async with self.before.plan(old) as plan:
                return _Rendered(plan.preview, await _with_hooks(plan).render()), ()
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


def _with_hooks(plan: RenderPlan) -> DryRun:
    """`helm template` would print no hook with `install.disableHooks`, though upgrades run them."""
    release = plan.preview.release
    install = release.spec.install.model_copy(update={"disable_hooks": False})
    spec = release.spec.replace(install=install)
    return replace(plan.preview, release=release.replace(spec=spec))


def _review(
    was: _Rendered | None, now: _Rendered, objects: list[Object], own_hooks: list[Object]
) -> Review:
    """`objects` and `own_hooks` are those of `now`, with the base's generated values."""
    old = was.manifests if was else RenderedManifests([], [], (), "Skip")
    moved = _why_reinstalled(was.dry_run, now.dry_run) if was else ""
    action: Action = "install"
    if was and not moved:
        same = (old.objects, old.hooks, old.crds) == (objects, own_hooks, now.manifests.crds)
        action = "" if same and inputs_of(was.dry_run) == inputs_of(now.dry_run) else "upgrade"
    dry_run, previous = now.dry_run, was.dry_run.release if was else None
    served = dry_run.api_versions | apis.chosen_by_capabilities(dry_run.chart, now.objects)
    review = Review(dry_run.release, action, moved, previous, dry_run.kube_version, served)
    if action:
        review.add_crds(old.crds, now.manifests, _policy(now, is_upgrade=action == "upgrade"))
        review.add_manifests(old.objects, objects)
        review.add_hooks(old.hooks, own_hooks)
    return review


def _policy(now: _Rendered, *, is_upgrade: bool) -> CRDPolicy:
    release, default = now.dry_run.release, now.dry_run.context.default_upgrade_crds
    return policy.for_upgrade(release, default) if is_upgrade else policy.for_install(release)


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
    release, chosen = now.dry_run.release, _policy(now, is_upgrade=is_upgrade)
    templated = set(map(ObjectId.of, now.manifests.objects))
    old = {ObjectId.of(crd): crd for crd in was.manifests.crds} if was else {}
    pairs = [(old.get(ObjectId.of(crd)), crd) for crd in now.manifests.crds]
    pairs = [(e, crd) for e, crd in pairs if e != crd and ObjectId.of(crd) not in templated]
    if chosen != "Skip":
        return [(e, crd) for e, crd in pairs if e is None or chosen != "Create"], []
    names = ", ".join(crd["metadata"]["name"] for _, crd in pairs)
    is_stale = names and is_upgrade and release.spec.upgrade.crds is None
    return [], [crd_findings.STALE.format(names)] if is_stale else []
