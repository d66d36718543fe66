"""Who reconciles the sources: this controller, or Flux's source-controller."""

from dataclasses import dataclass
from typing import Literal

from helmrunner.api.resources import DEPLOYMENT, LEASE, Key
from helmrunner.controller.errors import StartError
from helmrunner.controller.settings import FLUX_NAMESPACE
from helmrunner.kube import errors, lease
from helmrunner.kube.client import KubeClient

_NAME = "source-controller"


@dataclass(frozen=True)
class SourcesMode:
    external: bool
    why: str

    def __str__(self) -> str:
        return f"sources are {'external' if self.external else 'builtin'}: {self.why}"


async def choose(
    kube: KubeClient, asked: Literal["auto", "builtin", "external"] = "auto", *, namespace: str = ""
) -> SourcesMode:
    """Only reads. `namespace` is the controller's own. Raises `StartError` if it cannot tell."""
    if asked != "auto":
        return SourcesMode(asked == "external", f"--sources={asked}")
    # The first look covers the others, which are for rights that end at a namespace.
    likely = dict.fromkeys([namespace or kube.config.namespace, FLUX_NAMESPACE])
    doubts: list[errors.KubeError] = []
    for where in ["", *likely]:
        try:
            if sign := await _deployment(kube, where):
                return SourcesMode(True, f"Flux's source-controller is installed ({sign})")
            if not where:
                break
        except errors.KubeError as error:
            doubts.append(error)
    for where in likely:
        try:
            if sign := await _lease(kube, where):
                return SourcesMode(True, f"Flux's source-controller is running ({sign})")
        except errors.Forbidden:
            continue
        except errors.KubeError as error:
            doubts.append(error)
    if doubts:
        doubt = next((each for each in doubts if each.transient), doubts[0])
        raise StartError(
            f"cannot tell whether Flux's source-controller is installed: {doubt}. "
            "Pass --sources=external if it is, or --sources=builtin if it is not"
        ) from doubt
    return SourcesMode(False, "Flux's source-controller is not installed")


async def _deployment(kube: KubeClient, namespace: str) -> str:
    found = await kube.list(
        DEPLOYMENT, namespace, labels=f"app.kubernetes.io/component={_NAME}", metadata_only=True
    ) or await kube.list(DEPLOYMENT, namespace, fields=f"metadata.name={_NAME}", metadata_only=True)
    return f"Deployment {Key.of(found[0])}" if found else ""


async def _lease(kube: KubeClient, namespace: str) -> str:
    # Only one that is held counts: a Lease outlives the Deployment that made it.
    found = await kube.find(LEASE, namespace, f"{_NAME}-leader-election")
    return f"Lease {Key.of(found)}" if found and lease.is_current(found) else ""
