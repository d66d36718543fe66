"""The counters and histograms of the whole process. None has a series per object."""

import contextlib
import itertools
from typing import Literal, get_args

import prometheus_client as prometheus

from helmrunner.api.actions import Action

Phase = Literal["queue", "source", "values", "slot", "helm", "wait", "drift"]
Outcome = Literal["succeeded", "failed", "interrupted", "faulted"]
Result = Literal["error", "requeue", "requeue_after", "success"]
WatchSort = Literal["reconciled", "referenced", "released"]

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)

prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = prometheus.CollectorRegistry()
prometheus.ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
    return prometheus.Counter(name, meaning, labels, registry=REGISTRY)


def _histogram(name: str, meaning: str, *labels: str) -> prometheus.Histogram:
    return prometheus.Histogram(name, meaning, labels, registry=REGISTRY, buckets=_SECONDS)


_ACTIONS = _counter("helmrunner_actions", "Helm actions that have ended.", "action", "outcome")
_ACTION_SECONDS = _histogram(
    "helmrunner_action_duration_seconds", "How long Helm actions took.", "action", "outcome"
)
_PHASE_SECONDS = _histogram(
    "helmrunner_phase_duration_seconds", "Time in each phase of a release's reconcile.", "phase"
)
_DRIFT = _counter("helmrunner_drifted_objects", "Objects that checks found drifted.", "outcome")
_WATCH_FAILURES = _counter(
    "helmrunner_watch_failures", "Lists and watches that failed or went silent.", "watch"
)
_RECONCILES = _counter(
    "controller_runtime_reconcile", "Reconciles that ended.", "controller", "result"
)
_ERRORS = _counter("controller_runtime_reconcile_errors", "Reconciles that failed.", "controller")
_RECONCILE_SECONDS = _histogram(
    "controller_runtime_reconcile_time_seconds", "How long reconciles took.", "controller"
)
_QUEUE_SECONDS = _histogram(
    "workqueue_queue_duration_seconds",
    "How long objects waited for a reconcile.",
    "controller",
    "name",
)

# Every series starts at zero, because Prometheus sees no increase in a series' first sample.
_PHASES = {name: _PHASE_SECONDS.labels(name) for name in get_args(Phase)}
for _labels in itertools.product(get_args(Action), get_args(Outcome)):
    _ACTIONS.labels(*_labels)
    _ACTION_SECONDS.labels(*_labels)
for _sort in get_args(WatchSort):
    _WATCH_FAILURES.labels(_sort)


def phase(name: Phase) -> contextlib.AbstractContextManager[object]:
    """Times a block."""
    return _PHASES[name].time()


def phase_took(name: Phase, seconds: float) -> None:
    _PHASES[name].observe(seconds)


def action_ended(action: Action, outcome: Outcome, seconds: float) -> None:
    _ACTIONS.labels(action, outcome).inc()
    _ACTION_SECONDS.labels(action, outcome).observe(seconds)


def drift_checked(*, detected: int = 0, corrected: int = 0, uncorrected: int = 0) -> None:
    _DRIFT.labels("detected").inc(detected)
    _DRIFT.labels("corrected").inc(corrected)
    _DRIFT.labels("uncorrected").inc(uncorrected)


drift_checked()


def watch_failed(sort: WatchSort) -> None:
    _WATCH_FAILURES.labels(sort).inc()


class ReconcileCounts:
    """One queue's share of the metrics that Flux has from controller-runtime."""

    def __init__(self, controller: str) -> None:
        self._results = {each: _RECONCILES.labels(controller, each) for each in get_args(Result)}
        self._errors = _ERRORS.labels(controller)
        self._seconds = _RECONCILE_SECONDS.labels(controller)
        self._queues = [_QUEUE_SECONDS.labels(controller, controller)]
        if controller == "helmrelease":
            self._queues.append(_PHASES["queue"])

    def began(self, *, queued_for: float) -> None:
        for histogram in self._queues:
            histogram.observe(queued_for)

    def ended(self, result: Result, seconds: float) -> None:
        self._results[result].inc()
        self._seconds.observe(seconds)
        if result == "error":
            self._errors.inc()
