"""`helmrunner check`"""

from pathlib import Path
from typing import Annotated

import typer

from helmrunner.cli import options, output
from helmrunner.cli.options import files as options_files
from helmrunner.cli.output import progress


def check(
    files: options_files.Files = None,
    variables: options_files.Variables = None,
    variable_files: options_files.VariableFiles = None,
    charts: Annotated[
        Path | None,
        typer.Option(help="Serve a folder of charts as the HelmRepository default/local."),
    ] = None,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
) -> None:
    """Install the files in a throw-away sandbox, and say which releases fail and why."""
    import asyncio
    import signal

    from helmrunner.operations.write import apply
    from helmrunner.sandbox import check as checking
    from helmrunner.tools import pinned

    seconds = progress.seconds(timeout)
    reading = options_files.read(
        files,
        variables,
        variable_files,
        namespace=namespace or "default",
        kustomize=pinned.ensure(["kustomize"]) / "kustomize",
    )
    given = asyncio.run(reading)
    output.note(f"Checking {len(given.releases)} release(s) in a throw-away sandbox")
    updates = checking.check(given, charts=charts, timeout=seconds)
    # A CI job is cancelled with SIGTERM. As Ctrl-C, it lets the sandbox be removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        outcomes = asyncio.run(progress.show(apply.masked(updates, given.secrets)))
    finally:
        signal.signal(signal.SIGTERM, previous)
    ready = sum(outcome.kind == "ready" for outcome in outcomes)
    output.note(f"{ready} of {len(outcomes)} release(s) are ready")
    raise typer.Exit(progress.exit_code(outcomes, wanted=("ready", "held", "suspended")))
