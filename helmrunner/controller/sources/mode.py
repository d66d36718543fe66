"""Chooses who reconciles the sources: this controller, or Flux's source-controller."""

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
    """Looks for source-controller, and raises `StartError` if it cannot tell.

    It only reads. `namespace` is the controller's own.
    """
    if asked != "auto":
        return SourcesMode(asked == "external", f"--sources={asked}")
    # These namespaces are tried if the controller may not list across the cluster.
    likely = dict.fromkeys([namespace or kube.config.namespace, FLUX_NAMESPACE])
    failures: list[errors.KubeError] = []
    for where in ["", *likely]:
        try:
            if found := await _deployment(kube, where):
                return SourcesMode(True, f"Flux's source-controller is installed ({found})")
            if not where:
                break
        except errors.KubeError as error:
            failures.append(error)
    for where in likely:
        try:
            if found := await _lease(kube, where):
                return SourcesMode(True, f"Flux's source-controller is running ({found})")
        except errors.Forbidden:
            continue
        except errors.KubeError as error:
            failures.append(error)
    if failures:
        failure = next((each for each in failures if each.transient), failures[0])
        raise StartError(
            f"cannot tell whether Flux's source-controller is installed: {failure}. "
            "Pass --sources=external if it is, or --sources=builtin if it is not"
        ) from failure
    return SourcesMode(False, "Flux's source-controller is not installed")


async def _deployment(kube: KubeClient, namespace: str) -> str:
    found = await kube.list(
        DEPLOYMENT, namespace, labels=f"app.kubernetes.io/component={_NAME}", metadata_only=True
    ) or await kube.list(DEPLOYMENT, namespace, fields=f"metadata.name={_NAME}", metadata_only=True)
    return f"Deployment {Key.of(found[0])}" if found else ""


async def _lease(kube: KubeClient, namespace: str) -> str:
    # Only a Lease that is held counts, because it outlives the Deployment that made it.
    found = await kube.find(LEASE, namespace, f"{_NAME}-leader-election")
    return f"Lease {Key.of(found)}" if found and lease.is_current(found) else ""
