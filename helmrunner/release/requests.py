"""The two annotations through which a user operates a release, and the controller answers.

They are annotations because Flux's CRD prunes any status field that it does not know.
"""

import contextlib
import functools
import hashlib
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import orjson
import pydantic

from helmrunner.api.base import Model
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources.helmchart import HelmChart
from helmrunner.release import conditions
from helmrunner.release.chart import local
from helmrunner.release.chart.local import LocalChart

if TYPE_CHECKING:  # It would import every kind of source.
    from helmrunner.api.sources import Source

REQUEST = "helmrunner.io/request"
HOLD = "helmrunner.io/hold"
MANAGER = "helmrunner"
"""The annotations' field manager. A parent's upgrade would remove those of the usual one."""

HELD, AWAITING_APPROVAL, OUTSIDE_WINDOW = "Held", "AwaitingApproval", "OutsideWindow"
AWAITING_LEADERS = "AwaitingLeaders"
WAITING_REASONS = (AWAITING_APPROVAL, OUTSIDE_WINDOW, AWAITING_LEADERS)
BLOCKING_REASONS = (HELD, *WAITING_REASONS)
"""Reasons of Synced=False that say why a desired change is not being released."""

_WAITING = re.compile(r"change (\w+) waits")
"""Part of the stored format: the CRD has no field for the id, so Synced's message carries it."""


class Annotation(Model):
    """JSON that helmrunner keeps in an annotation."""

    @classmethod
    def read(cls, text: str) -> Self:
        """Raises ValueError."""
        try:
            return cls.parse(orjson.loads(text))
        except (orjson.JSONDecodeError, pydantic.ValidationError):
            raise ValueError("it is not what helmrunner writes; remove it") from None

    def text(self) -> str:
        return orjson.dumps(self.dump()).decode()


class Request(Annotation):
    id: str
    operation: Literal["sync", "rollback", "terminate"]
    by: str = ""
    at: str = ""
    revision: str = ""
    """A Helm revision for a rollback; a chart version or a source's revision for a sync."""
    change: str = ""
    """The id of the change that a sync is for. The sync fails if another is pending."""
    seen: str = ""
    """For a sync without `change`: the id of the change that the status showed at the time."""
    keep_removed: bool = False
    """Whether a sync leaves the objects that are no longer wanted."""
    accepted: bool = False
    """Set by the controller on a sync, which from then on is the approval of `change`."""
    outcome: Literal["Succeeded", "Failed"] | None = None
    message: str = ""
    chart: LocalChart | None = None
    """The local files that a sync releases. `revision` is then their name in the history."""


class Hold(Annotation):
    """Keeps a release away from what its spec asks for, until that changes or someone syncs."""

    change: str = ""
    """The id of the held change. While the chart or values cannot be loaded, `spec` is set."""
    spec: str = ""
    cause: Literal["rollback", "revision", "terminate", "local"]
    revision: str = ""
    pinned: str = ""
    """The id of what `revision` stood for at the sync, as a branch or a tag may move."""
    by: str = ""
    portable: str = ""
    """`portable_id` of `change`, if it has one."""
    chart: LocalChart | None = None
    """The local files that take the place of the source."""
    version: str = ""
    """For a follower, the chart version of `change`."""


@dataclass(frozen=True)
class DesiredChange:
    """The inputs of an install or an upgrade. A preview and the controller name them alike."""

    release: HelmRelease
    """As it is written, without the defaults of feature gates."""
    chart_version: str
    values_digest: str
    contents: Sequence[str] = ()
    """Ids of the chart's content. Each one tells it from other charts of the same version."""
    revision: str = ""
    """What a sync asks for in place of the spec's own version."""

    @classmethod
    def of_local(cls, release: HelmRelease, chart_digest: str, values_digest: str) -> Self:
        """The change of a `sync --chart`, whose digest covers the chart's version too."""
        return cls(release, "", values_digest, (chart_digest,), local.revision_of(chart_digest))

    @functools.cached_property
    def state(self) -> str:
        """The id without the chart's content, which alone causes no upgrade and ends no hold."""
        return change_id(self.release, self.chart_version, self.values_digest)

    @property
    def id(self) -> str:
        return self._id_with(self.contents[0] if self.contents else "")

    def is_named(self, name: str) -> bool:
        """Whether `name` is an id of this change. `state` is one, as clients can compute it."""
        return any(name == self._id_with(content) for content in (*self.contents, ""))

    @property
    def is_approved(self) -> bool:
        request = request_of(self.release)
        return bool(request and self.is_named(request.change) and approves(request, request.change))

    def _id_with(self, content: str) -> str:
        if not (content or self.revision):
            return self.state
        return hashlib.sha256(orjson.dumps([self.state, self.revision, content])).hexdigest()[:12]


def request_of(release: HelmRelease) -> Request | None:
    text = release.metadata.annotations.get(REQUEST)
    return Request.read(text) if text else None


def open_request_of(release: HelmRelease) -> Request | None:
    request = request_of(release)
    return request if request and request.outcome is None else None


def newest_id(release: HelmRelease) -> str:
    request = request_of(release)
    return request.id if request else ""


def hold_of(release: HelmRelease) -> Hold | None:
    text = release.metadata.annotations.get(HOLD)
    return Hold.read(text) if text else None


def change_id(release: HelmRelease, chart_version: str, values_digest: str) -> str:
    """Names a desired state. Suspending and resuming do not make it another."""
    spec = release.spec.dump()
    spec.pop("suspend", None)
    spec.pop("values", None)
    text = orjson.dumps([spec, chart_version, values_digest], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()[:12]


def portable_id(
    release: HelmRelease, source: "Source | None", chart_version: str, values_digest: str
) -> str:
    """Names a desired state whose version ends in a HelmChart's generation, which a restore resets.

    Empty for any other.
    """
    if not isinstance(source, HelmChart) or not source.spec.values_files:
        return ""
    spec = source.spec.replace(suspend=False).dump()
    chart = orjson.dumps([chart_version.rstrip(string.digits), spec], option=orjson.OPT_SORT_KEYS)
    return change_id(release, chart.decode(), values_digest)


def lasting_hold(hold: Hold | None, change: DesiredChange, source: "Source | None") -> Hold | None:
    """The hold, now naming `change`. None if the desired state has changed, which ends it."""
    if hold is None:
        return None
    portable = portable_id(change.release, source, change.chart_version, change.values_digest)
    same = hold.change == change.state or (portable and hold.portable == portable)
    lasts = same or (not hold.change and hold.spec == spec_id(change.release))
    return hold.replace(change=change.state, spec="", portable=portable) if lasts else None


def spec_id(release: HelmRelease) -> str:
    """Names a desired state by the spec alone, without the chart and the referenced values."""
    return change_id(
        release, "", orjson.dumps(release.spec.values, option=orjson.OPT_SORT_KEYS).decode()
    )


def approves(request: Request | None, change: str) -> bool:
    """A sync to another revision does not approve the spec's own change."""
    return bool(request and request.accepted and not request.revision and request.change == change)


def attempted_change(release: HelmRelease) -> str:
    """The change that the controller last looked at, according to the status."""
    status = release.status
    return waiting_id(release) or change_id(
        release, status.last_attempted_revision, status.last_attempted_config_digest
    )


def seen_change(release: HelmRelease) -> str:
    """The spec's own change, also while the status describes a held revision."""
    hold = None
    with contextlib.suppress(ValueError):  # The controller reports it.
        hold = hold_of(release)
    return hold.change if hold and hold.change else attempted_change(release)


def waiting_id(release: HelmRelease) -> str:
    """The change that waits for an approval, a window or leaders, as Synced names it, if any."""
    synced = conditions.find(release.status.conditions, conditions.SYNCED)
    waits = synced and synced.reason in WAITING_REASONS
    named = _WAITING.match(synced.message) if synced and waits else None
    return named[1] if named else ""


def has_pending_change(release: HelmRelease) -> bool:
    synced = conditions.find(release.status.conditions, conditions.SYNCED)
    return synced is not None and synced.reason in WAITING_REASONS


def waiting_change(release: HelmRelease) -> str:
    """The message that names a pending change and what it waits for. Empty if there is none."""
    synced = conditions.find(release.status.conditions, conditions.SYNCED)
    if synced is None or synced.observed_generation != release.metadata.generation:
        return ""
    return synced.message if has_pending_change(release) else ""
