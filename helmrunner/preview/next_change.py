"""Whether the controller would release a preview's inputs, and the id that a sync names."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.compare import stored_release
from helmrunner.preview.render import ChartChoice, RenderPlan
from helmrunner.release import annotations, digests, holds, record, requests
from helmrunner.release.chart.source import is_pinned, oci_digest_of, revision_of
from helmrunner.release.holds import BlockedChange
from helmrunner.release.plan import Plan
from helmrunner.release.requests import DesiredChange, Hold
from helmrunner.release.state import Desired


@dataclass(frozen=True, repr=False)
class Forecast:
    """What the controller would do with a live release."""

    change: DesiredChange
    synced: Plan
    """The first step of a sync."""
    unasked: Plan | None
    """If it is suspended, the first step once it is resumed and nothing blocks that."""
    hold: Hold | None
    """Its hold, unless this change ends it."""
    leaders: BlockedChange | None


@dataclass(frozen=True)
class NextChange:
    settled: bool = False
    """Whether there will be no upgrade, whatever one would render."""
    change: str = ""
    warnings: tuple[str, ...] = ()
    forecast: Forecast | None = None
    waiting: tuple[str, ...] = ()
    """Those of `warnings` that only say what the change waits for."""


async def of(
    plan: RenderPlan, written: HelmRelease, live: HelmRelease | None, choice: ChartChoice
) -> NextChange:
    """Forecasts the change. `written` is the plan's release without defaults filled in."""
    preview, origin = plan.preview, plan.origin
    assert preview.cluster is not None
    if origin is None:
        return NextChange(warnings=tuple(_of_waiting(live, None)))
    desired = await _desired(plan, choice.revision)
    release = _with_identity(preview.release, written, live)
    planned = await stored_release.forecast(
        release, desired, preview.values, preview.cluster, syncing=True
    )
    change = forecast = None
    if written.metadata.uid:  # The API server may add defaults to a file's spec.
        # Without an upgrade no files are shown, so files that may differ need not match.
        contents = () if origin.warning and planned.settled else origin.contents
        version, digest = desired.chart_version, desired.values_digest
        change = DesiredChange(written, version, digest, contents, choice.revision)
        unasked = None
        if release.spec.suspend:
            unasked = await stored_release.forecast(
                release, desired, preview.values, preview.cluster
            )
        forecast = Forecast(change, planned, unasked, _hold(plan, change), _leaders(plan, change))
    warnings = [origin.warning] if origin.warning and not planned.settled else []
    warnings += [plan.rollout] if plan.rollout and not planned.settled else []
    waiting = tuple(_of_waiting(written if change else live, change))
    warnings += waiting
    waiting = (*waiting[:1], *([plan.rollout] if plan.awaits_leaders else []))
    return NextChange(
        planned.settled, change.id if change else "", tuple(warnings), forecast, waiting
    )


def _hold(plan: RenderPlan, change: DesiredChange) -> Hold | None:
    assert plan.origin is not None
    hold = requests.hold_of(change.release)
    if hold and hold.version and plan.awaits_leaders:
        change = replace(change, chart_version=hold.version)  # Only a passed chart ends the hold.
    return requests.lasting_hold(hold, change, plan.origin.source)


def _leaders(plan: RenderPlan, change: DesiredChange) -> BlockedChange | None:
    if not plan.awaits_leaders:
        return None
    release, chart = change.release, plan.preview.chart
    why = f"{release.metadata.annotations[annotations.FOLLOWS]} had not when last checked"
    return holds.of_leaders(release, change.id, f"{chart.name}@{chart.version}", why)


async def of_local(plan: RenderPlan, written: HelmRelease, chart_digest: str) -> NextChange:
    """Forecasts a `sync --chart` of the plan's chart, whose archive has that digest."""
    preview, chart = plan.preview, plan.preview.chart
    assert preview.cluster is not None
    digest = await _values_digest(plan)
    change = DesiredChange.of_local(written, chart_digest, digest)
    desired = Desired(chart.name, chart.version, digest, chart.app_version, "", change.revision)
    planned = await stored_release.forecast(
        preview.release, desired, preview.values, preview.cluster, syncing=True
    )
    return NextChange(planned.settled, change.id, tuple(_of_waiting(written, None)))


async def _values_digest(plan: RenderPlan) -> str:
    preview = plan.preview
    return await asyncio.to_thread(digests.values_digest_for, preview.release, preview.values.data)


async def _desired(plan: RenderPlan, revision: str) -> Desired:
    assert plan.origin is not None
    release, chart, source = plan.preview.release, plan.preview.chart, plan.origin.source
    digest = await _values_digest(plan)
    if annotations.folder(release) is not None:
        return Desired(chart.name, chart.version, digest, chart.app_version)
    pinned = record.revision_label(revision_of(source)) if is_pinned(source, revision) else ""
    oci_digest = oci_digest_of(source)
    return Desired(chart.name, chart.version, digest, chart.app_version, oci_digest, pinned)


def _with_identity(
    release: HelmRelease, written: HelmRelease, live: HelmRelease | None
) -> HelmRelease:
    """Gives a release from a file the uid and the generation that it would have once applied."""
    if live is None or written.metadata.uid:
        return release
    generation = live.metadata.generation + (written.spec.dump() != live.spec.dump())
    metadata = release.metadata.replace(uid=live.metadata.uid, generation=generation)
    return release.replace(metadata=metadata)


def _of_waiting(live: HelmRelease | None, shown: DesiredChange | None) -> Iterator[str]:
    if live is None or not (waiting := requests.waiting_change(live)):
        return
    yield f"in the cluster, {waiting}"
    if shown and not shown.revision and not shown.is_named(requests.waiting_id(live)):
        yield f"what is shown here is another change, {shown.id}: name it with `sync --change`"
