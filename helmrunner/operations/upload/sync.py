"""Asks a helmrunner server for a sync, and follows it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from urllib.parse import quote

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.formats import durations
from helmrunner.operations import outcomes
from helmrunner.operations.follow import NO_CONTROLLER, ReleaseOutcome, Step, Update
from helmrunner.operations.upload.client import Connection, ServerError
from helmrunner.operations.write.requests import outcome_of
from helmrunner.release import conditions
from helmrunner.release.requests import REQUEST, Request

_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class RemoteRelease:
    connection: Connection
    key: Key

    @property
    def _path(self) -> str:
        return "/releases/" + "/".join(quote(part, safe="") for part in self.key)

    async def sync(self, *, revision: str, change: str, prune: bool, dry_run: bool) -> Object:
        options = {"revision": revision, "change": change, "prune": prune, "dryRun": dry_run}
        return await self.connection.post(f"{self._path}/sync", options)

    async def diff_local(self, packed: tuple[bytes, str]) -> Object:
        return await self.connection.upload(f"{self._path}/sync/local", {"dryRun": "true"}, *packed)

    async def sync_local(self, packed: tuple[bytes, str], *, change: str, prune: bool) -> Object:
        query = {"change": change, "prune": str(prune).lower()}
        return await self.connection.upload(f"{self._path}/sync/local", query, *packed)

    async def follow(self, request: Request, *, timeout: float | None) -> AsyncGenerator[Update]:
        """Polls, since the server's watch has no requests."""
        started, doing = time.monotonic(), ""
        while not (outcome := outcome_of(request, release := await self._read())):
            running = conditions.find(release.status.conditions, conditions.RECONCILING)
            if running and outcomes.is_progressing(release) and running.message != doing:
                yield Step(self.key, running.reason, doing := running.message)
            if timeout is not None and time.monotonic() - started >= timeout:
                message = f"no outcome after {durations.format(timeout)}: {doing or NO_CONTROLLER}"
                yield ReleaseOutcome(self.key, "timed out", message)
                return
            await asyncio.sleep(_POLL_SECONDS)
        yield ReleaseOutcome(self.key, outcome.kind, outcome.message)

    async def find(self) -> HelmRelease | None:
        """The release with its conditions. None if it cannot be read, as a sync needs no `get`."""
        try:
            detail = await self.connection.get(self._path, {})
        except ServerError:
            return None
        return HelmRelease.parse(
            detail["object"] | {"status": {"conditions": detail["conditions"]}}
        )

    async def _read(self) -> HelmRelease:
        """The release with just its request and its conditions."""
        try:
            detail = await self.connection.get(self._path, {})
        except ServerError as error:
            raise ServerError(f"the sync was asked for, but cannot be followed: {error}") from None
        text = Request.parse(detail["request"]).text() if detail["request"] else ""
        metadata = self.key._asdict() | {"annotations": {REQUEST: text}}
        status = {"conditions": detail["conditions"]}
        return HelmRelease.parse(detail["object"] | {"metadata": metadata, "status": status})
