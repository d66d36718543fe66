"""Checks the environment, and then forecasts the first reconcile of every HelmRelease."""

import asyncio
import contextlib
import shlex
from collections.abc import Sequence
from dataclasses import replace

import pydantic

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, RELEASE_PROJECT, Key, Object
from helmrunner.concurrency.tasks import run_all
from helmrunner.controller.runtime import logs
from helmrunner.controller.settings import Settings
from helmrunner.helm.clusters import Clusters
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.doctor import differences, environment, installations, rights
from helmrunner.operations.doctor.first_reconcile import FirstReconcile
from helmrunner.operations.doctor.installations import Installation, ReadFlags
from helmrunner.operations.doctor.render.check import RenderOptions, checker
from helmrunner.operations.doctor.report import DoctorReport, Forecast, note, problem

_AT_ONCE = 16
_RENDERS = 4


async def examine(
    kube: KubeClient,
    read_flags: ReadFlags,
    *,
    namespace: str = "",
    assumed: Sequence[str] = (),
    render: RenderOptions | None = None,
) -> DoctorReport:
    """Runs every check except those of the programs. An empty `namespace` means all.

    `assumed` are flags that count as if each controller had them after its own.
    """
    flux: list[Installation] = []
    ours: list[Installation] = []
    try:
        for each in await installations.find(kube, read_flags):
            (flux if each.is_flux else ours).append(each)
        checks = environment.installed(flux, ours)
    except errors.Forbidden as error:
        checks = [problem("Flux", f"going by default flags, not by Flux's: {error}")]
    if assumed:
        checks.append(note("flags", f"as if the controller also had {shlex.join(assumed)}"))
        flux, ours = ([e.assuming(assumed, read_flags) for e in found] for found in (flux, ours))
    controllers = ours or flux
    shards = [each.settings for each in controllers] or [read_flags(assumed, kube.config.namespace)]
    lease_namespaces = [each.runtime_namespace for each in shards + [f.settings for f in flux]]
    gated = any(settings.feature_gates.external_artifact for settings in shards)
    modes = {each.sources: await environment.sources(kube, each) for each in shards}

    def is_external(settings: Settings) -> bool:
        return modes[settings.sources][1]

    def needed(settings: Settings, namespace: str) -> list[rights.Right]:
        external = is_external(settings)
        return rights.needed(settings, namespace=namespace, external=external, projects=projects)

    async def forecast(settings: Settings, releases: Sequence[HelmRelease]) -> list[Forecast]:
        external = is_external(settings)
        return await _forecast(kube, settings, releases, render=render, external=external)

    projects = await environment.is_served(kube, RELEASE_PROJECT)
    # The rights are the installed controller's, or else those of the caller, who may run one.
    accounts: dict[Key | None, Settings] = {each.account: each.settings for each in ours}
    required = {who: needed(own, own.watch_namespace) for who, own in accounts.items()}
    required = required or {None: needed(shards[0], namespace)}
    checks = [
        await environment.crds(kube, external_artifact=gated),
        environment.projects(served=projects),
        *[await rights.check(kube, each, account=who) for who, each in required.items()],
        *checks,
        *await environment.leases(kube, lease_namespaces, ours),
        *(check for check, _ in modes.values()),
        *await environment.artifact_readers(kube, [s for s in shards if not is_external(s)]),
    ]
    releases, forecasts = _parse(await _list(kube, namespace))
    rest = [each for each in releases.values() if namespace in ("", each.metadata.namespace)]
    for each in controllers:
        forecasts += await forecast(each.settings, [r for r in rest if each.watches(r)])
        rest = [release for release in rest if not each.watches(release)]
    if controllers:
        why = f"it is outside what {'helmrunner' if ours else 'helm-controller'}'s flags watch"
        forecasts += [Forecast(*release.key, "skip", why) for release in rest]
    else:
        forecasts += await forecast(shards[0], rest)
    shared = await asyncio.to_thread(differences.between, releases)
    forecasts = [
        replace(each, remarks=(*each.remarks, *shared.get(Key(each.namespace, each.name), ())))
        for each in sorted(forecasts, key=lambda each: (each.namespace, each.name))
        if namespace in ("", each.namespace)
    ]
    return DoctorReport(checks, forecasts, [each.command for each in flux])


async def _list(kube: KubeClient, namespace: str) -> list[Object]:
    """Lists all namespaces if allowed, since cycles and name conflicts can cross them."""
    try:
        if namespace:
            with contextlib.suppress(errors.Forbidden):
                return await kube.list(HELM_RELEASE)
        return await kube.list(HELM_RELEASE, namespace)
    except errors.NotFound:
        return []  # The CRD is missing, which another check reports.


def _parse(objects: Sequence[Object]) -> tuple[dict[Key, HelmRelease], list[Forecast]]:
    releases, invalid = {}, []
    for obj in objects:
        try:
            releases[Key.of(obj)] = HelmRelease.parse(obj)
        except pydantic.ValidationError as error:
            invalid.append(Forecast(*Key.of(obj), "unknown", f"invalid: {logs.describe(error)}"))
    return releases, invalid


async def _forecast(
    kube: KubeClient,
    settings: Settings,
    releases: Sequence[HelmRelease],
    *,
    render: RenderOptions | None,
    external: bool,
) -> list[Forecast]:
    # Whatever the controller may do, a tenant's command must not run on an operator's machine.
    policy = replace(settings.access_policy, insecure_kubeconfig_exec=False)
    limit = asyncio.Semaphore(_AT_ONCE)
    async with Clusters(kube, policy) as clusters:

        async def one(release: HelmRelease) -> Forecast:
            async with limit:
                return await FirstReconcile(kube, clusters, settings, release).forecast()

        forecasts = await asyncio.gather(*map(one, releases))
        if render is None:
            return forecasts
        staying = [each for each in releases if not each.metadata.deletion_timestamp]
        async with checker(kube, clusters, settings, render, external=external) as own:
            found = await run_all(own.check, staying, _RENDERS, on_progress=render.on_progress)
    checks = {release.key: check for release, check in zip(staying, found, strict=True)}
    return [replace(each, render=checks.get(Key(each.namespace, each.name))) for each in forecasts]
