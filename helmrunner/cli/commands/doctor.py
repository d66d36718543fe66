"""`helmrunner doctor`"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from helmrunner.cli import options
from helmrunner.cli.commands.run import GoFlagsCommand, run

if TYPE_CHECKING:
    from helmrunner.controller.settings import Settings
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.doctor.report import DoctorReport

_STYLES = {
    **dict.fromkeys(("ok", "continue"), "green"),
    **dict.fromkeys(("note", "skip"), "cyan"),
    **dict.fromkeys(("problem", "unsupported", "uninstall", "stall"), "bold red"),
}


def doctor(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    output: options.Output = None,
) -> None:
    """Say what helmrunner would do in this cluster, in all namespaces by default. Only reads."""
    import asyncio

    from helmrunner.kube.config import ClusterConfig

    config = ClusterConfig.load(kubeconfig, context)
    report = asyncio.run(_examine(config, "" if all_namespaces else namespace or ""))
    if output:
        data = {"needsAttention": report.needs_attention, **dataclasses.asdict(report)}
        options.print_data(data, output)
    else:
        _print(report)
    raise typer.Exit(int(report.needs_attention))


async def _examine(config: "ClusterConfig", namespace: str) -> "DoctorReport":
    import asyncio

    from helmrunner import errors
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.doctor import programs
    from helmrunner.operations.doctor import run as doctor_run
    from helmrunner.operations.doctor.report import EnvironmentCheck
    from helmrunner.tools import pinned

    async with KubeClient(config) as kube:
        report = await doctor_run.examine(kube, read_flags, namespace=namespace)
    try:
        folder = await asyncio.to_thread(pinned.ensure, ["helm", "kustomize"])
        found = await programs.check(folder)
    except errors.SandboxError as error:
        found = [EnvironmentCheck("programs", "problem", str(error))]
    return dataclasses.replace(report, checks=[*found, *report.checks])


def read_flags(flags: Sequence[str], namespace: str) -> "Settings":
    """The settings that `helmrunner run` would have in that namespace, without its folders."""
    from helmrunner.cli.options import controller
    from helmrunner.controller.settings import Settings

    try:
        given = _run_command().make_context("run", list(flags), help_option_names=[]).params
        # `read` would look for the namespace in our own environment.
        fields = controller.read(given | {"watch_all_namespaces": True})
    except typer.TyperException as error:
        raise ValueError(str(error)) from None
    fields.update(watch_all_namespaces=given["watch_all_namespaces"], runtime_namespace=namespace)
    return Settings(cache_dir=Path(), tools=Path(), **fields)


@functools.cache
def _run_command() -> Any:
    app = typer.Typer(add_completion=False)
    app.command(cls=GoFlagsCommand)(run)
    return typer.main.get_command(app)


def _print(report: "DoctorReport") -> None:
    _table((check.subject, check.level, check.message) for check in report.checks)
    rows: list[tuple[str, str, str]] = []
    for release in report.releases:
        rows.append((f"{release.namespace}/{release.name}", release.action, release.why))
        rows += [("", remark.kind, remark.message) for remark in release.remarks]
    if rows:
        print()
        _table(rows)
    if report.commands:
        print("\nTo run with the same settings:", *report.commands, sep="\n  ")
    actions = Counter(release.action for release in report.releases)
    counts = ", ".join(f"{count} {action}" for action, count in actions.most_common())
    verdict = "Something needs attention." if report.needs_attention else "Nothing would change."
    print(f"\nHelmReleases: {counts or 'none'}. {verdict}")


def _table(rows: Iterable[tuple[str, str, str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # Messages can come from a tenant's objects, and must not be able to drive the terminal.
    cells = [(a, b, "".join(c if c.isprintable() else " " for c in text)) for a, b, text in rows]
    console = Console()
    if not console.is_terminal:
        widths = [max(len(row[column]) for row in cells) for column in (0, 1)]
        for subject, word, text in cells:
            print(subject.ljust(widths[0]), word.ljust(widths[1]), text, sep="  ")
        return
    columns = Column(overflow="fold"), Column(no_wrap=True), Column(overflow="fold")
    table = Table.grid(*columns, padding=(0, 2))
    for subject, word, text in cells:
        table.add_row(Text(subject, "bold"), Text(word, _STYLES.get(word, "yellow")), Text(text))
    console.print(table)
