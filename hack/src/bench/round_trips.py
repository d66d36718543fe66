"""What one small upgrade asks of the API server: round trips in a row, and writes."""

import argparse
import contextlib
import statistics
from pathlib import Path

import link
import stage
import usage
from stage import VALUES

_ROUND_TRIP = 0.2
_UPGRADES = 3


async def round_trips(options: argparse.Namespace) -> dict[str, float]:
    figures = {}
    for name, checkout in stage.checkouts(options.against):
        near, writes = await _upgrade(options.chart, checkout, is_far=False)
        far, _ = await _upgrade(options.chart, checkout, is_far=True)
        figures[f"{name}: round trips"] = (far - near) / _ROUND_TRIP
        figures[f"{name}: writes, with Kubernetes' own"] = writes
    return figures


async def _upgrade(chart: Path, checkout: Path, *, is_far: bool) -> tuple[float, float]:
    """The median seconds and writes of an upgrade."""
    took, writes = [], []
    async with stage.fresh(chart) as on, contextlib.AsyncExitStack() as stack:
        if is_far:
            await stack.enter_async_context(link.in_front_of(on, _ROUND_TRIP))
        pid = await stack.enter_async_context(on.helmrunner(checkout))
        for number in range(_UPGRADES + 1):
            before = await usage.api_writes(on.kube)
            values = VALUES | {"podAnnotations": {"round": str(number)}}
            took.append(await on.roll_out([on.manifest("web", values, interval="1h")]))
            await usage.until_idle(pid)
            writes.append(await usage.api_writes(on.kube) - before)
    return statistics.median(took[1:]), statistics.median(writes[1:])
