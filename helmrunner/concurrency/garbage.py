"""Keeps the pauses of Python's garbage collector short in a process that holds many objects.

A full collection visits every object, and stops all threads meanwhile. Frozen objects are left
out of it. They are still freed with their last reference, unless they form a cycle.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator

MOST_VISITED = 100_000
"""A collection visits this many objects in some 30 ms."""
FREEZES_PER_THAW = 100
_OLDEST = 2
_THRESHOLDS = (10_000, 2, 2)
"""Most objects die before a young collection this rare. A full one comes as often as by default."""


@contextlib.contextmanager
def short_pauses(is_quiet: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Freezes the survivors of a full collection if they are many.

    `is_quiet` says that no large piece of work is under way, whose cycles would stay.
    """
    freezes = 0

    def after_collection(phase: str, info: dict[str, int]) -> None:
        nonlocal freezes
        if phase != "stop" or info["generation"] != _OLDEST or not is_quiet():
            return
        if len(gc.get_objects()) > MOST_VISITED:
            freezes += 1
            if freezes % FREEZES_PER_THAW:
                gc.freeze()
            else:
                gc.unfreeze()  # The next collection is long, and frees the cycles that have died.

    thresholds = gc.get_threshold()
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(after_collection)
    try:
        yield
    finally:
        gc.callbacks.remove(after_collection)
        gc.set_threshold(*thresholds)
