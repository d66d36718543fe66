"""Compares what a release runs with what its source has, choosing as the controller does."""

import asyncio
import contextlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources import GitRepository, HelmChart, HelmRepository, OCIRepository
from helmrunner.concurrency.lru import LRU
from helmrunner.formats import semver
from helmrunner.release.chart import outdated
from helmrunner.release.chart import source as chart_source
from helmrunner.release.chart.outdated import Versions
from helmrunner.sources import errors
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.git import references
from helmrunner.sources.helm_repository.index import Index
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.oci import charts, reference, repositories
from helmrunner.sources.versions.listings import Listings
from helmrunner.sources.versions.selection import NoVersions, Selection

_REMEMBERED = 4096


class _Offer(NamedTuple):
    published: dict[str, str]
    """How the source spells each version."""
    allowed: str
    why_none: str = ""
    """Why nothing is allowed."""


@dataclass
class VersionCheck:
    lookup: Lookup
    listings: Listings
    _results: LRU[tuple[Versions, str]] = field(default_factory=lambda: LRU(_REMEMBERED))
    """Comparing parses every version, so it is done only when the list or the question is new."""

    async def of(self, release: HelmRelease, selection: Selection) -> Versions:
        """A release that runs nothing is compared from what its spec selects.

        Raises NoVersions and SourceError.
        """
        source, running = selection.source, outdated.running_version(release)
        if not selection.pinned:
            with errors.wrap(ValueError, errors.INVALID_CHART_REFERENCE, "cannot choose a version"):
                semver.Range.parse(selection.wanted)
        if isinstance(source, HelmRepository) and selection.is_indexed:
            _require_same_chart(release, selection)
            with errors.step(selection.named):
                index = await self.listings.index(source)
            return await self._from_index(index, selection, running)
        note = ""
        if running and isinstance(source, GitRepository):
            running, note = await self._running_tag(release, selection)
        with errors.step(f"cannot list the tags of {selection.named}"):
            listed = (await self.listings.tags(selection)).text
        question = _question(selection, running), hash(listed)
        if (known := self._results.get(question)) is None:
            offer = await self._tag_offer(selection, listed.splitlines())
            known = await asyncio.to_thread(_compared, offer, selection, running)
            self._results.put(question, known)
        found, latest = known[0].replace(note=known[0].note or note), known[1]
        try:
            deprecated = await self.listings.is_deprecated(selection, latest) if latest else None
        except errors.SourceError as error:
            note = f"cannot tell whether it is deprecated ({error.reason})"
            return found.replace(note=found.note or note)
        return found.replace(deprecated=deprecated)

    async def _from_index(self, index: Index, selection: Selection, running: str) -> Versions:
        question = _question(selection, running), index.identity
        if known := self._results.get(question):
            return known[0]
        marks = await asyncio.to_thread(index.deprecations, selection.chart)
        published = {each: each for each in marks}
        try:
            offer = _Offer(
                published, (await index.choose(selection.chart, selection.wanted)).version
            )
        except errors.SourceError as error:
            if not marks:
                raise error.within(selection.named) from None
            offer = _Offer(published, "", _why_none(selection))
        found, latest = await asyncio.to_thread(_compared, offer, selection, running)
        found = found.replace(deprecated=marks.get(latest))
        self._results.put(question, (found, latest))
        return found

    async def _tag_offer(self, selection: Selection, tags: list[str]) -> _Offer:
        source, wanted = selection.source, selection.wanted
        published = await asyncio.to_thread(_versions_in, selection, tags)
        if not published:
            raise errors.failed(f"{selection.named} has no tag that is a version")
        allowed = ""
        if selection.pinned:
            tag = wanted if isinstance(source, GitRepository) else reference.checked_tag(wanted)
            allowed = wanted if tag in tags else ""
        elif isinstance(source, GitRepository):
            best = await asyncio.to_thread(references.highest_tags, tags, wanted)
            allowed = await self.listings.chosen_tag(source) if best[1:] else "".join(best)
        else:
            with contextlib.suppress(errors.SourceError):
                allowed = await asyncio.to_thread(_chosen_in_registry, selection, tags)
        return _Offer(published, allowed, "" if allowed else _why_none(selection))

    async def _running_tag(self, release: HelmRelease, selection: Selection) -> tuple[str, str]:
        """The Git tag that the running chart is from, and a note. Its version may be another."""
        running = outdated.running(release)
        chart = await self.lookup.source(HelmChart, chart_source.reference_of(release).key)
        if running and chart and (artifact := chart.status.artifact):
            tag = _tag_in(chart_source.revision_of(chart))
            tagged = semver.parsed(tag.removeprefix(selection.prefix))
            if tagged and artifact.revision == running.chart_version:
                recipe = Recipe.of(artifact)
                built = _tag_in(recipe.revision) if recipe else tag
                kept = f"its files are from '{built}', since the chart's version has not changed"
                return tag, kept * (built != tag)
            if tagged and tagged == semver.parsed(artifact.revision):
                # The tags are the chart's versions, so the same holds for an earlier chart.
                earlier = running.chart_version.partition("+")[0].removeprefix("v")
                return tag.replace(str(tagged), earlier), ""
        raise NoVersions(f"no status says which tag of {selection.named} the running chart is from")


def _tag_in(revision: str) -> str:
    return revision.rpartition("@")[0].removeprefix(references.TAGS).removesuffix("^{}")


def _require_same_chart(release: HelmRelease, selection: Selection) -> None:
    """While a change of chart waits, the running version means nothing in the new chart's list."""
    running, wanted = outdated.running(release), selection.chart.rpartition("/")[2]
    if running and running.chart_name != wanted:
        raise NoVersions(f"it runs the chart '{running.chart_name}', but its spec names '{wanted}'")


def _question(selection: Selection, running: str) -> Hashable:
    source = selection.source
    ref = None if isinstance(source, HelmRepository) else repr(source.spec.ref)
    return selection.named, source.spec.url, ref, selection.chart, selection.wanted, running


def _chosen_in_registry(selection: Selection, tags: list[str]) -> str:
    source = selection.source
    if isinstance(source, OCIRepository) and source.spec.ref:
        return repositories.newest_tag(tags, source.spec.ref)
    return charts.choose_tag(selection.chart, tags, selection.wanted)


def _versions_in(selection: Selection, tags: list[str]) -> dict[str, str]:
    source, prefix = selection.source, selection.prefix
    if isinstance(source, GitRepository):
        found = {tag.removeprefix(prefix): tag for tag in tags if tag.startswith(prefix)}
    elif isinstance(source, OCIRepository):
        ref = source.spec.ref
        found = repositories.filtered_tags(tags, ref.semver_filter if ref and ref.semver else "")
    else:
        found = {each: each for each in map(reference.version_of, tags)}
    return {version: tag for version, tag in found.items() if reference.is_version(version)}


def _compared(offer: _Offer, selection: Selection, running: str) -> tuple[Versions, str]:
    """The result, and the version or tag that says whether the chart is deprecated."""

    def version_in(text: str) -> str:
        return reference.version_of(text.removeprefix(selection.prefix))

    exact = selection.wanted * reference.is_version(version_in(selection.wanted))
    if current := semver.parsed(version_in(running or offer.allowed or exact)):
        found = outdated.compare(current, offer.published, version_in(offer.allowed))
    elif running:
        raise NoVersions(f"the running version '{running[:100]}' is not a semantic version")
    else:
        raise errors.failed(offer.why_none)
    if offer.why_none and not found.is_outdated:
        found = found.replace(behind="unknown")  # A version that does not exist is not up to date.
    steps = {name: getattr(found, name) for name in ("patch", "minor", "major")}
    spelt = {name: offer.published.get(version, "") for name, version in steps.items()}
    found = found.replace(running=running, allowed=offer.allowed, note=offer.why_none, **spelt)
    return found, offer.published.get(outdated.latest(offer.published), "")


def _why_none(selection: Selection) -> str:
    return f"{selection.named} has no version that matches '{selection.wanted[:100]}'"
