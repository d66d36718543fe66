"""Which releases use which sources."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from helmrunner.api.resources import HELM_CHART, Key, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.operations.read.listing import Summary
from helmrunner.operations.read.sources import states
from helmrunner.operations.read.sources.states import SourceState


@dataclass(frozen=True, slots=True)
class Use:
    release: Summary
    named: ObjectRef
    """The source in its spec. It also uses whatever that is made from."""
    chart: SourceState | None = None
    """The HelmChart that was generated from its `spec.chart`."""

    @property
    def key(self) -> Key:
        return Key(self.release.namespace, self.release.name)


@dataclass(frozen=True)
class Usage:
    sources: Mapping[ObjectRef, SourceState]
    """Without generated HelmCharts, and with what is named but does not exist."""
    uses: Mapping[ObjectRef, list[Use]]


def parse_ref(text: str) -> ObjectRef | None:
    """Reads `Kind/namespace/name`."""
    kind, _, rest = text.partition("/")
    namespace, _, name = rest.partition("/")
    is_complete = kind in SOURCE_KINDS and namespace and name
    return ObjectRef(kind, Key(namespace, name)) if is_complete else None


def format_ref(ref: ObjectRef) -> str:
    return f"{ref.kind}/{ref.key}"


def chain(first: ObjectRef, find: Callable[[ObjectRef], SourceState]) -> list[SourceState]:
    """A source and all that it is made from. Includes may form a cycle."""
    found, waiting = dict[ObjectRef, SourceState](), [first]
    while waiting:
        if (ref := waiting.pop()) not in found:
            found[ref] = find(ref)
            waiting += found[ref].inputs
    return list(found.values())


def of(
    known: Mapping[ObjectRef, SourceState],
    releases: Iterable[Summary],
    absent: Callable[[ObjectRef], SourceState] = states.missing,
) -> Usage:
    """`absent` describes a source that is not among `known`. Call it in a thread."""
    sources = {ref: each for ref, each in known.items() if not each.is_generated}
    by_source: dict[str, list[Summary]] = defaultdict(list)
    for release in releases:
        by_source[release.source].append(release)
    uses: dict[ObjectRef, list[Use]] = defaultdict(list)
    for text, users in by_source.items():
        if (named := parse_ref(text)) is None:
            continue
        own = [Use(each, named, _generated_chart(known, each, named)) for each in users]
        for source in chain(named, lambda ref: known.get(ref) or absent(ref)):
            sources[source.ref] = source
            uses[source.ref] += own
    return Usage(sources, dict(uses))


def with_generated(found: Usage, charts: Iterable[SourceState]) -> Usage:
    """Adds generated HelmCharts as sources of their own, each with its release."""
    sources, uses = dict(found.sources), dict(found.uses)
    for chart in charts:
        users = (use for use in uses.get(chart.inputs[0], ()) if use.chart == chart)
        sources[chart.ref], uses[chart.ref] = chart, [Use(e.release, chart.ref) for e in users]
    return Usage(sources, uses)


def _generated_chart(
    known: Mapping[ObjectRef, SourceState], release: Summary, named: ObjectRef
) -> SourceState | None:
    name = states.chart_name_of(Key(release.namespace, release.name))
    chart = known.get(ObjectRef(HELM_CHART.kind, Key(named.key.namespace, name)))
    return chart if chart and chart.is_generated and chart.inputs == (named,) else None
