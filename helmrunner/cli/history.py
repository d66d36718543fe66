"""`helmrunner history`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, layout, looking, options
from helmrunner.cli.output import note

if TYPE_CHECKING:
    from helmrunner.compare.unified import ObjectDiff
    from helmrunner.operations.history import Revision
    from helmrunner.operations.subject import Subject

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
    from helmrunner.operations.history import difference, revisions

    async def show(subject: "Subject") -> bool:
        if diff:
            diffs = await difference(subject, *diff)
            if output:
                options.print_data([each.dump() for each in diffs], output)
            elif diffs:
                _print(diffs)
            else:
                note(f"Revisions {diff[0]} and {diff[1]} have the same manifests.")
            looking.warn(subject.notes)
            return bool(diffs)
        found = revisions(subject)
        if output:
            options.print_data(looking.data(found), output)
        elif found:
            layout.Table(*_HEADINGS, brief=True).print(map(_row, found))
        else:
            note(f"'{subject.release.key}' has no Helm revision.")
        looking.warn(subject.notes)
        return False

    differ = looking.at(name, show, namespace=namespace, kubeconfig=kubeconfig, context=context)
    raise typer.Exit(int(differ))


def _print(diffs: list["ObjectDiff"]) -> None:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    for each in diffs:
        print(*(layout.styled(line, "bold") for line in each.header), sep="\n")
        for line in each.lines or [f"# {each.action}: {each.note}"]:
            print(layout.styled(line, colours.get(line[:1], "")))


def _row(revision: "Revision") -> list[layout.Cell | str]:
    same = revision.app_version == revision.source_revision
    return [
        str(revision.revision),
        revision.deployed or "-",
        layout.verdict(revision.status),
        f"{revision.chart}@{revision.version}",
        "-" if same else revision.app_version or "-",
        layout.short_revision(revision.source_revision) or "-",
        layout.verdict(revision.tests or "-"),
        revision.description,
    ]
