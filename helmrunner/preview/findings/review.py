"""Collects what one Helm action does to each object, and gives the findings of all groups."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Key, Object
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests
from helmrunner.helm.errors import ActionAborted
from helmrunner.masking.masker import Masker
from helmrunner.preview import hooks
from helmrunner.preview.findings import (
    Finding,
    Severity,
    apis,
    crds,
    data,
    failures,
    generated,
    hook_runs,
    immutable,
    lookups,
    masked,
    privilege,
    workloads,
)
from helmrunner.preview.findings.lookups import UpgradeOnly
from helmrunner.preview.findings.transition import Transition, key_of
from helmrunner.preview.random_values import Generated
from helmrunner.release import annotations, digests
from helmrunner.release.objects import immutability, keep_policy, manifest, secret_data
from helmrunner.release.objects.manifest import ObjectId

Action = Literal["install", "upgrade", "rollback", "uninstall", ""]


def of_transitions(transitions: Sequence[Transition]) -> Iterator[Finding]:
    """The findings that need only the objects."""
    for group in (data, failures, crds, privilege, workloads):
        yield from group.of(transitions)


def inputs_of(dry_run: DryRun) -> object:
    """What makes the controller upgrade when it changes, even if the manifests do not."""
    chart, post_render = dry_run.chart, digests.post_render_label(dry_run.release.spec)
    return chart.name, chart.version, dry_run.values.data, post_render


def may_recreate(release: HelmRelease, before: Object, after: Object) -> bool:
    key = Key(release.target_namespace, release.release_name)
    return annotations.recreates(release) and not immutability.why_not_recreate(before, after, key)


def _name(obj: Object) -> str:
    return ObjectId.of(obj).name


@dataclass(repr=False)
class Review:
    """Only what `findings` returns is masked. The methods without `async` block."""

    release: HelmRelease
    action: Action
    """Empty if Helm does not run, so that only drift is corrected."""
    reinstall: str = ""
    """What has changed such that the release is uninstalled first."""
    previous: HelmRelease | None = None
    """The HelmRelease that the old manifest was rendered for, if that is another."""
    kube_version: str = ""
    served: Collection[str] = ()
    """Removed APIs that give no finding, as `group/version/kind`."""
    found: list[Finding] = field(default_factory=list)
    superseded: list[str] = field(default_factory=list)
    """The warnings that a finding says too."""

    def __post_init__(self) -> None:
        self._namespace = self.release.target_namespace
        self._transitions: list[Transition] = []
        self._unchecked: list[Transition] = []
        """Those that no cluster has said it serves."""
        self._running: list[tuple[Transition, Collection[str]]] = []

    @classmethod
    def of_uninstall(
        cls, release: HelmRelease, objects: Sequence[Object], own_hooks: Sequence[Object]
    ) -> "Review":
        review = cls(release, "uninstall")
        review.add_manifests(objects, [])
        review.add_hooks(own_hooks, [])
        return review

    def add(self, finding: Finding, *, instead_of: str = "") -> None:
        self.found.append(finding)
        self.superseded += [instead_of] if instead_of else []

    def add_reinstall(self) -> str:
        """Returns the warning that the finding supersedes."""
        effect = "the release is uninstalled, with all of its objects, and installed again"
        text = f"{self.reinstall} changes, so {effect}"
        self.add(Finding("Reinstalled", Severity.WARNING, f"The {text}."), instead_of=f"the {text}")
        return f"the {text}"

    def add_object(
        self,
        id_: ObjectId,
        before: Object | None,
        after: Object | None,
        *,
        refused: tuple[str, ...] | None = None,
        recorded: bool = True,
    ) -> Transition:
        """Adds an object. `before` must have the marks of the Helm release that it belongs to.

        `refused` has the immutable fields, if an API server was asked. Without `recorded` the
        object is in no stored manifest, so that a reinstall leaves it alone.
        """
        each = Transition(id_, before, after, self._namespace)
        if before and after and self.reinstall and recorded and not self._is_kept(before):
            each = replace(each, recreated="by the reinstall")
        elif before and after:
            fields = immutable.changed(before, after) if refused is None else refused
            each = replace(each, immutable=fields)
            if fields and self.action and may_recreate(self.release, before, after):
                each = replace(each, recreated=f"to change {', '.join(fields)}", orphans=True)
        self._transitions.append(each)
        return each

    def add_manifests(self, before: Sequence[Object], after: Sequence[Object]) -> None:
        """Adds the objects of two manifests, where no API server can be asked."""
        previous = self.previous or self.release
        old = {key_of(ObjectId.of(obj), previous.target_namespace): obj for obj in before}
        new = {key_of(ObjectId.of(obj), self._namespace): obj for obj in after}
        for key in new | old:
            was, now = old.get(key), new.get(key)
            id_ = ObjectId.of(now or was or {})
            if was and (not key.name or (now is None and self._is_kept(was))):
                self._transitions.append(Transition(id_, was, was, self._namespace))
                continue
            if now is None and previous.target_namespace != self._namespace:
                id_ = replace(id_, namespace=key.namespace)
            was, now = (e and manifest.marked_for(e, self.release) for e in (was, now))
            self._unchecked.append(self.add_object(id_, was, now))

    def add_crds(
        self, before: Sequence[Object], after: RenderedManifests, policy: CRDPolicy
    ) -> None:
        """Adds those of `crds/`, where no API server can be asked."""
        templated, old = set(map(ObjectId.of, after.objects)), {_name(e): e for e in before}
        for crd in (crd for crd in after.crds if ObjectId.of(crd) not in templated):
            was = old.get(_name(crd))
            if policy == "CreateReplace" or (policy == "Create" and was is None):
                self._unchecked.append(self.add_object(ObjectId.of(crd), was, crd, recorded=False))
            elif (self.action == "upgrade" or self.reinstall) and crds.differs(was, crd):
                self.add(crds.skipped(crd, policy))

    def add_hooks(self, before: Sequence[Object], after: Sequence[Object]) -> None:
        for was, now in hooks.pairs(before, after) if self.action else ():
            id_, events = ObjectId.of(now or was or {}), []
            each = Transition(id_, was, now, self._namespace, hook=True)
            if was and (self.reinstall or self.action == "uninstall"):
                events += hook_runs.events_of(was, self.previous or self.release, "uninstall")
            if now and (own := hook_runs.events_of(now, self.release, self.action)):
                events += own
                if was and hook_runs.is_replaced(now) and id_.kind != CRD.kind:
                    each = replace(each, recreated="as a hook")
                self._unchecked.append(each)
            elif now and not hook_runs.may_run_later(now):
                each = replace(each, after=was)
            self._transitions.append(each)
            self._running += [(each, events)] if events else []

    async def add_upgrade_only(
        self,
        dry_run: DryRun,
        rendered: RenderedManifests,
        at_base: Callable[[list[Object]], Awaitable[UpgradeOnly]] | None = None,
    ) -> None:
        """Adds what `.Release.IsUpgrade` changes, where both sides were rendered as installs.

        `at_base` gives the same for the old side, from the Secrets that exist.
        """
        if self.action != "upgrade":
            return
        existing = await asyncio.to_thread(self._existing, [], deleted=False)
        try:
            now = await lookups.only_in_upgrade(dry_run, rendered, existing)
        except ActionAborted as error:
            certain = not await asyncio.to_thread(lookups.looks_up, dry_run.chart)
            self.found += failures.of_upgrade_render(str(error), certain=certain)
            return
        was = await at_base(existing) if at_base and (now.objects or now.hooks) else UpgradeOnly()
        await asyncio.to_thread(self._revise, was, now)

    def _revise(self, was: UpgradeOnly, now: UpgradeOnly) -> None:
        """Compares those objects again, each with what the old side has of it."""
        bodies = (*now.objects, *now.hooks, *now.absent)
        keys = {key_of(ObjectId.of(obj), self._namespace) for obj in bodies}
        old = [each for each in self._transitions if each.key in keys]
        self._transitions = [each for each in self._transitions if each.key not in keys]
        self._unchecked = [each for each in self._unchecked if each.key not in keys]
        self._running = [pair for pair in self._running if pair[0].key not in keys]
        objects, own_hooks = (
            [e.before for e in old if e.before and e.hook is h] for h in (False, True)
        )
        self.add_manifests([*objects, *was.objects], now.objects)
        self.add_hooks([*own_hooks, *was.hooks], now.hooks)

    async def add_generated(
        self, places: Generated, dry_run: DryRun, rendered: RenderedManifests, *, looked_up: bool
    ) -> None:
        """Adds what the chart generates. `looked_up` says that `lookup` saw the live objects."""
        if not (self.action == "upgrade" or self.reinstall):
            return
        certain, places = True, list(places)
        try:
            if self.reinstall and looked_up and self._existing(places, deleted=True):
                # The uninstall deletes what `lookup` has found.
                alone = await lookups.generated_by(replace(dry_run, cluster=None))
                places += [(id_, at) for id_, at in alone if self._is_recreated(id_)]
            elif not looked_up and await asyncio.to_thread(self._has_generated, places):
                existing = self._existing(places, deleted=False)
                still = await lookups.generated_in_upgrade(dry_run, rendered, existing)
                places = places if still is None else still
        except ActionAborted as error:
            certain = looked_up
            if not (looked_up or any(each.kind == failures.TEMPLATE_FAILS for each in self.found)):
                self.found += failures.of_upgrade_render(str(error))
        self.found += await asyncio.to_thread(self._of_generated, places, certain=certain)

    def findings(self, masker: Masker) -> tuple[Finding, ...]:
        found = list(of_transitions(self._transitions))
        if self.action in ("install", "upgrade"):  # A rollback maps removed APIs first.
            found += apis.removed(self._unchecked, self.kube_version, self.served)
        found += hook_runs.of(self._running)
        # One cause is enough for an object that restarts, or that the server refuses.
        restarts = {each.object for each in found if each.kind == workloads.RESTART}
        dropping = {each.object for each in found if each.kind == crds.DROPPED}
        said = {workloads.RESTART: restarts, failures.REFUSED: dropping}
        others = [each for each in self.found if each.object not in said.get(each.kind, ())]
        return masked([*others, *found], masker)

    def _has_generated(self, places: Generated) -> bool:
        return bool(self._of_generated(places, certain=True))

    def _of_generated(self, places: Generated, *, certain: bool) -> list[Finding]:
        pointers = defaultdict[ObjectId, list[str]](list)
        for id_, at in places:
            pointers[key_of(id_, self._namespace)] += at
        applied = [each for each in self._transitions if not each.hook or each.recreated]
        own = (each for each in applied if each.key in pointers)
        gone = (each.before for each in applied if each.before and each.after is None)
        deleted = {k for obj in gone if secret_data.is_secret(obj) for k in secret_data.keys(obj)}
        found = (generated.of(each, pointers[each.key], deleted, certain=certain) for each in own)
        return [finding for each in found for finding in each]

    def _existing(self, places: Generated, *, deleted: bool) -> list[Object]:
        """The Secrets, and the ConfigMaps with generated data, that a reinstall deletes or not."""
        keys = {key_of(id_, self._namespace) for id_, _ in places}
        return [
            each.before
            for each in self._transitions
            if each.before and deleted == bool(each.recreated and self.reinstall)
            if secret_data.is_secret(each.before)
            or (each.is_a("", "ConfigMap") and each.key in keys)
        ]

    def _is_recreated(self, id_: ObjectId) -> bool:
        key = key_of(id_, self._namespace)
        return any(each.recreated and each.key == key for each in self._transitions)

    def _is_kept(self, obj: Object) -> bool:
        release, folder = self.previous or self.release, None
        if annotations.folder(release) is not None:
            folder = keep_policy.Folder.of(release, replacing=bool(self.reinstall))
        return bool(keep_policy.why_kept(obj, None, folder=folder))
