"""Spreads the work of many tasks over the rounds of the event loop."""

import asyncio


class Turns:
    """Lets one task go on per round of the loop, in the order of their arrival.

    The loop runs every task that is ready before it looks at its sockets again. Without turns,
    tasks that wake together block it for the sum of their work.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        """The turn lasts until the task next has to wait for something."""
        async with self._lock:
            await asyncio.sleep(0)
