"""Follows the Kustomizations and parents of one cluster, down to the objects that they apply."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import Kustomization
from helmrunner.api.resources import HELM_RELEASE, Key, ObjectRef
from helmrunner.concurrency.tasks import run_all
from helmrunner.masking.masker import Masker
from helmrunner.release import annotations
from helmrunner.release.chart.source import reference_of
from helmrunner.repository import base_state, charts, depends_on, post_build
from helmrunner.repository.cluster import EMPTY, ClusterFiles, name_of, ref_of
from helmrunner.repository.inputs import Inputs
from helmrunner.repository.objects import Checked, Objects
from helmrunner.repository.owners import Output, Owners
from helmrunner.sources.manifests.errors import ManifestError

Owner = Kustomization | HelmRelease
_MAX_DEPTH = 32
_MAX_OWNERS = 20_000
_NOT_FOLLOWED = {("fluxcd.controlplane.io", "ResourceSet")}


@dataclass
class Walk:
    owners: Owners
    before: Objects | None = None
    """The cluster at the base, which stays as it is wherever Flux would apply nothing."""
    on_progress: Callable[[int, int], None] = lambda done, total: None
    is_whole: bool = False
    """Whether the files have all of the cluster's Kustomizations."""
    is_remote: bool = False

    def __post_init__(self) -> None:
        self.sources = self.owners.sources
        self.references = self.sources.references
        self.objects = self.references.objects
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self.read: set[str] = set()
        self.missing: set[ObjectRef] = set()
        """What an owner was built without."""
        self.remote: list[Checked] = []
        """The Kustomizations that apply to another cluster."""
        self.is_complete = True
        self._kept: list[Checked] = []
        self._done: set[ObjectRef] = set()
        self._failed: set[ObjectRef] = set()
        self._digests: dict[Key, str] = {}
        self._guesses: dict[str, str] = {}

    def add(self, checked: Checked) -> None:
        applied, first = checked.applied, self.objects.by_id.get(checked.id)
        if first is None:
            self.objects.put(checked)
            if checked.ref and checked.problems and checked.ref.kind != HELM_RELEASE.kind:
                is_unfilled = applied.owner is None and checked.ref.kind != "Kustomization"
                self.errors += [] if is_unfilled and not self.is_whole else checked.problems
            if checked.ref and checked.problems:
                self._failed.add(checked.ref)
            if (checked.id.group, checked.id.kind) in _NOT_FOLLOWED:
                self.warnings.append(
                    f"{applied.place}: what {checked.id} generates is not followed"
                )
            return
        above = list(self._above(applied.owner))
        if checked.ref in above and (len(above) > 1 or first.applied.owner):
            chain = " -> ".join(str(each.key) for each in above[above.index(checked.ref) :: -1])
            cycle = f"{chain} -> {checked.ref.key}" if checked.ref else chain
            self.errors.append(f"{applied.place}: a cycle, as each applies the next: {cycle}")
        elif checked.ref not in above and applied.differs_from(first.applied):
            by = " and ".join(
                name_of(e.owner) if e.owner else "-f" for e in (first.applied, applied)
            )
            problem = f"{checked.id} is defined differently by {by}"
            self.warnings.append(f"{applied.place}: {problem}; {first.applied.place} is used")

    async def run(self) -> None:
        while pending := self._pending() or await self._staying():
            with_source = [each for each in pending if self.sources.is_known(_source(each))]
            ready = [each for each in with_source if not self._lacks(each)]
            await self.build(ready or with_source or pending)
        if self.before is not None:
            earlier = self.references.earlier
            self._kept, earlier.deleted = base_state.left_behind(self.before, self._so_far)
            for each in self._kept:
                earlier.put(each)

    async def _staying(self) -> list[Owner]:
        """Adds the Kustomizations that leave the files but not the cluster, if they still build."""
        for checked, why in base_state.staying(self.before, self._so_far) if self.before else ():
            assert isinstance(checked.model, Kustomization)
            with contextlib.suppress(ManifestError, OSError):
                await self.owners.of_kustomization(checked.model)
                self.add(checked)
                name = name_of(ref_of(checked.model))
                self.warnings.append(f"{name} leaves the files, but goes on applying, since {why}")
        return self._pending()

    @property
    def _so_far(self) -> ClusterFiles:
        failed = frozenset(self._failed)
        return replace(
            EMPTY, applied=self.objects.applied, failed=failed, complete=self.is_complete
        )

    async def build(self, batch: list[Owner]) -> None:
        total, finished = len(self._done) + len(self._pending()), len(self._done)

        async def one(owner: Owner) -> Output | ManifestError:
            self.missing.update(self._lacks(owner))
            if len([*self._above(ref_of(owner))]) > _MAX_DEPTH or total > _MAX_OWNERS:
                return ManifestError("the Kustomizations seem to apply each other without end")
            try:
                if isinstance(owner, Kustomization):
                    return await self.owners.of_kustomization(owner)
                return await self.owners.of_parent(owner)
            except ManifestError as error:
                return error
            except OSError as error:
                return ManifestError(f"its files cannot be read: {error.strerror}")

        outputs = await run_all(
            one, batch, on_progress=lambda n, _: self.on_progress(finished + n, total)
        )
        for owner, output in zip(batch, outputs, strict=True):
            self._done.add(ref_of(owner))
            self._take(owner, output)

    async def result(self, secrets: frozenset[str]) -> ClusterFiles:
        is_certain = self.is_whole and self.is_complete and not self._failed
        (self.errors if is_certain else self.warnings).extend(depends_on.missing(self.references))
        self.errors += depends_on.cycles(self.objects)
        self.references.partial |= bool(self.owners.unreadable)
        inputs = Inputs(self.references, self._guesses)
        files = await inputs.files(secrets | self.owners.secrets, self._kept)
        local, problems = {}, dict(files.problems)
        for ref in dict.fromkeys(charts.source_of(release, files) for release in files.releases):
            try:
                if ref and await self.sources.is_local(ref):
                    local[ref] = await self.sources.tree(ref)
            except ManifestError as error:
                problems |= {ref: [str(error)]} if ref else {}
        masker = Masker.given(files.secrets)
        whole = [
            f"{e}: encrypted with SOPS, kind and name included" for e in self.owners.unreadable
        ]
        warnings = (*self.warnings, *self.sources.warnings, *whole)
        return ClusterFiles(
            "",
            replace(files, problems={r: [*map(masker.message, e)] for r, e in problems.items()}),
            self.objects.applied,
            self.objects.kustomizations,
            local,
            errors=tuple(map(masker.message, dict.fromkeys(self.errors))),
            warnings=tuple(map(masker.message, dict.fromkeys(warnings))),
            release_warnings={key: masker.fields(each) for key, each in inputs.warnings.items()},
            failed=frozenset(self._failed),
            complete=self.is_complete,
            remote=self.is_remote,
            hidden=inputs.hidden,
            digests=self._digests,
            missing=frozenset(ref.key.name for ref in self.missing),
            read=frozenset(self.read),
        )

    def _pending(self) -> list[Owner]:
        found: list[Owner] = []
        for ref, checked in self.objects.by_ref.items():
            model, is_start = checked.model, self.is_remote and checked.applied.owner is None
            if ref in self._done:
                continue
            if ref in self._failed:
                self._done.add(ref)
            elif isinstance(model, Kustomization) and model.spec.kube_config and not is_start:
                self._done.add(ref)
                self.remote.append(checked)
            elif isinstance(model, Kustomization):
                found.append(model)
            elif isinstance(model, HelmRelease) and annotations.folder(model) is not None:
                if model.spec.kube_config:
                    self._done.add(ref)
                    why = "applies its folder to another cluster, so its children are not followed"
                    self.warnings.append(f"{checked.applied.place}: {name_of(ref)} {why}")
                else:
                    found.append(model)
        return found

    def _lacks(self, owner: Owner) -> list[ObjectRef]:
        holders = post_build.holders(owner) if isinstance(owner, Kustomization) else []
        references, source = self.references, _source(owner)
        lacking = [ref for ref, _ in holders if not (references.find(ref) or references.maker(ref))]
        return lacking if self.sources.is_known(source) else [*lacking, source]

    def _take(self, owner: Owner, output: Output | ManifestError) -> None:
        ref = ref_of(owner)
        subject = f"{self.objects.by_ref[ref].applied.place}: {name_of(ref)}"
        if isinstance(output, ManifestError):
            self._failed.add(ref)
            if isinstance(owner, Kustomization):  # A parent's own preview gives its error.
                self.errors.append(f"{subject}: {output}")
            return
        self.read |= output.read
        self._guesses |= output.post_build.guesses
        self.errors += [f"{subject}: {each}" for each in output.post_build.errors]
        self.warnings += [f"{subject} {e}" for e in (*output.warnings, *output.post_build.warnings)]
        if isinstance(owner, Kustomization):
            self._digests[owner.key] = output.digest
        for copy in self.owners.used_copies:
            for each in [e for e in self.objects.by_id.values() if e.origin is copy]:
                self.objects.drop(each)
        self.owners.used_copies.clear()
        applied = output.objects
        if self.before is not None and not output.skipped:
            applied, notes = base_state.applied_by(owner, applied, self.before)
            self.warnings += [f"{subject} {each}" for each in notes]
        for checked in applied:
            self.add(checked)

    def _above(self, owner: ObjectRef | None) -> Iterator[ObjectRef]:
        while owner:
            yield owner
            found = self.objects.by_ref.get(owner)
            owner = found.applied.owner if found else None


def _source(owner: Owner) -> ObjectRef:
    return owner.source if isinstance(owner, Kustomization) else reference_of(owner)
