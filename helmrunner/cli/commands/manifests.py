from typing import Annotated

from typer import Option

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.output import data


@command
async def manifests(
    name: completion.ReleaseName,
    revision: Annotated[int | None, Option(help="A Helm revision other than the newest.")] = None,
    hooks: Annotated[bool, Option("--hooks", help="Also print hooks and tests.")] = False,
    output: options.Output = None,
    *,
    cluster: options.ClusterOptions,
) -> None:
    """Print the manifests that Helm stored for a release, with secrets masked."""
    from helmrunner.formats import yaml
    from helmrunner.operations.read import history

    async with inspect.open_view(cluster, name) as view:
        objects = await history.manifests(view, revision, hooks=hooks)
        inspect.warn(view.notes)
        if output == "json":
            data.print_data({"apiVersion": "v1", "kind": "List", "items": objects}, output)
        else:
            print(yaml.dump_all(objects), end="")
