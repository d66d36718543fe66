"""Previewing an upload. Sources, values and the cluster are read as its caller."""

import contextlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.clusters import Clusters
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import KubeError
from helmrunner.operations.preview import run
from helmrunner.operations.preview.run import Rendering
from helmrunner.preview.diff import ReleaseDiff, as_applied
from helmrunner.preview.local_source import MergeResult, SourceMerger, path_of
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer
from helmrunner.server.context import Services
from helmrunner.server.uploads.contents import Upload
from helmrunner.server.uploads.limited import LimitedPreviewer
from helmrunner.server.uploads.rights import AuthorizedLookup, DependencyUrls, UploadPermissions
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.chart_build.dependencies import PermitDependency
from helmrunner.sources.files import temp_dirs

T = TypeVar("T", ReleaseDiff, Rendering)
Way = Callable[[HelmRelease, HelmRelease | None, ChartChoice], Awaitable[T]]
"""Given a release, what the cluster has of it, and its chart."""

_MISSING_RIGHT = re.compile(r'User "[^"]*" cannot \w+ resource "[^"]*"')
_LIMITED = {
    ReleaseDiff: "compared with the cluster's HelmRelease, rendered anew, not with live objects",
    Rendering: "rendered as a first install, with only what you may read",
}


class UploadPreviewer:
    """Use it with `async with`. `kube` is the caller's, and all that is made stays in `folder`."""

    def __init__(self, server: Services, kube: KubeClient, upload: Upload, folder: Path) -> None:
        self._server = server
        self._kube = kube
        self._upload = upload
        self._rights = UploadPermissions(kube)
        self._stack = contextlib.AsyncExitStack()
        self._dependencies = DependencyUrls(self._rights, self._build_as_in_cluster)
        self._clusters = Clusters(kube, server.settings.access_policy)

        runner = server.deputy.runner.without_dns_lookups()
        given, options, gates = upload.given, upload.options, server.settings.feature_gates
        before = AuthorizedLookup(kube, self._rights, given, credentials_only=True)
        after = AuthorizedLookup(kube, self._rights, given, revision=options.revision)

        def renderer(lookup: AuthorizedLookup, permit: PermitDependency) -> Renderer:
            # The server's own cache holds what others' credentials have fetched.
            artifacts = Artifacts(
                lookup,
                folder / "cache",
                list_repositories=lookup.repositories,
                permit_dependency=permit,
            )
            self._stack.push_async_exit(artifacts)
            return Renderer(runner, artifacts, lookup, secrets=given.secrets, gates=gates)

        self._before = renderer(before, self._dependencies.note)
        self._after = renderer(after, self._dependencies.permit)
        self._full = replace(self._after, clusters=self._clusters)
        self._limited = LimitedPreviewer(self._before, self._after, kube, server.projects)
        self._overlaying = SourceMerger(
            self._after.artifacts,
            after,
            upload.overlay,
            folder,
            options.revision,
            options.source,
            gates,
        )

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self._clusters)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def notes(self) -> list[str]:
        notes = [*self._upload.notes, *self._overlaying.notes]
        return list(dict.fromkeys(notes))

    async def diffs(self) -> list[ReleaseDiff]:
        differ = run.differ(self._full, self._kube, self._server.projects)

        async def one(release: HelmRelease) -> ReleaseDiff:
            return await self._preview(ReleaseDiff, release, differ.of, self._limited.diff)

        found = await run.diff_each(self._upload.releases, self._upload.given, one)
        self._overlaying.check_source()
        return found

    async def renderings(self) -> list[Rendering]:
        hooks, crds = self._upload.options.hooks, self._upload.options.crds

        async def full(
            release: HelmRelease, live: HelmRelease | None, choice: ChartChoice
        ) -> Rendering:
            return await run.rendering(self._full, release, live, choice, hooks=hooks, crds=crds)

        async def limited(release: HelmRelease, _: object, choice: ChartChoice) -> Rendering:
            return await self._limited.render(release, choice, hooks=hooks, crds=crds)

        async def one(release: HelmRelease) -> Rendering:
            return await self._preview(Rendering, release, full, limited)

        found = await run.render_each(self._upload.releases, self._upload.given, one)
        self._overlaying.check_source()
        return found

    async def _preview(
        self, result: type[T], release: HelmRelease, full: Way[T], limited: Way[T]
    ) -> T:
        async with temp_dirs.folder() as work:
            return await self._attempt(result, release, work, full, limited)

    async def _attempt(
        self, result: type[T], release: HelmRelease, work: Path, full: Way[T], limited: Way[T]
    ) -> T:
        """In full, unless that fails for lack of a right."""
        try:
            self._server.deputy.check_references(release)
            live = await run.find_live(release, self._kube)
            self._dependencies.unbuilt += [live] if live else []
            overlaid = await self._overlaid(as_applied(release, live), work)
            warnings: tuple[str, ...] = overlaid.warnings
            found: T
            if not (obstacle := await self._why_not_remote(release, live)):
                found = await full(release, live, overlaid.choice)
                obstacle = next((m[0] for e in found.errors if (m := _MISSING_RIGHT.search(e))), "")
            if obstacle:
                found = await limited(release, live, overlaid.choice)
                warnings += (f"{_LIMITED[result]}: {obstacle}",)
        except (PreviewError, KubeError) as error:
            return result(release.key, errors=(str(error),))
        return replace(found, warnings=(*warnings, *found.warnings))

    async def _overlaid(self, release: HelmRelease, work: Path) -> MergeResult:
        upload, chart = self._upload, self._upload.options.chart
        if chart is not None:
            return MergeResult(ChartChoice(chart=upload.chart_root / chart, root=upload.chart_root))
        overlaid = await self._overlaying.of(release, work, named=upload.named)
        if upload.named and not overlaid.applies:
            path = path_of(release)
            place = f"in '{path}' of its source (see --root)" if path else "in its chart"
            raise PreviewError(f"it is not among the files, and none of them lies {place}")
        return overlaid

    async def _why_not_remote(self, release: HelmRelease, live: HelmRelease | None) -> str:
        """A kubeconfig names an address too."""
        reference = release.spec.kube_config
        if reference is None or (live and live.spec.kube_config == reference):
            return ""
        if await self._rights.may_write(release.resource, release.key):
            return ""
        return "its kubeConfig is new, and you may not write the HelmRelease"

    async def _build_as_in_cluster(self, live: HelmRelease) -> None:
        source = await revisions.source_at(self._before.artifacts, self._before.lookup, live, "")
        async with self._before.artifacts.open(source):
            pass
