"""Runs the metadata watches that the controller has besides those of its stores."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Hashable
from typing import Any

from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig


class WatchPool:
    def __init__(self) -> None:
        self.states: set[WatchState] = set()
        """The watches that the metrics report."""
        self.shared: dict[Hashable, Any] = {}
        """The watches that several parts of the controller use, by what they watch."""
        self._tasks: dict[WatchState, asyncio.Task[None]] = {}

    def start(
        self,
        state: WatchState,
        handle: Callable[[watch.WatchEvent], None],
        cluster: KubeClient | ClusterConfig,
        namespace: str = "",
        labels: str = "",
        user: str = "",
    ) -> None:
        """Calls `handle` for each change of `state.resource`, impersonating `user` if given.

        Given a config, the watch opens its own client. A release's client may be closed too early.
        """

        async def run() -> None:
            async with contextlib.AsyncExitStack() as stack:
                if isinstance(kube := cluster, ClusterConfig):
                    kube = await stack.enter_async_context(KubeClient(kube))
                kube, kind = kube.impersonating(user or kube.user), state.resource
                changes = watch.follow(
                    kube, kind, namespace, labels=labels, metadata_only=True, monitor=state
                )
                await state.deliver(changes, handle)

        self.states.add(state)
        # An empty context keeps the current reconcile's object out of the watch's log lines.
        task = self._tasks[state] = asyncio.create_task(run(), context=contextvars.Context())
        task.add_done_callback(lambda _: self._tasks.pop(state))

    def stop(self, state: WatchState) -> None:
        self.states.discard(state)
        if task := self._tasks.get(state):
            task.cancel()

    async def close(self) -> None:
        self.states.clear()
        await cancel_and_wait(*self._tasks.values())
