import asyncio
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from helmrunner.cli import options
from helmrunner.cli.command import GoFlagsCommand
from helmrunner.cli.commands.run import run
from helmrunner.cli.options import preview
from helmrunner.cli.output import data, tables
from helmrunner.cli.output.tables import Cell

if TYPE_CHECKING:
    from helmrunner.controller.settings import Settings
    from helmrunner.operations.doctor.report import DoctorReport

_COLOURS = {
    **dict.fromkeys(("ok", "continue"), "green"),
    **dict.fromkeys(("note", "skip"), "cyan"),
    **dict.fromkeys(("problem", "unsupported", "uninstall", "stall"), "red"),
}


def doctor(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    output: options.Output = None,
) -> None:
    """Say what helmrunner would do in this cluster, in all namespaces by default. Only reads."""
    cluster = options.ClusterOptions(None if all_namespaces else namespace, kubeconfig, context)
    report = asyncio.run(_examine(cluster))
    if output:
        fields = dataclasses.asdict(report)
        data.print_data({"needsAttention": report.needs_attention, **fields}, output)
    else:
        _print(report)
    raise typer.Exit(int(report.needs_attention))


async def _examine(cluster: options.ClusterOptions) -> "DoctorReport":
    from helmrunner import errors
    from helmrunner.operations.doctor import programs
    from helmrunner.operations.doctor.report import EnvironmentCheck
    from helmrunner.operations.doctor.run import examine

    async with cluster.connect() as kube:
        report = await examine(kube, read_flags, namespace=cluster.namespace or "")
    try:
        found = await programs.check(await preview.programs())
    except errors.SandboxError as error:
        found = [EnvironmentCheck("programs", "problem", str(error))]
    return dataclasses.replace(report, checks=[*found, *report.checks])


def read_flags(flags: Sequence[str], namespace: str) -> "Settings":
    """The settings that `helmrunner run` would have in that namespace, without its folders."""
    from helmrunner.cli.options import controller
    from helmrunner.controller.settings import Settings

    try:
        given = _run_command().make_context("run", list(flags), help_option_names=[]).params
        # Override the flag, or `read` would require RUNTIME_NAMESPACE in this process.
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
        rows += [("", each.kind, each.message) for each in release.remarks]
    if rows:
        print()
        _table(rows)
    if report.commands:
        print("\nTo run with the same settings:", *report.commands, sep="\n  ")
    actions = Counter(release.action for release in report.releases)
    counts = ", ".join(f"{count} {action}" for action, count in actions.most_common())
    summary = "Something needs attention." if report.needs_attention else "Nothing would change."
    print(f"\nHelmReleases: {counts or 'none'}. {summary}")


def _table(rows: Iterable[tuple[str, str, str]]) -> None:
    tables.Table().print(
        [Cell(subject, "bold"), Cell(word, _COLOURS.get(word, "yellow")), tables.printable(text)]
        for subject, word, text in rows
    )
