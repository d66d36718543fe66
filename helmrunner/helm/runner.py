"""Runs Helm actions for HelmReleases, with or without the controller."""

import contextlib
import copy
import shutil
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path
from typing import Self

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm import tested_versions
from helmrunner.helm.actions.concurrency import Capacity, Times
from helmrunner.helm.chart.linked_schemas import SchemaUrls
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.command import HelmCommand, HelmFailed
from helmrunner.helm.context import Programs, ReleaseOptions, RunnerContext
from helmrunner.helm.gateway.server import Gateway
from helmrunner.helm.mutex import ReleaseMutexes
from helmrunner.helm.release import Release
from helmrunner.release.target import Target


class HelmRunner:
    """Use it with `async with`. `tools` is the folder of helm and kustomize; PATH by default."""

    def __init__(
        self,
        tools: Path | None = None,
        *,
        concurrent: int = 4,
        concurrent_waiting: int = 40,
        default_upgrade_crds: CRDPolicy = "Skip",
        allow_dns_lookups: bool = False,
        on_action_end: Callable[[Times], None] = lambda _: None,
        schema_urls: SchemaUrls | None = None,
    ) -> None:
        """The runner closes `schema_urls`. Without it, a chart's schema may refer to no URL."""
        self._schema_urls = schema_urls
        helm = HelmCommand(_find("helm", tools), schema_urls)
        self.context = RunnerContext(
            programs=Programs(helm, _find("kustomize", tools)),
            gateway=Gateway(),
            capacity=Capacity(working=concurrent, waiting=concurrent_waiting, on_end=on_action_end),
            default_upgrade_crds=default_upgrade_crds,
            allow_dns_lookups=allow_dns_lookups,
        )
        self.warning = ""
        """Set on entry, if this version of Helm is untested."""
        self._mutexes = ReleaseMutexes()

    async def __aenter__(self) -> Self:
        try:
            version = await self.context.programs.helm.known_version()
        except (HelmFailed, ValueError):
            self.warning = tested_versions.warning("A Helm that does not tell its version")
        else:
            tested = tested_versions.includes(version)
            self.warning = "" if tested else tested_versions.warning(f"Helm {version}")
        await self.context.gateway.start(shortcuts=not self.warning)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.context.gateway.stop()
        if self._schema_urls:
            await self._schema_urls.close()

    def without_dns_lookups(self) -> Self:
        """The same runner, for charts that must not look up host names."""
        other = copy.copy(self)
        other.context = replace(self.context, allow_dns_lookups=False)
        return other

    @contextlib.asynccontextmanager
    async def hold(
        self,
        cluster: Cluster,
        helm_release: HelmRelease,
        target: Target | None = None,
        *,
        options: ReleaseOptions | None = None,
    ) -> AsyncIterator[Release]:
        """Takes the release's mutex. `target` defaults to the release that the spec names."""
        target = target or Target.desired(helm_release)
        async with self._mutexes.of(cluster, target):
            yield Release(self.context, cluster, helm_release, target, options)


def _find(program: str, tools: Path | None) -> Path:
    if (found := shutil.which(program, path=tools)) is None:
        raise FileNotFoundError(f"{program} is not in {tools or 'PATH'}; run `helmrunner tools`")
    return Path(found).absolute()
