"""Lists and compares a release's values, for the command line and for the server."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources.helmrepository import HelmRepository
from helmrunner.formats import semver
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.read.values import (
    DESIRED,
    HIDDEN,
    EffectiveValue,
    ValueChange,
    ValuesDiff,
    ValuesListing,
    ValuesSubject,
    Which,
    changes,
    reuse,
    versions,
)
from helmrunner.operations.read.values.explain import Explainer
from helmrunner.operations.read.values.inputs import Inputs
from helmrunner.operations.read.values.versions import OpenRenderer, Version
from helmrunner.release import record, requests
from helmrunner.release.record import Record
from helmrunner.release.values import compose, paths
from helmrunner.release.values.coalesce import GLOBAL

_DEFAULTS = ("Default", "Preserved")
_Row = TypeVar("_Row", EffectiveValue, ValueChange)


@dataclass(frozen=True)
class ValuesReader:
    view: ReleaseView
    inputs: Inputs
    open_renderer: OpenRenderer
    """Called only for what the spec asks for, whose chart must be fetched."""
    withheld: Collection[tuple[str, str]] = ()
    """The objects of `valuesFrom` that the server read, and that its caller may not."""

    @classmethod
    async def of(
        cls, view: ReleaseView, renderer: OpenRenderer, withheld: Collection[tuple[str, str]] = ()
    ) -> Self:
        inputs = await asyncio.to_thread(Inputs, view.release, view.secret_values)
        return cls(view, inputs, renderer, withheld)

    async def listing(
        self, which: Which | None = None, *, defaults: bool = False, path: str = ""
    ) -> ValuesListing:
        """By default those of the newest revision, or the desired ones if there is none."""
        if which is None and not (self.view.records or self.view.obstacle):
            which = DESIRED
        return await asyncio.to_thread(self._listing, await self._version(which), defaults, path)

    async def diff(
        self, before: Which, after: Which, *, defaults: bool = True, path: str = ""
    ) -> ValuesDiff:
        old = await self._version(before)
        new = old if after == before else await self._version(after)
        return await asyncio.to_thread(self._diff, old, new, defaults, path)

    async def _version(self, which: Which | None) -> Version:
        if which != DESIRED:
            found = await versions.of_record(self.view, self.view.revision(which))
        elif self.view.obstacle and self.view.release.spec.upgrade.preserve_values:
            raise LookupFailed(f"the release preserves its values, and {self.view.obstacle}")
        else:
            found = await versions.of_spec(self.view, self.inputs, self.open_renderer)
        return await reuse.checked(self.view, found, self.inputs, self.open_renderer)

    def _listing(self, version: Version, defaults: bool, path: str) -> ValuesListing:
        explainer = Explainer(self.view, self.inputs, [version], self.withheld)
        found = _under(path, (each.shown for each in explainer.entries(version).values()))
        shown = [each for each in found if defaults or each.is_set]
        return ValuesListing(
            subject=self._subject(version),
            revisions=[each.version for each in self.view.records],
            pending=self._is_pending(),
            values=shown,
            omitted=len(found) - len(shown),
            notes=self._notes(explainer, [version], shown),
        )

    def _diff(self, before: Version, after: Version, defaults: bool, path: str) -> ValuesDiff:
        subjects = self._subject(before), self._subject(after)
        # Without one side's chart, every default would seem to be added or removed.
        if before.chart_error:
            before = _with_defaults_of(before, after)
        if after.chart_error:
            after = _with_defaults_of(after, before)
        explainer = Explainer(self.view, self.inputs, [before, after], self.withheld)
        entries = explainer.entries(before), explainer.entries(after)
        found = _under(path, changes.between(before, after, *entries))
        shown = [each for each in found if defaults or each.cause == "release"]
        sides = [side for each in shown for side in (each.before, each.after) if side]
        return ValuesDiff(
            before=subjects[0],
            after=subjects[1],
            revisions=[each.version for each in self.view.records],
            pending=self._is_pending(),
            changes=sorted(shown, key=lambda each: each.cause == "chart"),
            omitted=len(found) - len(shown),
            notes=self._notes(explainer, [before, after], sides),
        )

    def _subject(self, version: Version) -> ValuesSubject:
        stored, chart = version.stored, version.chart
        if stored is None:
            return ValuesSubject(None, "", chart.name, chart.version, self.inputs.is_complete)
        is_current = self.inputs.is_complete and self._has_todays_values(stored)
        return ValuesSubject(stored.version, stored.status, chart.name, chart.version, is_current)

    def _has_todays_values(self, stored: Record) -> bool:
        wanted = self.inputs.values.data
        if self.view.release.spec.upgrade.preserve_values:
            wanted = compose.preserved(wanted, stored.values)
        return paths.is_stored_as(wanted, stored.values)

    def _is_pending(self) -> bool:
        release = self.view.release
        if not self.view.records:
            return False
        newest = self.view.records[0]
        attempted = release.status.last_attempted_revision
        return bool(
            (self.inputs.is_complete and not self._has_todays_values(newest))
            or attempted not in ("", newest.chart.get("version"))
            or _asks_for_another_version(release, newest)
            or requests.waiting_change(release)
        )

    def _notes(
        self, explainer: Explainer, shown: Sequence[Version], values: Sequence[EffectiveValue]
    ) -> list[str]:
        view, inputs = self.view, self.inputs
        notes = [*filter(None, [view.obstacle]), *view.skipped]
        for kind, name in inputs.refused:
            masked = ", and every value that may have come from it is masked" * (kind == "Secret")
            notes.append(f"you may not read {kind} '{name}', so what it sets is not known{masked}")
        if inputs.error:
            why = view.masker.message(inputs.error)
            notes.append(f"the values that the spec asks for are not all known: {why}")
        for version in shown:
            notes += self._notes_on(explainer, version, alone=len(shown) == 1)
        unproven = [each for each in values if each.hidden == "unproven"]
        defaults = (o for e in values for o in e.overrides if o.origin.kind in _DEFAULTS)
        if any(not each.is_set for each in unproven) or any(o.value == HIDDEN for o in defaults):
            notes.append(
                "some defaults are hidden because they may be a Secret's earlier values, which "
                "Helm stores as defaults under `--reuse-values` or `preserveValues`"
            )
        if any(each.is_set for each in unproven):
            notes.append(
                "some values are hidden because they may have come from a Secret: the spec no "
                "longer has them, and their revision does not record what Secrets set"
            )
        origins = [each.origin for each in values if each.hidden == "forbidden"]
        origins += [each.origin for each in values if HIDDEN in each.path]
        origins += [o.origin for each in values for o in each.overrides if o.value == HIDDEN]
        for kind, name in sorted({(each.kind, each.name) for each in origins} & {*self.withheld}):
            what = "keys" if kind == "Secret" else "values"
            notes.append(f"you may not read {kind} '{name}', so only its released {what} are shown")
        return list(dict.fromkeys(notes))

    def _notes_on(self, explainer: Explainer, version: Version, *, alone: bool) -> Iterator[str]:
        stored, chart = version.stored, version.chart
        if version.chart_error:
            lost = "its defaults are left out" if alone else "changes of its defaults do not show"
            yield f"the chart cannot be had, so {lost}: {version.chart_error}"
        if stored and alone and stored is self.view.records[0] and stored.status != record.DEPLOYED:
            last = next((e.version for e in self.view.records if e.status == record.DEPLOYED), None)
            deployed = f"; the last that was deployed is {last}" if last else ""
            yield f"revision {stored.version} has the status {stored.status}{deployed}"
        if explainer.is_preserved(version):
            yield (
                "with `preserveValues` or `--reuse-values`, Helm takes the values of the revision "
                "before in place of the chart's defaults, so the two cannot be told apart"
            )
        if names := ", ".join(map(paths.spelt, chart.without_defaults)):
            yield f"the defaults of these subcharts are missing, as Helm stores none: {names}"
        if version.values.get(GLOBAL) and (names := ", ".join(map(paths.spelt, chart.doubtful))):
            yield f"Helm's record does not say whether these are subcharts, with globals: {names}"


def _with_defaults_of(version: Version, other: Version) -> Version:
    """Borrowed defaults may hold the other's secrets."""
    secrets = version.secrets if other.secrets.preserved is False else other.secrets
    return replace(version, chart=other.chart, secrets=secrets, public=other.public)


def _asks_for_another_version(release: HelmRelease, newest: Record) -> bool:
    """Whether a spec that the controller has not acted on, as when suspended, excludes it."""
    template, status = release.spec.chart, release.status
    if not template or release.metadata.generation == status.last_attempted_generation:
        return False
    if template.spec.source_ref.kind != HelmRepository.resource.kind:  # Others ignore `version`.
        return False
    try:
        return not semver.newest([str(newest.chart.get("version"))], template.spec.version)
    except ValueError:
        return True


def _under(wanted: str, rows: Iterable[_Row]) -> list[_Row]:
    """Sorts and filters by the masked paths, so that neither can be used to guess a key."""

    def contains(outer: str, inner: str) -> bool:
        return f"{inner}.".startswith((f"{outer}.", f"{outer}["))

    def is_wanted(path: str) -> bool:
        spellings = path, path.replace("\\", "")  # A shell drops a backslash that is not quoted.
        return any(contains(wanted, each) for each in spellings) or contains(path, wanted)

    wanted = wanted.removeprefix(".Values").strip(".")
    found = [each for each in rows if not wanted or is_wanted(each.path)]
    # Hidden keys stand as one row, which does not tell how many there are.
    by_path = {(r.path, 0 if r.path.endswith(HIDDEN) else n): r for n, r in enumerate(found)}
    return sorted(by_path.values(), key=lambda row: row.path.split("."))
