"""Requests a sync, a rollback or a termination from the controller, through an annotation."""

import contextlib
import functools
import hashlib
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import orjson

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.errors import ExpectedError
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.retry import retry_on_conflict
from helmrunner.operations import follow, outcomes
from helmrunner.operations.outcomes import StatusOutcome
from helmrunner.operations.read import listing
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.write import audit
from helmrunner.release import annotations, conditions, history, record, remediation, requests
from helmrunner.release.record import Record
from helmrunner.release.requests import Request

T = TypeVar("T")

_PREVIEWED_ANNOTATIONS = (
    *(requests.REQUEST, requests.HOLD),
    *(annotations.SYNC, annotations.WINDOW, annotations.FOLLOWS),
)


class OperationRefused(ExpectedError):
    """The operation cannot be done as asked, and nothing was changed."""


@dataclass(frozen=True)
class RollbackTarget:
    version: int
    warnings: tuple[str, ...] = ()


def sync(
    release: HelmRelease, *, revision: str = "", change: str = "", keep_removed: bool = False
) -> Request:
    """If a change is waiting, the request names it, so that it cannot release a later one."""
    change = change or requests.waiting_id(release)
    seen = "" if change else requests.seen_change(release)
    return _new("sync", revision=revision, change=change, seen=seen, keep_removed=keep_removed)


def overridden_leaders(release: HelmRelease, *, other_chart: bool) -> str:
    """The warning that a follower's sync goes ahead of its leaders. Empty if it would not.

    `other_chart` is for a sync to a revision or to local files.
    """
    if not (leaders := release.metadata.annotations.get(annotations.FOLLOWS)):
        return ""
    blocked = outcomes.blocking_condition(release)
    if blocked and blocked.reason == requests.AWAITING_LEADERS and not other_chart:
        return f"this sync overrides the leaders of {release.key}: {blocked.message}"
    if other_chart or (blocked and blocked.reason == requests.HELD):
        return f"{release.key} follows {leaders}, but a sync does not wait for them to pass a chart"
    return ""


def rollback(version: int) -> Request:
    return _new("rollback", revision=str(version))


def choose_rollback_target(view: ReleaseView, version: int | None) -> RollbackTarget:
    """Without a `version`, chooses the last successful revision before the newest."""
    release = view.release
    if view.obstacle:
        if version is None:
            raise OperationRefused(f"{view.obstacle}; name the revision to go back to")
        return RollbackTarget(version, (f"revision {version} is unchecked: {view.obstacle}",))
    if version is None:
        newest = view.revision()
        for earlier in view.records[1:]:
            if _succeeded(release, earlier):
                return RollbackTarget(earlier.version)
        raise OperationRefused(f"{release.key} has no successful revision before {newest.version}")
    target = view.revision(version)
    if record.is_pending(target.status):
        problem = f"revision {version} of {release.key} is unfinished ({target.status})"
        raise OperationRefused(problem)
    if _succeeded(release, target):
        return RollbackTarget(version)
    return RollbackTarget(version, (f"revision {version} did not succeed",))


def terminate() -> Request:
    return _new("terminate")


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


def fingerprint(release: HelmRelease) -> str:
    """Changes with the spec, our annotations and the newest revision, but not with health."""
    metadata, latest = release.metadata, history.latest(release.status.history)
    ours = [metadata.annotations.get(name) for name in _PREVIEWED_ANNOTATIONS]
    parts = [metadata.uid, metadata.generation, metadata.deletion_timestamp, ours]
    parts += [requests.waiting_id(release), latest and latest.version]
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:16]


def check_unchanged(release: HelmRelease, previewed: str) -> None:
    """Raises OperationRefused if `previewed` is given, and is no longer the `fingerprint`."""
    if previewed and previewed != fingerprint(release):
        raise OperationRefused(f"{release.key} has changed since the preview; nothing was done")


async def submit(
    kube: KubeClient, release: HelmRelease, request: Request, *, by: str = "", previewed: str = ""
) -> Request:
    """Writes the request and returns it. Of two concurrent requests, one is refused."""
    key, uid = release.key, release.metadata.uid
    request = request.replace(by=by or await audit.who(kube), at=conditions.timestamp())

    async def write() -> Request:
        nonlocal release
        check(release, request.operation)
        check_unchanged(release, previewed)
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
    return follow.follow(
        kube, [key], timeout=timeout, outcome_of=functools.partial(outcome_of, request)
    )


def outcome_of(asked: Request, release: HelmRelease) -> StatusOutcome | None:
    return outcome_by_id(release, asked.id, asked.operation)


def outcome_by_id(
    release: HelmRelease, id_: str, operation: str = "request"
) -> StatusOutcome | None:
    found = None
    with contextlib.suppress(ValueError):
        found = requests.request_of(release)
    if found is None:
        return StatusOutcome("failed", "the request was removed before it was answered")
    if found.id != id_:
        who = found.by or "someone"
        if found.operation == "terminate":
            return StatusOutcome("terminated", f"{who} ended the {operation}")
        lost = f"the answer is lost: {who} has asked for a {found.operation}"
        return StatusOutcome("failed", lost)
    if found.outcome is None:
        return None
    message = found.message
    if (blocked := outcomes.blocking_condition(release)) and blocked.message not in message:
        message += f"\n{blocked.message}"
    return StatusOutcome("succeeded" if found.outcome == "Succeeded" else "failed", message)


def _succeeded(release: HelmRelease, stored: Record) -> bool:
    # Check Helm's description too: a failed rollback marks even a failed revision superseded.
    failed = " failed" in stored.info.get("description", "")
    if failed or stored.status not in (record.DEPLOYED, record.SUPERSEDED):
        return False
    tests = history.test_hooks_of(stored, release.spec.test.filters or ())
    passed = all(test.phase != "Failed" for test in tests.values())
    return passed or remediation.ignores_tests(release)


def _new(operation: Literal["sync", "rollback", "terminate"], **fields: Any) -> Request:
    return Request(id=secrets.token_hex(8), operation=operation, **fields)
