"""Keeps a GitRepository's artifact current, also when one that it includes changes."""

from helmrunner.api.resources import ObjectRef
from helmrunner.api.sources import GitRepository
from helmrunner.controller.context import Context
from helmrunner.controller.sources.artifact import ArtifactReconciler
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.git import includes

_BY_INCLUDE = "include"


class GitRepositoryReconciler(ArtifactReconciler[GitRepository]):
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        super().__init__(context, GitRepository, artifacts)
        self._store.index(_BY_INCLUDE, includes.keys)
        context.on_change(GitRepository, lambda each: each.status.artifact, self._included_changed)

    def _included_changed(self, included: ObjectRef, _: object) -> None:
        self._enqueue_by(_BY_INCLUDE, included.key)
