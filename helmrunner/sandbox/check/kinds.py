"""The kinds that a release lacks, and those that the sandbox serves."""

import asyncio
import contextlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from helmrunner.api.resources import CRD, Object
from helmrunner.helm import error_texts
from helmrunner.helm.dry_run.render import kinds_of
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.release import requests
from helmrunner.release.health import kstatus
from helmrunner.release.objects.manifest import ObjectId

_GROUP_VERSION = r"([a-z0-9-]+(?:\.[a-z0-9-]+)+)/(v\d+(?:(?:alpha|beta)\d+)?)\b"
# A chart that tests `.Capabilities` calls `fail`, and usually names the API that it wants.
_REFUSED_BY_TEMPLATE = re.compile(rf"execution error at .*?{_GROUP_VERSION}")
_NOT_CONVERTED = re.compile(rf"conversion webhook for {_GROUP_VERSION}")
_SETTLE_SECONDS, _POLL_SECONDS = 10, 0.05


class Kind(NamedTuple):
    group: str
    version: str
    name: str = ""
    """Empty for any kind of this group and version."""

    @classmethod
    def of(cls, obj: Object) -> "Kind":
        id_ = ObjectId.of(obj)
        return cls(id_.group, id_.version, id_.kind)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def capability(self) -> str:
        """Its name in `.Capabilities.APIVersions`."""
        return f"{self.api_version}/{self.name}" if self.name else self.api_version

    def __str__(self) -> str:
        return f"{self.name} in {self.api_version}" if self.name else self.api_version


def missing_in(message: str) -> frozenset[Kind]:
    """The kinds whose absence is the cause of this failure of Helm's."""
    unknown = error_texts.UNKNOWN_KIND.findall(message)
    named = _REFUSED_BY_TEMPLATE.findall(message) + _NOT_CONVERTED.findall(message)
    kinds = [Kind(group, version, name) for name, group, version in unknown]
    return frozenset(kinds + [Kind(*each) for each in named])


async def is_served(kube: KubeClient, kind: Kind) -> bool:
    try:
        listing = await kube.request("GET", f"/apis/{kind.api_version}")
    except errors.ApiError:
        return False
    return any(kind.name in ("", each["kind"]) for each in listing.get("resources") or ())


async def served_versions(kube: KubeClient, kind: Kind) -> list[str]:
    groups = (await kube.request("GET", "/apis"))["groups"]
    listed = [v["version"] for g in groups if g["name"] == kind.group for v in g["versions"]]
    return [each for each in listed if await is_served(kube, kind._replace(version=each))]


async def wait_until_served(kube: KubeClient, definitions: Iterable[Object]) -> None:
    """Waits for discovery, which lags behind a new CRD. One that is never served is left."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_SETTLE_SECONDS):
            for each in (each for obj in definitions for each in kinds_of(obj)):
                kind = Kind(each.group, each.version, each.kind)
                while not await is_served(kube, kind):
                    await asyncio.sleep(_POLL_SECONDS)


async def wait_until_gone(kube: KubeClient, kind: Kind) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_SETTLE_SECONDS):
            while await is_served(kube, kind):
                await asyncio.sleep(_POLL_SECONDS)


async def remove_conversion_webhooks(kube: KubeClient) -> None:
    """Runs without end. A chart's webhook has no backend, and would fail other releases."""
    patch = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
    async for type_, obj in watch.follow(kube, CRD):
        if type_ != "DELETED" and kstatus.field(obj, "spec", "conversion", "webhook"):
            with contextlib.suppress(errors.NotFound):
                await kube.patch(CRD, "", obj["metadata"]["name"], patch, manager=requests.MANAGER)
