"""`helmrunner run`: the controller, with helm-controller's flags."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer
import typer.core

from helmrunner.cli import output

_TRUE = {"1", "t", "T", "true", "True", "TRUE"}
_FALSE = {"0", "f", "F", "false", "False", "FALSE"}


class GoFlagsCommand(typer.core.TyperCommand):
    """Also takes each `--flag/--no-flag` pair as Go programs do: `--flag=true`, `--flag=false`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        negations = {p.opts[0]: p.secondary_opts[0] for p in self.params if p.secondary_opts}

        def rewritten(argument: str) -> str:
            flag, equals, value = argument.partition("=")
            if not equals or flag not in negations:
                return argument
            if value not in _TRUE | _FALSE:
                raise typer.BadParameter(f"{value!r} is not true or false", ctx, param_hint=flag)
            return flag if value in _TRUE else negations[flag]

        return super().parse_args(ctx, [rewritten(argument) for argument in args])


def _duration(description: str) -> Any:
    return typer.Option(help=description, metavar="DURATION")


def run(
    kubeconfig: Annotated[Path | None, typer.Option(help="The kubeconfig file to use.")] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig context to use.")] = None,
    concurrent: Annotated[
        int, typer.Option(min=1, help="How many Helm actions may be working at once.")
    ] = 4,
    requeue_dependency: Annotated[
        str, _duration("How soon to look again at something that a release is waiting for.")
    ] = "30s",
    min_retry_delay: Annotated[str, _duration("The delay after a first failure.")] = "750ms",
    max_retry_delay: Annotated[str, _duration("The longest delay after failures.")] = "15m",
    interval_jitter_percentage: Annotated[
        int, typer.Option(min=0, max=99, help="How far an interval may vary, either way.")
    ] = 5,
    graceful_shutdown_timeout: Annotated[
        str, _duration("How long running actions may take to finish after SIGTERM.")
    ] = "10m",
    http_retry: Annotated[
        int, typer.Option(min=0, help="How often to repeat a failed artifact download.")
    ] = 9,
    http_timeout: Annotated[str, _duration("The time limit of an artifact download.")] = "30s",
    watch_all_namespaces: Annotated[
        bool, typer.Option(help="Watch every namespace, not only the one in RUNTIME_NAMESPACE.")
    ] = True,
    watch_label_selector: Annotated[
        str, typer.Option(help="Handle only the releases and sources that match this selector.")
    ] = "",
    metrics_addr: Annotated[
        str, typer.Option(help="Accepted for compatibility; no metrics are served.")
    ] = ":8080",
    health_addr: Annotated[
        str, typer.Option(help="Where /healthz and /readyz are served; 0 for nowhere.")
    ] = ":9440",
    log_level: Annotated[
        Literal["trace", "debug", "info", "error"], typer.Option(help="How much to log.")
    ] = "info",
    log_encoding: Annotated[
        Literal["json", "console"], typer.Option(help="The form of log lines.")
    ] = "json",
    default_upgrade_crds: Annotated[
        Literal["Skip", "Create", "CreateReplace"],
        typer.Option(help="The CRD policy of releases that do not set upgrade.crds."),
    ] = "Skip",
    cache_dir: Annotated[
        Path | None,
        typer.Option(help="Where indexes and charts are kept.", show_default="the user's cache"),
    ] = None,
) -> None:
    """Run the controller in the foreground."""
    import asyncio

    from helmrunner.controller import logs, manager, probes
    from helmrunner.controller.selector import Selector
    from helmrunner.controller.settings import Settings
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.sandbox import tools

    for flag, parse, text in [
        ("--watch-label-selector", Selector, watch_label_selector),
        ("--health-addr", probes.split_address, health_addr),
        ("--metrics-addr", probes.split_address, metrics_addr),
    ]:
        try:
            parse(text)
        except ValueError as error:
            _refuse(flag, str(error))
    runtime_namespace = os.environ.get("RUNTIME_NAMESPACE", "")
    if not watch_all_namespaces and not runtime_namespace:
        _refuse("--watch-all-namespaces", "false needs RUNTIME_NAMESPACE to name a namespace")
    durations: dict[str, Any] = {
        "requeue_dependency": _seconds("--requeue-dependency", requeue_dependency),
        "min_retry_delay": _seconds("--min-retry-delay", min_retry_delay),
        "max_retry_delay": _seconds("--max-retry-delay", max_retry_delay),
        "http_timeout": _seconds("--http-timeout", http_timeout),
        "graceful_shutdown_timeout": _seconds(
            "--graceful-shutdown-timeout", graceful_shutdown_timeout, may_be_zero=True
        ),
    }
    if durations["min_retry_delay"] > durations["max_retry_delay"]:
        _refuse("--min-retry-delay", f"it is longer than --max-retry-delay, {max_retry_delay}")

    config = ClusterConfig.load(kubeconfig, context)
    settings = Settings(
        concurrent=concurrent,
        interval_jitter_percentage=interval_jitter_percentage,
        http_retry=http_retry,
        watch_all_namespaces=watch_all_namespaces,
        watch_label_selector=watch_label_selector,
        runtime_namespace=runtime_namespace,
        metrics_addr=metrics_addr,
        health_addr=health_addr,
        log_level=log_level,
        log_encoding=log_encoding,
        default_upgrade_crds=default_upgrade_crds,
        cache_dir=(cache_dir or tools.cache_directory() / "controller").absolute(),
        tools=tools.ensure(["helm", "kustomize"]),
        **durations,
    )
    logs.configure(level=log_level, encoding=log_encoding)
    try:
        asyncio.run(manager.run(settings, config))
    except manager.StartError as error:
        raise output.CommandError(str(error)) from None


def _seconds(flag: str, text: str, *, may_be_zero: bool = False) -> float:
    from helmrunner.api import durations

    try:
        seconds = durations.parse(text)
    except ValueError as error:
        _refuse(flag, str(error))
    if seconds < 0 or (seconds == 0 and not may_be_zero):
        _refuse(flag, f"{text} is too short")
    return seconds


def _refuse(flag: str, problem: str) -> NoReturn:
    raise typer.BadParameter(problem, param_hint=flag) from None
