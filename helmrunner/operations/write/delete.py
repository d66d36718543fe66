"""Deletes a HelmRelease, with or without its Helm release."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations import follow, outcomes
from helmrunner.operations.follow import ReleaseOutcome, Step, Update
from helmrunner.operations.outcomes import StatusOutcome
from helmrunner.operations.write import audit
from helmrunner.release import annotations, inventory, record, requests
from helmrunner.release.target import Target

REASON = "DeleteRequested"


def why_left_running(release: HelmRelease, *, cascade: bool) -> str | None:
    """Why deleting the object would leave its Helm release running."""
    if not cascade:
        return "cascade is off"
    if not annotations.cascades(release):
        return f"{annotations.CASCADE} is false"
    return why_not_finalized(release)


def why_not_finalized(release: HelmRelease) -> str | None:
    """Why the controller would do nothing at all about the deletion."""
    if release.spec.suspend:
        return "the HelmRelease is suspended"
    if meta.FINALIZER not in release.metadata.finalizers:
        return "the HelmRelease has no finalizer"
    return None


def plan(release: HelmRelease, *, cascade: bool) -> list[str]:
    """What a deletion would do, one line each."""
    lines = [f"delete HelmRelease {release.key}"]
    if (target := Target.current(release)) is None:
        return lines
    if why := why_left_running(release, cascade=cascade):
        return [*lines, f"leave the Helm release {target} running: {why}"]
    lines.append(f"uninstall the Helm release {target}; it has these objects:")
    return [*lines, *(f"  {id_}" for id_ in inventory.objects_in(release.status.inventory))]


async def delete(
    kube: KubeClient, release: HelmRelease, *, cascade: bool, timeout: float | None
) -> AsyncGenerator[Update]:
    """Deletes the object, and follows it until it is gone."""
    key, uid = release.key, release.metadata.uid
    message = await begin(kube, release, cascade=cascade)
    if warning := await audit.record(kube, release, REASON, message):
        yield Step(key, "NotRecorded", warning, warning=True)

    def outcome_of(now: HelmRelease) -> StatusOutcome | None:
        if now.metadata.uid != uid:
            return StatusOutcome("gone", "")
        return outcomes.of_deletion(now)

    updates = follow.follow(kube, [key], timeout=timeout, outcome_of=outcome_of)
    async with contextlib.aclosing(updates):
        async for update in updates:
            if isinstance(update, ReleaseOutcome) and update.kind == "gone":
                result = await _describe_result(kube, release, cascade=cascade)
                update = replace(update, message=result)
            yield update


async def begin(kube: KubeClient, release: HelmRelease, *, cascade: bool) -> str:
    """Deletes the object without waiting. Returns what the audit event should say."""

    async def annotate(value: str | None) -> None:
        metadata = {"uid": release.metadata.uid, "annotations": {annotations.CASCADE: value}}
        patch = {"metadata": metadata}
        await kube.patch(HELM_RELEASE, *release.key, patch, manager=requests.MANAGER)

    if not cascade:
        await annotate("false")
    try:
        await kube.delete(HELM_RELEASE, *release.key, uid=release.metadata.uid)
    except errors.ApiError as error:
        # Restore the annotation only after a definite rejection. If the deletion did go through,
        # restoring it would uninstall the release.
        if not cascade and not error.transient and not release.metadata.deletion_timestamp:
            with contextlib.suppress(errors.KubeError):
                await annotate(release.metadata.annotations.get(annotations.CASCADE))
        raise
    return "deleted" if cascade else "deleted without its Helm release"


async def _describe_result(kube: KubeClient, release: HelmRelease, *, cascade: bool) -> str:
    deleted = "the HelmRelease was deleted"
    if (target := Target.current(release)) is None:
        return deleted
    left = f"{deleted}, and the Helm release {target} is left running"
    if why := why_left_running(release, cascade=cascade):
        return f"{left}: {why}"
    if release.spec.kube_config:
        return deleted
    try:
        revisions = await Storage(kube, target.storage_namespace, target.name).revisions()
    except errors.KubeError:  # The controller may have skipped the uninstall, so claim nothing.
        return deleted
    if revisions and revisions[0].status != record.UNINSTALLED:
        return f"{deleted}, but the Helm release {target} exists; the events say why"
    return f"{deleted}, and the Helm release {target} was uninstalled"
