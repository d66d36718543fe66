"""What the commands that look at one release share."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from helmrunner.cli import options, output
from helmrunner.cli.output import tables

if TYPE_CHECKING:
    from helmrunner.operations.read.release_view import ReleaseView

T = TypeVar("T")
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Go on printing what changes.")]


def at(
    name: str,
    look: Callable[["ReleaseView"], Awaitable[T]],
    *,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> T:
    from helmrunner.api.resources import Key
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.read import release_view

    config = ClusterConfig.load(kubeconfig, context)

    async def opening() -> T:
        key = Key(namespace or config.namespace, name)
        async with KubeClient(config) as kube, release_view.open_view(kube, key) as opened:
            return await look(opened)

    return run(opening())


def run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    try:
        return asyncio.run(work)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit from None


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        output.warning(tables.printable(note))


def data(value: Any) -> Any:
    """For `-o`, with field names in Kubernetes' style."""
    from pydantic.alias_generators import to_camel

    if dataclasses.is_dataclass(value):
        return {to_camel(f.name): data(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [data(item) for item in value]
    return value.dump() if hasattr(value, "dump") else value


def print_each(items: Iterable[object], form: options.Format) -> None:
    """For `-o` with `--watch`: a line of JSON or a YAML document per item."""
    import json

    for item in items:
        if form == "json":
            print(json.dumps(data(item), ensure_ascii=False))
        else:
            print("---")
            options.print_data(data(item), form)
    sys.stdout.flush()
