"""`helmrunner resume`"""

from typing import TYPE_CHECKING

from helmrunner.cli import completion, operating, options, progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def resume(
    names: completion.ReleaseNames = None,
    selector: operating.Selector = "",
    every: operating.All = False,
    all_namespaces: options.AllNamespaces = False,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """End a suspension, and follow the releases to their outcome."""
    from helmrunner.operations import follow, suspension

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        keys = await operating.chosen(
            kube,
            names,
            namespace=namespace,
            selector=selector,
            every=every,
            all_namespaces=all_namespaces,
        )
        results = await suspension.switch(kube, keys, suspend=False, dry_run=dry_run)
        changed = "would be resumed" if dry_run else "resumed"
        code = operating.report(results, changed=changed, unchanged="is not suspended")
        if dry_run:
            return code
        followed = [each.key for each in results if not each.error and (each.changed or names)]
        outcomes = await progress.show(follow.follow(kube, followed, timeout=limit))
        return code or progress.exit_code(outcomes, wanted=["ready", "held"])

    operating.run(kubeconfig, context, work)
