"""How each step changes a HelmRelease's status. Every function returns the changed object."""

from collections.abc import Sequence
from typing import Any

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import HelmReleaseStatus, Snapshot
from helmrunner.formats import durations
from helmrunner.release import conditions, digests, history, remediation
from helmrunner.release.conditions import READY, RELEASED, REMEDIATED, TEST_SUCCESS, Conditions
from helmrunner.release.objects import immutability
from helmrunner.release.remediation import ReleaseAction, RemediationPolicy
from helmrunner.release.rollout import verification
from helmrunner.release.state import Desired, Stall

NO_FAILURES = {"failures": 0, "install_failures": 0, "upgrade_failures": 0}


def changed(release: HelmRelease, **status: Any) -> HelmRelease:
    if all(getattr(release.status, name, ...) == value for name, value in status.items()):
        return release  # A periodic reconcile changes nothing, a dozen times over.
    return release.replace(status=release.status.replace(**status))


def conditions_of(release: HelmRelease) -> Conditions:
    return Conditions(tuple(release.status.conditions), release.metadata.generation)


def with_conditions(release: HelmRelease, new: Conditions) -> HelmRelease:
    return changed(release, conditions=list(new.items))


def marked(
    release: HelmRelease, type_: str, status: conditions.Status, reason: str, message: str
) -> HelmRelease:
    return with_conditions(release, conditions_of(release).mark(type_, status, reason, message))


def not_ready(release: HelmRelease, reason: str, message: str) -> HelmRelease:
    return marked(release, READY, "False", reason, message)


def without(release: HelmRelease, *types: str) -> HelmRelease:
    return with_conditions(release, conditions_of(release).without(*types))


def renumbered(release: HelmRelease) -> HelmRelease:
    """Caps the generations in a restored status, or its conditions would outrank newer ones."""
    generation = release.metadata.generation
    items = [
        each.replace(observed_generation=generation)
        if each.type in (RELEASED, REMEDIATED, TEST_SUCCESS)
        and each.observed_generation > generation
        else each
        for each in release.status.conditions
    ]
    return changed(release, conditions=items)


def is_requested(release: HelmRelease, annotation: str, last_handled: str) -> bool:
    """`forceAt` and `resetAt` count once, and only together with the same `requestedAt`."""
    value = release.metadata.annotations.get(annotation, "")
    unhandled = value not in ("", last_handled, release.status.last_handled_reconcile_at)
    return unhandled and value == release.requested_at


def attempting(release: HelmRelease, desired: Desired, *, anew: bool = False) -> HelmRelease:
    """Records the desired inputs, and resets the failure counts if those have changed."""
    status, annotations = release.status, release.metadata.annotations
    attempt = {
        "last_attempted_generation": release.metadata.generation,
        "last_attempted_revision": desired.chart_version,
        "last_attempted_config_digest": desired.values_digest,
    }
    fresh = any(getattr(status, name) != value for name, value in attempt.items())
    fresh = fresh or immutability.is_recreate_newly_allowed(release)
    reset = is_requested(release, meta.RESET_AT, status.last_handled_reset_at)
    return changed(
        release,
        **attempt,
        **(NO_FAILURES if fresh or reset or anew else {}),
        last_attempted_revision_digest=desired.oci_digest,
        last_attempted_values_checksum="",
        last_release_revision=0,
        storage_namespace=(status.history and status.storage_namespace)
        or release.storage_namespace,
        last_handled_reset_at=annotations.get(meta.RESET_AT, status.last_handled_reset_at),
        last_handled_force_at=annotations.get(meta.FORCE_AT, status.last_handled_force_at),
    )


def running(release: HelmRelease, action: str, timeout: float) -> HelmRelease:
    message = f"Running '{action}' action with timeout of {durations.format(timeout)}"
    new = conditions_of(release).reconciling(conditions.PROGRESSING, message)
    if action in ("install", "upgrade"):
        new = new.without(TEST_SUCCESS, REMEDIATED)
        release = changed(release, last_attempted_release_action=action)
    if action in ("install", "upgrade", "test") or new.is_true(READY):
        new = new.mark(READY, "Unknown", conditions.PROGRESSING, message)
    return with_conditions(release, new)


def adopting(release: HelmRelease, stored: Snapshot) -> HelmRelease:
    """Clears the history before an upgrade of an unmanaged release."""
    latest = history.latest(release.status.history)
    # After an unfinished attempt the history stays, because it has the rollback target.
    unfinished = latest and stored.status == "failed" and stored.version > latest.version
    return release if unfinished else changed(release, history=[])


def released(
    release: HelmRelease, action: ReleaseAction, *, remarks: Sequence[str] = ()
) -> HelmRelease:
    release = _mark_released(with_post_render_digests(release), action, remarks)
    if release.spec.test.enable:
        release = awaiting_tests(release)
    if RemediationPolicy.of(release, action).retry_interval is not None:
        release = changed(release, **NO_FAILURES)
    return summarized(release)


def awaiting_tests(release: HelmRelease) -> HelmRelease:
    newest = history.describe(history.ordered(release.status.history)[0])
    message = f"Helm {newest} is awaiting tests"
    return marked(release, TEST_SUCCESS, "Unknown", "AwaitingTests", message)


def failed(
    release: HelmRelease, type_: str, reason: str, message: str, *, uses_retry: bool
) -> HelmRelease:
    status = release.status
    counters = {"failures": status.failures + 1}
    if uses_retry and (action := status.last_attempted_release_action):
        counters[f"{action}_failures"] = RemediationPolicy.of(release, action).failures + 1
    release = without(release, type_)  # Renews lastTransitionTime, which times the next retry.
    return summarized(marked(changed(release, **counters), type_, "False", reason, message))


def failed_verification(release: HelmRelease, message: str, *, is_outdated: bool) -> HelmRelease:
    """Counts the newest revision as a failed upgrade.

    If other inputs are desired by now, the failure is not theirs. It counts until the remediation
    is over, and the next `attempting` resets it.
    """
    release = without(release, conditions.VERIFIED, TEST_SUCCESS, REMEDIATED)
    release = changed(release, last_attempted_release_action="upgrade")
    if is_outdated:
        release = changed(release, last_attempted_generation=0)
    return failed(release, RELEASED, verification.FAILED, message, uses_retry=True)


def tested(release: HelmRelease) -> HelmRelease:
    """Sets TestSuccess from the newest snapshot's hooks."""
    newest = history.ordered(release.status.history)[0]
    if history.has_failed_test(newest):
        message = f"Helm test failed for {history.describe(newest)}"
        return summarized(marked(release, TEST_SUCCESS, "False", "TestFailed", message))
    count = len(newest.test_hooks or {})
    hooks = f"{count} test hook{'s' * (count > 1)} completed successfully"
    message = f"Helm test succeeded for {history.describe(newest)}: "
    message += hooks if count else "no test hooks"
    return summarized(marked(release, TEST_SUCCESS, "True", "TestSucceeded", message))


def remediated(release: HelmRelease, reason: str, message: str) -> HelmRelease:
    return summarized(marked(release, REMEDIATED, "True", reason, message))


def rolled_back(release: HelmRelease, target: Snapshot, before: HelmReleaseStatus) -> HelmRelease:
    """Restores the post-render digests from `before`, the status before the failed upgrade."""
    newest = history.latest(before.history)
    # An older revision's digest is not kept, and must not appear to match the spec.
    known = newest is not None and newest.version == target.version
    return changed(
        release,
        observed_post_renderers_digest=before.observed_post_renderers_digest
        if known
        else "unknown",
        observed_common_metadata_digest=before.observed_common_metadata_digest,
    )


def rolled_back_by_request(release: HelmRelease) -> HelmRelease:
    """A requested rollback is reported in Released, not Remediated, so that it can be Ready."""
    release = changed(release, observed_post_renderers_digest="unknown")
    done = conditions_of(release).get(REMEDIATED)
    if done and done.status == "True":
        release = without(release, REMEDIATED, TEST_SUCCESS, conditions.STALLED)
        release = marked(release, RELEASED, "True", done.reason, done.message)
    return summarized(without(release, conditions.RECONCILING))


def deployed_as_desired(release: HelmRelease) -> HelmRelease:
    """Sets Released=True for a stored release that is the desired one, despite later failures."""
    now = conditions_of(release)
    if now.is_true(RELEASED) and now.get(REMEDIATED) is None:
        return release
    newest = history.ordered(release.status.history)[0]
    release = without(release, REMEDIATED, TEST_SUCCESS)
    return _mark_released(release, "install" if newest.version == 1 else "upgrade")


def in_sync(release: HelmRelease) -> HelmRelease:
    release = with_post_render_digests(deployed_as_desired(trimmed(release)))
    test = conditions_of(release).get(TEST_SUCCESS)
    if release.spec.test.enable and (test is None or test.status == "Unknown"):
        release = tested(release)
    return summarized(without(release, conditions.RECONCILING, conditions.STALLED))


def trimmed(release: HelmRelease) -> HelmRelease:
    active = RemediationPolicy.active(release)
    snapshots = release.status.history
    target = history.rollback_target(snapshots, ignore_tests=remediation.ignores_tests(release))
    retrying = active is not None and active.retry_interval is not None
    return changed(release, history=history.trimmed(snapshots, target=None if retrying else target))


def forgotten(release: HelmRelease) -> HelmRelease:
    """Clears the status once the release that it names has been uninstalled."""
    return changed(release, history=[], inventory=None, storage_namespace="", **NO_FAILURES)


def stalled(release: HelmRelease, stall: Stall) -> HelmRelease:
    outcome = summarized(release)
    ready = conditions_of(outcome).get(READY)
    if ready is None or ready.status != "False":
        outcome = not_ready(release, stall.reason, stall.message)
    return with_conditions(outcome, conditions_of(outcome).stalled(stall.reason, stall.message))


def retrying(release: HelmRelease, message: str = "") -> HelmRelease:
    now = conditions_of(release)
    ready = now.get(READY)
    message = message or (ready.message if ready else "")
    return with_conditions(release, now.reconciling(conditions.PROGRESSING_WITH_RETRY, message))


def summarized(release: HelmRelease) -> HelmRelease:
    """Sets Ready from the newest of Remediated, TestSuccess and Released, in that order."""
    test = release.spec.test
    now = conditions_of(release if test.enable else without(release, TEST_SUCCESS))
    types = [REMEDIATED, RELEASED] if test.ignore_failures else [REMEDIATED, TEST_SUCCESS, RELEASED]
    present = [condition for type_ in types if (condition := now.get(type_))]
    if not present:
        return with_conditions(release, now)
    first = max(present, key=lambda condition: condition.observed_generation)
    if first.type != REMEDIATED:
        return with_conditions(release, now.mark(READY, first.status, first.reason, first.message))
    causes = [c.message for c in present if c is not first and c.status == "False"]
    message = ", after: ".join([first.message, *causes[:1]])
    return with_conditions(release, now.mark(READY, "False", first.reason, message))


def _mark_released(
    release: HelmRelease, action: ReleaseAction, remarks: Sequence[str] = ()
) -> HelmRelease:
    newest = history.describe(history.ordered(release.status.history)[0])
    message = "; ".join([f"Helm {action} succeeded for {newest}", *remarks])
    return marked(release, RELEASED, "True", f"{action.capitalize()}Succeeded", message)


def with_post_render_digests(release: HelmRelease) -> HelmRelease:
    """Call it only for a deployed revision, or a failed post-renderer would look applied."""
    spec = release.spec
    return changed(
        release,
        observed_post_renderers_digest=digests.post_renderers_digest(spec.post_renderers),
        observed_common_metadata_digest=digests.common_metadata_digest(spec.common_metadata),
    )
