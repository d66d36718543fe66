"""`helmrunner suspend`"""

from typing import TYPE_CHECKING

from helmrunner.cli import completion, options
from helmrunner.cli.options import operate
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def suspend(
    names: completion.ReleaseNames = None,
    selector: operate.Selector = "",
    every: operate.All = False,
    all_namespaces: options.AllNamespaces = False,
    dry_run: progress.DryRun = False,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Make the controller leave releases alone."""
    from helmrunner.operations.write import suspend as write_suspend

    async def work(kube: "KubeClient") -> int:
        keys = await operate.chosen(
            kube,
            names,
            namespace=namespace,
            selector=selector,
            every=every,
            all_namespaces=all_namespaces,
        )
        results = await write_suspend.set_suspend_all(kube, keys, suspend=True, dry_run=dry_run)
        changed = "would be suspended" if dry_run else "suspended"
        return operate.report(results, changed=changed, unchanged="is already suspended")

    operate.run(kubeconfig, context, work)
