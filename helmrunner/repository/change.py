"""What Flux would do to a cluster if the working tree replaced the base."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.release import annotations
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository import charts, pruning
from helmrunner.repository.cluster import ClusterFiles, id_of, listed, name_of, ref_of


@dataclass(frozen=True)
class Change:
    before: ClusterFiles
    after: ClusterFiles
    """What a suspended Kustomization or parent applies is still that of `before` here."""
    changed: frozenset[Key] = frozenset()
    """The releases of `after` that are new, or whose spec, values, source or chart differs."""
    removed: Mapping[ObjectId, str] = field(default_factory=dict)
    """The objects that only `before` has, each with why it stays. Empty if it is deleted."""

    @property
    def name(self) -> str:
        return self.after.name


def between(before: ClusterFiles, after: ClusterFiles, decided: Mapping[ObjectId, str]) -> Change:
    """`decided` is as for `pruning.why_kept`."""
    old = {each.key: inputs_of(each, before) for each in before.files.releases}
    changed = [e.key for e in after.files.releases if old.get(e.key) != inputs_of(e, after)]
    removed = pruning.removed(before.applied, after, decided)
    fixed = [each for each in before.errors if each not in after.errors]
    notes = [
        f"the base has an error, so what it applied there is unknown: {each}" for each in fixed
    ]
    after = replace(after, warnings=(*after.warnings, *notes, *_races(before, after, removed)))
    return Change(before, after, frozenset(changed), removed)


def _races(
    before: ClusterFiles, after: ClusterFiles, removed: Mapping[ObjectId, str]
) -> Iterator[str]:
    """Warns of the objects that move out of a Kustomization which is deleted with its objects."""
    for old in before.kustomizations.values():
        ref = ref_of(old)
        if removed.get(id_of(ref)) == "" and old.deletes_its_objects:
            owned = (id_ for id_, each in before.applied.items() if each.owner == ref)
            if names := listed([str(id_) for id_ in owned if id_ in after.applied]):
                risk = f"may delete {names} before another takes them over"
                yield f"deleting {name_of(ref)} {risk}; first commit deletionPolicy: Orphan"


def inputs_of(release: HelmRelease, cluster: ClusterFiles) -> object:
    """All that a release is rendered from."""
    files, ref = cluster.files, ref_of(release)
    needed = files.needed_by(release, credentials=False)
    objects = [files.by_identity.get(each, {}) | {"metadata": None} for each in needed]
    own: object = None
    if annotations.folder(release) is not None and release.spec.kube_config:
        own = id(cluster)  # Its folder is not followed, so any change may reach it.
    elif annotations.folder(release) is not None:
        own = [e.body for e in cluster.applied.values() if e.owner == ref], ref in cluster.failed
    elif chart := charts.of(release, cluster):
        own = chart.digest()
    unknown = [(cluster.hidden.get(each), each in files.problems) for each in needed]
    own = own, ref in files.problems and cluster.applied[id_of(ref)].body
    return annotations.own(release), objects, unknown, own
