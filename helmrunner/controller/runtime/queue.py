"""Which key is reconciled next."""

import asyncio
import contextvars
import enum
from collections import OrderedDict
from collections.abc import Callable

from helmrunner.api.resources import Key


class Priority(enum.IntEnum):
    PERIODIC = 0
    """Nothing is known to have changed: a reconcile at start-up or at the interval."""
    CHANGE = 1


class WorkQueue:
    """Holds each key once, and never hands out one that is still being worked on.

    Keys of one priority leave in the order in which they became due.
    """

    def __init__(self, on_due: Callable[[], None]) -> None:
        self._on_due = on_due
        self._due: dict[Priority, OrderedDict[Key, float]] = {p: OrderedDict() for p in Priority}
        """The keys that are due, each with the time at which it became so."""
        self.last_wait = 0.0
        """For how long the key that was taken last had been due."""
        self._timers: dict[Key, tuple[asyncio.TimerHandle, Priority]] = {}
        self._timer_context = contextvars.Context()
        """A timer would otherwise keep the context of the reconcile that set it."""
        self._taken: dict[Key, Priority | None] = {}
        """The keys being worked on, each with the priority of what has come in since."""

    def __len__(self) -> int:
        return sum(map(len, self._due.values()))

    def count(self, priority: Priority) -> int:
        return len(self._due[priority])

    def add(self, key: Key, priority: Priority) -> None:
        if key in self._taken:
            self._taken[key] = max(priority, self._taken[key] or priority)
        elif key not in self._due[Priority.CHANGE]:
            since = self._due[Priority.PERIODIC].get(key, asyncio.get_running_loop().time())
            if priority is Priority.CHANGE:
                self._due[Priority.PERIODIC].pop(key, None)
            self._due[priority][key] = since
            self._on_due()

    def add_after(self, key: Key, priority: Priority, delay: float) -> None:
        """Adds the key later, unless it is taken before then.

        Of several calls, the earliest deadline and the highest priority count.
        """
        loop = asyncio.get_running_loop()
        deadline = loop.time() + delay
        if earlier := self._timers.get(key):
            earlier[0].cancel()
            deadline, priority = min(deadline, earlier[0].when()), max(priority, earlier[1])
        timer = loop.call_at(deadline, self._on_deadline, key, context=self._timer_context)
        self._timers[key] = timer, priority

    def take(self, priority: Priority) -> Key | None:
        """The next key of that priority, which is the caller's until `release`."""
        if not self._due[priority]:
            return None
        key, since = self._due[priority].popitem(last=False)
        self.last_wait = asyncio.get_running_loop().time() - since
        self._taken[key] = None
        if timer := self._timers.pop(key, None):
            timer[0].cancel()
        return key

    def release(self, key: Key) -> None:
        if (again := self._taken.pop(key)) is not None:
            self.add(key, again)

    def changed_since_taken(self, key: Key) -> bool:
        return self._taken.get(key) is Priority.CHANGE

    def _on_deadline(self, key: Key) -> None:
        _, priority = self._timers.pop(key)
        self.add(key, priority)
