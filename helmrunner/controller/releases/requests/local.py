"""Accepts a `sync --chart`, and finds the inputs of a release that is held at local files."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.inputs import local_charts
from helmrunner.controller.releases.inputs.charts import ChartVersion
from helmrunner.controller.releases.requests.annotations import Operation
from helmrunner.controller.releases.services import Inputs, Services
from helmrunner.release import holds, requests
from helmrunner.release.chart import references
from helmrunner.release.chart.local import LocalChart
from helmrunner.release.holds import BlockedChange
from helmrunner.release.requests import DesiredChange, Hold, Request


def is_involved(operation: Operation) -> bool:
    return any(each and each.chart for each in (operation.request, operation.hold))


async def accept(
    services: Services, operation: Operation, release: HelmRelease, state: str
) -> Request | None:
    """Returns the sync if it goes ahead. `state` is the spec's own change, if that is known."""
    request = operation.asks_for("sync")
    if request is None or request.chart is None or operation.answer or operation.is_replaced():
        return None
    try:
        chart = await _chart(services, release, request.chart)
        inputs = Inputs(chart, *await services.values.load(release))
    except Blocked as error:
        operation.refuse(str(error))
        return None
    released = inputs.change(operation.as_written)
    why = references.why_not_local(release, inputs.chart.name)
    if released.id != request.change:
        why = "the spec or the values have changed since the diff"
    if why:
        operation.refuse(why)
        return None
    await operation.accept(released.id)
    hold = Hold(
        change=state,
        spec="" if state else requests.spec_id(operation.as_written),
        cause="local",
        revision=request.chart.revision,
        pinned=released.id,
        by=request.by,
        chart=request.chart,
    )
    await operation.set_hold(hold)
    return request


async def while_held(
    services: Services, operation: Operation, release: HelmRelease, own: Inputs | None
) -> tuple[Inputs, BlockedChange] | None:
    """What to reconcile under a local hold. None if the spec or the values are not the diff's.

    If the files are gone, it is the spec's `own` inputs, with every step towards them blocked.
    """
    hold = operation.hold
    if hold is None or hold.chart is None:
        return None
    try:
        values, digest = (
            (own.values, own.values_digest) if own else await services.values.load(release)
        )
    except Blocked:
        return None
    if DesiredChange.of_local(operation.as_written, hold.chart.digest, digest).id != hold.pinned:
        return None
    try:
        chart = await _chart(services, release, hold.chart)
    except local_charts.Unreadable as error:
        return (own, holds.of_lost_files(hold, str(error))) if own else None
    except Blocked:
        services.stop_watching(release.key)
        raise
    return Inputs(chart, values, digest), holds.of_hold(hold)


async def _chart(services: Services, release: HelmRelease, files: LocalChart) -> ChartVersion:
    await services.project_checks.check_local_files(release)
    return await services.charts.resolve_local(release, files)
