"""What the commands that change releases share."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import completion, options, output
from helmrunner.cli.output import effects, progress

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.api.resources import Key
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.follow import Update
    from helmrunner.operations.write.suspend import SuspendResult
    from helmrunner.release.requests import Request

Selector = Annotated[
    str, Option("--selector", "-l", help="Every release with these labels, such as tier=web.")
]
All = Annotated[bool, Option("--all", help="Every release.")]

DryRun = Annotated[bool, Option("--dry-run", help="Show what would happen, and change nothing.")]
Timeout = Annotated[
    str, Option("--timeout", help="How long to wait for the outcome; 0 for no limit.")
]
DEFAULT_TIMEOUT = "10m"


@dataclass
class OperationOptions:
    dry_run: DryRun = False
    timeout: Timeout = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        self.seconds = parse_timeout(self.timeout)


@dataclass(frozen=True)
class Selection:
    """The releases that a command is for: by name, by label, or all."""

    names: completion.ReleaseNames = None
    selector: Selector = ""
    every: All = False
    all_namespaces: options.AllNamespaces = False
    namespace: options.Namespace = None

    async def keys(self, kube: "KubeClient") -> list["Key"]:
        from helmrunner.api.resources import Key
        from helmrunner.operations.write import suspend

        if sum(map(bool, (self.names, self.selector.strip(), self.every))) != 1:
            raise output.CommandError("give either names, or --selector, or --all")
        if self.all_namespaces and (self.names or self.namespace):
            raise output.CommandError("--all-namespaces goes with neither names nor --namespace")
        namespace = "" if self.all_namespaces else self.namespace or kube.config.namespace
        if self.names:
            return [Key(namespace, name) for name in dict.fromkeys(self.names)]
        return await suspend.select(kube, namespace, labels=self.selector)


def parse_timeout(timeout: str) -> float | None:
    """The seconds of `--timeout`, or None for no limit."""
    from helmrunner.formats import durations

    with contextlib.suppress(ValueError):
        if (seconds := durations.parse(timeout)) >= 0:
            return seconds or None
    raise output.CommandError(f"--timeout must be a duration such as 90s or 5m, not {timeout}")


@contextlib.asynccontextmanager
async def connect(cluster: options.ClusterOptions) -> AsyncIterator["KubeClient"]:
    """Connects, and after Ctrl-C tells the user that the operation itself continues."""
    try:
        async with cluster.connect() as kube:
            yield kube
    except asyncio.CancelledError:
        output.note("No longer following. What was asked for goes on.")
        raise


async def find(kube: "KubeClient", namespace: str | None, name: str) -> "HelmRelease":
    from helmrunner.api.resources import Key
    from helmrunner.operations.read import listing

    return await listing.find(kube, Key(namespace or kube.config.namespace, name))


async def request(
    kube: "KubeClient", release: "HelmRelease", asked: "Request", timeout: float | None
) -> int:
    """Submits a request, follows it, and returns the exit code."""
    from helmrunner.operations.write import requests

    asked = await requests.submit(kube, release, asked)
    return await show_outcome(requests.follow_request(kube, release.key, asked, timeout=timeout))


async def show_outcome(updates: AsyncGenerator["Update"]) -> int:
    """Prints a request's progress, and returns the exit code."""
    outcomes = await progress.show(updates)
    if any(outcome.kind == "timed out" for outcome in outcomes):
        output.note("The request stays open. `helmrunner terminate` ends it.")
    return progress.exit_code(outcomes, wanted=["succeeded"])


def report(results: list["SuspendResult"], *, changed: str, unchanged: str) -> int:
    for result in results:
        if result.error:
            output.error(f"{result.key}: {result.error}")
        else:
            print(f"{result.key} {changed if result.changed else unchanged}", flush=True)
        effects.show(result.effects)
        for warning in result.warnings:
            output.warning(warning)
    return output.EXIT_ERROR if any(result.error for result in results) else 0
