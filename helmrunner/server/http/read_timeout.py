"""Closes a connection whose request does not arrive in time. Uvicorn would wait forever."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

_BODY_FACTOR = 3


class ReadTimeoutProtocol(H11Protocol):
    """Allows the keep-alive timeout for a request's head, and three times that for its body."""

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        if not self.transport.is_closing():
            self._await_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _await_request(self) -> None:
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._check_head)

    def _check_head(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
        else:
            seconds = _BODY_FACTOR * self.timeout_keep_alive
            self._timer = self.loop.call_later(seconds, self._check_body)

    def _check_body(self) -> None:
        if self.cycle.more_body:
            self.transport.close()
