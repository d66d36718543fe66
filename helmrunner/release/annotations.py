"""What helmrunner adds to Flux's schema: the `helmrunner.io/` annotations of a HelmRelease."""

import difflib
from collections.abc import Callable, Mapping

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.formats import durations
from helmrunner.release import requests
from helmrunner.release.rollout.follows import Follows
from helmrunner.release.rollout.follows import parse as parse_follows
from helmrunner.release.window import Window

PREFIX = "helmrunner.io/"
MANIFESTS = f"{PREFIX}manifests"
PATH = f"{PREFIX}path"
PRUNE = f"{PREFIX}prune"
CASCADE = f"{PREFIX}cascade"
RECREATE = f"{PREFIX}recreate"
SYNC = f"{PREFIX}sync"
WINDOW = f"{PREFIX}window"
FOLLOWS = f"{PREFIX}follows"
SOAK = f"{PREFIX}soak"
VERIFY_FOR = f"{PREFIX}verify-for"
INDEX_DIGESTS = f"{PREFIX}index-digests"
"""The only one that is set on a HelmRepository."""


def _parse_time(text: str) -> float:
    seconds = durations.parse(text.strip())
    if seconds < 0:
        raise ValueError(f"{text!r} is negative")
    return seconds


_SWITCHES = (MANIFESTS, PRUNE, CASCADE, RECREATE)
_PARSERS: dict[str, Callable[[str], object]] = {
    requests.REQUEST: requests.Request.read,
    requests.HOLD: requests.Hold.read,
    WINDOW: Window.parse,
    FOLLOWS: parse_follows,
    SOAK: _parse_time,
    VERIFY_FOR: _parse_time,
}
_KNOWN = (*_SWITCHES, *_PARSERS, SYNC, PATH)


class InvalidAnnotation(ValueError):
    pass


def own(release: HelmRelease) -> dict[str, str]:
    return {k: v for k, v in release.metadata.annotations.items() if k.startswith(PREFIX)}


def triggers(release: HelmRelease) -> object:
    """The annotations whose change starts a reconcile. The controller's own are left out."""
    given: dict[str, object] = {**own(release)}
    try:
        request = requests.request_of(release)
        given[requests.REQUEST] = request and request.id
        given[requests.HOLD] = requests.hold_of(release) is None
    except ValueError:
        pass
    return given


def check(release: HelmRelease) -> None:
    """Raises `InvalidAnnotation`. The readers below assume that this check has passed."""
    deleting = bool(release.metadata.deletion_timestamp)
    for name, value in own(release).items():
        # A deletion is blocked only by a bad annotation that says what to leave running.
        if deleting and (name in _KNOWN and name != CASCADE):
            continue
        if name not in _KNOWN:
            close = difflib.get_close_matches(name, _KNOWN, n=1, cutoff=0.85)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise InvalidAnnotation(f"unknown annotation {name}{hint}")
        if name in _SWITCHES and value not in ("true", "false"):
            raise InvalidAnnotation(f'{name} must be "true" or "false", not "{value}"')
        if name == SYNC and value not in ("manual", "auto"):
            raise InvalidAnnotation(f'{name} must be "manual" or "auto", not "{value}"')
        if name in _PARSERS:
            try:
                _PARSERS[name](value)
            except ValueError as error:
                raise InvalidAnnotation(f"{name}: {error}") from None
    spec, given = release.spec, release.metadata.annotations
    if deleting:
        return
    if SOAK in given and FOLLOWS not in given:
        raise InvalidAnnotation(f"{SOAK} belongs on a follower, and needs {FOLLOWS}")
    if PATH in given and (spec.chart or given.get(MANIFESTS) == "false"):
        raise InvalidAnnotation(f"{PATH} names a folder of manifests in a chartRef's artifact")
    reference = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart else None)
    if reference and folder(release) is not None and reference.kind.startswith("Helm"):
        raise InvalidAnnotation(f"a {reference.kind} holds no folder of manifests")


def folder(release: HelmRelease) -> str | None:
    """The folder of manifests that takes the place of a chart, if there is one."""
    given = release.metadata.annotations
    if release.spec.chart:
        return release.spec.chart.spec.chart if given.get(MANIFESTS) == "true" else None
    return given.get(PATH, "." if given.get(MANIFESTS) == "true" else None)


def is_manual(release: HelmRelease) -> bool:
    return release.metadata.annotations.get(SYNC) == "manual"


def window(release: HelmRelease) -> Window | None:
    text = release.metadata.annotations.get(WINDOW)
    return None if text is None else Window.parse(text)


def follows(given: Mapping[str, str]) -> Follows | None:
    """It takes the annotations, because only metadata is known of another shard's releases."""
    return parse_follows(given[FOLLOWS]) if FOLLOWS in given else None


def soak(given: Mapping[str, str]) -> float | None:
    return _parse_time(given[SOAK]) if SOAK in given else None


def verify_for(given: Mapping[str, str]) -> float:
    return _parse_time(given.get(VERIFY_FOR, "0"))


def is_follower(release: HelmRelease) -> bool:
    return FOLLOWS in release.metadata.annotations


def is_gated(release: HelmRelease) -> bool:
    """Whether a change may have to wait for an approval or a window."""
    return is_manual(release) or window(release) is not None


def recreates(release: HelmRelease) -> bool:
    return release.metadata.annotations.get(RECREATE) == "true"


def cascades(release: HelmRelease) -> bool:
    return release.metadata.annotations.get(CASCADE) != "false"
