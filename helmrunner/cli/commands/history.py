from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.output import data, note, tables

if TYPE_CHECKING:
    from helmrunner.operations.read.history import Revision

_HEADINGS = ("REV", "DEPLOYED", "STATUS", "CHART", "APP", "SOURCE", "TESTS", "DESCRIPTION")


@command
async def history(
    name: completion.ReleaseName,
    diff: Annotated[
        tuple[int, int] | None,
        Option(metavar="A B", help="Compare two revisions. Exits 1 if they differ."),
    ] = None,
    output: options.Output = None,
    *,
    cluster: options.ClusterOptions,
) -> int:
    """List a release's revisions, or compare two."""
    from helmrunner.cli.output.diff import print_text
    from helmrunner.operations.preview.requests import between
    from helmrunner.operations.read.history import revisions

    async with inspect.open_view(cluster, name) as view:
        compared = await between(view, *diff) if diff else None
        diffs = compared.objects if compared else ()
        if output:
            shown = [each.dump() for each in diffs] if diff else data.of(revisions(view))
            data.print_data(shown, output)
        elif compared and diffs:
            print_text([replace(compared, warnings=())])
        elif diff:
            note(f"Revisions {diff[0]} and {diff[1]} have the same manifests.")
        elif found := revisions(view):
            _print([_row(each) for each in found])
        else:
            note(f"'{view.release.key}' has no Helm revision.")
        inspect.warn(view.notes)
    return int(bool(diffs))


def _print(rows: list[list[tables.Cell | str]]) -> None:
    """Omits the columns that are empty in every row."""
    empty = ("-", tables.status_cell("-"))
    used = [i for i in range(len(_HEADINGS)) if any(row[i] not in empty for row in rows)]
    tables.Table(*(_HEADINGS[i] for i in used)).print([row[i] for i in used] for row in rows)


def _row(revision: "Revision") -> list[tables.Cell | str]:
    same = revision.app_version == revision.source_revision
    return [
        str(revision.revision),
        revision.deployed or "-",
        tables.status_cell(revision.status),
        f"{revision.chart}@{revision.version}",
        "-" if same else revision.app_version or "-",
        tables.short_revision(revision.source_revision) or "-",
        tables.status_cell(revision.tests or "-"),
        revision.description,
    ]
