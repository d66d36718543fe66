import asyncio
import contextlib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from helmrunner.cli import options, output


def _controller_flag(*names: str, **more: Any) -> Any:
    return Option(*names, rich_help_panel="Give the same as to the controller", **more)


def serve(
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Without a host, every interface.")
    ] = "127.0.0.1:8484",
    tls_cert_file: Annotated[Path | None, Option(help="Serve HTTPS with this.")] = None,
    tls_key_file: Annotated[Path | None, Option(help="The certificate's key.")] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name that the server is reached by. May be repeated."),
    ] = None,
    link: Annotated[
        bool | None,
        Option(
            help="Print a link that signs a browser in as the kubeconfig's user.",
            show_default="on loopback, unless that is a ServiceAccount",
        ),
    ] = None,
    recheck_interval: Annotated[
        str, Option(metavar="DURATION", help="How long a token or a permission is cached.")
    ] = "10s",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    cache_dir: options.CacheDir = None,
    log_level: options.LogLevel = "info",
    log_encoding: options.LogEncoding = "json",
    default_service_account: Annotated[str, _controller_flag()] = "",
    default_kubeconfig_service_account: Annotated[str, _controller_flag()] = "",
    no_cross_namespace_refs: Annotated[
        bool, _controller_flag(options.CROSS_NAMESPACE_FLAGS)
    ] = False,
    insecure_kubeconfig_exec: Annotated[bool, _controller_flag()] = False,
    insecure_kubeconfig_tls: Annotated[bool, _controller_flag()] = False,
    feature_gates: Annotated[list[str] | None, _controller_flag(metavar="NAME=BOOL")] = None,
    default_upgrade_crds: Annotated[
        Literal["Skip", "Create", "CreateReplace"], _controller_flag()
    ] = "Skip",
    allow_schema_urls: options.AllowSchemaUrls = None,
) -> None:
    """Serve the HTTP API and the web page."""
    from helmrunner.cli.options import controller
    from helmrunner.controller.runtime import logs, probes
    from helmrunner.helm.clusters import AccessPolicy
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.server.settings import Settings
    from helmrunner.tools import pinned, temp_dir

    address = None
    with contextlib.suppress(ValueError):
        address = probes.split_address(listen)
    if address is None:
        problem = f"{listen!r} is not an address such as 127.0.0.1:8484 or :8484"
        raise typer.BadParameter(problem, param_hint="--listen")
    if (tls_cert_file is None) != (tls_key_file is None):
        raise output.CommandError("--tls-cert-file and --tls-key-file go together")
    gates = controller.read_flag("feature_gates", controller.read_gates, feature_gates)
    seconds = controller.read_flag("recheck_interval", controller.read_seconds, recheck_interval)
    config = ClusterConfig.load(kubeconfig, context)
    settings = Settings(
        cache_dir=(cache_dir or pinned.cache_directory() / "server").absolute(),
        tools=pinned.ensure(["helm", "kustomize"]),
        host=address[0] or "",
        port=address[1],
        tls=(tls_cert_file, tls_key_file) if tls_cert_file and tls_key_file else None,
        allowed_hosts=frozenset(name.lower().partition(":")[0] for name in allow_host or ()),
        link=link,
        recheck_seconds=seconds,
        access_policy=AccessPolicy(
            default_service_account=default_service_account,
            default_kubeconfig_service_account=default_kubeconfig_service_account,
            insecure_kubeconfig_exec=insecure_kubeconfig_exec,
            insecure_kubeconfig_tls=insecure_kubeconfig_tls,
            object_level_workload_identity=gates.object_level_workload_identity,
        ),
        no_cross_namespace_refs=no_cross_namespace_refs,
        feature_gates=gates,
        default_upgrade_crds=default_upgrade_crds,
        allow_schema_urls=tuple(allow_schema_urls or ()),
    )
    if link and not settings.is_local:
        raise output.CommandError("--link needs a --listen address on loopback")
    from helmrunner.server import process

    logs.configure(level=log_level, encoding=log_encoding)
    with temp_dir.private_folder():
        asyncio.run(process.run(settings, config, say=lambda line: print(line, flush=True)))
