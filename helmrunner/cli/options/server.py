"""`--server`: the options of `render`, `diff` and `sync` that send local files to a server."""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar
from urllib.parse import quote

from typer import Option

from helmrunner.cli import output
from helmrunner.cli.options import preview

if TYPE_CHECKING:
    from helmrunner.api.resources import Object
    from helmrunner.operations.upload.client import Connection
    from helmrunner.operations.upload.collect import CollectedFiles

T = TypeVar("T")
_MAX_NAMES = 3


def _option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="On a server", show_default=False, **settings)


Server = Annotated[
    str | None,
    _option("--server", metavar="URL", help="Upload the files and let this server do the work."),
]
TokenFile = Annotated[
    Path | None,
    _option("--token-file", help="A file with the bearer token, instead of HELMRUNNER_TOKEN."),
]
Authority = Annotated[
    Path | None, _option("--certificate-authority", help="A PEM file with the authority to trust.")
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
class ConnectionOptions:
    server: Server = None
    token_file: TokenFile = None
    certificate_authority: Authority = field(default=None, metadata={"name": "authority"})

    def check(self, **local_only: object) -> None:
        """Refuses flags that would be ignored: local ones with `--server`, and these without it."""
        flags = local_only if self.server is not None else vars(self) | {"yes": None}
        for name, value in flags.items():
            if value or (name == "whole" and value is False):
                flag = f"--{name.replace('_', '-')}" if value else "--partial"
                problem = "needs --server" if self.server is None else "does not go with --server"
                raise output.CommandError(f"{flag} {problem}")

    def connection(self) -> "Connection":
        from helmrunner.operations.upload.client import Connection

        return Connection.of(self.server or "", self.token_file, self.certificate_authority)


@dataclass(frozen=True)
class ServerOptions(ConnectionOptions):
    include: Include = None
    root: Root = None
    source: Source = ""
    whole: Whole = None
    yes: Yes = False

    def ask(
        self,
        what: Literal["diff", "render"],
        parse: "Callable[[Object], T]",
        asked: preview.PreviewOptions,
        *,
        hooks: bool = False,
        crds: bool = False,
    ) -> list[T]:
        """Has the server preview the releases, and returns one result for each."""
        from helmrunner.files.variables import load
        from helmrunner.operations.upload import archive, collect

        connection, include = self.connection(), self.include or []
        name, namespace, files, chart = asked.name, asked.namespace, asked.files, asked.chart
        if not (files or name):
            raise output.CommandError("give files with -f, or name a HelmRelease in the cluster")
        if name and not (files or chart):
            key = {"namespace": namespace or "default", "name": name}
            place = "/".join(quote(part, safe="") for part in key.values())
            query = {"revision": asked.revision, "hooks": "true" * hooks, "crds": "true" * crds}
            response = asyncio.run(connection.get(f"/releases/{place}/{what}", query))
            response = {"releases": [key | response]}
        else:
            loaded = load(asked.variables or [], asked.variable_files or [])
            collected = collect.collect_files(
                files or [], chart=chart, include=include, root=self.root, whole=self.whole
            )
            if long := [n for n, v in loaded.values.items() if len(v) > archive.MAX_TEXT]:
                raise output.CommandError(f"the variable {long[0]} is too long to upload")
            self._confirm(collected, list(loaded.values), can_ask="-" not in (files or []))
            options = archive.UploadOptions(
                inputs=collected.inputs,
                variables=loaded.values,
                secrets=sorted(loaded.secrets & set(loaded.values.values())),
                revision=asked.revision,
                chart=collected.chart,
                source=self.source,
                whole=collected.whole,
                spared=collected.spared,
                include=include,
                hooks=hooks,
                crds=crds,
            )
            query = {"namespace": namespace or "", "name": name or ""}
            packed = archive.pack(options, collected.entries)
            response = asyncio.run(connection.upload(f"/previews/{what}", query, *packed))
        try:
            for note in response.get("notes", ()):
                output.note(note)
            return [parse(each) for each in response["releases"]]
        except (KeyError, TypeError, ValueError):
            message = f"{connection.url} did not answer as this version of helmrunner does"
            raise output.CommandError(message) from None

    def _confirm(self, collected: "CollectedFiles", variables: list[str], *, can_ask: bool) -> None:
        unsent = {"--include does not take": collected.left_out, "Git ignores": collected.ignored}
        for why, others in unsent.items():
            if others:
                named = ", ".join(others[:_MAX_NAMES]) + ", ..." * (len(others) > _MAX_NAMES)
                output.note(f"Not sent: {len(others)} file(s) that {why}: {named}")
        if not collected.entries and not (collected.whole and self.include):
            raise output.CommandError("there is no file to upload")
        summary = upload_summary(collected, self.server)
        if self.yes:
            output.note(f"Uploading {summary}")
            return
        if collected.root:
            output.note(f"In {collected.root}:")
        for entry, shown in collected.shown.items():
            printable = shown if shown.isprintable() else ascii(shown)
            output.note(f"  {printable} ({len(collected.entries[entry]):,} bytes)")
        if variables:
            output.note(f"  and the values of {', '.join(variables)}")
        print(f"Upload {summary}? [y/N] ", end="", file=sys.stderr, flush=True)
        reply = sys.stdin.readline() if can_ask and sys.stdin else ""
        if not reply:
            output.note("")
            raise output.CommandError("nothing was sent, as nobody could be asked; give --yes")
        if reply.strip().lower() not in ("y", "yes"):
            raise output.CommandError("nothing was sent")


def upload_summary(collected: "CollectedFiles", server: str | None) -> str:
    return f"{len(collected.entries)} file(s), {collected.size:,} bytes, to {server}"
