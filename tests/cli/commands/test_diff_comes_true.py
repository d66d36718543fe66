"""The same cases through `diff` and through the controller, checked against the cluster."""

import json

import pytest

from helmrunner.api.resources import CONFIG_MAP, OCI_REPOSITORY, Resource
from tests.controller.releases.actions.test_removed_apis import custom, define
from tests.support import charts
from tests.support.origins import MANUAL, templates

CHART = {
    "web.yaml": charts.CONFIG_MAP,
    "extra.yaml": """\
{{- range $name, $annotations := .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, annotations: {{ toJson $annotations }}}
{{- end }}
""",
    "hook.yaml": "{{ if .Values.hookOutcome }}\n" + charts.job_hook("post-upgrade") + "{{ end }}",
}


async def config_maps(releases):
    found = await releases.kube.list(CONFIG_MAP, releases.namespace)
    return {
        each["metadata"]["name"]: (each.get("data"), each["metadata"].get("labels"))
        for each in found
    }


async def comes_true(cli, releases, *, code):
    """Approves the diff by its id. Returns the diff, once the cluster has done what it said."""
    before, revisions = await config_maps(releases), len(releases.history())
    (diff,) = json.loads((await cli("diff", "web", "-o", "json", code=code)).out)["releases"]
    await cli("sync", "web", "--change", diff["change"])
    after = await config_maps(releases)
    done = {
        name: "add" if name not in before else "change" if name in after else "prune"
        for name in before | after
        if before.get(name) != after.get(name)
    }
    said = [o for o in diff["objects"] if o["kind"] == "ConfigMap" and o["action"] != "keep"]
    assert {each["name"]: each["action"] for each in said} == done
    assert len(releases.history()) - revisions == code
    return diff


@pytest.mark.simulated_node
async def test_changes_of_spec_and_chart(cli, releases):
    await releases.publish(CHART)
    extra = {"dropped": {}, "kept": {"helm.sh/resource-policy": "keep"}}
    await releases.apply(annotations=MANUAL, values={"extra": extra}, maxHistory=20)
    await releases.not_ready("AwaitingApproval")
    await comes_true(cli, releases, code=1)

    await releases.publish(CHART | templates("same-version") | {"web.yaml": ""})
    await releases.patch(postRenderStrategy="nohooks")
    await comes_true(cli, releases, code=0)

    await releases.publish(CHART, "0.2.0")
    await releases.until(lambda obj: obj["status"]["lastAttemptedRevision"] == "0.2.0")
    await releases.patch(values={"extra": None}, commonMetadata={"labels": {"a": "b"}})
    diff = await comes_true(cli, releases, code=1)
    assert [each["name"] for each in diff["objects"] if each["action"] == "keep"] == ["kept"]

    await releases.patch(values={"extra": {"leftover": {}}, "hookOutcome": "fail"})
    await releases.has("Synced", "False", "AwaitingApproval")
    await cli("sync", "web", code=1)
    await releases.patch(values={"extra": None, "hookOutcome": None})
    diff = await comes_true(cli, releases, code=1)
    assert ("leftover", "prune") in [(each["name"], each["action"]) for each in diff["objects"]]


async def test_a_stored_revision_with_a_removed_api(cli, releases, kube, crd_group):
    old = f"{crd_group}/v1alpha1"
    chosen = f'{{{{ if .Capabilities.APIVersions.Has "{old}/Gizmo" }}}}{old}'
    chosen += f"{{{{ else }}}}{crd_group}/v1{{{{ end }}}}"
    await define(kube, crd_group, served=("v1", "v1alpha1"))
    await releases.publish({"web.yaml": charts.CONFIG_MAP, "gizmo.yaml": custom(chosen)})
    await releases.install()
    await releases.annotate(MANUAL)
    await define(kube, crd_group, served=("v1",))
    await releases.patch(values={"message": "two"})

    diff = await comes_true(cli, releases, code=1)
    assert [each["kind"] for each in diff["objects"]] == ["ConfigMap"]
    assert f"Gizmo was mapped from {old}" in "".join(diff["warnings"])
    assert await releases.find("web", Resource(crd_group, "v1", "gizmos", "Gizmo"))


async def test_without_digest_tracking(cli, own_releases, start_controller, registry):
    releases = own_releases
    start_controller("--feature-gates=DisableChartDigestTracking=true")
    registry.push_chart(releases.package())
    spec = {"url": f"{registry.url}/demo", "insecure": True, "ref": {"semver": "*"}}
    source = releases.manifest(OCI_REPOSITORY, "oci", interval="1h", **spec)
    await releases.kube.apply(OCI_REPOSITORY, source)
    await releases.install(chartRef={"kind": "OCIRepository", "name": "oci"})
    await comes_true(cli, releases, code=0)
    registry.push_chart(releases.package(version="0.2.0"))
    diff = await comes_true(cli, releases, code=1)
    assert "+  version: 0.2.0\n" in diff["objects"][0]["diff"]
