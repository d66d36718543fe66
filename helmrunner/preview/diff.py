"""The diff of one HelmRelease, and its assembly from a render and a baseline."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.helm.objects import locate
from helmrunner.masking.masker import Masker
from helmrunner.preview import hooks
from helmrunner.preview.findings import Finding, Severity, data, failures, in_order
from helmrunner.preview.findings.privilege import rbac
from helmrunner.preview.findings.review import Review
from helmrunner.preview.next_change import Forecast
from helmrunner.preview.project_checks import PreviewProjectChecks
from helmrunner.preview.random_values import RandomValueFilter
from helmrunner.preview.render import PreviewError, RenderPlan
from helmrunner.projects import checks
from helmrunner.release import annotations
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation
from helmrunner.release.rollout.choice import PASSED


@dataclass(frozen=True)
class ComparedRecord:
    """Identifies the Helm record that hooks were compared with, to check who owns it."""

    owner: Key | None
    objects: frozenset[ObjectId] = field(repr=False)


@dataclass(frozen=True)
class ReleaseDiff:
    """What releasing a HelmRelease would change. All of it is masked."""

    key: Key
    objects: tuple[ObjectDiff, ...] = ()
    generated: tuple[str, ...] = ()
    """The fields that get a random value in each render, which count as no difference."""
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Why the comparison is incomplete."""
    reinstalled: bool = False
    wanted: frozenset[ObjectId] = field(default=frozenset(), repr=False)
    violations: tuple[Violation, ...] = ()
    """Why the release's projects will keep the controller from making these changes."""
    baseline: ComparedRecord | None = None
    change: str = ""
    """The id of the inputs that were compared. Empty unless a sync could release them."""
    missing_right: str = field(default="", compare=False)
    """The right that the reader lacks, if that is among the errors."""
    cluster: str = ""
    """The cluster's name, if the files have several."""
    presence: Literal["", "added", "removed", "kept"] = ""
    """Whether the release appears or goes. A kept one leaves the files, but stays installed."""
    unknown: tuple[str, ...] = ()
    """Changes whose effect cannot be rendered, such as one to an encrypted Secret."""
    findings: tuple[Finding, ...] = ()
    """What a reviewer must not miss, the most severe first."""
    superseded: tuple[str, ...] = ()
    """Those of `warnings` that a finding says too."""
    blockers: tuple[str, ...] = field(default=(), compare=False)
    """Those of `warnings` that say what blocks the change: a suspension, a hold or a wait."""
    fails: bool = field(default=False, compare=False)
    """Whether the controller would meet `errors` too."""
    forecast: Forecast | None = field(default=None, compare=False, repr=False)
    """For a live HelmRelease whose inputs could be read. It is not masked, nor dumped."""

    @property
    def other_warnings(self) -> tuple[str, ...]:
        """The warnings to show beside the findings."""
        return tuple(each for each in self.warnings if each not in self.superseded)

    @property
    def differs(self) -> bool:
        moves = self.presence in ("added", "removed")
        return bool(self.objects or self.unknown) or self.reinstalled or moves

    @property
    def out_of_sync(self) -> bool:
        return any(not each.hook for each in self.objects) or self.reinstalled

    def keeping(self, why: Callable[[ObjectId], str]) -> "ReleaseDiff":
        """Keeps each object to be pruned that `why` has a reason for, so that it is not at risk."""
        objects = tuple(each.kept(why(each.id)) for each in self.objects)
        kept = {each.id for each in objects if each.action is DiffAction.KEEP}
        found = (e for e in self.findings if not (e.kind in data.DELETIONS and e.object in kept))
        return replace(self, objects=objects, findings=tuple(found))

    def without_details_of(self, hidden: Collection[ObjectId]) -> "ReleaseDiff":
        """Leaves only the kind and severity of the findings that may quote these objects."""
        has_role = any(map(rbac.is_role, hidden))  # A binding's finding quotes its role.
        found = (
            replace(each, message=f"{each.object} has a finding whose details are not shown.")
            if each.object in hidden or (has_role and each.kind == rbac.KIND)
            else each
            for each in self.findings
        )
        return replace(self, findings=tuple(found))

    def with_findings(self, review: Review, masker: Masker) -> "ReleaseDiff":
        """Blocks."""
        superseded = masker.fields(review.superseded)
        return replace(self, findings=review.findings(masker), superseded=superseded)

    def dump(self) -> Object:
        return {
            **self.key._asdict(),
            "differs": self.differs,
            "change": self.change,
            "findings": [each.dump() for each in self.findings],
            "objects": [each.dump() for each in self.objects],
            "generated": list(self.generated),
            "warnings": list(self.warnings),
            "errors": list(self.errors),
            "reinstalled": self.reinstalled,
            "violations": [each.dump() for each in self.violations],
            **({"cluster": self.cluster} if self.cluster else {}),
            **({"presence": self.presence} if self.presence else {}),
            **({"unknown": list(self.unknown)} if self.unknown else {}),
            **({"supersededWarnings": list(self.superseded)} if self.superseded else {}),
        }


@dataclass(frozen=True)
class Report:
    """All that one `diff` found."""

    releases: Sequence[ReleaseDiff] = ()
    plain: Sequence[ReleaseDiff] = ()
    """The objects outside releases, by the Kustomization that applies them.

    The key is empty for the objects that `-f` names itself.
    """
    errors: Sequence[str] = ()
    """What could not be followed."""
    warnings: Sequence[str] = ()
    base: str = ""
    """The ref and commit that the files were compared with. Empty for a cluster."""

    @property
    def differs(self) -> bool:
        return any(each.differs for each in (*self.releases, *self.plain))

    @property
    def failed(self) -> bool:
        return bool(self.errors) or any(each.errors or each.violations for each in self.releases)

    def reaches(self, threshold: Severity) -> bool:
        """Whether a finding is at least that severe."""
        diffs = *self.releases, *self.plain
        return any(each.severity.reaches(threshold) for diff in diffs for each in diff.findings)

    def dump(self) -> Object:
        others = {
            "base": self.base,
            "kustomizations": [each.dump() for each in self.plain],
            "errors": list(self.errors),
            "warnings": list(self.warnings),
        }
        always = {
            "differs": self.differs,
            "findings": self._dump_findings(),
            "releases": [each.dump() for each in self.releases],
        }
        return always | {name: value for name, value in others.items() if value}

    def _dump_findings(self) -> list[Object]:
        """Those of all diffs, each with the release or the Kustomization that it belongs to."""
        found = []
        for field_name, diffs in ("release", self.releases), ("kustomization", self.plain):
            for diff in diffs:
                place = {"cluster": diff.cluster, field_name: diff.key.name and str(diff.key)}
                place = {name: text for name, text in place.items() if text}
                found += [(each.severity, each.dump() | place) for each in diff.findings]
        return [each for _, each in sorted(found, key=lambda pair: -pair[0].rank)]


Compared = tuple[ReleaseDiff, Masker]
"""A diff without hooks, and the masker that knows the secrets of both sides."""


@dataclass(frozen=True, repr=False)
class DiffBaseline:
    """What a render is compared with: the live release, or a render of the live HelmRelease."""

    objects: list[Object] | None
    """The source of earlier random values. With None, random values are not looked for."""
    hooks: list[Object] | None
    """None if hooks are not compared."""
    namespace: str
    compare: Callable[[list[Object], list[Object]], Awaitable[Compared]]
    """Diffs the desired objects. It also gets both sides' hooks, whose Secrets count."""
    review: Review | None = None
    """Gives the findings. `compare` adds the objects to it."""
    looked_up: bool = True
    """Whether the chart saw what the controller's would: its Helm record, and all it looks up."""


async def assemble(
    cluster: Cluster, plan: RenderPlan, rendered: RenderedManifests, baseline: DiffBaseline
) -> ReleaseDiff:
    """Diffs objects and hooks, without their random values. Call it inside the plan's block."""
    random_values, desired = RandomValueFilter(plan.preview, rendered), rendered.objects
    if baseline.objects is not None:
        desired = await random_values.objects(baseline.objects)
    before, after = [], []
    if baseline.hooks is not None:
        before = await with_namespaces(cluster, baseline.hooks, baseline.namespace)
        after = await random_values.hooks(baseline.hooks)
        after = await with_namespaces(cluster, after, plan.preview.release.target_namespace)
    found, masker = await baseline.compare(desired, before + after)
    if review := baseline.review:
        await asyncio.to_thread(review.add_hooks, before, after)
        places, looked_up = random_values.places, baseline.looked_up
        if not looked_up:
            await review.add_upgrade_only(plan.preview, rendered)
        await review.add_generated(places, plan.preview, rendered, looked_up=looked_up)
        found = await asyncio.to_thread(found.with_findings, review, masker)
    return replace(
        found,
        objects=(*found.objects, *await asyncio.to_thread(hooks.between, before, after, masker)),
        generated=await asyncio.to_thread(masker.fields, random_values.generated),
        reinstalled=bool(plan.replacement),
        violations=await asyncio.to_thread(checks.masked, found.violations, masker),
    )


def unrendered(key: Key, error: str, lost: Sequence[Finding] = ()) -> ReleaseDiff:
    """The diff of a release that does not render, with what its masked error says would fail.

    `lost` has the values that lose their effect, one of which may be the cause.
    """
    findings = in_order([*failures.of_render(error), *(each for each in lost if each.value)])
    return ReleaseDiff(key, errors=(error,), findings=findings)


async def failed(
    release: HelmRelease,
    error: PreviewError,
    projects: PreviewProjectChecks,
    lost: Sequence[Finding] = (),
) -> ReleaseDiff:
    """The diff of a release that does not render. Its spec may still violate a project."""
    found = replace(unrendered(release.key, str(error), lost), missing_right=error.missing_right)
    violations = (await projects.of_spec(release)).violations
    return replace(found, violations=violations, fails=error.fails)


def as_applied(release: HelmRelease, live: HelmRelease | None) -> HelmRelease:
    """A HelmRelease from a file, with what the controller would have written on it once applied."""
    if live is None:
        return release
    passed = {name: text for name, text in live.metadata.annotations.items() if name == PASSED}
    metadata = release.metadata.replace(annotations=release.metadata.annotations | passed)
    return release.replace(metadata=metadata, status=live.status)


def across_releases(
    diffs: Sequence[ReleaseDiff], releases: Sequence[HelmRelease]
) -> list[ReleaseDiff]:
    """Adds what shows only across releases: objects that two of them want, and ones that move."""
    parents = {each.key for each in releases if annotations.folder(each) is not None}
    remote = {e.key: (e.key.namespace, e.spec.kube_config) for e in releases if e.spec.kube_config}
    result = []
    for diff in diffs:
        others = [d for d in diffs if d is not diff and remote.get(d.key) == remote.get(diff.key)]
        shared = [
            f"{each.id} is also rendered by HelmRelease {other.key}"
            for each in diff.objects
            for other in others
            if not each.hook and each.id.unversioned in diff.wanted & other.wanted
        ]
        moving = {i: d.key for d in others if {diff.key, d.key} <= parents for i in d.wanted}
        notes = {id_: f"it is moving to HelmRelease {key}" for id_, key in moving.items()}
        result.append(replace(_moving(diff, notes), warnings=(*diff.warnings, *shared)))
    return result


def _moving(diff: ReleaseDiff, notes: dict[ObjectId, str]) -> ReleaseDiff:
    return diff.keeping(lambda id_: notes.get(id_.unversioned, ""))


async def with_namespaces(
    cluster: Cluster, rendered: Sequence[Object], namespace: str
) -> list[Object]:
    """The objects, each with the namespace that it would be applied in, if it has one."""
    result = []
    for each in await locate(cluster, rendered, namespace):
        metadata = manifest.metadata_of(each.body) | {"namespace": each.id.namespace}
        if not each.id.namespace:
            del metadata["namespace"]
        result.append(each.body | {"metadata": metadata})
    return result
