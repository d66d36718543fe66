"""What one caller may see of the sources, and which of them they may have fetched.

Anyone who writes a HelmRelease can name any source. So a release grants access to its source only
if the controller's flags and the release's projects let it use that source.
"""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from helmrunner.api.resources import HELM_CHART, HELM_REPOSITORY, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.operations.read.sources import usage
from helmrunner.operations.read.sources.usage import Usage, Use
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release.chart import references
from helmrunner.release.projects import ProjectSet, sources
from helmrunner.release.projects.sources import ChartOrigin
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import Services
from helmrunner.server.settings import Settings

Place = tuple[str, str]
"""A kind and a namespace."""


@dataclass(frozen=True)
class Restrictions:
    """Which uses the controller would refuse."""

    settings: Settings
    every: Usage
    projects: Mapping[str, ProjectSet]
    """By namespace. One whose projects are unknown is absent, and is permitted nothing."""
    _permitted: dict[tuple[str, ObjectRef, str], bool] = field(default_factory=dict)

    @classmethod
    async def of(cls, server: Services, every: Usage, namespaces: Iterable[str]) -> "Restrictions":
        projects = {}
        for namespace in namespaces:
            with contextlib.suppress(ProjectsUnreadable):  # The watch logs this.
                projects[namespace] = await server.projects.of(namespace)
        return cls(server.settings, every, projects)

    def shows(self, use: Use) -> bool:
        """A tenant may see what fails in their own namespace, even if their project forbids it."""
        is_own = use.named.key.namespace == use.release.namespace
        return self._flags_permit(use) and (is_own or self._projects_permit(use))

    def permits(self, use: Use) -> bool:
        return self._flags_permit(use) and self._projects_permit(use)

    def _flags_permit(self, use: Use) -> bool:
        gates, restricted = self.settings.feature_gates, self.settings.no_cross_namespace_refs
        namespace = use.release.namespace
        return not references.why_denied(namespace, use.named, gates, no_cross_namespace=restricted)

    def _projects_permit(self, use: Use) -> bool:
        if not (applicable := self.projects.get(use.release.namespace)):
            return applicable is not None
        chart = use.chart.chart if use.chart else use.release.wanted_chart
        question = use.release.namespace, use.named, chart
        if question not in self._permitted:
            violations = sources.violations(applicable, self._origins(use.named, chart))
            self._permitted[question] = not violations
        return self._permitted[question]

    def _origins(self, named: ObjectRef, chart: str) -> Iterable[ChartOrigin]:
        for source in usage.chain(named, self.every.sources.__getitem__):
            if source.chart:
                chart = source.chart
            elif source.origin is None:
                # One that is missing counts as forbidden, or its absence would tell which exist.
                yield ChartOrigin("", ("",))
            elif source.ref.kind == HELM_REPOSITORY.kind:
                yield ChartOrigin.of_chart("", source.origin.urls[-1], chart)
            else:
                yield source.origin


@dataclass(frozen=True)
class Access:
    """A caller's rights on some sources and their releases. Call its methods in a thread."""

    restrictions: Restrictions
    refs: Collection[ObjectRef]
    lists_sources: Collection[Place]
    lists_releases: Collection[str]
    gets_releases: Collection[str]

    @classmethod
    async def of(
        cls, server: Services, user: User, every: Usage, wanted: Iterable[ObjectRef]
    ) -> "Access":
        refs, related = await server.sources.in_thread(user.name, lambda: _around(every, wanted))
        namespaces = set(related)
        lists, gets = [
            await server.authorizer.namespaces(user, permission, namespaces)
            for permission in (Permission.LIST, Permission.GET)
        ]
        asked = refs.union(*(related[namespace] for namespace in lists))
        places = await allowed_places(server, user, Permission.LIST, asked)
        return cls(await Restrictions.of(server, every, lists | gets), refs, places, lists, gets)

    def may_list(self, ref: ObjectRef) -> bool:
        return (ref.kind, ref.key.namespace) in self.lists_sources

    def visible(self) -> Usage:
        """The sources that the caller may see, and the releases that they may list."""
        every, found, uses = self.restrictions.every, {}, {}
        for ref in self.refs:
            source, users = every.sources[ref], every.uses.get(ref, ())
            listed = [each for use in users if (each := self._listed(use))]
            # Only a release tells of a source that does not exist.
            is_known = source.state not in ("Missing", "Unknown") or listed
            if (self.may_list(ref) and is_known) or any(self._grants(use, ref) for use in users):
                found[ref], uses[ref] = source, listed
        return Usage(found, uses)

    def _listed(self, use: Use) -> Use | None:
        if use.release.namespace not in self.lists_releases:
            return None
        if not (self.may_list(use.named) or self.restrictions.shows(use)):
            return None
        if use.chart and not (self.may_list(use.chart.ref) or self._grants(use, use.named)):
            return replace(use, chart=None)
        return use

    def _grants(self, use: Use, ref: ObjectRef) -> bool:
        """Whether the release's own page shows the source, which an included one it does not."""
        named = self.restrictions.every.sources[use.named]
        is_near = ref == use.named or (use.named.kind == HELM_CHART.kind and ref in named.inputs)
        may_get = use.release.namespace in self.gets_releases
        return is_near and may_get and self.restrictions.shows(use)


def _around(
    every: Usage, wanted: Iterable[ObjectRef]
) -> tuple[set[ObjectRef], dict[str, set[ObjectRef]]]:
    """The sources with all that they are made from, and what their releases add, by namespace."""
    refs = {each.ref for ref in wanted for each in usage.chain(ref, every.sources.__getitem__)}
    related = defaultdict(set)
    for use in (each for ref in refs for each in every.uses.get(ref, ())):
        related[use.release.namespace].add(use.named)
        if use.chart and use.chart.is_broken:
            related[use.release.namespace].add(use.chart.ref)
    return refs, related


async def allowed_places(
    server: Services, user: User, permission: Permission, refs: Iterable[ObjectRef]
) -> set[Place]:
    by_kind = defaultdict(set)
    for kind, key in refs:
        by_kind[kind].add(key.namespace)
    return {
        (kind, namespace)
        for kind, among in by_kind.items()
        for namespace in await server.authorizer.namespaces(
            user, permission, among, SOURCE_KINDS[kind].resource
        )
    }
