"""Runs work that involves CEL on two threads of its own, never on the loop or its default pool.

Work begins on the quick thread. If an expression proves costly there, the work begins again on
the slow one, so costly expressions wait only for each other.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from helmrunner import cel
from helmrunner.api.helmrelease import HelmRelease

_T = TypeVar("_T")


class _FairThread:
    """A thread that serves namespaces in turn, however much work each has waiting."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)
        self._waiting: dict[str, deque[tuple[Callable[[], Any], Future[Any]]]] = {}
        self._lock = threading.Lock()

    async def run(self, work: Callable[[], _T], namespace: str) -> _T:
        result: Future[_T] = Future()
        with self._lock:
            self._waiting.setdefault(namespace, deque()).append((work, result))
        self._executor.submit(self._run_next)
        return await asyncio.wrap_future(result)

    def _run_next(self) -> None:
        with self._lock:
            namespace = next(iter(self._waiting))
            queue = self._waiting.pop(namespace)
            work, result = queue.popleft()
            if queue:
                self._waiting[namespace] = queue
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)


_quick, _slow = _FairThread("cel-quick"), _FairThread("cel-slow")


async def run(work: Callable[[], _T], *, namespace: str = "") -> _T:
    """Runs `work` on a CEL thread. It may run twice, so it must have no side effects."""
    try:
        return await _quick.run(cel.quick_only()(work), namespace)
    except cel.NotQuick:
        return await _slow.run(work, namespace)


async def run_for(release: HelmRelease, work: Callable[[], _T]) -> _T:
    """As `run`, but without suspending if the release has no expression."""
    spec = release.spec
    if spec.health_check_exprs or any(each.ready_expr for each in spec.depends_on):
        return await run(work, namespace=release.metadata.namespace)
    return work()
