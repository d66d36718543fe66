"""Reads and writes the request and hold annotations during one reconcile."""

import contextlib
from typing import NamedTuple

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.controller.context import Context
from helmrunner.kube.retry import retry_on_conflict
from helmrunner.release import conditions, requests
from helmrunner.release.requests import Hold, Request


class Answer(NamedTuple):
    succeeded: bool
    message: str


TERMINATED = Answer(True, "nothing is running, and the release is held")


class Operation:
    """A release's open `sync`, `rollback` or `terminate` request, if it has one, and its hold."""

    def __init__(self, context: Context, as_written: HelmRelease) -> None:
        self._context = context
        self.as_written = as_written
        """The release without feature gates' defaults, so that clients get the same change ids."""
        self.request: Request | None = None
        self.hold: Hold | None = None
        with contextlib.suppress(ValueError):  # `annotations.check` reports it.
            self.request = requests.open_request_of(as_written)
            self.hold = requests.hold_of(as_written)
        self._hold_at_start = self.hold
        self.answer: Answer | None = None
        """The answer to the request. If it stays unset, the Ready condition is the answer."""

    def asks_for(self, operation: str) -> Request | None:
        return self.request if self.request and self.request.operation == operation else None

    def emit_event(self) -> None:
        """Records who asked for what, as an audit trail."""
        if request := self.request:
            what = " to ".join(filter(None, (request.operation, request.revision)))
            reason = f"{request.operation.capitalize()}Requested"
            message = f"{request.by or 'someone'} asked for a {what}"
            self._context.events.record(self.as_written, reason, message)

    async def set_hold(self, hold: Hold | None) -> None:
        if hold != self.hold:
            await self._annotate(requests.HOLD, hold.text() if hold else None)
            self.hold = hold

    async def set_annotation(self, name: str, value: str) -> None:
        if self.as_written.metadata.annotations.get(name) != value:
            await self._annotate(name, value)

    async def restore_hold(self) -> None:
        """Puts the earlier hold back, after a request that had no effect."""
        await self.set_hold(self._hold_at_start)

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
        self.answer = Answer(False, f"{why}; nothing was done")

    def leave_open(self) -> None:
        """Leaves the request unanswered, for the next reconcile."""
        self.request = None

    def is_replaced(self) -> bool:
        """Whether the request has been removed, or another has taken its place."""
        now = self._context.store(HelmRelease).get(self.as_written.key)
        text = now.metadata.annotations.get(requests.REQUEST, "") if now else ""
        return self.request is None or _id_of(text) != self.request.id

    def may_leave_local_chart(self) -> bool:
        """Whether a local chart's Secrets may be unused now. Any request can replace one's."""
        newest = None
        with contextlib.suppress(ValueError):
            newest = requests.request_of(self.as_written)
        # The newest request still names the chart after someone has removed the hold by hand.
        named = any(each and each.chart for each in (newest, self._hold_at_start))
        return self.request is not None or (named and not (self.hold and self.hold.chart))

    async def accept(self, change: str) -> None:
        """Writes the change's id into the sync, which from then on is its approval."""
        if self.request:
            await self._rewrite(self.request.replace(change=change, accepted=True))

    async def write_answer(self, release: HelmRelease) -> None:
        """Call it after the status is written, so that whoever sees the answer sees its effect."""
        if self.request is None:
            return
        ready = conditions.find(release.status.conditions, conditions.READY)
        answer = self.answer or (ready and Answer(ready.status == "True", ready.message))
        succeeded, message = answer or (False, "")
        outcome = "Succeeded" if succeeded else "Failed"
        await self._rewrite(self.request.replace(outcome=outcome, message=message[:2000]))

    async def _rewrite(self, request: Request) -> None:
        await self._annotate(requests.REQUEST, request.text(), while_open=request.id)
        self.request = request

    async def _annotate(self, name: str, value: str | None, *, while_open: str = "") -> None:
        kube, key, uid = self._context.kube, self.as_written.key, self.as_written.metadata.uid

        async def write() -> None:
            metadata = (await kube.get(HELM_RELEASE, *key, metadata_only=True))["metadata"]
            current = (metadata.get("annotations") or {}).get(requests.REQUEST, "")
            if metadata["uid"] != uid or (while_open and _id_of(current) != while_open):
                return
            guard = {"resourceVersion": metadata["resourceVersion"]}
            patch = {"metadata": {"annotations": {name: value}} | guard}
            written = await kube.patch(HELM_RELEASE, *key, patch, manager=requests.MANAGER)
            self._context.store(HelmRelease).remember(written)

        await retry_on_conflict(write)


def _id_of(text: str) -> str | None:
    try:
        return Request.read(text).id
    except ValueError:
        return None
