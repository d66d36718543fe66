from collections.abc import Iterator
from typing import TYPE_CHECKING

from helmrunner.cli.command import command
from helmrunner.cli.completion import ReleaseName
from helmrunner.cli.options import ClusterOptions, Output, inspect
from helmrunner.cli.output import data, tables
from helmrunner.cli.output.tables import Cell, status_cell

if TYPE_CHECKING:
    from helmrunner.api.meta import Condition
    from helmrunner.operations.read.sources import Origin
    from helmrunner.operations.read.status import Node, StatusReport

_HOLDS = {
    "rollback": "after a rollback",
    "revision": "after a sync to another revision",
    "local": "after a sync of local files",
    "terminate": "after an action was terminated",
}


@command
async def status(name: ReleaseName, output: Output = None, *, cluster: ClusterOptions) -> int:
    """Say how a release is, and why. Exits 1 if it has failed."""
    from helmrunner.operations.read import status

    async with inspect.open_view(cluster, name) as view:
        report = await status.inspect(view)
    if output:
        data.print_data(data.of(report), output)
    else:
        _print(report)
        inspect.warn(report.notes)
    return int(report.summary.status in ("Failed", "Stalled"))


def headline(report: "StatusReport") -> str:
    summary = report.summary
    words = [summary.status, *summary.qualifiers()]
    words += [word for word in (summary.sync, summary.health) if word != "Unknown"]
    states = ", ".join(tables.styled(*status_cell(word)) for word in dict.fromkeys(words))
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
        "Source": [_source(each) for each in report.sources],
        "Revision": [[title, text] for title, text in _revision(report).items() if text],
        "Objects": [_object(each, report) for each in report.objects],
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


def _source(source: "Origin") -> list[Cell | str]:
    details = "\n".join(filter(None, (tables.short_revision(source.revision), source.message)))
    return [f"{source.kind}/{source.namespace}/{source.name}", status_cell(source.state), details]


def _object(node: "Node", report: "StatusReport") -> list[Cell | str]:
    sync, health = status_cell(node.sync or "-"), status_cell(node.health)
    return [label(node, report), sync, health, node.message]


def _operations(report: "StatusReport") -> Iterator[list[Cell | str]]:
    name = f"{report.summary.name} -n {report.summary.namespace}"
    if report.summary.state == "Suspended":
        yield [status_cell("Suspended"), f"until `helmrunner resume {name}`"]
    if hold := report.hold:
        what = "revision " if hold.cause == "rollback" else ""
        at = f"at {what}{hold.revision} " if hold.revision else ""
        by = f" by {hold.by}" if hold.by else ""
        until = f"until the spec, chart or values change, or `helmrunner sync {name}`"
        yield [status_cell("Held"), f"{at}{_HOLDS[hold.cause]}{by}, {until}"]
    yield from _of_rollout(report, name)
    if request := report.request:
        details = (("to", request.revision), ("by", request.by), ("at", request.at))
        words = [request.operation, *(f"{word} {value}" for word, value in details if value)]
        yield [status_cell("Requested"), " ".join(words)]


def _of_rollout(report: "StatusReport", name: str) -> Iterator[list[Cell | str]]:
    from helmrunner.release.conditions import VERIFIED
    from helmrunner.release.requests import AWAITING_LEADERS

    if any((each.type, each.status) == (VERIFIED, "Unknown") for each in report.conditions):
        yield [status_cell("Verifying"), "the upgrade still fails if it turns Degraded"]
    if any(each.reason == AWAITING_LEADERS for each in report.conditions):
        see = f"see `helmrunner rollout {name}`; a sync overrides them"
        yield [status_cell("Waiting"), f"for its leaders: {see}"]


def _revision(report: "StatusReport") -> dict[str, str]:
    if not (revision := report.revision):
        return {}
    app = f" (app {revision.app_version})" if revision.app_version else ""
    deployed = revision.deployed
    return {
        "Helm release": f"{report.helm_release}, revision {revision.revision}, {revision.status}",
        "Chart": f"{revision.chart}@{revision.version}{app}",
        "Built from": tables.short_revision(revision.source_revision),
        "Deployed": deployed and f"{deployed} ({tables.age(deployed)} ago)",
        "Tests": revision.tests,
    }
