"""Limits the rate of failed sign-ins, without locking out those who share an address."""

import asyncio
import contextlib
import ipaddress
import logging
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from cachetools import TTLCache
from fastapi import Request

from helmrunner.concurrency.user_limiter import UserLimiter, counted
from helmrunner.server.http.errors import HttpError, SessionEnded

WINDOW_SECONDS = 60
PAUSE_SECONDS = 0.25
MAX_WAITING_PER_CLIENT = 100

_log = logging.getLogger(__name__)
_MAX_ADDRESSES = 10_000
_MAX_WAITING = 1_000
_AT_ONCE = 4
_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")
_TOO_MANY = "there are too many failed sign-ins from your address"


class Client(NamedTuple):
    address: str
    forwarded_for: str = ""
    """Anyone can claim it, so it only orders the queue and never adds to the allowance."""

    @classmethod
    def of(cls, request: Request) -> Self:
        hops = ",".join(request.headers.getlist("x-forwarded-for"))
        peer = request.client.host if request.client else ""
        return cls(_machine(peer), _machine(hops.rpartition(",")[2].strip()[:64]))


@dataclass
class _Window:
    used: int = 0
    """Failures, and attempts that are still running."""
    logged: bool = False


class SignInThrottle:
    """Beyond an address' allowance, its attempts take turns, and each failure holds up the next.

    They are still checked, because the address may be a proxy's with good people behind it.
    """

    def __init__(self, per_minute: int) -> None:
        self._allowance = per_minute
        self._windows: TTLCache[str, _Window] = TTLCache(_MAX_ADDRESSES, WINDOW_SECONDS)
        self._turns = UserLimiter(at_once=_AT_ONCE, per_user=1)
        self._waiting: dict[str, int] = {}

    @contextlib.asynccontextmanager
    async def attempt(self, client: Client) -> AsyncIterator[None]:
        """A 401 or 403 from the block is a failure. Beyond the allowance, it becomes a 429."""
        window = self._windows.setdefault(client.address, _Window())
        if window.used >= self._allowance:
            async with self._in_turn(client, window):
                yield
            return
        window.used += 1
        failed = False
        try:
            yield
        except HttpError as error:
            failed = _is_failure(error)
            raise
        finally:
            window.used -= not failed

    @contextlib.asynccontextmanager
    async def _in_turn(self, client: Client, window: _Window) -> AsyncIterator[None]:
        key, waiting = " ".join(client), self._waiting
        if waiting.get(key, 0) >= MAX_WAITING_PER_CLIENT or sum(waiting.values()) >= _MAX_WAITING:
            raise _too_many(f"{_TOO_MANY}; try again in a minute")
        with counted(waiting, key):
            async with self._turns.take(key):
                try:
                    yield
                except HttpError as error:
                    if not _is_failure(error):
                        raise
                    if not window.logged:
                        window.logged = True
                        _log.warning("slowing down the failing sign-ins from %s", client.address)
                    await asyncio.sleep(PAUSE_SECONDS)
                    raise _too_many(f"{_TOO_MANY}, and {error.detail}") from None


def _machine(address: str) -> str:
    """Drops what one machine can vary: the port that some proxies add, and the rest of its /64."""
    if found := _WITH_PORT.fullmatch(address):
        address = found[1] or found[2]
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), False))


def _is_failure(error: HttpError) -> bool:
    return error.status_code in (401, 403) and not isinstance(error, SessionEnded)


def _too_many(message: str) -> HttpError:
    return HttpError(429, message, {"Retry-After": str(WINDOW_SECONDS)}, reason="TooManySignIns")
