"""One row for each source, in which each failure is shown once, where it begins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from helmrunner.api import reasons
from helmrunner.api.resources import Key, ObjectRef
from helmrunner.operations.read import states as release_states
from helmrunner.operations.read.listing import Summary
from helmrunner.operations.read.sources.states import SourceState, State
from helmrunner.operations.read.sources.usage import Usage, Use, format_ref
from helmrunner.sources import errors

_INHERITED = frozenset(
    (
        *(errors.NO_SOURCE_ARTIFACT, errors.SOURCE_UNAVAILABLE),
        *(errors.CHART_PULL_ERROR, errors.AUTHENTICATION_FAILED),
        *("NoArtifact", "NotFound"),  # These two are about a GitRepository's includes.
    )
)
"""The reasons that a failing input explains. It does not explain a version that does not exist."""
_STATES = get_args(State)
_WITHOUT_CHART = (reasons.SOURCE_NOT_READY, reasons.ARTIFACT_FAILED)


@dataclass(frozen=True, kw_only=True)
class User:
    namespace: str
    name: str
    status: str


@dataclass(frozen=True, kw_only=True)
class ChartFailure:
    """The HelmChart of this release fails for a reason of its own."""

    namespace: str
    name: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Row:
    kind: str
    namespace: str
    name: str
    state: State
    failing: bool = False
    """Whether trouble begins here, rather than in `caused_by`."""
    caused_by: str = ""
    """The source whose failure this one only repeats, as `Kind/namespace/name`."""
    reason: str = ""
    message: str = ""
    effect: str = ""
    """What its state means for its releases."""
    revision: str = ""
    url: str = ""
    interval: str = ""
    updated: str = ""
    """When the artifact last changed, which is not when the origin was last asked."""
    since: str = ""
    """When the present error first appeared."""
    cannot_fetch: str = ""
    releases: int = 0
    blocked: int = 0
    """How many of the releases get no chart because of it."""
    used_by: tuple[User, ...] = ()
    """The worst first."""
    via: tuple[str, ...] = ()
    """The sources that are made from it, and through which releases use it."""
    failing_charts: int = 0
    chart_failures: tuple[ChartFailure, ...] = ()

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(self.kind, Key(self.namespace, self.name))

    @property
    def needs_attention(self) -> bool:
        return self.failing or self.failing_charts > 0


def of(usage: Usage, refs: Iterable[ObjectRef], *, names: int | None = None) -> list[Row]:
    """The rows, with failures first. Each list in a row is cut to `names`."""
    found = (_row(usage.sources, ref, usage.uses.get(ref, ()), names) for ref in refs)
    return sorted(found, key=_urgency)


def _urgency(row: Row) -> tuple[object, ...]:
    rank = _STATES.index("Ready" if row.state == "Static" else row.state)
    trouble = (not row.failing, -row.blocked * row.failing, not row.failing_charts, rank)
    return (*trouble, row.namespace, row.name, row.kind)


def _row(
    sources: Mapping[ObjectRef, SourceState], ref: ObjectRef, uses: Sequence[Use], names: int | None
) -> Row:
    source = sources[ref]
    cause = _cause(sources, source)
    failures, blocked = [], 0
    for use in uses:
        nearest = use.chart or sources.get(use.named, source)
        begins_in = _cause(sources, nearest) if nearest.is_broken else None
        if use.chart and begins_in == use.chart.ref and use.named == ref:
            failures.append(ChartFailure(**use.key._asdict(), message=use.chart.message))
        blocked += begins_in in (None, ref) and _lacks_chart(use.release)
    is_own = cause == ref
    blocked *= is_own and (_gives_nothing(source) or source.state == "Progressing")
    failing = is_own and (source.is_broken or (source.state == "Suspended" and blocked > 0))
    releases = sorted((use.release for use in uses), key=_worst_first)
    return Row(
        kind=ref.kind,
        **ref.key._asdict(),
        state=source.state,
        failing=failing,
        caused_by="" if is_own else format_ref(cause),
        reason=source.reason,
        message=source.message if is_own else f"it fails because of {cause.kind} '{cause.key}'",
        effect=_effect(source, blocked, sum(r.ready for r in releases) if failing else 0),
        revision=source.revision,
        url=source.url,
        interval=source.interval,
        updated=source.updated,
        since=source.since,
        cannot_fetch=source.cannot_fetch,
        releases=len(releases),
        blocked=blocked,
        used_by=tuple(
            User(namespace=r.namespace, name=r.name, status=r.status) for r in releases[:names]
        ),
        via=tuple(map(format_ref, sorted({use.named for use in uses} - {ref})[:names])),
        failing_charts=len(failures),
        chart_failures=tuple(sorted(failures, key=lambda f: (f.namespace, f.name))[:names]),
    )


def _cause(sources: Mapping[ObjectRef, SourceState], source: SourceState) -> ObjectRef:
    """Where its failure begins: in an input, or in itself."""
    passed, current = {source.ref}, source
    while current.reason in _INHERITED:
        inputs = (sources[ref] for ref in current.inputs if ref in sources)
        if (broken := next(filter(_gives_nothing, inputs), None)) is None:
            break
        if broken.ref in passed:  # In a cycle of includes, each would blame the next.
            return source.ref
        passed.add((current := broken).ref)
    return current.ref


def _gives_nothing(source: SourceState) -> bool:
    return source.is_broken or (source.state == "Suspended" and bool(source.message))


def _lacks_chart(release: Summary) -> bool:
    return release.state == "Failed" and release.reason in _WITHOUT_CHART


def _worst_first(release: Summary) -> tuple[int, str, str]:
    return release_states.ORDER.index(release.status), release.namespace, release.name


def _effect(source: SourceState, blocked: int, running: int) -> str:
    def counted(number: int, one: str, many: str) -> str:
        return f"1 release {one}" if number == 1 else f"{number:,} releases {many}"

    parts = []
    if blocked and source.state == "Progressing":
        parts.append(counted(blocked, "waits for it", "wait for it"))
    elif blocked:
        parts.append(counted(blocked, "cannot get its chart", "cannot get their charts"))
    if running:
        last = "on the last artifact"
        parts.append(counted(running, f"still runs {last}", f"still run {last}"))
    return "; ".join(parts)
