"""`doctor --render`. hack/try-takeover runs it on releases that real Flux made."""

import asyncio
import json
import re
from datetime import date

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import BUCKET, DEPLOYMENT, HELM_RELEASE, OCI_REPOSITORY, SECRET
from helmrunner.formats import yaml
from helmrunner.helm.storage import Storage
from helmrunner.release.objects import manifest
from tests.support import charts, takeover

PASSWORD, EARLIER = "correct-horse-battery", "an-earlier-password"


@pytest.fixture
def rendered(doctor):
    async def run(*flags, code=1):
        result = await doctor("--render", "-o", "json", *flags)
        assert result.returncode == code, result.stdout + result.stderr
        assert re.fullmatch(r"(Rendered \d+ of \d+ releases\n)*", result.stderr)
        assert PASSWORD not in result.stdout
        assert EARLIER not in result.stdout
        return {each["name"]: each["render"] for each in json.loads(result.stdout)["releases"]}

    return run


async def edit(releases, name, change):
    """Changes the stored manifest, as if another controller had rendered it."""
    storage = Storage(releases.kube, releases.namespace, name)
    await storage.edit(
        await storage.last(), lambda body: body.update(manifest=change(body["manifest"]))
    )


def results(found):
    return {name: each["result"] for name, each in found.items()}


async def test_it_names_differences_and_failures_and_nothing_else(
    own_releases, start_controller, rendered, doctor, chart_repository, kube, namespace
):
    releases, flag = own_releases, f"--allow-schema-urls={chart_repository.url}/**"
    controller = start_controller(flag, "--feature-gates=UseHelm3Defaults=true")
    schema = chart_repository.directory / "schema.json"
    schema.write_text("{}")
    linked = json.dumps({"$ref": f"{chart_repository.url}/schema.json"})
    keyed = charts.CONFIG_MAP + "  {{ .Values.message }}: here\n"
    refusing = '{{ if .Values.refuse }}{{ fail (print "not " .Values.message) }}{{ end }}'
    await releases.publish({"configmap.yaml": keyed, "refusing.yaml": refusing})
    await releases.publish(name="schema", files={"values.schema.json": linked})
    await releases.publish(takeover.VOLATILE, name="volatile")
    await releases.publish({"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.TEST_POD}, name="hooked")
    metadata = {"namespace": namespace, "name": "words"}
    await kube.create(SECRET, {"metadata": metadata, "stringData": {"word": PASSWORD}})
    word = {"kind": "Secret", "name": "words", "valuesKey": "word", "targetPath": "message"}
    await asyncio.gather(
        *(releases.install(name, valuesFrom=[word]) for name in ("other", "pending", "broken")),
        *(releases.install(name, chart="volatile") for name in ("installed", "upgraded")),
        releases.install("schema", chart="schema"),
        releases.install("helm3", chart="hooked", commonMetadata={"labels": {"team": "a"}}),
    )
    await releases.reconcile("upgraded", meta.FORCE_AT)
    await releases.ready("upgraded", revision=2)
    controller.stop()

    def as_flux_once_did(text):
        labels = {meta.ORIGIN_NAME_LABEL: "upgraded", meta.ORIGIN_NAMESPACE_LABEL: namespace}
        objects = manifest.parse(text.replace(f"on {date.today()}", "on 2020-02-03"))
        return "---\n".join(yaml.dump(manifest.with_metadata(o, labels=labels)) for o in objects)

    await edit(releases, "upgraded", as_flux_once_did)
    await edit(releases, "installed", lambda text: text.replace("revision 1 of", "version 1 of"))
    await edit(releases, "other", lambda text: text.replace(": here", f": {EARLIER}"))
    await releases.patch("pending", values={"more": 1})
    await releases.patch("broken", values={"refuse": True})
    await releases.apply("new", valuesFrom=[word])

    found = await rendered()
    assert results(found) == {
        "upgraded": "same",
        "installed": "differs",
        "other": "differs",
        "helm3": "differs",
        "pending": "pending",
        "new": "pending",
        "broken": "fails",
        "schema": "fails",
    }
    assert found["installed"]["changes"] == ["ConfigMap/installed: /data/revision"]
    assert "Secret/upgraded: /data/password" in found["upgraded"]["generated"]
    assert "ConfigMap/upgraded: /data/day" in found["upgraded"]["generated"]
    assert found["other"]["changes"] == ["ConfigMap/other: /data/<secret>"]
    assert found["helm3"]["changes"] == ["hook Pod/helm3-test: /metadata/labels"]
    assert "--feature-gates=UseHelm3Defaults=true" in found["helm3"]["why"]
    assert "the values have changed" in found["pending"]["why"]
    assert "not <secret>" in found["broken"]["why"]
    assert "--allow-schema-urls=" in found["schema"]["why"]

    gone = [name for name in found if name not in ("schema", "helm3")]
    for name in gone:
        await kube.patch(HELM_RELEASE, namespace, name, {"metadata": {"finalizers": None}})
        await kube.delete(HELM_RELEASE, namespace, name)
    text = await doctor("--render", flag)
    assert text.returncode == 1
    assert "hook Pod/helm3-test: /metadata/labels" in text.stdout
    assert "2 continue. Next upgrades: 1 differs, 1 same. Something needs" in text.stdout
    await releases.patch("helm3", postRenderStrategy="nohooks")
    assert results(await rendered(flag, code=0)) == {"helm3": "same", "schema": "same"}
    schema.unlink()
    assert results(await rendered(flag)) == {"helm3": "same", "schema": "unchecked"}


async def test_no_change_that_is_coming_goes_unnamed(
    own_releases, start_controller, rendered, doctor, chart_repository
):
    releases, controller = own_releases, start_controller()
    await releases.publish(takeover.VOLATILE)
    await releases.install()
    controller.stop()
    text = await doctor("--render")
    assert text.returncode == 0
    assert "Secret/web: /data/password (generated)" in text.stdout
    chart_repository.publish(releases.package(takeover.VOLATILE, "0.2.0"))
    assert results(await rendered()) == {"web": "pending"}
    await releases.patch(suspend=True, values={"message": "other"})
    assert results(await rendered()) == {"web": "pending"}


async def test_builtin_sources_get_none_of_the_operators_credentials(
    own_releases, rendered, kube, registry, laptop, tools, monkeypatch
):
    releases, front = own_releases, registry.front(login=f"user:{PASSWORD}", tokens=set())
    monkeypatch.setenv("HELMRUNNER_TOOLS_DIR", str(tools))
    registry.push_chart(releases.package())
    laptop.docker({front.host: front.login})
    private = {"url": f"{front.url}/demo", "insecure": True, "ref": {"tag": "0.1.0"}}
    await kube.create(
        OCI_REPOSITORY, releases.manifest(OCI_REPOSITORY, "private", interval="1h", **private)
    )
    await releases.apply("private", chartRef={"kind": OCI_REPOSITORY.kind, "name": "private"})
    # source-controller has credentials of its own, for which the operator's may stand in.
    assert results(await rendered("--sources=external")) == {"private": "pending"}

    cloud = {"endpoint": "127.0.0.1:1", "bucketName": "charts", "provider": "aws"}
    await kube.create(BUCKET, releases.manifest(BUCKET, "cloud", interval="1h", **cloud))
    await releases.apply("cloud")
    chart = {"chart": "./demo", "sourceRef": {"kind": BUCKET.kind, "name": "cloud"}}
    await releases.patch("cloud", chart={"spec": chart})
    found = await rendered("--sources=builtin")
    assert results(found) == {"private": "unchecked", "cloud": "unchecked"}, found
    assert "own cloud identity is not lent" in found["cloud"]["why"]


async def test_it_goes_by_the_controllers_flags(
    own_releases, start_controller, rendered, kube, namespace, kubectl
):
    releases, controller = own_releases, start_controller()
    await releases.publish()
    unused = '{{ if .Values.host }}{{ getHostByName "localhost" }}{{ end }}'
    await releases.publish({"a.yaml": charts.CONFIG_MAP + unused}, name="dns")
    kubectl(
        "create",
        "rolebinding",
        "own",
        "--clusterrole=cluster-admin",
        f"--serviceaccount={namespace}:own",
    )
    await releases.install("dns", chart="dns", serviceAccountName="own")
    controller.stop()
    await releases.apply("tenant")
    await releases.apply("gated", chartRef={"kind": "ExternalArtifact", "name": "any"})
    await releases.apply("abroad", chartRef={"kind": "HelmChart", "name": "a", "namespace": "b"})
    cluster = {"server": kube.config.server, "insecure-skip-tls-verify": True}
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": PASSWORD}}],
    }
    metadata = {"namespace": namespace, "name": "remote"}
    await kube.create(
        SECRET, {"metadata": metadata, "stringData": {"value": json.dumps(kubeconfig)}}
    )
    await releases.apply("remote", kubeConfig={"secretRef": {"name": "remote"}})
    for name, more in ("away", {}), ("notation", {"verify": {"provider": "notation"}}):
        spec = {"url": "oci://127.0.0.1:1/chart", "insecure": True, "interval": "1h"} | more
        await kube.create(OCI_REPOSITORY, releases.manifest(OCI_REPOSITORY, name, **spec))
        await releases.apply(name, chartRef={"kind": OCI_REPOSITORY.kind, "name": name})

    flags = ["--default-service-account=tenant", "--no-cross-namespace-refs"]
    flags.append("--feature-gates=AllowDNSLookups=true")
    await kube.create(DEPLOYMENT, takeover.deployment(namespace, *flags))
    try:
        found = await rendered()
    finally:
        await kube.delete(DEPLOYMENT, namespace, "helm-controller")
    expected = {
        "tenant": ("fails", "--default-service-account=tenant"),
        "gated": ("fails", "--feature-gates=ExternalArtifact=true"),
        "abroad": ("fails", "--no-cross-namespace-refs"),
        "remote": ("fails", "--insecure-kubeconfig-tls"),
        "notation": ("fails", "--sources=external"),
        "away": ("unchecked", "cannot be fetched from here"),
        "dns": ("unchecked", "host names"),
    }
    for name, (result, words) in expected.items():
        assert (found[name]["result"], words in found[name]["why"]) == (result, True), found[name]
