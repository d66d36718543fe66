import asyncio
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from helmrunner.cli import options
from helmrunner.cli.command import GoFlagsCommand
from helmrunner.cli.commands.run import run
from helmrunner.cli.options import preview
from helmrunner.cli.output import data, tables
from helmrunner.cli.output.counter import Counter as Progress
from helmrunner.cli.output.tables import Cell

if TYPE_CHECKING:
    from helmrunner.controller.settings import Settings
    from helmrunner.operations.doctor.report import DoctorReport, RenderCheck

_COLOURS = {
    **dict.fromkeys(("ok", "continue", "same"), "green"),
    **dict.fromkeys(("note", "skip"), "cyan"),
    **dict.fromkeys(("problem", "unsupported", "uninstall", "stall", "fails"), "red"),
}
_CHANGES_SHOWN = 8


def doctor(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    output: options.Output = None,
    render: Annotated[
        bool,
        typer.Option("--render", help="Also compare each next upgrade with the stored manifest."),
    ] = False,
    sources: Annotated[
        Literal["builtin", "external"] | None,
        typer.Option("--sources", help="Check as if the controller had this flag."),
    ] = None,
    allow_schema_urls: options.AllowSchemaUrls = None,
) -> None:
    """Say what helmrunner would do in this cluster, in all namespaces by default. Only reads."""
    cluster = options.ClusterOptions(None if all_namespaces else namespace, kubeconfig, context)
    assumed = [f"--allow-schema-urls={pattern}" for pattern in allow_schema_urls or ()]
    assumed += [f"--sources={sources}"] if sources else []
    report = asyncio.run(_examine(cluster, assumed, render=render))
    if output:
        fields = dataclasses.asdict(report)
        data.print_data({"needsAttention": report.needs_attention, **fields}, output)
    else:
        _print(report)
    raise typer.Exit(int(report.needs_attention))


async def _examine(
    cluster: options.ClusterOptions, assumed: Sequence[str], *, render: bool
) -> "DoctorReport":
    from helmrunner import errors
    from helmrunner.operations.doctor import programs
    from helmrunner.operations.doctor.render.check import RenderOptions
    from helmrunner.operations.doctor.report import EnvironmentCheck
    from helmrunner.operations.doctor.run import examine
    from helmrunner.tools import pinned

    how, namespace = None, cluster.namespace or ""
    if render:
        cache = pinned.cache_directory() / "previews"
        how = RenderOptions(await preview.programs(), cache, Progress("Rendered", "releases"))
    async with cluster.connect() as kube:
        report = await examine(kube, read_flags, namespace=namespace, assumed=assumed, render=how)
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
        rows += _rows_of(release.render) if release.render else []
    if rows:
        print()
        _table(rows)
    if report.commands:
        print("\nTo run with the same settings:", *report.commands, sep="\n  ")
    counts = _counts(release.action for release in report.releases) or "none"
    if results := _counts(each.render.result for each in report.releases if each.render):
        counts += f". Next upgrades: {results}"
    summary = "Something needs attention." if report.needs_attention else "Nothing would change."
    print(f"\nHelmReleases: {counts}. {summary}")


def _counts(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def _rows_of(check: "RenderCheck") -> list[tuple[str, str, str]]:
    # A new password or certificate must not be among those that are cut off.
    generated = sorted(check.generated, key=lambda each: not each.startswith("Secret/"))
    every = [*check.changes, *(f"{each} (generated)" for each in generated)]
    shown = every[:_CHANGES_SHOWN]
    if more := len(every) - len(shown):
        shown.append(f"and {more} more, which -o json lists")
    why = f"next upgrade: {' '.join(check.why.split())}"
    return [("", check.result, why), *(("", "", f"  {each}") for each in shown)]


def _table(rows: Iterable[tuple[str, str, str]]) -> None:
    tables.Table().print(
        [Cell(subject, "bold"), Cell(word, _COLOURS.get(word, "yellow")), tables.printable(text)]
        for subject, word, text in rows
    )
