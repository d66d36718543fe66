"""The checks that refuse an action before anything has been written."""

from helmrunner.api.actions import CRDPolicy
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.chart import Chart
from helmrunner.helm.crds import policy as crd_policy
from helmrunner.helm.errors import ActionAborted, ProjectsViolated
from helmrunner.helm.storage import record_size
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values


def check_values(values: Values) -> None:
    if values.inexact:
        raise ActionAborted(
            f"the number that a Secret gives for {values.inexact[0]} would reach the chart as a "
            "float, such as 1.2e+07; set literal: true on the reference to pass it as a string"
        )


def check_namespace(target: Target, last: Record | None) -> None:
    """Refuses a stored release of another namespace, as Helm would change the wrong objects."""
    if last and last.namespace != target.namespace:
        raise ActionAborted(
            f"a release of this name is stored in {target.storage_namespace} already, "
            f"with its objects in namespace {last.namespace}"
        )


async def before_writing(
    run: ActionRun, chart: Chart, policy: CRDPolicy, *, server_side: bool
) -> None:
    """Refuses an install or an upgrade that would otherwise fail halfway."""
    release, installing = run.helm_release, run.action == "install"
    applied = () if policy == "Skip" else run.crds
    # The namespace and the CRDs do not pass through the gateway, which checks all other writes.
    rules = await run.project_rules()
    if rules and (violations := await rules.of_preparation(applied, installing=installing)):
        raise ProjectsViolated(violations)
    writes_first = bool(applied) or (installing and release.spec.install.create_namespace)
    await record_size.check_estimate(run, chart, rendering=writes_first)
    if policy == "CreateReplace":
        kube, labels = run.cluster.kube, release.origin_labels
        with run.endpoint.channel.api_wait.running():
            await crd_policy.check_replacing(kube, run.crds, labels=labels, server_side=server_side)
