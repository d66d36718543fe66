"""`helmrunner history`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options
from helmrunner.cli.options import inspect
from helmrunner.cli.output import note, tables

if TYPE_CHECKING:
    from helmrunner.operations.read.history import Revision
    from helmrunner.operations.read.release_view import ReleaseView

_HEADINGS = ("REV", "DEPLOYED", "STATUS", "CHART", "APP", "SOURCE", "TESTS", "DESCRIPTION")


def history(
    name: completion.ReleaseName,
    diff: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="A B", help="Compare two revisions. Exits 1 if they differ."),
    ] = None,
    output: options.Output = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """List a release's revisions, or compare two."""
    from helmrunner.operations.read.history import difference, revisions

    async def show(subject: "ReleaseView") -> bool:
        if diff:
            from helmrunner.cli.output import diff as output_diff
            from helmrunner.preview.diff import ReleaseDiff

            diffs = await difference(subject, *diff)
            if output:
                options.print_data([each.dump() for each in diffs], output)
            elif diffs:
                output_diff.print_text([ReleaseDiff(subject.release.key, tuple(diffs))])
            else:
                note(f"Revisions {diff[0]} and {diff[1]} have the same manifests.")
            inspect.warn(subject.notes)
            return bool(diffs)
        found = revisions(subject)
        if output:
            options.print_data(inspect.data(found), output)
        elif found:
            _print([_row(each) for each in found])
        else:
            note(f"'{subject.release.key}' has no Helm revision.")
        inspect.warn(subject.notes)
        return False

    differ = inspect.at(name, show, namespace=namespace, kubeconfig=kubeconfig, context=context)
    raise typer.Exit(int(differ))


def _print(rows: list[list[tables.Cell | str]]) -> None:
    """Without the columns that say nothing."""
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
