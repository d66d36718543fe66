import asyncio
import shlex
import signal
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from helmrunner.cli import options, output

sandbox = typer.Typer(
    help="A local Kubernetes control plane with a simulated node. No containers run in it.",
    no_args_is_help=True,
)

Directory = Annotated[
    Path | None,
    Option(
        "--dir",
        help="The sandbox's folder.",
        show_default="~/.local/state/helmrunner/sandbox",
        file_okay=False,
    ),
]
_ADMISSION_HELP = "For tests: call webhooks on loopback URLs, and count quotas."


@sandbox.command()
def up(
    directory: Directory = None,
    controller: Annotated[bool, Option(help="Run helmrunner's controller in it.")] = True,
    charts: options.Charts = None,
    admission: Annotated[bool, Option("--admission", help=_ADMISSION_HELP)] = False,
    allow_schema_urls: options.AllowSchemaUrls = None,
) -> None:
    """Start a sandbox with the CRDs, and return when it is ready."""
    from helmrunner.sandbox import programs
    from helmrunner.sandbox.charts import SKIPPING
    from helmrunner.sandbox.cluster import Sandbox

    # Treat SIGTERM as Ctrl-C, so that an interrupted start leaves no process behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cluster = Sandbox(directory)
    output.note(f"Starting the sandbox in {cluster.folder.path}")
    urls = allow_schema_urls or ()
    asyncio.run(
        cluster.up(controller=controller, charts=charts, admission=admission, schema_urls=urls)
    )
    for line in cluster.log(programs.CHARTS) if charts else []:
        if line.startswith(SKIPPING):
            output.warning(line)
    where = f" --dir {shlex.quote(str(cluster.folder.path))}" if directory else ""
    output.note("The sandbox is ready.")
    output.note(f'  Use it:   eval "$(helmrunner sandbox env{where})"')
    output.note(f"  Stop it:  helmrunner sandbox down{where}")


@sandbox.command()
def down(directory: Directory = None) -> None:
    """Stop a sandbox and discard its cluster. Its logs stay."""
    from helmrunner.sandbox.cluster import Sandbox

    cluster = Sandbox(directory)
    found = asyncio.run(cluster.down())
    output.note(f"{'Stopped the' if found else 'There is no'} sandbox in {cluster.folder.path}")


@sandbox.command()
def env(directory: Directory = None) -> None:
    """Print KUBECONFIG and PATH, for: eval "$(helmrunner sandbox env)"."""
    from helmrunner.sandbox import programs
    from helmrunner.sandbox.folder import Folder, default_directory

    folder = Folder(directory or default_directory())
    state = folder.read()
    if not (state and state.running(programs.API_SERVER)):
        problem = f"no sandbox is running in {folder.path}: start it with `helmrunner sandbox up`"
        raise output.CommandError(problem)
    print(f"export KUBECONFIG={shlex.quote(str(folder.kubeconfig))}")
    print(f'export PATH={shlex.quote(state.tools)}:"$PATH"')
