"""How far a release's chart is behind the versions that its source has."""

import contextlib
from collections.abc import Iterable
from typing import Annotated, Literal

import orjson
import pydantic

from helmrunner.api.base import Model
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.formats.semver import Version, parsed
from helmrunner.release import annotations, history
from helmrunner.release.chart import version

ANNOTATION = "status.helmrunner.io/versions"
"""The controller's findings. Its prefix is not `helmrunner.io/`, which starts a reconcile."""

Behind = Literal["none", "patch", "minor", "major", "unknown"]
_Text = Annotated[str, pydantic.AfterValidator(lambda text: text[:2000])]
"""Is cut, not refused, since a message may quote a spec or a server's answer of any length."""


class Versions(Model):
    """A version is empty if there is none, and is spelt as the source's spec would name it."""

    running: _Text = ""
    allowed: _Text = ""
    """What the source's version, range or tag selects now."""
    patch: _Text = ""
    """The newest with the running major and minor version, if that is newer."""
    minor: _Text = ""
    """The newest with the running major and a higher minor version."""
    major: _Text = ""
    """The newest with a higher major version."""
    behind: Behind = "unknown"
    """The largest step to a newer version."""
    deprecated: bool | None = None
    """Whether the chart's newest version is marked so. Null if that is not known."""
    note: _Text = ""
    """Why there is nothing to compare, or what limits the comparison."""
    error: _Text = ""
    """Why the source could not be asked."""

    @property
    def is_outdated(self) -> bool:
        return self.behind not in ("none", "unknown")

    @property
    def newest(self) -> str:
        """The version that `behind` is the step to. Only `allowed` may be a pre-release."""
        steps = {"major": self.major, "minor": self.minor, "patch": self.patch}
        return steps.get(self.behind) or self.allowed

    @property
    def allows_another(self) -> bool:
        """Spelling does not count: `valuesFiles` makes the chart 1.0.0 run as 1.0.0+1."""
        allowed, running = (parsed(e.replace("_", "+")) or e for e in (self.allowed, self.running))
        return bool(allowed) and allowed != running

    @property
    def is_remarkable(self) -> bool:
        return bool(self.behind != "none" or self.deprecated or self.note or self.error)


FOLDER = Versions(note="a folder of manifests has no chart versions")


def compare(current: Version, published: Iterable[str], allowed: str = "") -> Versions:
    """Leaves out pre-releases, unless `current` is one. `allowed` counts whatever it is."""
    newer: dict[Behind, Version] = {}
    for each in filter(None, map(parsed, published)):
        if each > current and (current.prerelease or not each.prerelease):
            step = _step(current, each)
            newer[step] = max(newer.get(step, each), each, key=lambda v: _rank(v, current))
    top = max([*newer.values(), parsed(allowed) or current, current])
    return Versions(
        allowed=allowed,
        behind=_step(current, top) if top > current else "none",
        **{step: each.original for step, each in newer.items()},
    )


def latest(published: Iterable[str]) -> str:
    """The version that says whether the chart is deprecated: the highest, stable if any is."""
    versions = filter(None, map(parsed, published))
    found = max(versions, key=lambda each: (not each.prerelease, each), default=None)
    return found.original if found else ""


def _step(current: Version, newer: Version) -> Behind:
    if newer.major != current.major:
        return "major"
    return "minor" if newer.minor != current.minor else "patch"


def _rank(candidate: Version, current: Version) -> tuple[Version, bool, str]:
    """Of equal versions, the one that is spelt as the current one wins."""
    alike = candidate.original.startswith("v") == current.original.startswith("v")
    return candidate, alike, candidate.original


def running(release: HelmRelease) -> Snapshot | None:
    """The deployed revision, which after a failed upgrade is not the newest."""
    newest = history.latest(release.status.history)
    if newest is None or newest.status == "uninstalled":
        return None
    deployed = (s for s in history.ordered(release.status.history) if s.status == "deployed")
    return next(deployed, newest)


def running_version(release: HelmRelease) -> str:
    """The chart's version, without the digest that the controller appends for an OCIRepository."""
    if (found := running(release)) is None:
        return ""
    if found.oci_digest and version.has_digest(found.chart_version, found.oci_digest):
        return found.chart_version.rpartition("+")[0]
    return found.chart_version


def annotation_for(release: HelmRelease, found: Versions) -> str | None:
    """None if the annotation would say nothing, so that a current release costs no write."""
    if not found.is_remarkable or annotations.folder(release) is not None:
        return None
    return orjson.dumps(found.dump() | {"chartVersion": running_version(release)}).decode()


def recorded(release: HelmRelease) -> Versions | None:
    """What the annotation says, unless it is damaged or the release has moved on since."""
    if annotations.folder(release) is not None:
        return FOLDER
    with contextlib.suppress(KeyError, ValueError):
        data = orjson.loads(release.metadata.annotations[ANNOTATION])
        if isinstance(data, dict) and data["chartVersion"] == running_version(release):
            return Versions.parse(data)
    return None
