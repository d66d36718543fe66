"""A Helm release controller that runs Flux's HelmRelease objects.

The names here are the public API: see docs/python-api.md. Each is imported on first use, so that
the commands start quickly.
"""

import importlib
from typing import TYPE_CHECKING

from helmrunner._compat import importer as _importer

_importer.install()

_EXPORTS = {
    "ActionError": "helm.errors:ActionError",
    "Chart": "helm.chart:Chart",
    "ChartError": "helm.chart:ChartError",
    "Cluster": "helm.cluster:Cluster",
    "ClusterConfig": "kube.config:ClusterConfig",
    "HelmRelease": "api.helmrelease:HelmRelease",
    "HelmRunner": "helm.runner:HelmRunner",
    "KubeClient": "kube.client:KubeClient",
    "KubeError": "kube.errors:KubeError",
    "Outcome": "helm.outcome:Outcome",
    "Record": "release.record:Record",
    "Release": "helm.release:Release",
    "Sandbox": "sandbox.cluster:Sandbox",
    "SandboxError": "errors:SandboxError",
    "Values": "release.values:Values",
    "ensure_tools": "tools.pinned:ensure",
}

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease as HelmRelease
    from helmrunner.errors import SandboxError as SandboxError
    from helmrunner.helm.chart import Chart as Chart
    from helmrunner.helm.chart import ChartError as ChartError
    from helmrunner.helm.cluster import Cluster as Cluster
    from helmrunner.helm.errors import ActionError as ActionError
    from helmrunner.helm.outcome import Outcome as Outcome
    from helmrunner.helm.release import Release as Release
    from helmrunner.helm.runner import HelmRunner as HelmRunner
    from helmrunner.kube.client import KubeClient as KubeClient
    from helmrunner.kube.config import ClusterConfig as ClusterConfig
    from helmrunner.kube.errors import KubeError as KubeError
    from helmrunner.release.record import Record as Record
    from helmrunner.release.values import Values as Values
    from helmrunner.sandbox.cluster import Sandbox as Sandbox
    from helmrunner.tools.pinned import ensure

    ensure_tools = ensure
else:
    __all__ = list(_EXPORTS)

    def __getattr__(name: str) -> object:
        if name not in _EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, attribute = _EXPORTS[name].split(":")
        return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
