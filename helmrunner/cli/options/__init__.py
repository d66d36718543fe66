"""The options that commands share, named as in kubectl and flux."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import BadParameter, Option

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


def _schema_patterns(given: Sequence[str] | None) -> Sequence[str] | None:
    for pattern in given or ():
        from helmrunner.release.projects import patterns

        if not patterns.is_http_pattern(pattern) or "," in pattern:
            example = "https://example.com/schemas/**"
            raise BadParameter(f"{pattern!r} is not one pattern of URLs, such as {example}")
    return given


AllowSchemaUrls = Annotated[
    list[str] | None,
    Option(
        "--allow-schema-urls",
        metavar="PATTERN",
        help="Let a chart's values.schema.json refer to these URLs. May be repeated.",
        callback=_schema_patterns,
    ),
]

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
