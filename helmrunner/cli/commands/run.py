"""`helmrunner run`: the controller, with helm-controller's flags."""

import asyncio
import gc
import logging
import sys
from typing import Annotated, Any, Literal

import typer
from typer import Option

from helmrunner.cli import options, output
from helmrunner.cli.options import CROSS_NAMESPACE_FLAGS


def _flag(description: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=description, **settings)


def _duration(description: str) -> Any:
    return _flag(description, metavar="DURATION")


_WITHOUT_EFFECT = _flag("Accepted for compatibility.", rich_help_panel="Without effect")


def run(
    ctx: typer.Context,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    concurrent: Annotated[int, _flag("How many Helm actions may be working at once.", min=1)] = 4,
    concurrent_waiting: Annotated[
        int, _flag("How many Helm actions may be waiting for their objects.", min=1)
    ] = 40,
    requeue_dependency: Annotated[
        str, _duration("How soon to requeue a release that is waiting for something.")
    ] = "30s",
    min_retry_delay: Annotated[str, _duration("The delay after a first failure.")] = "750ms",
    max_retry_delay: Annotated[str, _duration("The longest delay after failures.")] = "15m",
    interval_jitter_percentage: Annotated[
        int, _flag("How far an interval may vary, either way.", min=0, max=99)
    ] = 5,
    graceful_shutdown_timeout: Annotated[
        str, _duration("How long running actions may take to finish after SIGTERM.")
    ] = "10m",
    http_retry: Annotated[int, _flag("How often to repeat a failed artifact download.", min=0)] = 9,
    http_timeout: Annotated[str, _duration("The time limit of an artifact download.")] = "30s",
    watch_all_namespaces: Annotated[
        bool, _flag("Watch every namespace, not only the one in RUNTIME_NAMESPACE.")
    ] = True,
    watch_label_selector: Annotated[
        str, _flag("Handle only the releases and sources that match this selector.")
    ] = "",
    watch_configs_label_selector: Annotated[
        str, _flag("The ConfigMaps and Secrets whose changes trigger a reconcile.")
    ] = "reconcile.fluxcd.io/watch=Enabled",
    sources: Annotated[
        Literal["auto", "builtin", "external"],
        _flag("Who fetches sources. auto: Flux's source-controller, if installed."),
    ] = "auto",
    feature_gates: Annotated[
        list[str] | None, _flag("Gates to set, separated by commas.", metavar="NAME=BOOL")
    ] = None,
    default_service_account: Annotated[
        str, _flag("The ServiceAccount of releases that name none.")
    ] = "",
    default_kubeconfig_service_account: Annotated[
        str, _flag("The ServiceAccount of kubeConfig ConfigMaps that name none.")
    ] = "",
    no_cross_namespace_refs: Annotated[
        bool, _flag("Refuse references to objects in other namespaces.", CROSS_NAMESPACE_FLAGS)
    ] = False,
    insecure_kubeconfig_exec: Annotated[
        bool, _flag("Let a release's kubeconfig run a credential plugin.")
    ] = False,
    insecure_kubeconfig_tls: Annotated[
        bool, _flag("Let a release's kubeconfig skip TLS verification.")
    ] = False,
    override_manager: Annotated[
        list[str] | None, _flag("A field manager whose changes count as drift. May be repeated.")
    ] = None,
    exclude_kinds: Annotated[
        list[str] | None, _flag("Kinds that Synced and Healthy leave out, as Kind or Kind.group.")
    ] = None,
    snapshot_digest_algo: Annotated[
        Literal["sha256", "sha384", "sha512", "sha1"],
        _flag("The algorithm of the digests in a release's status."),
    ] = "sha256",
    enable_leader_election: Annotated[
        bool, _flag("Act only while holding helm-controller's Lease.")
    ] = False,
    leader_election_lease_duration: Annotated[
        str, _duration("How long others wait for a Lease that is not renewed.")
    ] = "35s",
    leader_election_renew_deadline: Annotated[
        str, _duration("How long the leader goes on without a renewal.")
    ] = "30s",
    leader_election_retry_period: Annotated[
        str, _duration("How often the Lease is renewed or checked.")
    ] = "5s",
    leader_election_release_on_cancel: Annotated[
        bool, _flag("Give the Lease up after a shutdown.")
    ] = True,
    events_addr: Annotated[str, _flag("The URL of Flux's notification-controller.")] = "",
    health_addr: Annotated[
        str, _flag("Where /healthz and /readyz are served; 0 for nowhere.")
    ] = ":9440",
    metrics_addr: Annotated[str, _flag("Where /metrics is served; 0 for nowhere.")] = ":8080",
    log_level: options.LogLevel = "info",
    log_encoding: options.LogEncoding = "json",
    default_upgrade_crds: Annotated[
        Literal["Skip", "Create", "CreateReplace"],
        _flag("The CRD policy of releases that do not set upgrade.crds."),
    ] = "Skip",
    cache_dir: options.CacheDir = None,
    kube_api_qps: Annotated[float, _WITHOUT_EFFECT] = 50,
    kube_api_burst: Annotated[int, _WITHOUT_EFFECT] = 300,
    oom_watch_interval: Annotated[str, _WITHOUT_EFFECT] = "500ms",
    oom_watch_memory_threshold: Annotated[int, _WITHOUT_EFFECT] = 95,
    oom_watch_max_memory_path: Annotated[str, _WITHOUT_EFFECT] = "",
    oom_watch_current_memory_path: Annotated[str, _WITHOUT_EFFECT] = "",
    token_cache_max_size: Annotated[int, _WITHOUT_EFFECT] = 100,
    token_cache_max_duration: Annotated[str, _WITHOUT_EFFECT] = "1h",
    allow_schema_urls: options.AllowSchemaUrls = None,
    user_logins: Annotated[
        bool, _flag("Lend your Docker and Helm logins to every source, for `check`.", hidden=True)
    ] = False,
) -> None:
    """Run the controller in the foreground."""
    flags = dict(locals())

    from helmrunner.cli.options import controller
    from helmrunner.controller import errors, manager
    from helmrunner.controller.runtime import logs
    from helmrunner.controller.settings import Settings
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.tools import pinned, temp_dir

    fields = controller.read(flags)
    config = ClusterConfig.load(kubeconfig, context)
    cache = (cache_dir or pinned.cache_directory() / "controller").absolute()
    settings = Settings(cache_dir=cache, tools=pinned.ensure(["helm", "kustomize"]), **fields)
    logs.configure(level=log_level, encoding=log_encoding)
    origins = {name: ctx.get_parameter_source(name) for name in flags}
    given = [name for name, origin in origins.items() if origin and origin.name == "COMMANDLINE"]
    controller.log_without_effect(given, feature_gates or [])
    # Exclude imported objects from garbage collection: they would dominate each full one.
    gc.collect()
    gc.freeze()
    # Shorten the event loop's wait for the GIL while a thread parses a large chart.
    sys.setswitchinterval(0.001)
    try:
        with temp_dir.private_folder():
            asyncio.run(manager.run(settings, config))
    except Exception as error:
        # Log the error instead of printing it, so that a log collector gets it too.
        expected = errors.StartError | errors.LeadershipLost | errors.ResourceVersionRegressed
        logger = logging.getLogger(__name__)
        logger.error("exiting: %s", error, exc_info=not isinstance(error, expected))
        raise typer.Exit(output.EXIT_ERROR) from None
