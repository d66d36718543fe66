"""Renders releases with the previews' renderer, set up as one controller would be."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EXTERNAL_ARTIFACT
from helmrunner.controller.settings import Settings
from helmrunner.helm.clusters import Clusters
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube.client import KubeClient
from helmrunner.masking.masker import Masker
from helmrunner.operations.doctor.render import failures, manifests
from helmrunner.operations.doctor.render.manifests import Change
from helmrunner.operations.doctor.report import RenderCheck
from helmrunner.operations.preview import run as previews
from helmrunner.preview import secret_lookups
from helmrunner.preview.render import (
    ChartChoice,
    PreviewError,
    Renderer,
    RenderPlan,
    fetches_nothing,
)
from helmrunner.release import digests, history, requests, state
from helmrunner.release.chart import references
from helmrunner.release.chart.source import reference_of
from helmrunner.release.state import Desired
from helmrunner.release.values import compose
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.lookup import ClusterLookup

TIMEOUT_SECONDS = 300
_DNS_FUNCTION = b"getHostByName"
_READS_CLUSTER = (b"lookup ", b".Capabilities.")


@dataclass(frozen=True)
class RenderOptions:
    tools: Path
    """The folder that holds helm and kustomize."""
    cache: Path
    on_progress: Callable[[int, int], None] = lambda done, total: None


@dataclass(frozen=True)
class RenderChecker:
    renderer: Renderer
    settings: Settings
    schemas: failures.RecordingSchemas
    external: bool
    """Whether Flux's source-controller fetches the sources."""

    async def check(self, release: HelmRelease) -> RenderCheck:
        """Never raises, so that one release cannot hide the others."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return self._refusal(release) or await self._with_remedy(release)
        except PreviewError as error:
            return failures.of(error, release, self.settings, self.schemas, external=self.external)
        except TimeoutError:
            return RenderCheck("unchecked", f"it was not rendered within {TIMEOUT_SECONDS}s")
        except Exception as error:  # Its message is not masked.
            return RenderCheck("unchecked", f"rendering it raised {type(error).__name__}")

    def _refusal(self, release: HelmRelease) -> RenderCheck | None:
        gates, confined = self.settings.feature_gates, self.settings.no_cross_namespace_refs
        if (refused := references.refusal(release, gates, no_cross_namespace=confined)) is None:
            return None
        remedy = ""
        if refused != references.refusal(release, gates, no_cross_namespace=False):
            remedy = ". Move the source, or drop --no-cross-namespace-refs"
        elif reference_of(release).kind == EXTERNAL_ARTIFACT.kind:
            remedy = ". Pass --feature-gates=ExternalArtifact=true"
        return RenderCheck("fails", refused.message + remedy)

    async def _with_remedy(self, release: HelmRelease) -> RenderCheck:
        """Tries the other default for post-rendering hooks, if that could be the cause."""
        found, changes = await self._compare(release, self.renderer)
        if release.spec.post_render_strategy or not any(each.hook for each in changes):
            return found
        gates = self.settings.feature_gates
        helm3 = not gates.use_helm3_defaults
        other = replace(self.renderer, gates=replace(gates, use_helm3_defaults=helm3))
        with contextlib.suppress(PreviewError):
            verdict, left = await self._compare(release, other)
            if verdict.result in ("same", "differs") and len(left) < len(changes):
                flag = f"--feature-gates=UseHelm3Defaults={str(helm3).lower()}"
                field = f"spec.postRenderStrategy: {'nohooks' if helm3 else 'combined'}"
                cause = f"Flux {'did not post-render' if helm3 else 'post-rendered'} its hooks"
                rest = ". The other fields differ even then" * bool(left)
                return replace(found, why=f"{cause}. Pass {flag}, or set {field}{rest}")
        return found

    async def _compare(
        self, release: HelmRelease, renderer: Renderer
    ) -> tuple[RenderCheck, list[Change]]:
        # Builtin sources must be able to fetch the origin, whatever Flux has left.
        as_fetched = self.external or fetches_nothing(release)
        async with renderer.plan(release, ChartChoice(), as_fetched=as_fetched) as plan:
            preview, stored = plan.preview, plan.current
            dns = self.settings.feature_gates.allow_dns_lookups
            if dns and await asyncio.to_thread(_mentions, preview, _DNS_FUNCTION):
                why = "the chart may look up host names, and only the controller gets its answers"
                return RenderCheck("unchecked", why), []
            rendered, secrets = await secret_lookups.render(preview)
            if (pending := await asyncio.to_thread(_why_pending, plan)) or stored is None:
                return RenderCheck("pending", f"it renders, but is not compared: {pending}"), []
            changes, expected = await manifests.compare(preview, rendered, stored)
            every = rendered.objects + rendered.hooks
            masker = Masker.of(
                release, preview.values, records=plan.records, objects=every, secrets=secrets
            )
            listed = await asyncio.to_thread(masker.fields, map(str, changes))
            generated = await asyncio.to_thread(masker.fields, map(str, expected))
            if not changes:
                apart = ", apart from values that any upgrade makes anew" * bool(generated)
                why = f"it renders as revision {stored.version}{apart}"
                return RenderCheck("same", why, generated=generated), []
            if plan.origin and plan.origin.warning:
                return RenderCheck("unchecked", plan.origin.warning, listed, generated), []
            cause = await asyncio.to_thread(_likely_cause, preview, changes)
            why = f"it does not render as revision {stored.version}{cause}"
            return RenderCheck("differs", why, listed, generated), changes


@contextlib.asynccontextmanager
async def checker(
    kube: KubeClient,
    clusters: Clusters,
    settings: Settings,
    options: RenderOptions,
    *,
    external: bool,
) -> AsyncIterator[RenderChecker]:
    """A chart never looks up host names here, since an operator's machine gets other answers."""
    schemas = failures.RecordingSchemas(settings.allow_schema_urls)
    crds = settings.default_upgrade_crds
    async with (
        HelmRunner(options.tools, default_upgrade_crds=crds, schema_urls=schemas) as runner,
        previews.renderer(runner, options.cache, kube)
        if external
        else _builtin_renderer(runner, options.cache, kube, settings) as plain,
    ):
        renderer = replace(plain, clusters=clusters, gates=settings.feature_gates)
        yield RenderChecker(renderer, settings, schemas, external)


@contextlib.asynccontextmanager
async def _builtin_renderer(
    runner: HelmRunner, cache: Path, kube: KubeClient, settings: Settings
) -> AsyncIterator[Renderer]:
    """Fetches without the operator's logins and cloud identity, as the controller has neither."""
    cloud = settings.access_policy.identities(kube, own=False)
    async with Artifacts.for_cluster(kube, cache, cloud=cloud) as artifacts:
        yield Renderer(runner, artifacts, ClusterLookup(kube))


def _why_pending(plan: RenderPlan) -> str | None:
    """Why the stored revision was made from other inputs, so that a difference is intended."""
    release, chart, stored = plan.preview.release, plan.preview.chart, plan.current
    if stored is None:
        return "it is not installed"
    if plan.replacement:
        return f"the {plan.replacement} has changed"
    hold = requests.hold_of(release)
    if stored.pinned or (hold and hold.cause == "local"):
        return "a sync chose the chart that it runs"
    values = plan.preview.values.data
    if release.spec.upgrade.preserve_values:
        values = compose.preserved(values, stored.values)
    desired = Desired(chart.name, chart.version, digests.values_digest(values, "sha256"))
    return state.difference(release, desired, history.snapshot_of(stored))


def _likely_cause(preview: DryRun, changes: Sequence[Change]) -> str:
    if all(each.line_breaks for each in changes):
        return ": Flux changed line breaks of the template, and helmrunner keeps them"
    if _mentions(preview, _DNS_FUNCTION):
        flag = "--feature-gates=AllowDNSLookups=true"
        return f". The chart may look up host names; if Flux allowed that, pass {flag}"
    if _mentions(preview, *_READS_CLUSTER):
        return ". The chart reads the cluster; if that has changed, Flux would change these too"
    return ""


def _mentions(preview: DryRun, *words: bytes) -> bool:
    """Values count too, since a chart may pass them to `tpl`."""
    files = preview.chart.files()
    texts = [data for name, data in files.items() if not name.endswith(".md")]
    return any(word in text for text in (*texts, preview.values.as_file()) for word in words)
