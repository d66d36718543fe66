"""Lists the commands, and loads only the one that runs."""

import importlib
from collections import UserDict
from typing import Any

import typer
import typer.core
import typer.main

from helmrunner.cli.command import GoFlagsCommand

SUMMARIES = {
    "run": "Run the controller in the foreground.",
    "serve": "Serve the HTTP API and the web page.",
    "tools": "Fetch helm, kubectl and the other pinned programs if needed, and print their folder.",
    "crds": "Print the CustomResourceDefinitions, for `kubectl apply --server-side -f -`.",
    "doctor": (
        "Say what helmrunner would do in this cluster, in all namespaces by default. Only reads."
    ),
    "render": "Print the manifests that would be released, with secrets masked.",
    "diff": (
        "Show what would change in the cluster, or with --base since a Git ref. Changes nothing."
    ),
    "apply": "Apply releases with their sources and values, and follow each to its outcome.",
    "check": "Install the files in a throw-away sandbox, and say which releases fail and why.",
    "get": "List HelmReleases.",
    "status": "Say how a release is, and why. Exits 1 if it has failed.",
    "tree": "Show a release's objects and what they own, down to Pods.",
    "history": "List a release's revisions, or compare two.",
    "manifests": "Print the manifests that Helm stored for a release, with secrets masked.",
    "values": "Show a release's values and where each comes from, with secrets masked.",
    "events": "Show the events of a release, its sources, its objects and their Pods.",
    "logs": "Print the logs of a release's Pods, hooks and tests included, with secrets masked.",
    "sources": "List a namespace's sources and those that its releases use, or fetch them now.",
    "outdated": "List the newer versions of each release's chart.",
    "rollout": "Show each chart's stages: version, health, time left, and what stopped it.",
    "sync": "Fetch the source, release what the spec asks for, end a hold, and correct drift.",
    "rollback": "Go back to an earlier revision, and hold it until a change or a sync.",
    "terminate": "Stop the running action, and hold the release until a change or a sync.",
    "suspend": "Make the controller leave releases alone.",
    "resume": "End a suspension, and follow the releases to their outcome.",
    "delete": "Delete a HelmRelease, and wait until it is gone.",
    "sandbox": "A local Kubernetes control plane with a simulated node. No containers run in it.",
}
"""Each names a module of `commands` with a function, or a Typer group, of the same name.

The text repeats the first line of its help. A command imports the rest of helmrunner only when it
runs, so that its own help and its completion are quick too.
"""


class Group(typer.core.TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.commands = _Commands(dict.fromkeys(SUMMARIES))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Only a name and a summary, as help and completion list it. It cannot be run."""
        summary = SUMMARIES.get(cmd_name)
        return typer.core.TyperCommand(cmd_name, help=summary) if summary else None

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, self.commands[name] if name else None, rest


class _Commands(UserDict[str, Any]):
    """Loads each command when it is first looked up."""

    def __getitem__(self, name: str) -> Any:
        if self.data[name] is None:
            found = getattr(importlib.import_module(f"helmrunner.cli.commands.{name}"), name)
            app = typer.Typer()
            if isinstance(found, typer.Typer):
                app.add_typer(found, name=name)
            else:
                app.command(name, cls=GoFlagsCommand)(found)
            self.data[name] = typer.main.get_group(app).commands[name]
        return self.data[name]
