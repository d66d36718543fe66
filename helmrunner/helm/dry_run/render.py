"""Renders what an install or an upgrade would release. Nothing here can write to a cluster."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import orjson

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.helmrelease import DEFAULT_TIMEOUT, HelmRelease
from helmrunner.api.resources import CRD, Object, Resource
from helmrunner.concurrency.stopwatch import Stopwatch
from helmrunner.formats import yaml
from helmrunner.helm import error_texts
from helmrunner.helm.actions import arguments, control, prechecks, removed_apis
from helmrunner.helm.chart import Chart
from helmrunner.helm.chart.values_schema import Argument
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.context import RunnerContext
from helmrunner.helm.crds import find
from helmrunner.helm.crds import policy as crd_policy
from helmrunner.helm.dry_run.pending_objects import PendingDiscovery, PendingObjects
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.gateway.channel import ChannelOptions
from helmrunner.helm.gateway.records import RecordHandler
from helmrunner.helm.postrender import documents
from helmrunner.helm.postrender.plugin import PLUGIN_ARGUMENTS, Plugin
from helmrunner.helm.postrender.yaml_reading import ManifestReader
from helmrunner.helm.storage import Storage, edited, revisions
from helmrunner.kube import errors
from helmrunner.kube.client import Exchange
from helmrunner.release import record
from helmrunner.release.objects import api_mapping, manifest
from helmrunner.release.record import Record
from helmrunner.release.values import Values, compose

_Removed = dict[str, api_mapping.Successors]
"""By the name of a record's Secret."""


@dataclass(frozen=True)
class RenderedManifests:
    objects: list[Object] = field(repr=False)
    """As Helm would store them, after the post-renderers."""
    hooks: list[Object] = field(repr=False)
    crds: Sequence[Object] = field(repr=False)
    """Those of `crds/`, whatever the policy."""
    crd_policy: CRDPolicy


@dataclass(frozen=True)
class DryRun:
    """An upgrade from `last`, or without one an install. Raises `ActionAborted`, unmasked."""

    context: RunnerContext
    release: HelmRelease
    chart: Chart
    values: Values
    cluster: Cluster | None = None
    last: Record | None = None
    kube_version: str = ""
    """The Kubernetes version for templates, when there is no cluster."""
    plugin: Plugin | None = None
    may_start_action: Callable[[], None] | None = None
    """As in `ReleaseOptions`."""
    api_versions: frozenset[str] = frozenset()
    """The APIs that templates see beyond Helm's own, when there is no cluster."""

    async def render(self) -> RenderedManifests:
        prechecks.check_values(self.values)
        timeout = self.release.timeout("upgrade" if self.last else "install")
        # A tenant sets the timeout, and must not keep one of the few slots for hours.
        limit = control.RenderLimit(Stopwatch(), min(timeout, DEFAULT_TIMEOUT))
        try:
            async with asyncio.timeout(None) as deadline:
                with limit.calling(lambda: deadline.reschedule(0)):
                    return await self._render(limit.api_wait)
        except TimeoutError:
            raise limit.error() from None
        except yaml.YAMLError as error:
            raise ActionAborted(f"the rendered manifest is not valid YAML: {error}") from None

    @property
    def crd_policy(self) -> CRDPolicy:
        if self.last:
            return crd_policy.for_upgrade(self.release, self.context.default_upgrade_crds)
        return crd_policy.for_install(self.release)

    async def _render(self, api_wait: Stopwatch) -> RenderedManifests:
        programs, spec, policy = self.context.programs, self.release.spec, self.crd_policy
        try:
            crds = (await find.find(programs.helm, self.chart, self.values)).definitions
        except find.InvalidCRDFile:
            if policy != "Skip":
                raise
            crds = ()
        applied = () if policy == "Skip" else crds
        coming = [kind for crd in applied for kind in kinds_of(crd)]
        created = spec.target_namespace if spec.install.create_namespace and not self.last else ""
        pending = PendingObjects(created, applied, policy == "CreateReplace", coming)

        async def dry_run(plugin: Plugin | None) -> Object:
            if self.cluster is None:
                return await self._template(coming)
            return await replace(self, plugin=plugin)._dry_run(self.cluster, pending, api_wait)

        reader = ManifestReader(programs.kustomize, spec, applied, self.cluster)
        rendered = [_without_file_name(obj) for obj in await reader.preview(dry_run)]
        hooks = [obj for obj in rendered if manifest.is_hook(obj)]
        objects = [obj for obj in rendered if not manifest.is_hook(obj)]
        return RenderedManifests(objects, hooks, crds, policy)

    async def _template(self, coming: list[Resource]) -> Object:
        served = self.api_versions | api_versions_of(coming)
        flags = [*arguments.install(self.release), *(f"--api-versions={n}" for n in sorted(served))]
        if self.kube_version:
            flags.append(f"--kube-version={self.kube_version}")
        return {"manifest": (await self._helm("template", flags, self.values, {})).decode()}

    async def _dry_run(
        self, cluster: Cluster, pending: PendingObjects, api_wait: Stopwatch
    ) -> Object:
        """Retries with each unknown kind added to discovery, as Helm prints nothing otherwise."""
        coming = list(pending.kinds)
        removed: _Removed | None = None
        while True:
            try:
                return await self._run_once(cluster, coming, pending, removed or {}, api_wait)
            except HelmFailed as error:
                known = {(each.kind, each.group, each.version) for each in coming}
                unknown = set(error_texts.UNKNOWN_KIND.findall(str(error))) - known
                if not unknown:
                    raise
                # Map the records first: if discovery listed a removed API, templates would use it.
                if removed is None and (removed := await self._removed(cluster, coming)):
                    continue
                coming = coming + [Resource(g, v, f"{k.lower()}s", k) for k, g, v in unknown]

    async def _removed(self, cluster: Cluster, coming: list[Resource]) -> _Removed:
        """How an upgrade would rewrite the records before Helm reads them."""
        release, served = self.release, {(each.api_version, each.kind) for each in coming}
        storage = Storage(cluster.kube, release.storage_namespace, release.release_name)
        removed: _Removed = {}
        for stored in await revisions.since_good(storage, self.last):
            found = await removed_apis.mapping(cluster.kube, stored)
            if gone := {api: successor for api, successor in found.items() if api not in served}:
                removed[record.secret_name(stored.name, stored.version)] = gone
        return removed

    async def _run_once(
        self,
        cluster: Cluster,
        coming: list[Resource],
        pending: PendingObjects,
        removed: _Removed,
        api_wait: Stopwatch,
    ) -> Object:
        release, last, values = self.release, self.last, self.values
        verb, flags = "install", arguments.install(release)
        if last and (last.status in (record.DEPLOYED, record.FAILED, record.SUPERSEDED)):
            verb, flags = "upgrade", arguments.upgrade(release, last)
        elif last and release.spec.upgrade.preserve_values:
            # Helm refuses even a dry-run upgrade of a locked release, so this is an install.
            values = replace(values, data=compose.preserved(values.data, last.values))
        # Conflicts of ownership are reported by the comparison, and must not fail the dry run.
        flags += ["--dry-run=server", "--output=json", "--take-ownership"]
        handler = RecordHandler()
        handler.edit_listed = functools.partial(_mapped, removed) if removed else None
        namespaces = release.target_namespace, release.storage_namespace
        options = ChannelOptions(
            *namespaces, record_handler=handler, edit_reply=pending.edit_reply, api_wait=api_wait
        )
        kube = cluster.kube.intercepted(_read_only)
        reading = Cluster(kube, cluster.discovery, PendingDiscovery(cluster.documents, coming))
        async with self.context.gateway.open(reading, options) as endpoint:
            environment = {"KUBECONFIG": str(endpoint.kubeconfig)}
            try:
                printed = await self._helm(verb, flags, values, environment)
            except HelmFailed as error:
                raise HelmFailed(str(error).replace(endpoint.url, kube.config.server)) from None
        return dict(await asyncio.to_thread(orjson.loads, printed))

    async def _helm(
        self, verb: str, flags: list[str], values: Values, environment: dict[str, str]
    ) -> bytes:
        command: list[Argument] = [verb, *flags]
        command += arguments.rendering(values, allow_dns_lookups=self.context.allow_dns_lookups)
        command += PLUGIN_ARGUMENTS if self.plugin else []
        namespace, name = self.release.target_namespace, self.release.release_name
        command += [f"--namespace={namespace}", "--", name, self.chart]
        helm, plugin, stdin = self.context.programs.helm, self.plugin, values.as_file()
        environment = environment | (plugin.environment if plugin else {})
        descriptors = [plugin.descriptor] if plugin else []
        async with self.context.capacity.slot(self.may_start_action):
            return await helm.run(command, stdin, environment=environment, pass_fds=descriptors)


def kinds_of(crd: Object) -> list[Resource]:
    """The kinds that a CRD serves. Empty if it is malformed, or not a CRD."""
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        if crd["kind"] == CRD.kind:
            spec = crd["spec"]
            plural, kind = spec["names"]["plural"], spec["names"]["kind"]
            served = [each["name"] for each in spec["versions"] if each.get("served")]
            group, namespaced = spec["group"], spec["scope"] != "Cluster"
            return [Resource(group, version, plural, kind, namespaced) for version in served]
    return []


def api_versions_of(kinds: Iterable[Resource]) -> frozenset[str]:
    """The kinds as `.Capabilities.APIVersions` lists them."""
    return frozenset(name for k in kinds for name in (k.api_version, f"{k.api_version}/{k.kind}"))


def _mapped(removed: _Removed, secret: Object) -> Object:
    """A record's Secret as an upgrade would have rewritten it."""
    apis = removed.get(secret["metadata"]["name"])
    return edited(secret, lambda body: api_mapping.rewrite(body, apis)) if apis else secret


def _without_file_name(obj: Object) -> Object:
    annotations = dict(manifest.annotations_of(obj))
    annotations.pop(documents.FILENAME_ANNOTATION, None)
    metadata = manifest.metadata_of(obj) | {"annotations": annotations}
    if not annotations:
        del metadata["annotations"]
    return {**obj, "metadata": metadata}


def _read_only(method: str, _target: str, exchange: Exchange) -> Exchange:
    if method != "GET":
        raise errors.KubeError(f"a preview sends no {method} request")
    return exchange
