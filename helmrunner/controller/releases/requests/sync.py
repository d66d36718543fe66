"""Decides whether a requested `sync` may release the change that the controller finds.

A refusal becomes the answer to the request, and the reconcile goes on as if there were none.
"""

import contextlib
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.drift.report import DRIFTED
from helmrunner.controller.releases.inputs import source_fetch
from helmrunner.controller.releases.requests import local
from helmrunner.controller.releases.requests.annotations import Answer, Operation
from helmrunner.controller.releases.services import Inputs, Services
from helmrunner.helm.release import Release
from helmrunner.release import conditions, holds, requests
from helmrunner.release.holds import BlockedChange
from helmrunner.release.requests import DesiredChange, Hold, Request


async def fetch(
    services: Services, operation: Operation, release: HelmRelease
) -> DesiredChange | None:
    """Has the source fetched, and returns the change as it was before that.

    A sync that names a change fetches only if the artifact lacks it, since a fetch may replace it.
    """
    request, before = operation.asks_for("sync"), None
    if request is None or request.accepted or request.revision:
        return None
    with contextlib.suppress(Blocked):
        before = (await services.load_inputs(release)).change(operation.as_written)
    if (name := request.change) and before and before.is_named(name):
        return before
    try:
        if not name or await _is_at_origin(services, operation, release, name):
            # A named change was previewed with the included artifacts as they are.
            abandoned = operation.is_replaced
            await source_fetch.fetch(services.context, release, abandoned, included=not name)
    except source_fetch.FetchFailed as error:
        operation.refuse(str(error))
    return before


async def accept(
    services: Services,
    operation: Operation,
    release: HelmRelease,
    change: DesiredChange,
    before_fetch: DesiredChange | None,
    leaders: BlockedChange | None = None,
) -> Request | None:
    """Returns the sync if it goes ahead. It ends the hold, or holds the revision that it names."""
    request = operation.asks_for("sync")
    if request is None or operation.answer or operation.is_replaced():
        return None
    if request.chart:
        return await local.accept(services, operation, release, change.state)
    released, hold = change, None
    if request.revision:
        services.charts.unpin(release.key)
        try:
            inputs = await services.load_inputs(release, request.revision)
        except Blocked as error:
            operation.answer = Answer(False, str(error))
            return None
        released = inputs.change(operation.as_written, request.revision)
        hold = Hold(
            change=change.state,
            cause="revision",
            revision=request.revision,
            pinned=released.id,
            by=request.by,
        )
    why = _why_not_approved(request, change, released, before_fetch, leaders)
    if why := why or await services.charts.why_not_as_previewed(released, request.change):
        operation.refuse(why)
        return None
    if hold is None:
        services.charts.unpin(release.key)
    await operation.accept(released.id)
    await operation.set_hold(hold)
    return request


async def correct_drift(
    services: Services, operation: Operation, helm: Release, release: HelmRelease, stored: Snapshot
) -> HelmRelease:
    """Fails the sync if any drift remains."""
    release = await services.drift.correct(release, helm.cluster, helm.storage, stored)
    drifted = conditions.find(release.status.conditions, DRIFTED)
    if drifted and drifted.status != "False":
        operation.answer = Answer(False, drifted.message)
    return release


def _why_not_approved(
    request: Request,
    own: DesiredChange,
    released: DesiredChange,
    before: DesiredChange | None,
    leaders: BlockedChange | None = None,
) -> str:
    if request.change:
        if own.is_named(request.change) or released.is_named(request.change):
            return ""
        return f"the pending change is now {released.id}, not {request.change}"
    if holds.of(own.release, own.id, None, leaders=leaders) is None:
        return ""
    # A sync that names no change approves only what its author can have seen.
    seen = request.seen or requests.seen_change(own.release)
    if own.is_named(seen) and (before is None or before.id == own.id):
        return ""
    name = own.release.metadata.name
    return (
        f"change {own.id} is new, and was not approved: see `helmrunner diff {name}`, "
        f"then `helmrunner sync {name} --change {own.id}`"
    )


async def _is_at_origin(
    services: Services, operation: Operation, release: HelmRelease, name: str
) -> bool:
    """A preview reads the origin, so the change that it named can be ahead of the artifact."""
    try:
        chart, contents = await services.charts.at_origin(release)
    except Blocked as error:
        raise source_fetch.FetchFailed(
            f"cannot look for change {name} at the origin: {error}"
        ) from None
    inputs = Inputs(chart, *await services.values.load(release))
    return replace(inputs.change(operation.as_written), contents=contents).is_named(name)
