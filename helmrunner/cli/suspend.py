"""`helmrunner suspend`"""

from typing import TYPE_CHECKING

from helmrunner.cli import completion, operating, options, progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def suspend(
    names: completion.ReleaseNames = None,
    selector: operating.Selector = "",
    every: operating.All = False,
    all_namespaces: options.AllNamespaces = False,
    dry_run: progress.DryRun = False,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Make the controller leave releases alone."""
    from helmrunner.operations import suspension

    async def work(kube: "KubeClient") -> int:
        keys = await operating.chosen(
            kube,
            names,
            namespace=namespace,
            selector=selector,
            every=every,
            all_namespaces=all_namespaces,
        )
        results = await suspension.switch(kube, keys, suspend=True, dry_run=dry_run)
        changed = "would be suspended" if dry_run else "suspended"
        return operating.report(results, changed=changed, unchanged="is already suspended")

    operating.run(kubeconfig, context, work)
