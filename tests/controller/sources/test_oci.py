from helmrunner.api import meta, resources
from helmrunner.api.resources import HELM_CHART, HELM_RELEASE, HELM_REPOSITORY, OCI_REPOSITORY
from tests.support import sources
from tests.support.registry import CHART_LAYER
from tests.support.releases import condition
from tests.support.waiting import eventually

VERIFY = {"provider": "cosign", "secretRef": {"name": "keys"}}
CHART_REF = {"kind": "OCIRepository", "name": "demo"}


async def apply(releases, resource, name, **spec):
    manifest = releases.manifest(resource, name, **({"interval": "1h"} | spec))
    return await releases.kube.apply(resource, manifest, manager="test")


async def put_secret(releases, name, data):
    secret = sources.secret(data, name=name, namespace=releases.namespace)
    await releases.kube.apply(resources.SECRET, secret, manager="test")


async def shows(releases, resource, name, type_, status, saying=""):
    async def check():
        obj = await releases.find(name, resource)
        found = obj and condition(obj, type_)
        assert found and (found["status"], saying in found["message"]) == (status, True), obj
        assert found["observedGeneration"] == obj["metadata"]["generation"]
        return obj

    return await eventually(check, 30)


async def test_a_chart_ref_follows_tags_ranges_and_signatures(releases, registry, flux):
    front = registry.front(login="user:hush", tokens=set())
    await put_secret(releases, "login", front.docker_config())
    await put_secret(releases, "keys", {"cosign.pub": registry.public_key("ours")})
    first = registry.push_chart(releases.package(version="2.3.0+site.4"))
    spec = {"url": f"{front.url}/demo", "insecure": True, "secretRef": {"name": "login"}}
    selector = {"mediaType": CHART_LAYER, "operation": "copy"}
    ref = {"tag": "2.3.0_site.4"}
    await apply(releases, OCI_REPOSITORY, "demo", ref=ref, layerSelector=selector, **spec)
    release = await releases.install(chartRef=CHART_REF)
    assert release["status"]["history"][0]["chartVersion"] == f"2.3.0+{first[7:19]}"
    status = (await releases.find("demo", OCI_REPOSITORY))["status"]
    assert status["artifact"]["revision"] == f"2.3.0_site.4@{first}"
    assert status["observedLayerSelector"] == selector

    # The layer is now extracted and packed again, which is the default.
    second = registry.push_chart(releases.package(version="2.4.0+site.1"))
    await apply(releases, OCI_REPOSITORY, "demo", ref={"semver": ">=2.0.0"}, verify=VERIFY, **spec)
    await shows(releases, OCI_REPOSITORY, "demo", "SourceVerified", "False", "is unsigned")
    assert len((await releases.reconcile())["status"]["history"]) == 1
    registry.sign("demo", second, "ours")
    flux("reconcile", "source", "oci", "demo", "--timeout=60s")
    obj = await shows(releases, OCI_REPOSITORY, "demo", "SourceVerified", "True", second)
    assert "observedLayerSelector" not in obj["status"]
    release = await releases.ready(revision=2)
    assert release["status"]["history"][0]["chartVersion"] == f"2.4.0+{second[7:19]}"
    assert "2.4.0_site.1@sha256:" in flux("get", "sources", "oci")

    await put_secret(releases, "keys", {"cosign.pub": registry.public_key("next")})
    again = {"metadata": {"annotations": {meta.REQUESTED_AT: "keys changed"}}}
    await releases.kube.patch(OCI_REPOSITORY, releases.namespace, "demo", again)
    obj = await shows(releases, OCI_REPOSITORY, "demo", "SourceVerified", "False", "wrong key")
    assert "artifact" not in obj["status"]
    await releases.apply("other", chartRef=CHART_REF)
    await releases.not_ready(None, "other", saying="wrong key")
    assert releases.history() == ["superseded", "deployed"]


async def test_charts_from_a_repository_of_type_oci(releases, registry, flux):
    front = registry.front()
    first = registry.push_chart(releases.package(version="1.0.0"))
    registry.sign("demo", first, "ours", bundle=False)
    await put_secret(releases, "keys", {"cosign.pub": registry.public_key("ours")})

    # It begins as an HTTP repository, whose status has to go.
    await releases.publish(version="0.1.0")
    await releases.install()
    await apply(releases, HELM_REPOSITORY, "charts", url=front.url, type="oci", insecure=True)
    release = await releases.ready(revision=2)
    assert release["status"]["history"][0]["chartVersion"] == "1.0.0"
    assert (await releases.find("charts", HELM_REPOSITORY))["status"] == {}
    assert "True" in flux("get", "sources", "helm")
    flux("reconcile", "source", "helm", "charts", "--timeout=60s")
    flux("create", "source", "helm", "made", f"--url={front.url}", "--timeout=60s")

    name = f"{releases.namespace}-web"
    patch = {"spec": {"chart": {"spec": {"verify": VERIFY, "interval": "1s"}}}}
    await releases.kube.patch(HELM_RELEASE, releases.namespace, "web", patch)
    await shows(releases, HELM_CHART, name, "SourceVerified", "True")
    second = registry.push_chart(releases.package(version="1.1.0"))
    obj = await shows(releases, HELM_CHART, name, "SourceVerified", "False", "is unsigned")
    assert obj["status"]["artifact"]["revision"] == "1.0.0"
    registry.sign("demo", second, "ours", bundle=False)
    release = await releases.ready(revision=3)
    assert release["status"]["history"][0]["chartVersion"] == "1.1.0"


async def test_an_index_entry_in_a_registry_installs(releases, registry, chart_repository):
    registry.push_chart(releases.package())
    entry = f"{{name: demo, version: 0.1.0, urls: ['{registry.url}/demo:0.1.0']}}"
    index = f"apiVersion: v1\nentries:\n  demo: [{entry}]\n"
    (chart_repository.directory / "index.yaml").write_text(index)
    await apply(releases, HELM_REPOSITORY, "charts", url=chart_repository.url)
    release = await releases.install()
    assert release["status"]["history"][0]["chartVersion"] == "0.1.0"
