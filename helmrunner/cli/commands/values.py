import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect, preview
from helmrunner.cli.output import CommandError, data

if TYPE_CHECKING:
    from helmrunner.operations.read.values import Which
    from helmrunner.preview.render import Renderer


@command
async def values(
    name: completion.ReleaseName,
    revision: Annotated[
        str | None,
        Option(help="A Helm revision other than the newest, or 'desired' for the spec's values."),
    ] = None,
    diff: Annotated[
        tuple[str, str] | None,
        Option(metavar="A B", help="Compare two revisions, or 'desired'. Exits 1 if they differ."),
    ] = None,
    defaults: Annotated[
        bool | None,
        Option(
            "--all/--set-only",
            "-a",
            help="Include the chart's defaults, as --diff and --path do, or leave them out.",
            show_default=False,
        ),
    ] = None,
    path: Annotated[
        str, Option(help="Only this value, or those below it, such as image or image.tag.")
    ] = "",
    output: options.Output = None,
    *,
    cluster: options.ClusterOptions,
) -> int:
    """Show a release's values and where each comes from, with secrets masked."""
    from helmrunner.cli.output import values as text
    from helmrunner.operations.read.values.reader import ValuesReader

    if diff and revision is not None:
        raise CommandError("--diff and --revision exclude each other")
    pair = [_which("--diff", each) for each in diff or ()]
    which = None if revision is None else _which("--revision", revision)
    defaults = bool(diff or path) if defaults is None else defaults

    @contextlib.asynccontextmanager
    async def open_renderer() -> "AsyncIterator[Renderer]":
        async with preview.open_renderer(None, view.kube, folder=await preview.programs()) as found:
            yield found

    async with inspect.open_view(cluster, name) as view:
        reader = await ValuesReader.of(view, open_renderer)
        if pair:
            compared = await reader.diff(*pair, defaults=defaults, path=path)
            if output:
                data.print_data(data.of(compared), output)
            else:
                text.print_diff(compared, path)
            inspect.warn(compared.notes)
            return int(bool(compared.changes))
        listing = await reader.listing(which, defaults=defaults, path=path)
        if output:
            data.print_data(data.of(listing), output)
        else:
            text.print_listing(listing, name, path)
        inspect.warn(listing.notes)
    return 0


def _which(flag: str, text: str) -> "Which":
    if text == "desired":
        return "desired"
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise CommandError(f"{flag}: '{text}' is neither a revision's number nor 'desired'")
    return int(text)
