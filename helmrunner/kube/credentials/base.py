"""Credentials that are fixed, or that are renewed when they expire or have been refused."""

import abc
import asyncio
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

_lock = threading.Lock()
_REPLACE_SECONDS = 5.0
"""A replacement that is refused too is kept this long, or each retry would prompt again."""


@dataclass(frozen=True)
class Login:
    """What one request presents."""

    header: str | None = field(default=None, repr=False)
    key_pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    """A client certificate and its key, in PEM."""
    expires: float = field(default=math.inf, compare=False)
    """In seconds since the epoch. A monotonic clock would stand still while a laptop sleeps."""


class Credentials:
    """A fixed header, or none."""

    def __init__(self, header: str | None = None) -> None:
        self._header = header

    async def header(self) -> str | None:
        return self._header

    async def replace(self, refused: str | None) -> bool:
        """Discards a header that the server refused. Returns whether there is another to try."""
        return False

    async def login(self) -> Login:
        """The header, with the certificate if these credentials give one."""
        return Login(await self.header())

    async def replace_login(self, refused: Login) -> bool:
        return await self.replace(refused.header)


class RotatingCredentials(Credentials, abc.ABC):
    """A header that is obtained again when it is old or has been refused."""

    lifetime = 60.0
    _header = None
    _valid_until = 0.0

    async def header(self) -> str | None:
        if time.monotonic() >= self._valid_until:
            self._header = await self.obtain()
            self._valid_until = time.monotonic() + self.lifetime
        return self._header

    async def replace(self, refused: str | None) -> bool:
        if self._header == refused:
            self._valid_until = 0.0
        return await self.header() != refused

    @abc.abstractmethod
    async def obtain(self) -> str: ...


class BlockingCredentials(RotatingCredentials):
    """A login that may prompt the user, so all requests share one call and its result or error.

    `SingleFlight` does not fit, because kopf's requests come from another event loop.
    """

    lifetime = math.inf
    _login: Login | None = None
    _valid_until = 0.0
    _replaceable_at = 0.0
    _running: Future[Login] | None = None

    @abc.abstractmethod
    def log_in(self) -> Login:
        """Runs on a thread of its own."""

    async def login(self) -> Login:
        with _lock:
            if self._login and time.time() < self._valid_until:
                return self._login
            if (running := self._running) is None:
                running = self._running = Future()
                running.set_running_or_notify_cancel()  # No caller can cancel it for the others.
                # The thread is a daemon, so that a prompt does not keep the process from ending.
                threading.Thread(target=self._run, args=[running], daemon=True).start()
        return await asyncio.wrap_future(running)

    async def replace_login(self, refused: Login) -> bool:
        with _lock:
            if discards := self._login is refused and time.monotonic() >= self._replaceable_at:
                self._login = None
        login = await self.login()
        if discards:
            self._replaceable_at = time.monotonic() + _REPLACE_SECONDS
        return login != refused

    async def header(self) -> str | None:
        return (await self.login()).header

    async def replace(self, refused: str | None) -> bool:
        login = await self.login()
        return login.header != refused or await self.replace_login(login)

    async def obtain(self) -> str:
        self._login = None
        return await self.header() or ""

    def _run(self, running: Future[Login]) -> None:
        try:
            login = self.log_in()
        except Exception as error:
            with _lock:
                self._running = None
            running.set_exception(error)
        else:
            with _lock:
                self._login, self._running = login, None
                self._valid_until = min(login.expires, time.time() + self.lifetime)
            running.set_result(login)
