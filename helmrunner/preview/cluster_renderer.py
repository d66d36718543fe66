"""Renders the releases of one cluster's files, with the charts that the checkout has."""

import asyncio
import contextlib
import copy
import itertools
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.chart import ChartError
from helmrunner.masking.masker import Masker
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer, RenderPlan
from helmrunner.release import annotations
from helmrunner.repository import charts
from helmrunner.repository.cluster import ClusterFiles
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.errors import SourceError


@dataclass
class ClusterRenderer:
    cluster: ClusterFiles
    renderer: Renderer
    work: Path

    def __post_init__(self) -> None:
        self._places = (self.work / f"{number}.tgz" for number in itertools.count())
        self._packaged: dict[object, Path] = {}
        self._locks = defaultdict[object, asyncio.Lock](asyncio.Lock)

    def with_renderer(self, renderer: Renderer) -> "ClusterRenderer":
        """A copy that shares the packaged charts."""
        other = copy.copy(self)
        other.renderer = renderer
        return other

    async def choice(self, release: HelmRelease, given: ChartChoice | None = None) -> ChartChoice:
        """The user's own choice, or else a local chart. Raises PreviewError."""
        local = charts.of(release, self.cluster)
        if local is None or (given and given != ChartChoice()):
            return given or ChartChoice()
        root, path = local.tree.root, local.tree.root / local.path.lstrip("/")
        if annotations.folder(release) is not None:
            return ChartChoice(chart=path, root=root)
        key = (
            local,
            release.helm_chart_key.namespace if release.spec.chart else release.key.namespace,
        )
        async with self._locks[key]:
            if key not in self._packaged:
                place = next(self._places)
                try:
                    await self.renderer.artifacts.build(root, _recipe(local), place, key[1])
                except (SourceError, ChartError) as error:
                    cause = Masker.given(self.cluster.files.secrets).message(str(error))
                    raise PreviewError(f"{local.tree.label or 'the checkout'}: {cause}") from None
                self._packaged[key] = place
        return ChartChoice(chart=path, root=root, packaged=self._packaged[key])

    async def checked_choice(
        self, release: HelmRelease, given: ChartChoice | None = None
    ) -> ChartChoice:
        """Raises PreviewError, also for a release that the files leave unusable."""
        if problems := self.cluster.files.problems_of(release):
            raise PreviewError("; ".join(problems))
        return await self.choice(release, given)

    @contextlib.asynccontextmanager
    async def plan(self, release: HelmRelease) -> AsyncIterator[RenderPlan]:
        """Raises PreviewError."""
        async with self.renderer.plan(release, await self.checked_choice(release)) as plan:
            yield plan


def _recipe(local: charts.LocalChart) -> Recipe:
    commit = local.tree.revision.rpartition(":")[2][:12]
    labels = [commit] if local.by_revision and commit else []
    labels += ["1"] if local.values_files else []  # The generation of a new HelmChart.
    return Recipe(
        chart=local.path,
        revision="",
        digest="",
        values_files=list(local.values_files),
        ignore_missing=local.ignore_missing,
        build_metadata=".".join(labels),
    )
