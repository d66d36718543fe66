"""Lists a release's Helm revisions, shows their manifests, and compares two."""

import asyncio
import re
from dataclasses import dataclass

from helmrunner.api.resources import Object
from helmrunner.api.status import Snapshot
from helmrunner.compare import unified
from helmrunner.masking import objects, passwords
from helmrunner.masking.masker import Masker
from helmrunner.operations.read.release_view import ReleaseView, parse_record
from helmrunner.preview import hooks as hook_changes
from helmrunner.release import record
from helmrunner.release.chart import from_folder, local
from helmrunner.release.record import Record

_DIGEST = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True, kw_only=True)
class Revision:
    revision: int
    status: str
    chart: str
    version: str
    app_version: str
    source_revision: str
    deployed: str
    tests: str
    """Passed or Failed; empty if none ran."""
    description: str
    local: bool = False
    """Whether it was made from local files, by `sync --chart`."""


def revisions(view: ReleaseView) -> list[Revision]:
    """The revisions, oldest first, or only those in the status if Helm's records are unreadable.

    Call it in a thread, since masking can be slow.
    """
    snapshots = {each.version: each for each in view.release.status.history}
    if view.obstacle:
        return [_from_snapshot(snapshots[number]) for number in sorted(snapshots)]
    return [_from_record(view, r, snapshots.get(r.version)) for r in view.records[::-1]]


async def manifests(
    view: ReleaseView, revision: int | None = None, *, hooks: bool = False
) -> list[Object]:
    def masked(stored: Record, masker: Masker) -> list[Object]:
        own, own_hooks = parse_record(stored)
        shown = own + own_hooks if hooks else own
        return [objects.mask(obj, masker) for obj in shown]

    stored = view.revision(revision)
    return await asyncio.to_thread(masked, stored, await _masker_for(view, stored))


async def difference(view: ReleaseView, before: int, after: int) -> list[unified.ObjectDiff]:
    """The differences between two revisions, including their hooks."""

    def compared(masker: Masker) -> list[unified.ObjectDiff]:
        (old, old_hooks), (new, new_hooks) = map(parse_record, pair)
        hooks = hook_changes.between(old_hooks, new_hooks, masker)
        return unified.between(old, new, masker) + hooks

    pair = view.revision(before), view.revision(after)
    return await asyncio.to_thread(compared, await _masker_for(view, *pair))


async def own_secrets(view: ReleaseView) -> frozenset[str]:
    """The passwords in the chart's own Secrets, in the newest revision and the deployed one."""
    deployed = [each for each in view.records[1:] if each.status == record.DEPLOYED]
    records = [*view.records[:1], *deployed]
    bodies = (obj for each in records for part in parse_record(each) for obj in part)
    return await asyncio.to_thread(lambda: passwords.of(list(bodies)))


async def _masker_for(view: ReleaseView, *shown: Record) -> Masker:
    # It imports all that renders, which `status` does not need.
    from helmrunner.operations.read.values import reuse

    more = [text for each in shown for text in await reuse.secrets_in_defaults(view, each)]
    return view.masker_with(more) if more else view.masker


def _from_record(view: ReleaseView, stored: Record, snapshot: Snapshot | None) -> Revision:
    chart = stored.chart
    name, version = chart.get("name", ""), chart.get("version", "")
    app_version = chart.get("appVersion", "")
    tests = [hook for hook in stored.hooks if {"test", "test-success"} & {*hook.get("events", ())}]
    is_local = local.is_origin_of(stored)
    return Revision(
        revision=stored.version,
        status=stored.status,
        chart=name,
        version=version,
        app_version=app_version,
        source_revision=(stored.source_revision if is_local else "")
        or (snapshot.oci_digest if snapshot else "")
        or (app_version if name == from_folder.NAME else "")
        or view.source_revisions.get(stored.version)
        or _revision_in_version(version),
        deployed=record.timestamp(stored.info.get("last_deployed")),
        tests=_test_result({(hook.get("last_run") or {}).get("phase", "") for hook in tests}),
        # Mask the description, since Helm stores errors there, and they can quote values.
        description=view.masker.message(stored.info.get("description", "")),
        local=is_local,
    )


def _from_snapshot(snapshot: Snapshot) -> Revision:
    return Revision(
        revision=snapshot.version,
        status=snapshot.status,
        chart=snapshot.chart_name,
        version=snapshot.chart_version,
        app_version=snapshot.app_version,
        source_revision=snapshot.oci_digest
        or (snapshot.app_version if snapshot.chart_name == from_folder.NAME else "")
        or _revision_in_version(snapshot.chart_version),
        deployed=snapshot.last_deployed,
        tests=_test_result({hook.phase for hook in (snapshot.test_hooks or {}).values()}),
        description=snapshot.action,
    )


def _revision_in_version(version: str) -> str:
    """The commit or digest that a chart's version carries as build metadata."""
    first = version.partition("+")[2].partition(".")[0]
    return first if _DIGEST.fullmatch(first) else ""


def _test_result(phases: set[str]) -> str:
    if "Failed" in phases:
        return "Failed"
    return "Passed" if "Succeeded" in phases and "Running" not in phases else ""
