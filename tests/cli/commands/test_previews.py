"""`render` and `diff`, against releases that the controller made."""

import asyncio
import base64
import json
import re

import pytest
import yaml
from typer.testing import CliRunner

from helmrunner.api.resources import (
    CONFIG_MAP,
    CRD,
    GIT_REPOSITORY,
    HELM_RELEASE,
    HELM_REPOSITORY,
    PERSISTENT_VOLUME_CLAIM,
    SECRET,
)
from helmrunner.cli import main
from helmrunner.helm.storage import Storage
from helmrunner.release.objects import manifest
from tests.support import charts

SECRETS = """\
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: {{ .Values.password }}
  salt: {{ randAlphaNum 20 | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: copies
  annotations:
    {{- $kept := lookup "v1" "Secret" .Release.Namespace "login" }}
    checksum/login: {{ empty $kept | ternary (randAlpha 9) "kept" | sha256sum | quote }}
data:
  url: db://app:{{ .Values.password }}@db
  encoded: {{ .Values.password | b64enc }}
"""
EXTRAS = """\
{{- if not .Values.slim }}
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: precious, annotations: {helm.sh/resource-policy: keep}}
{{- end }}
"""


@pytest.fixture
def run(cluster, namespace, tools, tmp_path, monkeypatch):
    monkeypatch.setattr("helmrunner.tools.pinned.ensure", lambda _: tools)
    monkeypatch.setattr("helmrunner.tools.pinned.cache_directory", lambda: tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))

    async def invoke(command, *arguments, given=()):
        line = [command, "-n", namespace, *map(str, arguments), *(["-f", "-"] if given else [])]
        return await asyncio.to_thread(
            CliRunner().invoke,
            main._application(),
            line,
            input=yaml.safe_dump_all(given),
            catch_exceptions=False,
        )

    return invoke


def release(name="web", **spec):
    chart = {"spec": {"chart": "demo", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    return made(HELM_RELEASE, name, spec={"interval": "1h", "chart": chart} | spec)


def made(resource, name, **body):
    kind = {"apiVersion": resource.api_version, "kind": resource.kind}
    return kind | {"metadata": {"name": name}} | body


def changed(result):
    lines = result.stdout.splitlines()
    return [line for line in lines if line[0] in "+-" and line[:4] not in ("--- ", "+++ ")]


def actions(result):
    (found,) = json.loads(result.stdout)["releases"]
    return {each["name"]: each["action"] for each in found["objects"]}, found["warnings"]


async def test_a_diff_shows_each_change_and_nothing_else(run, releases, kube, namespace):
    templates = {"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.DEPLOYMENT}
    await releases.publish(templates | {"c.yaml": SECRETS, "d.yaml": EXTRAS})
    await kube.create(
        SECRET,
        {"metadata": {"name": "db", "namespace": namespace}}
        | {"stringData": {"values.yaml": "password: first-word"}},
    )
    spec = {
        "valuesFrom": [{"kind": "Secret", "name": "db"}],
        "commonMetadata": {"labels": {"team": "a"}},
    }
    await releases.install(**spec)

    same = await run("diff", given=[release(**spec)])
    assert (same.exit_code, same.stdout) == (0, "")
    assert "not counted: Secret/login: /stringData/salt" in same.stderr

    one = await run("diff", given=[release(**spec, values={"replicas": 2})])
    assert (one.exit_code, changed(one)) == (1, ["-  replicas: 1", "+  replicas: 2"])

    rotated = made(SECRET, "db", stringData={"values.yaml": "password: second-word"})
    masked = await run("diff", given=[release(**spec, values={"slim": True}), rotated])
    assert [line for line in changed(masked) if "secret" in line and line[0] == "+"] == [
        "+  password: '<secret: after>'",
        "+  encoded: '<secret: after>'",
        "+  url: 'db://app:<secret: after>@db'",
    ]
    assert f"prune ConfigMap/{namespace}/extra" in masked.stdout
    assert f"ConfigMap/{namespace}/precious is kept" in masked.stdout
    rendered = await run("render", "web")
    assert "db://app:<secret>@db" in rendered.stdout
    for word in ("first-word", "second-word"):
        assert word not in masked.output + rendered.output
        assert base64.b64encode(word.encode()).decode() not in masked.output + rendered.output

    await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "by hand"}})
    drifted = await run("diff", "web")
    assert changed(drifted) == ["-  message: by hand", "+  message: hello"]
    assert releases.history() == ["deployed"]
    assert (await releases.data())["message"] == "by hand"


async def test_refusals_owners_and_crds_are_reported(run, releases, kube, namespace, crd_group):
    await releases.publish({"a.yaml": charts.DEPLOYMENT, "b.yaml": charts.CONFIG_MAP})
    await releases.install(version="0.1.0", install={"serverSideApply": False})
    owner = {"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": namespace}
    metadata = {"name": "taken", "namespace": namespace, "annotations": owner}
    await kube.create(CONFIG_MAP, {"metadata": metadata})
    gizmo = "{apiVersion: GROUP/v1, kind: Gizmo, metadata: {name: gizmo}}"
    templates = {
        "a.yaml": charts.DEPLOYMENT.replace("app: {{", "app: new-{{"),
        "b.yaml": charts.CONFIG_MAP.replace("  message:", "  # message:"),
        "c.yaml": f'{{{{ if .Capabilities.APIVersions.Has "GROUP/v1" }}}}{gizmo}{{{{ end }}}}',
        "d.yaml": "{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: removed}}",
        "e.yaml": "\n---\n".join([yaml.safe_dump(made(CONFIG_MAP, "taken"))] * 2),
    }
    templates["c.yaml"] = " " + templates["c.yaml"].replace("GROUP", crd_group)
    crd = yaml.safe_dump(charts.crd(crd_group, ["size"]))
    await releases.publish(templates, "0.2.0", files={"crds/gizmo.yaml": crd})

    creating = release(upgrade={"crds": "Create"})
    creating["spec"]["chart"]["spec"]["version"] = "0.1.0"
    result = await run("diff", "--revision", "0.2.0", "-o", "json", given=[creating])
    found, warnings = actions(result)
    assert result.exit_code == 1
    assert found == {
        **dict.fromkeys([f"gizmos.{crd_group}", "gizmo", "removed"], "add"),
        **dict.fromkeys(["web", "taken"], "change"),
    }
    assert "-  message: hello" in result.stdout
    selector = '{"matchLabels":{"app":"new-web"}}'
    if int((await kube.request("GET", "/version"))["minor"]) < 34:
        selector = (
            'v1.LabelSelector{MatchLabels:map[string]string{"app":"new-web"}, '
            "MatchExpressions:[]v1.LabelSelectorRequirement(nil)}"
        )
    assert sorted(text.replace(f"{namespace}/", "") for text in warnings) == [
        "ConfigMap/taken belongs to the Helm release other; this release would take it over",
        "ConfigMap/taken is rendered 2 times",
        "CronJob/removed: the cluster does not serve CronJob in batch/v1beta1",
        "Deployment/web: the server refuses it: spec.selector is immutable [the server says: "
        f"spec.selector: Invalid value: {selector}: field is immutable]",
    ]
    assert await kube.find(CRD, "", f"gizmos.{crd_group}") is None

    skipping = await run("diff", "web", "--revision", "0.2.0", "-o", "markdown")
    assert "upgrade.crds is not set" in skipping.stdout
    assert "add Gizmo" not in skipping.stdout
    missing = await run("diff", "web", "--revision", "9.0.0")
    assert (missing.exit_code, missing.stdout) == (2, "")
    assert "9.0.0" in missing.stderr


async def test_render_needs_no_cluster_and_equals_what_is_installed(
    run, releases, kube, namespace, chart_repository, monkeypatch, tmp_path
):
    block = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: block}\ndata:\n  text: |\n    one\n"
    templates = {"a.yaml": charts.DEPLOYMENT, "b.yaml": block, "test.yaml": charts.TEST_POD}
    await releases.publish(templates)
    images = [{"name": "example.invalid/app", "newTag": "2"}]
    spec = {"values": {"replicas": 2}, "postRenderers": [{"kustomize": {"images": images}}]}
    source = made(HELM_REPOSITORY, "charts", spec={"url": chart_repository.url, "interval": "1h"})
    new = await run("diff", "-o", "json", given=[release(**spec)])
    assert actions(new) == ({"web": "add", "block": "add", "web-test": "add"}, [])
    await releases.install(**spec)
    installed = manifest.parse((await Storage(kube, namespace, "web").last()).manifest)

    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    rendered = await run("render", given=[release(**spec), source])
    assert manifest.parse(rendered.stdout) == installed
    assert "example.invalid/app:2" in rendered.stdout

    local = await run("render", "--chart", releases.package(version="7.0.0"), given=[release()])
    assert manifest.parse(local.stdout)[0]["data"]["version"] == "7.0.0"
    unfilled = await run("render", given=[release(values={"message": "${greeting}"}), source])
    assert (unfilled.exit_code, unfilled.stdout) == (2, "")
    assert "greeting" in unfilled.stderr


async def test_a_folder_is_compared_at_a_git_revision(run, releases, git_repository):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    objects = [made(CONFIG_MAP, "old"), made(PERSISTENT_VOLUME_CLAIM, "data", spec=size)]
    git_repository.commit({"apps/all.yaml": yaml.safe_dump_all(objects)})
    git_repository.tag("v1")
    git_repository.commit({"apps/all.yaml": yaml.safe_dump(made(CONFIG_MAP, "new"))})
    git_repository.tag("v2")
    source = releases.manifest(GIT_REPOSITORY, "fleet", **git_repository.spec(ref={"tag": "v1"}))
    await releases.kube.apply(GIT_REPOSITORY, source)
    reference = {"kind": "GitRepository", "name": "fleet"}
    parent = releases.manifest(
        HELM_RELEASE,
        "web",
        interval="1h",
        chart={"spec": {"chart": "apps", "sourceRef": reference}},
    )
    parent["metadata"]["annotations"] = {"helmrunner.io/manifests": "true"}
    await releases.kube.apply(HELM_RELEASE, parent)
    await releases.ready()

    assert (await run("diff", "web")).exit_code == 0
    moved = await run("diff", "web", "--revision", "v2", "-o", "json")
    assert actions(moved) == ({"new": "add", "old": "prune", "data": "keep"}, [])


COPIED = """\
{{- $kept := (lookup "v1" "Secret" .Release.Namespace "own").data | default dict }}
{{- $password := $kept.password | default (randAlphaNum 8 | printf "P1%s" | b64enc) | b64dec }}
{{- $fresh := randAlphaNum 16 | printf "F1%s" }}
apiVersion: v1
kind: Secret
metadata: {name: own}
data: {password: {{ $password | b64enc }}}
stringData: {user: admin, host: web-database, url: "db://admin:{{ $fresh }}@db"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web-database}
data:
  login: admin:{{ $password }}@web-database/{{ .Values.message }}
  fresh: {{ $fresh }} for {{ .Values.message }}
  read: {{ (lookup "v1" "Secret" .Release.Namespace "outside").data.token | b64dec }}
"""
MANUAL = {"metadata": {"annotations": {"helmrunner.io/sync": "manual"}}}
HOOK = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: "%s", annotations: {helm.sh/hook: "%s"}}
data: {step: "%s"}
"""


async def test_a_charts_own_passwords_are_masked_in_its_copies(run, releases, kube, namespace):
    outside = {"metadata": {"name": "outside", "namespace": namespace}}
    await kube.create(SECRET, outside | {"stringData": {"token": "read-by-lookup"}})
    await releases.publish({"a.yaml": COPIED})
    results = [await run(command, given=[release()]) for command in ("diff", "render")]
    await releases.install()
    results += [await run("diff", given=[release(values={"message": "new"})])]
    for result in results:
        assert re.search("login: '?admin:<secret[a-z: ]*>@web-database/", result.stdout)
        assert not re.search("P1|F1|read-by-lookup", result.stdout)
    assert not re.search("P1|F1", (await run("manifests", "web")).stdout)


async def test_hooks_are_compared_with_the_stored_ones(run, releases, kube, namespace):
    templates = {
        "a.yaml": HOOK % ("migrate-{{ .Release.Revision }}", "pre-upgrade", "{{ .Values.step }}"),
        "b.yaml": HOOK % ("test-{{ randAlphaNum 5 | lower }}", "test", "{{ randAlpha 9 }}"),
        "c.yaml": "{{ if .Values.old }}\n" + HOOK % ("old", "pre-delete", "") + "{{ end }}",
        "d.yaml": "{{ if .Values.new }}\n" + HOOK % ("new", "post-upgrade", "") + "{{ end }}",
    }
    await releases.publish(templates)
    await releases.install(values={"step": "one", "old": True})
    unrelated = await run("diff", given=[release(values={"step": "one", "old": True, "x": 1})])
    assert (unrelated.exit_code, unrelated.stdout) == (0, "")

    result = await run("diff", given=[release(values={"step": "two", "new": True})])
    assert result.exit_code == 1
    assert sorted(re.findall(rf"(?m)^# .*: (\w+) ConfigMap/{namespace}/(.*)", result.stdout)) == [
        ("add", "new (post-upgrade hook)"),
        ("change", "migrate-2 (pre-upgrade hook)"),
        ("remove", "old (pre-delete hook)"),
    ]
    assert "-  step: one\n+  step: two\n" in result.stdout

    await kube.patch(HELM_RELEASE, namespace, "web", MANUAL | {"spec": {"values": {"step": "3"}}})
    await releases.has("Synced", "False", "AwaitingApproval")
    assert re.search(r"change \w{12} waits for", (await run("diff", "web")).stderr)
    assert re.search(r"Waiting .* change \w{12} waits for", (await run("get")).stdout)
