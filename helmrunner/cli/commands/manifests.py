"""`helmrunner manifests`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options
from helmrunner.cli.options import inspect

if TYPE_CHECKING:
    from helmrunner.operations.read.release_view import ReleaseView


def manifests(
    name: completion.ReleaseName,
    revision: Annotated[
        int | None, typer.Option(help="A Helm revision other than the newest.")
    ] = None,
    hooks: Annotated[bool, typer.Option("--hooks", help="Also print hooks and tests.")] = False,
    output: options.Output = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Print the manifests that Helm stored for a release, with secrets masked."""
    from helmrunner.formats import yaml
    from helmrunner.operations.read import history

    async def show(subject: "ReleaseView") -> None:
        objects = await history.manifests(subject, revision, hooks=hooks)
        inspect.warn(subject.notes)
        if output == "json":
            options.print_data({"apiVersion": "v1", "kind": "List", "items": objects}, output)
        else:
            print(yaml.dump_all(objects), end="")

    inspect.at(name, show, namespace=namespace, kubeconfig=kubeconfig, context=context)
