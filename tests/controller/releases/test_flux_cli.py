import yaml

from helmrunner.api.kustomization import KUSTOMIZATION
from tests.support import charts
from tests.support.fleet import serve_kustomizations
from tests.support.waiting import eventually

QUICK = "--timeout=60s"


async def list_in_a_kustomization(releases, flux, kubectl):
    """`flux tree` reaches a HelmRelease only from a Kustomization's inventory."""
    await serve_kustomizations(releases.kube, flux, kubectl)
    kind = KUSTOMIZATION
    source = {"kind": "GitRepository", "name": "none"}
    await releases.kube.create(
        kind, releases.manifest(kind, "apps", interval="1h", prune=False, sourceRef=source)
    )
    entry = {"id": f"{releases.namespace}_web_helm.toolkit.fluxcd.io_HelmRelease", "v": "v2"}
    status = {"status": {"inventory": {"entries": [entry]}}}
    await releases.kube.patch(kind, releases.namespace, "apps", status, subresource="status")


async def test_flux_and_kubectl_drive_a_release(
    releases, chart_repository, flux, kubectl, tmp_path
):
    chart_repository.publish(releases.package({"cm.yaml": charts.CONFIG_MAP}))
    (tmp_path / "values.yaml").write_text("message: from-flux\n")
    flux("create", "source", "helm", "charts", f"--url={chart_repository.url}", "--interval=1h")
    source = ["--source=HelmRepository/charts", "--chart=demo", "--interval=1h"]
    flux("create", "hr", "web", *source, f"--values={tmp_path / 'values.yaml'}", QUICK)
    kubectl("wait", "hr/web", "--for=condition=Ready", QUICK)
    assert flux("get", "hr", "web", "--no-header").split()[:4] == ["web", "0.1.0", "False", "True"]

    flux("reconcile", "hr", "web", QUICK)
    flux("reconcile", "hr", "web", "--reset", QUICK)
    assert releases.history() == ["deployed"]
    flux("reconcile", "hr", "web", "--force", QUICK)
    assert releases.history() == ["superseded", "deployed"]
    chart_repository.publish(releases.package(version="0.2.0"))
    flux("reconcile", "source", "helm", "charts", QUICK)
    flux("reconcile", "hr", "web", "--with-source", QUICK)
    assert await releases.data() == {"message": "from-flux", "version": "0.2.0"}

    flux("suspend", "hr", "web")
    await releases.patch(values={"message": "resumed"})
    flux("resume", "hr", "web", QUICK)
    assert (await releases.data())["message"] == "resumed"

    await eventually(lambda: "UpgradeSucceeded" in flux("events", "--for=HelmRelease/web"))
    trace = flux("trace", "configmap", "web")
    assert "Managed by Flux" in trace
    assert chart_repository.url in trace
    await list_in_a_kustomization(releases, flux, kubectl)
    assert f"ConfigMap/{releases.namespace}/web" in flux("tree", "kustomization", "apps")
    assert "lastAttemptedRevision: 0.2.0" in flux("debug", "hr", "web", "--show-status")
    assert "chartVersion: 0.2.0" in flux("debug", "hr", "web", "--show-history")
    assert yaml.safe_load(flux("export", "hr", "web"))["spec"]["values"] == {"message": "resumed"}

    flux("delete", "hr", "web", "--silent")
    kubectl("wait", "hr/web", "--for=delete", QUICK)
    assert releases.history() == []
