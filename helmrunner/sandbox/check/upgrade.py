"""Installs the base of a change, and then upgrades to the working tree."""

import asyncio
from collections.abc import Collection

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_CHART, HELM_RELEASE, NAMESPACE, Key
from helmrunner.api.sources import HelmChart
from helmrunner.kube import errors
from helmrunner.operations.follow import ReleaseOutcome, Step, Update
from helmrunner.release import annotations, history
from helmrunner.release.chart.source import reference_of
from helmrunner.release.objects import merge
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository import pruning
from helmrunner.repository.cluster import Applied, id_of
from helmrunner.sandbox.check import claims, crd_users, updates
from helmrunner.sandbox.check.install import Installer
from helmrunner.sandbox.check.plain import PlainObjects
from helmrunner.sandbox.check.plan import release_ref
from helmrunner.sandbox.check.releases import Attempt, Releases
from helmrunner.sandbox.check.scope import Scope
from helmrunner.sandbox.check.session import Session
from helmrunner.sandbox.check.sources import TREE_KINDS
from helmrunner.sandbox.check.updates import Report

_BASE, _CHANGE = Key("", "base"), Key("", "change")
_SUFFIX = "-base"


async def run(session: Session, scope: Scope, report: Report, timeout: float | None) -> None:
    """`timeout` is for the base, and then again for the change."""
    base, accepted = await _install_base(session, scope, report, timeout)
    releases = _Upgrades(session, scope, report, timeout)
    await asyncio.gather(*map(releases.discard, base.failed))
    held = await claims.lasting(session.objects)
    definitions = await crd_users.definitions(session.kube)
    report(Step(_CHANGE, "Applying", "the working tree"))
    # A release waits for its turn, or its new values could meet its old chart.
    await asyncio.gather(*(releases.suspend(key) for key in scope.changed & base.ready))
    await asyncio.gather(*(releases.remove(key, base.ready) for key in sorted(scope.removed)))
    await asyncio.gather(*(_prune(session, i, scope.before.plain[i], report) for i in scope.pruned))

    def excuse(id_: ObjectId) -> str:
        key = Key(id_.namespace, id_.name)
        if id_ in scope.after.plain:
            known = id_ not in scope.changed_objects and id_ not in accepted
        else:
            known = id_.kind == HELM_RELEASE.kind and key in base.failed - scope.changed
        return "it is unchanged, and fails in the base too" if known else ""

    def may_wait(id_: ObjectId) -> bool:
        # Flux applies nothing of a Kustomization that has a refused object, so not its releases.
        owners = {scope.after.cluster.owner_of(scope.after.releases[key]) for key in scope.changed}
        own = scope.after.plain[id_].owner
        return not merge.is_built_in(id_.group) and any(e is None or e != own for e in owners)

    plain = PlainObjects(
        session.objects, scope.after, report, scope.changed_objects, accepted, excuse, may_wait
    )
    unchanged = base.ready & scope.after.releases.keys() - scope.changed
    keys = scope.releases_after()
    installer = Installer(releases, plain, keys, installed=unchanged, excuse=excuse)
    await installer.run()
    altered = await crd_users.altered(session.objects, definitions)
    await plain.apply_again(altered)
    if altered:
        every = scope.after.releases.values()
        others = [
            e for e in every if e.key not in installer.failed and not scope.after.is_followed(e)
        ]
        report(Step(_CHANGE, "Trying", f"{len(others)} release(s) against the changed CRDs"))
        await crd_users.check(session.objects, scope.after, others, altered, report)
    await claims.report_deleted(session.objects, held, scope.pruned_namespaces, report)


async def _install_base(
    session: Session, scope: Scope, report: Report, timeout: float | None
) -> tuple[Installer, set[ObjectId]]:
    """Returns the finished installer, and the plain objects that were accepted."""

    def as_step(update: Update) -> None:
        if isinstance(update, ReleaseOutcome):
            report(Step(update.key, "BaseReady", update.message))
        elif update.reason not in ("Adapted", "Incomplete"):  # They come again.
            report(update)

    def excuse(id_: ObjectId) -> str:
        if id_.kind == HELM_RELEASE.kind and id_ not in removed:
            return "the base does not install, so the new state is tried as a fresh install"
        return "the base does not install, so its update or removal is not tried"

    keys, removed = scope.releases_before(), {id_of(release_ref(key)) for key in scope.removed}
    report(Step(_BASE, "Installing", f"{len(keys)} release(s) and the plain objects"))
    releases = Releases(session, scope.before, as_step, timeout, _SUFFIX)
    plain = PlainObjects(session.objects, scope.before, as_step, scope.changed_objects, (), excuse)
    installer = Installer(releases, plain, keys, excuse=excuse)
    await installer.run()
    return installer, plain.accepted


async def _prune(session: Session, id_: ObjectId, applied: Applied, report: Report) -> None:
    # A parent prunes for itself. A Namespace stays, as a chart's APIService can block it.
    if id_.kind == NAMESPACE.kind or (applied.owner and applied.owner.kind == HELM_RELEASE.kind):
        return
    try:
        await session.objects.delete(applied.body)
    except errors.ApiError as error:
        report(updates.failure(id_, f"it cannot be pruned: {error}"))


class _Upgrades(Releases):
    """The working tree's releases, some of which the base has installed."""

    def __init__(self, session: Session, scope: Scope, report: Report, timeout: float | None):
        super().__init__(session, scope.after, report, timeout)
        self._scope = scope
        self._suspended: set[Key] = set()

    async def suspend(self, key: Key) -> None:
        await self.patch(key, {"spec": {"suspend": True}})
        self._suspended.add(key)

    async def remove(self, key: Key, installed: Collection[Key]) -> None:
        if why := pruning.why_installed(self._scope.before.releases[key]):
            await self.patch(key, {"metadata": {"annotations": {annotations.CASCADE: "false"}}})
            self.report(Step(key, "NotUninstalled", why, warning=True))
        if key in installed:
            self.report(await self.uninstall(key))

    async def install(self, key: Key) -> Attempt:
        if name := self._scope.lost_namespace(self.plan, key):
            return Attempt(
                ReleaseOutcome(key, "failed", f"the change prunes its Namespace '{name}'")
            )
        old = await self.find(key) if key in self._suspended else None
        old_chart = await self._chart_of(old)
        if old and old.spec.chart and old_chart:
            # A new HelmChart starts at the same generation, which may be part of the version.
            await self.session.kube.delete(HELM_CHART, *old_chart.key)
        attempt = await super().install(key)
        new = await self.find(key)
        if not (old and new and _has_same_version(old_chart, await self._chart_of(new))):
            return attempt
        message = (
            "its chart has changed but not its version, so Flux would keep the old chart "
            "(reconcileStrategy is ChartVersion); the changed one is tried all the same"
        )
        self.report(Step(key, "SameVersion", message, warning=True))
        if attempt.failed or _revision(new) != _revision(old):
            return attempt
        await self.request(key, meta.FORCE_AT)
        return await self.follow(key)

    async def _chart_of(self, release: HelmRelease | None) -> HelmChart | None:
        if release is None or (ref := reference_of(release)).kind != HELM_CHART.kind:
            return None
        found = await self.session.kube.find(HELM_CHART, *ref.key)
        return HelmChart.parse(found) if found else None


def _has_same_version(old: HelmChart | None, new: HelmChart | None) -> bool:
    """Whether a chart from a folder has other files under the same version."""
    before, after = old and old.status.artifact, new and new.status.artifact
    if not (new and before and after) or new.source.kind not in TREE_KINDS:
        return False
    return before.revision == after.revision and before.digest != after.digest


def _revision(release: HelmRelease) -> object:
    latest = history.latest(release.status.history)
    return latest and (latest.namespace, latest.name, latest.version, latest.last_deployed)
