"""The options that commands share, named as in kubectl and flux."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from helmrunner.cli.output.data import Format

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig

Kubeconfig = Annotated[Path | None, Option("--kubeconfig", help="The kubeconfig file to use.")]
Context = Annotated[str | None, Option("--context", help="The kubeconfig context to use.")]
Namespace = Annotated[str | None, Option("--namespace", "-n", help="The namespace to look in.")]
AllNamespaces = Annotated[bool, Option("--all-namespaces", "-A", help="Look in every namespace.")]
Output = Annotated[Format | None, Option("--output", "-o", help="Print data instead of text.")]
Charts = Annotated[
    Path | None, Option(help="Serve a folder of charts as the HelmRepository default/local.")
]
CacheDir = Annotated[
    Path | None, Option(help="Where indexes and charts are kept.", show_default="the user's cache")
]
LogLevel = Annotated[Literal["trace", "debug", "info", "error"], Option(help="How much to log.")]
LogEncoding = Annotated[Literal["json", "console"], Option(help="The form of log lines.")]

CROSS_NAMESPACE_FLAGS = "--no-cross-namespace-refs/--cross-namespace-refs"


@dataclass(frozen=True)
class ClusterOptions:
    namespace: Namespace = None
    kubeconfig: Kubeconfig = None
    context: Context = None

    @functools.cached_property
    def config(self) -> "ClusterConfig":
        from helmrunner.kube.config import ClusterConfig

        return ClusterConfig.load(self.kubeconfig, self.context)

    @property
    def effective_namespace(self) -> str:
        """Loads the kubeconfig even if `-n` is given, so that a bad one is reported early."""
        default = self.config.namespace
        return self.namespace or default

    def connect(self) -> "KubeClient":
        from helmrunner.kube.client import KubeClient

        return KubeClient(self.config)
