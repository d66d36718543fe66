"""The controller's side of `sync`, `rollback` and `terminate`."""

import contextlib

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.controller.context import Context
from helmrunner.controller.releases.status_writer import StatusWriter
from helmrunner.kube import errors
from helmrunner.release import conditions, requests, transitions
from helmrunner.release.requests import Hold, Request

_ATTEMPTS = 10


class Operation:
    """One pass's view of a release's open request and its hold."""

    def __init__(self, context: Context, progress: StatusWriter, as_written: HelmRelease) -> None:
        self._context = context
        self._progress = progress
        self.as_written = as_written
        """Without the defaults of gates, since a client must arrive at the same change ids."""
        self.request: Request | None = None
        self.hold: Hold | None = None
        with contextlib.suppress(ValueError):  # The pass reports it.
            self.request = requests.open_request_of(as_written)
            self.hold = requests.hold_of(as_written)
        self.hold_before = self.hold
        """For a request that turns out to have no effect."""
        self.verdict: tuple[bool, str] | None = None
        """Whether the request succeeded, and what to tell. Unset, the Ready condition decides."""

    def asks_for(self, operation: str) -> Request | None:
        return self.request if self.request and self.request.operation == operation else None

    def announce(self) -> None:
        if request := self.request:
            what = " to ".join(filter(None, (request.operation, request.revision)))
            reason = f"{request.operation.capitalize()}Requested"
            self._progress.event(reason, f"{request.by or 'someone'} asked for a {what}")

    async def set_hold(self, hold: Hold | None) -> None:
        if hold != self.hold:
            await self._annotate(requests.HOLD, hold.text() if hold else None)
            self.hold = hold

    def hold_for(self, request: Request, change: str) -> Hold:
        """The hold of a rollback or a termination. `change` is empty if it is not known."""
        return Hold(
            change=change,
            spec="" if change else requests.spec_id(self.as_written),
            cause="rollback" if request.operation == "rollback" else "terminate",
            revision=request.revision,
            by=request.by,
        )

    def refuse(self, why: str) -> None:
        self.verdict = False, f"{why}; nothing was done"

    def is_replaced(self) -> bool:
        """Whether the request has been removed, or another has taken its place."""
        now = self._context.store(HelmRelease).get(self.as_written.key)
        text = now.metadata.annotations.get(requests.REQUEST, "") if now else ""
        return self.request is None or _id_of(text) != self.request.id

    async def accept(self, change: str) -> None:
        """A sync that names its change is also the lasting approval of it."""
        if self.request:
            await self._rewrite(self.request.replace(change=change, accepted=True))

    async def review_hold(self, change: str, portable: str) -> None:
        """Ends a hold that a change has overtaken, and ties a loose one to the present change."""
        hold = self.hold
        if hold is None:
            return
        loose = not hold.change and hold.spec == requests.spec_id(self.as_written)
        lasts = loose or hold.is_for(change, portable)
        await self.set_hold(
            hold.replace(change=change, spec="", portable=portable) if lasts else None
        )

    async def answer(self) -> None:
        """Comes after the status, so that whoever sees the answer sees its effect too."""
        if self.request is None:
            return
        ready = transitions.conditions_of(self._progress.release).get(conditions.READY)
        succeeded, message = self.verdict or (
            ready is not None and ready.status == "True",
            ready.message if ready else "",
        )
        outcome = "Succeeded" if succeeded else "Failed"
        await self._rewrite(self.request.replace(outcome=outcome, message=message[:2000]))

    async def _rewrite(self, request: Request) -> None:
        await self._annotate(requests.REQUEST, request.text(), while_open=request.id)
        self.request = request

    async def _annotate(self, name: str, value: str | None, *, while_open: str = "") -> None:
        kube, key, uid = self._context.kube, self.as_written.key, self.as_written.metadata.uid
        for attempt in range(1, _ATTEMPTS + 1):
            metadata = (await kube.get(HELM_RELEASE, *key, metadata_only=True))["metadata"]
            current = (metadata.get("annotations") or {}).get(requests.REQUEST, "")
            if metadata["uid"] != uid or (while_open and _id_of(current) != while_open):
                return
            guard = {"resourceVersion": metadata["resourceVersion"]}
            patch = {"metadata": {"annotations": {name: value}} | guard}
            try:
                written = await kube.patch(HELM_RELEASE, *key, patch, manager=requests.MANAGER)
            except errors.Conflict:
                if attempt == _ATTEMPTS:
                    raise
            else:
                self._context.store(HelmRelease).remember(written)
                return


def _id_of(text: str) -> str | None:
    try:
        return Request.read(text).id
    except ValueError:
        return None
