from typing import Annotated

from typer import Argument, Option

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.output import CommandError, data, note

Name = Annotated[
    str,
    Argument(
        help="Only the rollout of this release or chart.",
        autocompletion=completion.release_names,
        show_default=False,
    ),
]
Lockdown = Annotated[
    bool,
    Option(
        options.CROSS_NAMESPACE_FLAGS,
        help="As the controller's flag, which keeps a selector within its follower's namespace.",
    ),
]

_SETUP = """\
To have a release wait until another has run each new chart version for an hour:
  kubectl annotate helmrelease web -n production helmrunner.io/follows=staging/web \\
    helmrunner.io/soak=1h"""


@command
async def rollout(
    name: Name = "",
    all_namespaces: options.AllNamespaces = False,
    selector: Annotated[
        str, Option("--selector", "-l", help="Only those of releases with these labels.")
    ] = "",
    each: Annotated[
        bool, Option("--each", help="Give each release a row, even if others are in its state.")
    ] = False,
    no_cross_namespace_refs: Lockdown = False,
    output: options.Output = None,
    *,
    cluster: options.ClusterOptions,
) -> None:
    """Show each chart's stages: version, health, time left, and what stopped it.

    The leaders and followers of the chosen releases are shown too, in any namespace.
    """
    from helmrunner.api.selectors import Selector
    from helmrunner.cli.output import rollout as printing
    from helmrunner.operations.read.rollout import cluster as reading
    from helmrunner.operations.read.rollout import rollouts

    try:
        labels = Selector(selector)
    except ValueError as error:
        raise CommandError(f"--selector: {error}") from None
    scope = "" if all_namespaces else cluster.effective_namespace
    where = f"in namespace '{scope}'" if scope else "in any namespace"
    async with cluster.connect() as kube:
        visible = await reading.read(kube, scope, no_cross_namespace=no_cross_namespace_refs)
    found = rollouts.of(visible, rollouts.Wanted(scope, labels, name))
    in_scope = [e for e in visible.participants if scope in ("", e.key.namespace)]
    if name and not found and not any(name in (e.key.name, e.chart) for e in in_scope):
        raise CommandError(f"there is no HelmRelease or chart '{name}' {where}")
    with inspect.exit_on_broken_pipe():
        if output:
            data.print_data(data.of(found), output)
        elif found:
            printing.print_rollouts(found, each=each)
        else:
            others = "a release that is visible to you" if visible.namespaces else "another"
            which = "matching " * bool(name or selector)
            note(f"No {which}HelmRelease {where} follows another or leads {others}.")
            elsewhere = scope and rollouts.of(visible, rollouts.Wanted("", labels, name))
            note("Other namespaces have rollouts; see them with -A." if elsewhere else _SETUP)
