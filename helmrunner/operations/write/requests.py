"""Requests a sync, a rollback or a termination from the controller, through an annotation."""

import contextlib
import functools
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.errors import ExpectedError
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.retry import retry_on_conflict
from helmrunner.operations import follow, outcomes
from helmrunner.operations.outcomes import StatusOutcome
from helmrunner.operations.read import listing
from helmrunner.operations.write import audit
from helmrunner.release import conditions, requests
from helmrunner.release.requests import Request

T = TypeVar("T")


class OperationRefused(ExpectedError):
    """The operation cannot be done as asked, and nothing was changed."""


def sync(
    release: HelmRelease, *, revision: str = "", change: str = "", keep_removed: bool = False
) -> Request:
    """If a change is waiting, the request names it, so that it cannot release a later one."""
    change = change or requests.waiting_id(release)
    return Request(
        id=_new_id(),
        operation="sync",
        revision=revision,
        change=change,
        seen="" if change else requests.seen_change(release),
        keep_removed=keep_removed,
    )


def rollback(version: int) -> Request:
    return Request(id=_new_id(), operation="rollback", revision=str(version))


def terminate() -> Request:
    return Request(id=_new_id(), operation="terminate")


def check(release: HelmRelease, operation: str) -> None:
    """Raises OperationRefused unless the release can take such a request now."""
    key = release.key
    if release.metadata.deletion_timestamp:
        raise OperationRefused(f"{key} is being deleted")
    if release.spec.suspend and operation != "terminate":
        raise OperationRefused(f"{key} is suspended; `helmrunner resume` it first")
    try:
        earlier = requests.open_request_of(release)
    except ValueError as error:
        raise OperationRefused(f"{key} has an annotation {requests.REQUEST}, but {error}") from None
    if operation == "terminate":
        if earlier is None and not outcomes.is_progressing(release):
            raise OperationRefused(f"nothing is running for {key}")
    elif earlier:
        raise OperationRefused(
            f"{key} is busy with the {earlier.operation} that {earlier.by or 'someone'} asked for"
            f" at {earlier.at}; wait for it, or `helmrunner terminate` it"
        )


async def submit(
    kube: KubeClient, release: HelmRelease, request: Request, *, by: str = ""
) -> Request:
    """Writes the request and returns it. Of two concurrent requests, one is refused."""
    key, uid = release.key, release.metadata.uid
    request = request.replace(by=by or await audit.who(kube), at=conditions.timestamp())

    async def write() -> Request:
        nonlocal release
        check(release, request.operation)
        metadata = {
            "resourceVersion": release.metadata.resource_version,
            "annotations": {requests.REQUEST: request.text()},
        }
        try:
            await kube.patch(HELM_RELEASE, *key, {"metadata": metadata}, manager=requests.MANAGER)
        except errors.Conflict:
            release = await listing.find(kube, key)
            if release.metadata.uid != uid:
                raise OperationRefused(f"{key} was deleted and created again meanwhile") from None
            raise
        return request

    return await retry_write(key, write)


async def retry_write(key: Key, write: Callable[[], Awaitable[T]]) -> T:
    """Retries after a conflict, since the controller often writes the status in between."""
    try:
        return await retry_on_conflict(write)
    except errors.Conflict:
        raise OperationRefused(f"{key} keeps changing; try again") from None


def follow_request(
    kube: KubeClient, key: Key, request: Request, *, timeout: float | None
) -> AsyncGenerator[follow.Update]:
    return follow.follow(kube, [key], timeout=timeout, judge=functools.partial(outcome_of, request))


def outcome_of(asked: Request, release: HelmRelease) -> StatusOutcome | None:
    found = None
    with contextlib.suppress(ValueError):
        found = requests.request_of(release)
    if found is None:
        return StatusOutcome("failed", "the request was removed before it was answered")
    if found.id != asked.id:
        who = found.by or "someone"
        if found.operation == "terminate":
            return StatusOutcome("terminated", f"{who} ended the {asked.operation}")
        lost = f"the answer is lost: {who} has asked for a {found.operation}"
        return StatusOutcome("failed", lost)
    if found.outcome is None:
        return None
    message = found.message
    if (blocked := outcomes.blocking_condition(release)) and blocked.message not in message:
        message += f"\n{blocked.message}"
    return StatusOutcome("succeeded" if found.outcome == "Succeeded" else "failed", message)


def _new_id() -> str:
    return secrets.token_hex(8)
