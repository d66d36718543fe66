"""Released names of the command line that it does not use itself."""

import asyncio
from typing import Any, TypeVar

import typer

from helmrunner.cli.options import ClusterOptions, inspect, operate

T = TypeVar("T")
EXPECTED_ERRORS = (("builtins", "OSError"), ("helmrunner.errors", "ExpectedError"))


def at(name: str, look: Any, *, namespace: Any, kubeconfig: Any, context: Any) -> Any:
    async def opened() -> Any:
        async with inspect.open_view(ClusterOptions(namespace, kubeconfig, context), name) as view:
            return await look(view)

    return asyncio.run(opened())


def run_inspection(work: Any) -> Any:
    with inspect.exit_on_broken_pipe():
        return asyncio.run(work)


async def chosen(
    kube: Any, names: Any, *, namespace: Any, selector: str, every: bool, all_namespaces: bool
) -> Any:
    return await operate.Selection(names, selector, every, all_namespaces, namespace).keys(kube)


def run_operation(kubeconfig: Any, context: Any, work: Any) -> None:
    async def connected() -> Any:
        async with operate.connect(ClusterOptions(None, kubeconfig, context)) as kube:
            return await work(kube)

    raise typer.Exit(asyncio.run(connected()))
