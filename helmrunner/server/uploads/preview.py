"""Previews an upload. Sources, values and the cluster are read with its caller's rights."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.cloud.errors import CloudError
from helmrunner.helm.clusters import AccessError, Clusters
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
Engine = Callable[[HelmRelease, HelmRelease | None, ChartChoice], Awaitable[T]]
"""Previews a release, given the cluster's HelmRelease and the chart."""

_LIMITED = {
    ReleaseDiff: "compared with the cluster's HelmRelease, rendered anew, not with live objects",
    Rendering: "rendered as a first install, with only what you may read",
}


class UploadPreviewer:
    """An async context manager. `kube` is the caller's, and all files stay in `folder`."""

    def __init__(self, server: Services, kube: KubeClient, upload: Upload, folder: Path) -> None:
        self._server = server
        self._kube = kube
        self._upload = upload
        self._permissions = UploadPermissions(kube)
        self._stack = contextlib.AsyncExitStack()
        self._dependencies = DependencyUrls(self._permissions, self._build_as_in_cluster)
        # An upload gets only a ServiceAccount's cloud identity, and only with the caller's rights.
        cloud = server.settings.access_policy.identities(kube, own=False)
        self._clusters = Clusters(kube, server.settings.access_policy, cloud)

        runner, cache = server.reader.runner.without_dns_lookups(), folder / "cache"
        given, options, gates = upload.given, upload.options, server.settings.feature_gates
        before = AuthorizedLookup(kube, self._permissions, given, credentials_only=True)
        after = AuthorizedLookup(kube, self._permissions, given, revision=options.revision)

        def renderer(lookup: AuthorizedLookup, permit: PermitDependency) -> Renderer:
            # Each upload has its own cache: the server's holds what others' credentials fetched.
            artifacts = Artifacts(
                lookup,
                cache,
                list_repositories=lookup.repositories,
                permit_dependency=permit,
                cloud=cloud,
            )
            self._stack.push_async_exit(artifacts)
            return Renderer(runner, artifacts, lookup, secrets=given.secrets, gates=gates)

        self._before = renderer(before, self._dependencies.note)
        self._after = renderer(after, self._dependencies.permit)
        self._full = replace(self._after, clusters=self._clusters)
        self._limited = LimitedPreviewer(self._before, self._after, kube, server.projects)
        artifacts, files = self._after.artifacts, upload.overlay
        revision, source = options.revision, options.source
        self._merger = SourceMerger(artifacts, after, files, folder, revision, source, gates)

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self._clusters)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([*self._upload.notes, *self._merger.notes]))

    def artifacts_for(self, live: HelmRelease) -> Artifacts:
        """Packages an uploaded chart for the release, with only the dependencies it may fetch."""
        self._dependencies.unbuilt.append(live)
        return self._after.artifacts

    async def diffs(self) -> list[ReleaseDiff]:
        differ = run.differ(self._full, self._kube, self._server.projects)
        one = functools.partial(self._preview, ReleaseDiff, differ.of, self._limited.diff)
        found = await run.diff_each(self._upload.releases, self._upload.given, one)
        self._merger.check_source()
        return found

    async def renderings(self) -> list[Rendering]:
        hooks, crds = self._upload.options.hooks, self._upload.options.crds
        full = functools.partial(run.rendering, self._full, hooks=hooks, crds=crds)

        async def limited(release: HelmRelease, _: object, choice: ChartChoice) -> Rendering:
            return await self._limited.render(release, choice, hooks=hooks, crds=crds)

        one = functools.partial(self._preview, Rendering, full, limited)
        found = await run.render_each(self._upload.releases, self._upload.given, one)
        self._merger.check_source()
        return found

    async def _preview(
        self, result: type[T], full: Engine[T], limited: Engine[T], release: HelmRelease
    ) -> T:
        """Uses the full engine, or the limited one if the caller lacks a right for that."""
        try:
            self._server.reader.check_references(release)
            live = await run.find_live(release, self._kube)
            self._dependencies.unbuilt += [live] if live else []
            async with temp_dirs.folder() as work:
                merged = await self._merge(as_applied(release, live), work)
                warnings: tuple[str, ...] = merged.warnings + self._upload.warnings_of(release)
                found: T
                if not (why_limited := await self._why_not_remote(release, live)):
                    found = await full(release, live, merged.choice)
                    why_limited = found.missing_right
                if why_limited:
                    found = await limited(release, live, merged.choice)
                    warnings += (f"{_LIMITED[result]}: {why_limited}",)
        except (PreviewError, KubeError) as error:
            return result(release.key, errors=(str(error),))
        return replace(found, warnings=(*warnings, *found.warnings))

    async def _merge(self, release: HelmRelease, work: Path) -> MergeResult:
        upload, chart = self._upload, self._upload.options.chart
        if chart is not None:
            return MergeResult(ChartChoice(chart=upload.chart_root / chart, root=upload.chart_root))
        merged = await self._merger.of(release, work, named=upload.named)
        if upload.named and not merged.applies:
            path = path_of(release)
            place = f"in '{path}' of its source (see --root)" if path else "in its chart"
            raise PreviewError(f"it is not among the files, and none of them lies {place}")
        return merged

    async def _why_not_remote(self, release: HelmRelease, live: HelmRelease | None) -> str:
        """Why the release's kubeconfig may not be used: a new one could name any address."""
        reference = release.spec.kube_config
        if reference is None:
            return ""
        known = live and live.spec.kube_config == reference
        if not (known or await self._permissions.may_write(release.resource, release.key)):
            return "its kubeConfig is new, and you may not write the HelmRelease"
        if reference.config_map_ref:
            try:
                async with self._clusters.of(release):
                    pass
            except AccessError as error:
                if isinstance(error.__cause__, CloudError):
                    return str(error)
        return ""

    async def _build_as_in_cluster(self, live: HelmRelease) -> None:
        source = await revisions.source_at(self._before.artifacts, self._before.lookup, live, "")
        async with self._before.artifacts.open(source):
            pass
