"""What Flux would do to a cluster if the working tree replaced the base."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from helmrunner.api.resources import Key
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import ClusterFiles


@dataclass(frozen=True)
class Change:
    before: ClusterFiles
    after: ClusterFiles
    """What a suspended or a broken Kustomization applies is still that of `before` here."""
    changed: frozenset[Key]
    """The releases of `after` that are new, or whose spec, values, source or chart differs."""
    removed: Mapping[ObjectId, str] = field(default_factory=dict)
    """The objects that only `before` has, each with why it stays. Empty if it is deleted."""

    @property
    def name(self) -> str:
        return self.after.name
