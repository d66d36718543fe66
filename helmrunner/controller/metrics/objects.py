"""The series of each object, written straight as text.

prometheus_client would keep a dozen locked values for each histogram, and build every sample of
a scrape as an object before it writes the first.
"""

import bisect
import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.release import conditions, history
from helmrunner.release.chart.outdated import Versions
from helmrunner.release.health.conditions import HEALTHY, SYNCED

_DURATION = "gotk_reconcile_duration_seconds"
BOUNDS = (
    "0.01",
    "0.038363583488692544",
    "0.1471764538093883",
    "0.5646216173286169",
    "2.166090855590701",
    "8.309900738254731",
    "31.879757075478317",
    "122.30217221643493",
    "469.19495946736544",
    "1799.9999999999986",
    "+Inf",
)
"""Flux's bucket bounds, digit for digit, so that buckets add up across a migration."""
_LIMITS = tuple(map(float, BOUNDS))
_BUCKETS = "".join(f'{_DURATION}_bucket{{@,le="{bound}"}} %d\n' for bound in BOUNDS)
_HISTOGRAM = f"{_BUCKETS}{_DURATION}_sum{{@}} %r\n{_DURATION}_count{{@}} %d\n"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_LONGEST_LABEL = 128


class Durations:
    """The histograms of one kind's objects: for each, its buckets' counts and then its sum."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._rows: dict[Key, array[float]] = {}

    def observe(self, key: Key, seconds: float) -> None:
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = array("d", [0] * (len(_LIMITS) + 1))
        row[bisect.bisect_left(_LIMITS, seconds)] += 1
        row[-1] += seconds

    def forget(self, key: Key) -> None:
        self._rows.pop(key, None)

    def text(self) -> Iterator[str]:
        for key, row in list(self._rows.items()):
            counts = list(itertools.accumulate(row[:-1]))
            filled = _HISTOGRAM % (*counts, row[-1], counts[-1])
            yield filled.replace("@", f'kind="{self._kind}",{_identity(key)}')


def durations_text(kinds: Iterable[Durations]) -> Iterator[str]:
    yield _heading(_DURATION, "histogram", "How long each object's reconciles took.")
    for kind in kinds:
        yield from kind.text()


def _is_true(type_: str) -> tuple[str, Callable[[HelmRelease], bool]]:
    return f"{type_} is True", lambda release: conditions.is_true(release.status.conditions, type_)


_GAUGES: dict[str, tuple[str, Callable[[HelmRelease], bool]]] = {
    "ready": _is_true(conditions.READY),
    "synced": _is_true(SYNCED),
    "healthy": _is_true(HEALTHY),
    "stalled": _is_true(conditions.STALLED),
    "drifted": _is_true("Drifted"),
    "suspended": ("spec.suspend is set", lambda release: bool(release.spec.suspend)),
}


class _Row(NamedTuple):
    identity: str
    details: str
    gauges: bytes


class ReleaseGauges:
    """What a scrape needs of each release, so that it need not parse them all."""

    def __init__(self) -> None:
        self._rows: dict[Key, _Row] = {}

    def changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if new:
            gauges = bytes(is_set(new) for _, is_set in _GAUGES.values())
            self._rows[new.key] = _Row(_identity(new.key), _details(new), gauges)
        elif old:
            self._rows.pop(old.key, None)

    def text(self) -> Iterator[str]:
        rows = list(self._rows.values())
        yield _heading("helmrunner_release_info", "gauge", "A HelmRelease's chart and conditions.")
        for row in rows:
            yield f"helmrunner_release_info{{{row.identity},{row.details}}} 1\n"
        for column, (suffix, (meaning, _)) in enumerate(_GAUGES.items()):
            name = f"helmrunner_release_{suffix}"
            yield _heading(name, "gauge", f"1 if the HelmRelease's {meaning}.")
            for row in rows:
                yield f"{name}{{{row.identity}}} {row.gauges[column]}\n"


def versions_text(known: Mapping[Key, Versions]) -> Iterator[str]:
    """What is not known has no series, so that it cannot pass for up to date."""
    name = "helmrunner_release_outdated"
    yield _heading(name, "gauge", "1 if the source has a newer version of the HelmRelease's chart.")
    for key, found in known.items():
        if found.behind != "unknown":
            newest = found.newest if found.is_outdated else ""
            labels = _labels({"behind": found.behind, "newest": newest})
            yield f"{name}{{{_identity(key)},{labels}}} {found.is_outdated:d}\n"
    name = "helmrunner_release_deprecated"
    yield _heading(name, "gauge", "1 if the HelmRelease's chart is deprecated.")
    for key, found in known.items():
        if found.deprecated is not None:
            yield f"{name}{{{_identity(key)}}} {found.deprecated:d}\n"


def _details(release: HelmRelease) -> str:
    latest = history.latest(release.status.history)
    chart, version = (latest.chart_name, latest.chart_version) if latest else ("", "")
    labels = {"chart": chart, "version": version}
    for type_ in (conditions.READY, SYNCED, HEALTHY):
        found = conditions.find(release.status.conditions, type_)
        labels[type_.lower()] = found.status if found else "Unknown"
        labels[f"{type_.lower()}_reason"] = found.reason if found else ""
    return _labels(labels)


def _labels(labels: Mapping[str, str]) -> str:
    # Values are escaped, because a tenant names the chart and one bad line fails the whole scrape.
    return ",".join(f'{k}="{v[:_LONGEST_LABEL].translate(_ESCAPES)}"' for k, v in labels.items())


def _identity(key: Key) -> str:
    return f'name="{key.name}",namespace="{key.namespace}"'


def _heading(name: str, type_: str, meaning: str) -> str:
    return f"# HELP {name} {meaning}\n# TYPE {name} {type_}\n"
