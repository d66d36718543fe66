"""Rebuilding the status of a HelmRelease that was restored or made anew, from Helm's record."""

from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Inventory, Snapshot
from helmrunner.release import conditions, digests, history, record, requests, transitions
from helmrunner.release.objects import manifest
from helmrunner.release.observation import Observation
from helmrunner.release.record import Record
from helmrunner.release.remediation import ReleaseAction
from helmrunner.release.state import Desired

_UNKNOWN_DIGEST = "unknown"
_OF_A_REVISION = (
    *(conditions.RELEASED, conditions.TEST_SUCCESS),
    *(conditions.REMEDIATED, conditions.VERIFIED),
)


@dataclass(frozen=True)
class Restoration:
    """A record that was made for this HelmRelease, and that its status does not know."""

    snapshot: Snapshot
    post_rendered_as_spec: bool
    inventory: Inventory | None = None
    doubt: str = ""
    """Names an object that is missing or not ready. The status is then not rebuilt."""


def may_apply(release: HelmRelease, desired: Desired, seen: Observation) -> bool:
    """Whether the status may have lost the newest record. It does not open the record."""
    stored, latest = seen.snapshot, history.latest(release.status.history)
    in_place = release.spec.upgrade.chart_name_change_strategy == "InPlaceUpdate"
    if latest:  # The status is from a backup that is older than the record.
        lost = stored.version > latest.version and seen.owner_uid not in ("", release.metadata.uid)
    else:  # After an attempt of its own, a record that the status lacks was never verified.
        lost = release.status.last_attempted_release_action is None
    return (
        lost
        and seen.owner in (None, release.key)
        and stored.status in (record.DEPLOYED, record.FAILED)
        and stored.namespace == release.target_namespace
        # Another chart's name in the history would have the release uninstalled.
        and (in_place or stored.chart_name == desired.chart_name)
    )


def is_made_for(release: HelmRelease, stored: Record) -> bool:
    """Goes by the record's labels. Flux labels only objects, so this may parse the manifest."""
    if stored.has_copied_labels:
        return False
    if stored.owner or not all(label in stored.manifest for label in release.origin_labels):
        return stored.owner == release.key
    origins = {manifest.origin_of(manifest.labels_of(o)) for o in manifest.parse(stored.manifest)}
    return origins == {release.key}


def is_held_at(release: HelmRelease, stored: Record) -> bool:
    """Whether the record is from the rollback that the release's hold names."""
    try:
        hold = requests.hold_of(release)
    except ValueError:
        return False
    if hold is None or hold.cause != "rollback":
        return False
    return stored.info.get("description") == f"Rollback to {hold.revision}"


def of(release: HelmRelease, desired: Desired, stored: Record, algorithm: str) -> Restoration:
    """Describes a record that `is_made_for` the release."""
    rollback = stored.is_rollback
    snapshot = history.snapshot_of(
        stored,
        oci_digest=_oci_digest(desired, stored),
        action="rollback" if rollback else _action(stored.version),
        algorithm=algorithm,
    )
    spec = release.spec
    if spec.test.enable:
        snapshot = history.with_test_results(snapshot, stored, spec.test.filters)
    if stored.post_render and stored.made_as:
        same = stored.post_render == digests.post_render_label(spec)
    else:
        same = not spec.post_renderers and not spec.common_metadata
    return Restoration(snapshot, same)


def restored(release: HelmRelease, found: Restoration) -> HelmRelease:
    """Rebuilds the status that the record's action left, with no failures counted."""
    snapshot, action = found.snapshot, _action(found.snapshot.version)
    release = transitions.changed(
        transitions.without(release, *_OF_A_REVISION),
        history=[snapshot],
        inventory=found.inventory,
        storage_namespace=release.storage_namespace,
        last_attempted_release_action=action,
        observed_post_renderers_digest=_UNKNOWN_DIGEST,
        **transitions.NO_FAILURES,
    )
    if snapshot.status == record.FAILED:
        message = f"Helm {action} failed for {history.describe(snapshot)}"
        reason = f"{action.capitalize()}Failed"
        return transitions.marked(release, conditions.RELEASED, "False", reason, message)
    if found.post_rendered_as_spec:
        release = transitions.with_post_render_digests(release)
    release = transitions.deployed_as_desired(release)
    if not release.spec.test.enable or snapshot.action == "rollback":
        return release
    if history.is_tested(snapshot):
        return transitions.tested(release)
    return transitions.awaiting_tests(release)


def _action(version: int) -> ReleaseAction:
    return "install" if version == 1 else "upgrade"


def _oci_digest(desired: Desired, stored: Record) -> str:
    """The desired digest, if a label or the chart's version has its first characters."""
    short = record.revision_label(desired.oci_digest)
    version = stored.chart.get("version", "")
    same = short and (stored.source_revision.endswith(short) or version.endswith(short))
    return desired.oci_digest if same and version == desired.chart_version else ""
