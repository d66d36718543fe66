"""Whether a requested sync may release the change that the controller finds."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.atomic_release import Inputs
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.inputs.source_fetch import FetchFailed
from helmrunner.controller.releases.requests.annotations import Operation
from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.preview import next_source
from helmrunner.release import holds, requests
from helmrunner.release.requests import DesiredChange, Hold, Request

Gather = Callable[[HelmRelease, str], Awaitable[Inputs]]


class Syncing:
    """Does nothing unless a sync is open. A refusal becomes the operation's verdict."""

    def __init__(
        self, progress: StatusWriter, services: Services, operation: Operation, gather: Gather
    ) -> None:
        self._progress = progress
        self._services = services
        self._operation = operation
        self._gather = gather
        self._before_fetch: DesiredChange | None = None

    async def fetch(self) -> None:
        """Has the source fetched, unless that could only take away the change that is named."""
        operation = self._operation
        request = operation.asks_for("sync")
        if request is None or request.accepted or request.revision:
            return
        with contextlib.suppress(Blocked):
            inputs = await self._gather(self._progress.release, "")
            self._before_fetch = change_of(operation.as_written, inputs)
        try:
            if not request.change or await self._is_only_at_origin(request.change):
                # A named change was previewed with the included artifacts as they are.
                await self._services.fetcher.fetch(
                    self._progress.release, operation.is_replaced, included=not request.change
                )
        except FetchFailed as error:
            operation.refuse(str(error))

    async def accept(self, change: DesiredChange) -> bool:
        """Ends the hold, or sets that of another revision, if the sync goes ahead."""
        operation = self._operation
        request = operation.asks_for("sync")
        if request is None or operation.verdict or operation.is_replaced():
            return False
        released, hold = change, None
        if request.revision:
            self._services.charts.unpin(self._progress.release.key)
            try:
                inputs = await self._gather(self._progress.release, request.revision)
            except Blocked as error:
                operation.verdict = False, str(error)
                return False
            released = change_of(operation.as_written, inputs, request.revision)
            hold = Hold(
                change=change.state,
                cause="revision",
                revision=request.revision,
                pinned=released.id,
                by=request.by,
            )
        why = self._objection(request, change, released)
        if why := why or await self._services.charts.why_not_as_previewed(released, request.change):
            operation.refuse(why)
            return False
        if hold is None:
            self._services.charts.unpin(self._progress.release.key)
        await operation.accept(released.id)
        await operation.set_hold(hold)
        return True

    def _objection(self, request: Request, own: DesiredChange, released: DesiredChange) -> str:
        if request.change:
            if own.is_named(request.change) or released.is_named(request.change):
                return ""
            return f"the pending change is now {released.id}, not {request.change}"
        if holds.of(own.release, own.id, None) is None:
            return ""
        # An approval that names nothing covers only what its author can have seen.
        before = self._before_fetch
        seen = request.seen or requests.seen_change(own.release)
        if own.is_named(seen) and (before is None or before.id == own.id):
            return ""
        name = own.release.metadata.name
        return (
            f"change {own.id} is new, and was not approved: see `helmrunner diff {name}`, "
            f"then `helmrunner sync {name} --change {own.id}`"
        )

    async def _is_only_at_origin(self, name: str) -> bool:
        """A preview reads the origin, so it can be ahead of the source's artifact."""
        if self._before_fetch and self._before_fetch.is_named(name):
            return False
        release = self._progress.release
        try:
            chart, contents = await self._services.charts.at_origin(release)
        except Blocked as error:
            raise FetchFailed(f"cannot look for change {name} at the origin: {error}") from None
        inputs = Inputs(chart, *await self._services.values.load(release))
        found = replace(change_of(self._operation.as_written, inputs), contents=contents)
        return found.is_named(name)


def change_of(as_written: HelmRelease, inputs: Inputs, revision: str = "") -> DesiredChange:
    contents = next_source.contents_of(as_written, inputs.chart.source)
    return DesiredChange(as_written, inputs.chart.version, inputs.values_digest, contents, revision)
