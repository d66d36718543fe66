"""`helmrunner status`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from helmrunner.cli import completion, layout, looking, options
from helmrunner.cli.layout import Cell

if TYPE_CHECKING:
    from helmrunner.api.meta import Condition
    from helmrunner.operations.inspection import Node, Report

_HOLDS = {
    "rollback": "after a rollback",
    "revision": "after a sync to another revision",
    "terminate": "after an action was terminated",
}


def status(
    name: completion.ReleaseName,
    output: options.Output = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Say how a release is, and why. Exits 1 if it has failed."""
    from helmrunner.operations import inspection

    report = looking.at(
        name, inspection.inspect, namespace=namespace, kubeconfig=kubeconfig, context=context
    )
    if output:
        options.print_data(looking.data(report), output)
    else:
        _print(report)
        looking.warn(report.notes)
    raise typer.Exit(int(report.summary.state in ("Failed", "Stalled")))


def headline(report: "Report") -> str:
    summary = report.summary
    words = [summary.state, *["Held"] * bool(summary.held or summary.waiting)]
    words += [word for word in (summary.sync, summary.health) if word != "Unknown"]
    verdicts = ", ".join(layout.styled(*layout.verdict(word)) for word in dict.fromkeys(words))
    return f"{layout.styled(f'{summary.namespace}/{summary.name}', 'bold')}  {verdicts}"


def label(node: "Node", report: "Report") -> str:
    elsewhere = node.namespace not in ("", report.helm_release.partition("/")[0])
    return "/".join([node.kind, *[node.namespace] * elsewhere, node.name]) + " (hook)" * node.hook


def _print(report: "Report") -> None:
    print(headline(report))
    if report.causes:
        _heading("Cause", "red")
        for cause in report.causes:
            for index, line in enumerate(layout.wrapped(cause, 4)):
                print("   " if index else f"  {layout.styled('*', 'red')}", line)
    sections: dict[str, list[list[Cell | str]]] = {
        "Conditions": [_condition(each, report) for each in report.conditions],
        "Operations": list(_operations(report)),
        "Source": [
            [
                f"{each.kind}/{each.namespace}/{each.name}",
                layout.verdict(each.state),
                "\n".join(filter(None, (layout.short_revision(each.revision), each.message))),
            ]
            for each in report.sources
        ],
        "Revision": list(_revision(report)),
        "Objects": [
            [
                label(each, report),
                layout.verdict(each.sync or "-"),
                layout.verdict(each.health),
                each.message,
            ]
            for each in report.objects
        ],
    }
    for title, rows in sections.items():
        if rows:
            _heading(title, "bold")
            layout.Table(indent="  ").print(rows)


def _heading(title: str, style: str) -> None:
    print(f"\n{layout.styled(title, style)}")


def _condition(condition: "Condition", report: "Report") -> list[Cell | str]:
    usual = {"True": "green", "False": "red"}.get(condition.status, "yellow")
    style = {"Stalled": "red", "Reconciling": "yellow", "Remediated": "yellow"}
    said = bool(condition.message) and any(c in condition.message for c in report.causes)
    return [
        condition.type,
        Cell(condition.status, style.get(condition.type, usual)),
        condition.reason,
        Cell(layout.age(condition.last_transition_time), "dim"),
        Cell("see Cause", "dim") if said else condition.message,
    ]


def _operations(report: "Report") -> Iterator[list[Cell | str]]:
    name = f"{report.summary.name} -n {report.summary.namespace}"
    if report.summary.state == "Suspended":
        yield [layout.verdict("Suspended"), f"until `helmrunner resume {name}`"]
    if hold := report.hold:
        at = f"at {hold.revision} " if hold.revision else ""
        by = f" by {hold.by}" if hold.by else ""
        until = f"until the spec, chart or values change, or `helmrunner sync {name}`"
        yield [layout.verdict("Held"), f"{at}{_HOLDS[hold.cause]}{by}, {until}"]
    if request := report.request:
        details = (("to", request.revision), ("by", request.by), ("at", request.at))
        words = [request.operation, *(f"{word} {value}" for word, value in details if value)]
        yield [layout.verdict("Requested"), " ".join(words)]


def _revision(report: "Report") -> Iterator[list[Cell | str]]:
    if revision := report.revision:
        number = f"revision {revision.revision}, {revision.status}"
        app = f" (app {revision.app_version})" if revision.app_version else ""
        rows = {
            "Helm release": f"{report.helm_release}, {number}",
            "Chart": f"{revision.chart}@{revision.version}{app}",
            "Built from": layout.short_revision(revision.source_revision),
            "Deployed": revision.deployed
            and f"{revision.deployed} ({layout.age(revision.deployed)} ago)",
            "Tests": revision.tests,
        }
        for title, text in rows.items():
            if text:
                yield [title, text]
