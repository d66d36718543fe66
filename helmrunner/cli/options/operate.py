"""What the commands that operate releases share."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from helmrunner.cli import output
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.api.resources import Key
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.write.suspend import SuspendResult
    from helmrunner.release.requests import Request

Selector = Annotated[
    str, typer.Option("--selector", "-l", help="Every release with these labels, such as tier=web.")
]
All = Annotated[bool, typer.Option("--all", help="Every release.")]


def run(
    kubeconfig: Path | None, context: str | None, work: Callable[["KubeClient"], Awaitable[int]]
) -> NoReturn:
    """Exits with the code that `work` returns."""
    import asyncio

    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig

    config = ClusterConfig.load(kubeconfig, context)

    async def connected() -> int:
        async with KubeClient(config) as kube:
            return await work(kube)

    try:
        raise typer.Exit(asyncio.run(connected()))
    except KeyboardInterrupt:
        output.note("No longer following. What was asked for goes on.")
        raise


async def find(kube: "KubeClient", namespace: str | None, name: str) -> "HelmRelease":
    from helmrunner.api.resources import Key
    from helmrunner.operations.read import listing

    return await listing.find(kube, Key(namespace or kube.config.namespace, name))


async def request(
    kube: "KubeClient", release: "HelmRelease", asked: "Request", timeout: float | None
) -> int:
    from helmrunner.operations.write import requests

    asked = await requests.submit(kube, release, asked)
    outcomes = await progress.show(
        requests.follow_request(kube, release.key, asked, timeout=timeout)
    )
    if any(outcome.kind == "timed out" for outcome in outcomes):
        output.note("The request stays open. `helmrunner terminate` ends it.")
    return progress.exit_code(outcomes, wanted=["succeeded"])


async def chosen(
    kube: "KubeClient",
    names: list[str] | None,
    *,
    namespace: str | None,
    selector: str,
    every: bool,
    all_namespaces: bool,
) -> list["Key"]:
    from helmrunner.api.resources import Key
    from helmrunner.operations.write import suspend

    if sum(map(bool, (names, selector.strip(), every))) != 1:
        raise output.CommandError("give either names, or --selector, or --all")
    if all_namespaces and (names or namespace):
        raise output.CommandError("--all-namespaces goes with neither names nor --namespace")
    namespace = "" if all_namespaces else namespace or kube.config.namespace
    if names:
        return [Key(namespace, name) for name in dict.fromkeys(names)]
    return await suspend.select(kube, namespace, labels=selector)


def report(results: list["SuspendResult"], *, changed: str, unchanged: str) -> int:
    for result in results:
        if result.error:
            output.error(f"{result.key}: {result.error}")
        else:
            print(f"{result.key} {changed if result.changed else unchanged}", flush=True)
        for warning in result.warnings:
            output.warning(warning)
    return output.EXIT_ERROR if any(result.error for result in results) else 0
