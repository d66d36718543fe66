from collections.abc import Iterator
from typing import TYPE_CHECKING

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.output import data, tables
from helmrunner.cli.output.tables import Cell

if TYPE_CHECKING:
    from helmrunner.api.meta import Condition
    from helmrunner.operations.read.status import Node, StatusReport

_HOLDS = {
    "rollback": "after a rollback",
    "revision": "after a sync to another revision",
    "terminate": "after an action was terminated",
}


@command
async def status(
    name: completion.ReleaseName, output: options.Output = None, *, cluster: options.ClusterOptions
) -> int:
    """Say how a release is, and why. Exits 1 if it has failed."""
    from helmrunner.operations.read import status

    async with inspect.open_view(cluster, name) as view:
        report = await status.inspect(view)
    if output:
        data.print_data(data.of(report), output)
    else:
        _print(report)
        inspect.warn(report.notes)
    return int(report.summary.state in ("Failed", "Stalled"))


def headline(report: "StatusReport") -> str:
    summary = report.summary
    words = [summary.state, *["Held"] * bool(summary.held or summary.waiting)]
    words += [word for word in (summary.sync, summary.health) if word != "Unknown"]
    states = ", ".join(tables.styled(*tables.status_cell(word)) for word in dict.fromkeys(words))
    return f"{tables.styled(f'{summary.namespace}/{summary.name}', 'bold')}  {states}"


def label(node: "Node", report: "StatusReport") -> str:
    elsewhere = node.namespace not in ("", report.helm_release.partition("/")[0])
    return "/".join([node.kind, *[node.namespace] * elsewhere, node.name]) + " (hook)" * node.hook


def _print(report: "StatusReport") -> None:
    print(headline(report))
    if report.causes:
        print(f"\n{tables.styled('Cause', 'red')}")
        for cause in report.causes:
            for index, line in enumerate(tables.wrapped(cause, 4)):
                print("   " if index else f"  {tables.styled('*', 'red')}", line)
    sections: dict[str, list[list[Cell | str]]] = {
        "Conditions": [_condition(each, report) for each in report.conditions],
        "Operations": list(_operations(report)),
        "Source": [
            [
                f"{each.kind}/{each.namespace}/{each.name}",
                tables.status_cell(each.state),
                "\n".join(filter(None, (tables.short_revision(each.revision), each.message))),
            ]
            for each in report.sources
        ],
        "Revision": list(_revision(report)),
        "Objects": [
            [
                label(each, report),
                tables.status_cell(each.sync or "-"),
                tables.status_cell(each.health),
                each.message,
            ]
            for each in report.objects
        ],
    }
    for title, rows in sections.items():
        if rows:
            print(f"\n{tables.styled(title, 'bold')}")
            tables.Table(indent="  ").print(rows)


def _condition(condition: "Condition", report: "StatusReport") -> list[Cell | str]:
    usual = {"True": "green", "False": "red"}.get(condition.status, "yellow")
    style = {"Stalled": "red", "Reconciling": "yellow", "Remediated": "yellow"}
    is_cause = bool(condition.message) and any(c in condition.message for c in report.causes)
    return [
        condition.type,
        Cell(condition.status, style.get(condition.type, usual)),
        condition.reason,
        Cell(tables.age(condition.last_transition_time), "dim"),
        Cell("see Cause", "dim") if is_cause else condition.message,
    ]


def _operations(report: "StatusReport") -> Iterator[list[Cell | str]]:
    name = f"{report.summary.name} -n {report.summary.namespace}"
    if report.summary.state == "Suspended":
        yield [tables.status_cell("Suspended"), f"until `helmrunner resume {name}`"]
    if hold := report.hold:
        at = f"at {hold.revision} " if hold.revision else ""
        by = f" by {hold.by}" if hold.by else ""
        until = f"until the spec, chart or values change, or `helmrunner sync {name}`"
        yield [tables.status_cell("Held"), f"{at}{_HOLDS[hold.cause]}{by}, {until}"]
    if request := report.request:
        details = (("to", request.revision), ("by", request.by), ("at", request.at))
        words = [request.operation, *(f"{word} {value}" for word, value in details if value)]
        yield [tables.status_cell("Requested"), " ".join(words)]


def _revision(report: "StatusReport") -> Iterator[list[Cell | str]]:
    if revision := report.revision:
        number = f"revision {revision.revision}, {revision.status}"
        app = f" (app {revision.app_version})" if revision.app_version else ""
        rows = {
            "Helm release": f"{report.helm_release}, {number}",
            "Chart": f"{revision.chart}@{revision.version}{app}",
            "Built from": tables.short_revision(revision.source_revision),
            "Deployed": revision.deployed
            and f"{revision.deployed} ({tables.age(revision.deployed)} ago)",
            "Tests": revision.tests,
        }
        for title, text in rows.items():
            if text:
                yield [title, text]
