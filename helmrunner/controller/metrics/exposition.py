"""Answers a scrape, with the gauges read from the controller's state at that moment."""

import asyncio
import contextlib
import importlib.metadata
import itertools
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import prometheus_client as prometheus
from aiohttp import web
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from helmrunner.controller.context import Context
from helmrunner.controller.metrics import instruments, objects
from helmrunner.controller.runtime.queue import Priority

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PRIORITIES = {Priority.CHANGE: "0", Priority.PERIODIC: "-100"}
"""The label values, which are controller-runtime's priorities."""
_OBJECTS_AT_ONCE = 100
_VERSION = importlib.metadata.version("helmrunner")


@dataclass(frozen=True)
class StateCollector(Collector):
    lease: str
    leading: bool
    api_server_up: bool
    context: Context | None
    """None until the stores are complete, and so for a standby."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge("helmrunner_build_info", "Always 1.", "version", {(_VERSION,): 1})
        leading = {(self.lease,): self.leading}
        yield _gauge("leader_election_master_status", "1 while it may act.", "name", leading)
        up = {(): self.api_server_up}
        yield _gauge("helmrunner_api_server_up", "1 if the API server answers.", "", up)
        if self.context:
            yield _watches(self.context)
            yield from _work(self.context)


async def answer(request: web.Request, collector: StateCollector) -> web.StreamResponse:
    """Streams the metrics in parts, so that a scrape neither blocks the loop nor fills memory."""
    response = web.StreamResponse(headers={"Content-Type": _CONTENT_TYPE})
    parts = _parts(collector)
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        response.headers["Content-Encoding"] = "gzip"
        parts = _gzipped(parts)
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        for part in parts:
            await response.write(part)
            await asyncio.sleep(0)
    return response


def _parts(collector: StateCollector) -> Iterator[bytes]:
    yield prometheus.generate_latest(collector)
    yield prometheus.generate_latest(instruments.REGISTRY)
    if context := collector.context:
        releases = context.release_gauges.text()
        versions = objects.versions_text(dict(context.versions))
        texts = itertools.chain(releases, versions, objects.durations_text(context.durations))
        while part := "".join(itertools.islice(texts, _OBJECTS_AT_ONCE)):
            yield part.encode()


def _gzipped(parts: Iterator[bytes]) -> Iterator[bytes]:
    # aiohttp's own compression is slower, and queues for the threads that the reconciles use.
    packer = zlib.compressobj(level=1, wbits=zlib.MAX_WBITS | 16)
    yield from map(packer.compress, parts)
    yield packer.flush()


def _watches(context: Context) -> GaugeMetricFamily:
    up: dict[tuple[str, ...], float] = {}
    for state in context.watches.states:
        labels = state.sort, state.resource.kind
        up[labels] = min(up.get(labels, 1), state.is_up)
    return _gauge("helmrunner_watch_up", "1 while the watch is open.", "watch kind", up)


def _work(context: Context) -> Iterator[GaugeMetricFamily]:
    depth, active, oldest = {}, {}, {}
    for workers in context.all_workers:
        name = workers.name.lower()
        active[name,], oldest[name, name] = workers.running, workers.longest_reconcile
        for priority, label in _PRIORITIES.items():
            depth[name, name, label] = workers.due(priority)
    meaning = "Objects that are due and have no reconcile yet."
    yield _gauge("workqueue_depth", meaning, "controller name priority", depth)
    meaning = "Reconciles that are running."
    yield _gauge("controller_runtime_active_workers", meaning, "controller", active)
    meaning = "The age of the oldest running reconcile."
    yield _gauge("workqueue_longest_running_processor_seconds", meaning, "controller name", oldest)
    actions = {(state,): count for state, count in context.actions_running.items()}
    yield _gauge("helmrunner_actions_running", "Helm actions that are under way.", "state", actions)


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=labels.split())
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
