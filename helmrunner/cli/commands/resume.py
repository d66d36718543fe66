"""`helmrunner resume`"""

from typing import TYPE_CHECKING

from helmrunner.cli import completion, options
from helmrunner.cli.options import operate
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def resume(
    names: completion.ReleaseNames = None,
    selector: operate.Selector = "",
    every: operate.All = False,
    all_namespaces: options.AllNamespaces = False,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """End a suspension, and follow the releases to their outcome."""
    from helmrunner.operations import follow
    from helmrunner.operations.write import suspend

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        keys = await operate.chosen(
            kube,
            names,
            namespace=namespace,
            selector=selector,
            every=every,
            all_namespaces=all_namespaces,
        )
        results = await suspend.set_suspend_all(kube, keys, suspend=False, dry_run=dry_run)
        changed = "would be resumed" if dry_run else "resumed"
        code = operate.report(results, changed=changed, unchanged="is not suspended")
        if dry_run:
            return code
        followed = [each.key for each in results if not each.error and (each.changed or names)]
        outcomes = await progress.show(follow.follow(kube, followed, timeout=limit))
        return code or progress.exit_code(outcomes, wanted=["ready", "held"])

    operate.run(kubeconfig, context, work)
