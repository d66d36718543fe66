"""Diffs the working tree against a base, without a cluster."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, ObjectRef
from helmrunner.concurrency.tasks import run_all
from helmrunner.masking.masker import Masker
from helmrunner.operations.preview.files import Previews, with_masked_keys
from helmrunner.preview.diff import ReleaseDiff, Report
from helmrunner.preview.findings import failures, in_order
from helmrunner.preview.offline import plain_diff, plain_findings
from helmrunner.preview.offline.capabilities import Capabilities
from helmrunner.preview.offline.release_diff import ReleaseDiffer
from helmrunner.release import annotations
from helmrunner.repository import placeholders, pruning
from helmrunner.repository.change import Change
from helmrunner.repository.cluster import ClusterFiles, id_of, name_of, ref_of
from helmrunner.repository.reader import Repository


async def diff(previews: Previews, repository: Repository, ref: str, *, only: str = "") -> Report:
    whole = bool(previews.name)
    changes = await repository.changes(ref, only=only, whole=whole)
    if not whole and any([await _depends_on_crds(previews, each) for each in changes]):
        changes, whole = await repository.changes(ref, only=only, whole=True), True
    sides = [side for each in changes for side in (each.before, each.after)]
    if previews.name or not any(each.applied for each in sides):
        previews.require_any([each for side in sides for each in previews.selected(side)], sides)
    reports = [await _of_cluster(previews, each, whole=whole) for each in changes]
    return Report(
        [each for report in reports for each in report.releases],
        [each for report in reports for each in report.plain],
        [each for report in reports for each in report.errors],
        [each for report in reports for each in report.warnings],
        base=ref if repository.base.startswith(ref) else f"{ref} ({repository.base[:7]})",
    )


def _touched(change: Change, side: ClusterFiles) -> list[HelmRelease]:
    return [
        each
        for each in side.files.releases
        if each.key in change.changed or id_of(ref_of(each)) in change.removed
    ]


async def _depends_on_crds(previews: Previews, change: Change) -> bool:
    """Whether a changed chart asks which CRDs exist, or the change adds or removes one."""
    found = []
    for side in change.before, change.after:
        async with previews.open(side) as (_, capabilities):
            found.append(await capabilities.of(releases := _touched(change, side)))
            if any(await run_all(capabilities.asks, releases)):
                return True
    return found[0] != found[1]


async def _reached(change: Change, before: Capabilities, after: Capabilities) -> set[Key]:
    """The changed releases, and those that ask for CRDs if the change adds or removes one."""
    old, new = _touched(change, change.before), _touched(change, change.after)
    if await before.of(old) == await after.of(new):
        return set(change.changed)
    releases = change.after.files.releases
    asking = zip(releases, await run_all(after.asks, releases), strict=True)
    return {*change.changed, *(release.key for release, asks in asking if asks)}


async def _of_cluster(previews: Previews, change: Change, *, whole: bool) -> Report:
    before, after = change.before, change.after
    secrets = before.files.secrets | after.files.secrets
    old, masker = {each.key: each for each in before.files.releases}, Masker.given(secrets)
    plain = await asyncio.to_thread(plain_diff.by_owner, change, secrets)
    apis = previews.kube_version, previews.api_versions
    findings = await asyncio.to_thread(plain_findings.by_owner, change, secrets, *apis)
    if set(before.errors) - set(after.errors):
        unread = failures.not_compared("A part of the base cannot be built")
        findings[None] = (unread, *findings.get(None, ()))

    def of_owner(owner: ObjectRef | None) -> ReleaseDiff:
        key, objects = owner.key if owner else Key("", ""), tuple(plain.get(owner, ()))
        return ReleaseDiff(key, objects, cluster=change.name, findings=findings.get(owner, ()))

    async with (
        previews.open(before) as (old_renderer, old_capabilities),
        previews.open(after) as (new_renderer, capabilities),
    ):
        differ = ReleaseDiffer(old_renderer, new_renderer, secrets)
        reached = (
            await _reached(change, old_capabilities, capabilities) if whole else change.changed
        )

        def of_parent(release: HelmRelease) -> ReleaseDiff | None:
            """A followed parent needs no render, since its objects are among the plain ones."""
            is_followed = annotations.folder(release) is not None and not release.spec.kube_config
            if not is_followed or ref_of(release) in after.failed:
                return None
            return of_owner(ref_of(release))

        async def of_dropped(release: HelmRelease) -> ReleaseDiff:
            if why := change.removed[id_of(ref_of(release))] or pruning.why_installed(release):
                return ReleaseDiff(
                    release.key, presence="kept", warnings=(f"it stays, since {why}",)
                )
            return replace(of_parent(release) or await differ.removed(release), presence="removed")

        async def one(release: HelmRelease) -> ReleaseDiff:
            key = release.key
            if id_of(ref_of(release)) in change.removed:
                return await of_dropped(release)
            if release.spec.suspend:
                return ReleaseDiff(key, warnings=("it is suspended, so its changes wait",))
            found = of_parent(release) or await differ.of(old.get(key), release)
            errors = after.placed(release, found.errors)
            found = replace(found, errors=errors, presence="" if key in old else "added")
            if not (found.differs or key in change.changed):
                return found
            warnings = *found.warnings, *_warnings(change, old.get(key), release)
            unknown = masker.fields(_unknown(change, release))
            if unknown:
                found = replace(
                    found, findings=in_order([*found.findings, failures.unknown_effect()])
                )
            return replace(found, warnings=warnings, unknown=unknown)

        releases = [each for each in previews.selected(after) if each.key in reached]
        releases += [e for e in previews.selected(before) if id_of(ref_of(e)) in change.removed]
        diffs = await run_all(one, releases, on_progress=previews.on_progress)
    groups = [
        of_owner(owner)
        for owner in (() if previews.name else {**plain, **findings})
        if owner is None or owner.kind != HELM_RELEASE.kind
    ]
    shown = [e for e in diffs if e.differs or e.errors or e.warnings or e.key in change.changed]
    return Report(
        with_masked_keys([replace(each, cluster=change.name) for each in shown], secrets),
        with_masked_keys(groups, secrets),
        [after.about(each) for each in after.errors],
        [after.about(each) for each in masker.fields([*after.warnings, *capabilities.warnings])],
    )


def _warnings(change: Change, old: HelmRelease | None, new: HelmRelease) -> Iterator[str]:
    yield from change.after.release_warnings.get(new.key, ())
    owner = change.after.owner_of(new)
    if (old and old.spec.suspend) or (
        owner and change.before.is_suspended(owner) and not change.after.is_suspended(owner)
    ):
        yield "it is resumed, so changes from before the base may be released too"
    if annotations.is_gated(new):
        yield "a change waits for its approval or its window"
    if leaders := new.metadata.annotations.get(annotations.FOLLOWS):
        yield f"a new chart is released only once its leaders ({leaders}) have passed it"


def _unknown(change: Change, release: HelmRelease) -> Iterator[str]:
    before, after = change.before, change.after
    needed = after.files.needed_by(release, credentials=False)
    for ref in needed:
        if ref in before.hidden and ref in after.hidden and before.hidden[ref] != after.hidden[ref]:
            yield f"the content of {name_of(ref)}"
    old, new = (
        {
            e
            for ref in needed
            if ref not in side.hidden
            for e in placeholders.among(side.files.by_identity.get(ref))
        }
        for side in (before, after)
    )
    stems = {each.rpartition("-")[0] for each in old - new}
    for each in sorted(new - old):
        if (stem := each.rpartition("-")[0]) in stems:
            yield f"the secret variable that {stem} stands for"
