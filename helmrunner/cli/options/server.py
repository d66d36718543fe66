"""`--server`: the options of `render` and `diff` that send local files to a server."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar
from urllib.parse import quote

import typer

from helmrunner.cli import output
from helmrunner.cli.options import preview

if TYPE_CHECKING:
    from helmrunner.api.resources import Object
    from helmrunner.operations.upload.collect import CollectedFiles

T = TypeVar("T")
_NAMED = 3


def _option(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="On a server", show_default=False, **settings)


Server = Annotated[
    str | None,
    _option("--server", metavar="URL", help="Upload the files and let this server do the work."),
]
TokenFile = Annotated[
    Path | None,
    _option("--token-file", help="A file with the bearer token, instead of HELMRUNNER_TOKEN."),
]
Authority = Annotated[
    Path | None,
    _option("--certificate-authority", help="A PEM file with the authority to trust."),
]
Include = Annotated[
    list[str] | None,
    _option(
        "--include",
        metavar="GLOB",
        help="Upload only these, or with '!' not these. May be repeated. "
        "By default: YAML, JSON and whole charts.",
    ),
]
Root = Annotated[
    Path | None,
    _option(
        "--root",
        exists=True,
        file_okay=False,
        help="The top of the repository. By default the Git checkout, or else the folder of -f.",
    ),
]
Source = Annotated[
    str, _option("--source", metavar="NAME", help="The source to lay the files over.")
]
Whole = Annotated[
    bool | None,
    _option(
        "--whole/--partial",
        help="Whether a file that is missing here counts as deleted. It does in a Git checkout.",
    ),
]
Yes = Annotated[bool, _option("--yes", "-y", help="Upload without asking.")]


@dataclass(frozen=True)
class ServerOptions:
    server: str | None
    token_file: Path | None
    certificate_authority: Path | None
    include: list[str] | None
    root: Path | None
    source: str
    whole: bool | None
    yes: bool

    def check(self, **local_only: object) -> None:
        """No flag is passed over in silence."""
        flags = local_only if self.server is not None else vars(self) | {"yes": None}
        for name, value in flags.items():
            if value or (name == "whole" and value is False):
                flag = f"--{name.replace('_', '-')}" if value else "--partial"
                problem = "needs --server" if self.server is None else "does not go with --server"
                raise output.CommandError(f"{flag} {problem}")

    def ask(
        self,
        what: Literal["diff", "render"],
        parse: "Callable[[Object], T]",
        asked: preview.PreviewOptions,
        *,
        hooks: bool = False,
        crds: bool = False,
    ) -> list[T]:
        """One result for each release."""
        import asyncio

        from helmrunner.files import variables as files_variables
        from helmrunner.operations.upload import archive, client, collect

        connection = client.Connection.of(
            self.server or "", self.token_file, self.certificate_authority
        )
        name, namespace, files, chart = asked.name, asked.namespace, asked.files, asked.chart
        if not (files or name):
            raise output.CommandError("give files with -f, or name a HelmRelease in the cluster")
        if name and not (files or chart):
            place = "/".join(quote(part, safe="") for part in (namespace or "default", name))
            query = {"revision": asked.revision, "hooks": "true" * hooks, "crds": "true" * crds}
            answer = asyncio.run(connection.get(f"/releases/{place}/{what}", query))
            answer = {"releases": [{"namespace": namespace or "default", "name": name} | answer]}
        else:
            loaded = files_variables.load(asked.variables or [], asked.variable_files or [])
            gathered = collect.collect_files(
                files or [],
                chart=chart,
                include=self.include or [],
                root=self.root,
                whole=self.whole,
            )
            if long := [n for n, v in loaded.values.items() if len(v) > archive.MAX_TEXT]:
                raise output.CommandError(f"the variable {long[0]} is too long to upload")
            self._confirm(gathered, list(loaded.values), can_ask="-" not in (files or []))
            options = archive.UploadOptions(
                inputs=gathered.inputs,
                variables=loaded.values,
                secrets=sorted(loaded.secrets & set(loaded.values.values())),
                revision=asked.revision,
                chart=gathered.chart,
                source=self.source,
                whole=gathered.whole,
                spared=gathered.spared,
                include=self.include or [],
                hooks=hooks,
                crds=crds,
            )
            query = {"namespace": namespace or "", "name": name or ""}
            packed = archive.pack(options, gathered.entries)
            answer = asyncio.run(connection.upload(f"/previews/{what}", query, *packed))
        try:
            for note in answer.get("notes", ()):
                output.note(note)
            return [parse(each) for each in answer["releases"]]
        except (KeyError, TypeError, ValueError):
            message = f"{connection.url} did not answer as this version of helmrunner does"
            raise output.CommandError(message) from None

    def _confirm(self, gathered: "CollectedFiles", variables: list[str], *, can_ask: bool) -> None:
        unsent = {"--include does not take": gathered.left_out, "Git ignores": gathered.ignored}
        for why, others in unsent.items():
            if others:
                named = ", ".join(others[:_NAMED]) + (", ..." if len(others) > _NAMED else "")
                output.note(f"Not sent: {len(others)} file(s) that {why}: {named}")
        if not gathered.entries and not (gathered.whole and self.include):
            raise output.CommandError("there is no file to upload")
        summary = f"{len(gathered.entries)} file(s), {gathered.size:,} bytes, to {self.server}"
        if self.yes:
            output.note(f"Uploading {summary}")
            return
        if gathered.root:
            output.note(f"In {gathered.root}:")
        for entry, shown in gathered.shown.items():
            printable = shown if shown.isprintable() else ascii(shown)
            output.note(f"  {printable} ({len(gathered.entries[entry]):,} bytes)")
        if variables:
            output.note(f"  and the values of {', '.join(variables)}")
        print(f"Upload {summary}? [y/N] ", end="", file=sys.stderr, flush=True)
        reply = sys.stdin.readline() if can_ask and sys.stdin else ""
        if not reply:
            output.note("")
            raise output.CommandError("nothing was sent, as nobody could be asked; give --yes")
        if reply.strip().lower() not in ("y", "yes"):
            raise output.CommandError("nothing was sent")
