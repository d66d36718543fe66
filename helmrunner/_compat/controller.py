"""Released names of the controller that it does not use itself."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.controller.metrics.objects import ReleaseGauges
from helmrunner.controller.runtime import logs

REPORTED: set[Any] = set()


@contextlib.contextmanager
def reported(self: Any) -> Iterator[None]:
    REPORTED.add(self)
    try:
        yield
    finally:
        REPORTED.discard(self)


def releases_text(releases: Sequence[HelmRelease]) -> Iterator[str]:
    gauges = ReleaseGauges()
    for release in releases:
        gauges.changed(None, release)
    return gauges.text()


def before_action() -> None:
    """Calls `note_action` on the workers whose reconcile the log context names."""
    if subject := logs._subject.get(None):
        key = Key(subject["namespace"], subject["name"])
        tasks: list[Any] = [asyncio.current_task(), *asyncio.all_tasks()]
        if task := next(
            (t for t in tasks if t.get_name() == f"{subject['controller']} {key}"), None
        ):
            task.get_coro().cr_frame.f_locals["self"].note_action(key)
