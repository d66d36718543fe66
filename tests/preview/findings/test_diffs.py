"""Findings through the commands: against a base, and against a cluster."""

import json

import pytest
import yaml

from helmrunner.api.resources import DEPLOYMENT, SECRET
from helmrunner.cli.output.markdown import of_report
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors
from helmrunner.preview.diff import ReleaseDiff, Report
from helmrunner.preview.findings import Finding, Severity
from helmrunner.release.objects import manifest
from tests.cli.conftest import cli as cli
from tests.cli.output.test_markdown import WEB, config, page
from tests.cli.output.test_markdown import release as diff_of
from tests.support import charts
from tests.support.findings import (
    UPDATES,
    binding,
    claim,
    crd,
    database,
    hook,
    role,
    service,
    workload,
)
from tests.support.fleet import obj, release
from tests.support.origins import MANUAL

LOGIN = """\
{{- $old := (lookup "v1" "Secret" .Release.Namespace "login").data | default dict -}}
{{/* lookup (of nothing */}}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  kept: {{ get $old "kept" | default (randAlphaNum 16 | b64enc) }}
  {{- with lookup "v1" "Secret" $.Release.Namespace (print "log" "in") }}
  also: {{ .data.also }}
  {{- else }}
  also: {{ randAlphaNum 16 | b64enc }}
  {{- end }}
  lost: {{ randAlphaNum 16 | b64enc }}
  hash: {{ htpasswd "user" "the same password" | b64enc }}
"""
BUDGET = """\
apiVersion: policy/{{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget"
  | ternary "v1" "v1beta1" }}
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1}
"""
MIGRATE = hook(workload("Job", "migrate"), "pre-upgrade")
OLD = [claim(), database(), workload(), service(), role("get pods"), binding(), MIGRATE]
NEW = [
    *(database("2Gi"), workload(container={"image": "web:2"}), service(type="NodePort")),
    *(role("get,delete pods"), binding(), MIGRATE, obj("batch/v1beta1", "CronJob", "report")),
]
EXPECTED = {
    ("critical", "DataDeleted", "data"),
    ("critical", "PasswordRegenerated", "login"),
    ("critical", "ImmutableField", "db"),
    ("critical", "RemovedAPI", "report"),
    ("warning", "CRDSkipped", "gizmos"),
    ("warning", "NewRBACRights", "web"),
    ("warning", "ServiceExposed", "web"),
    ("info", "PodsRestart", "web"),
    ("info", "ImageChanged", "web"),
    ("info", "HookRuns", "migrate"),
}


def chart(objects, definition):
    templates = {"all.yaml": yaml.safe_dump_all(objects), "login.yaml": LOGIN, "pdb.yaml": BUDGET}
    return {"templates": templates, "files": {"crds/a.yaml": yaml.safe_dump(definition)}}


def summary(report):
    named = ((e, e.get("object", "").rpartition("/")[2].split(".")[0]) for e in report["findings"])
    return {(each["severity"], each["kind"], name) for each, name in named}


def password_of(report):
    (found,) = (each for each in report["findings"] if each["kind"] == "PasswordRegenerated")
    return found["message"].partition("value for ")[2].partition(", and")[0]


def pinned(version, **spec):
    made = release("web", **spec)
    made["spec"]["chart"]["spec"]["version"] = version
    return {"apps/web.yaml": made}


def test_against_a_base(fleet):
    fleet.publish(version="1.0.0", **chart(OLD, crd()))
    fleet.publish(version="2.0.0", **chart(NEW, crd(fields=["new"])))
    fleet.commit(pinned("1.0.0"))
    fleet.write(pinned("1.0.0", interval="5m"))
    assert fleet.diff("--fail-on", "info", code=0).report["findings"] == []

    fleet.write(pinned("2.0.0"))
    report = fleet.diff("--fail-on", "critical").report
    assert (summary(report), password_of(report)) == (EXPECTED, "lost")
    assert {each["release"] for each in report["findings"]} == {"shop/web"}

    fleet.write(pinned("1.0.0", releaseName="other"))
    found = fleet.run("diff", "-f", "clusters/main", "--base", "HEAD", code=1)
    assert found.out.startswith("CRITICAL shop/web: Secret/login gets a newly generated value for")
    assert "value for also, kept, lost, and" in found.out
    assert found.out.count("[DataRecreated]") == 2
    assert (found.out + found.err).count("the release is uninstalled") == 1

    fleet.write({"apps/web.yaml": None, "apps/other.yaml": config()})
    deleted = {("critical", "DataDeleted", name) for name in ("data", "db")}
    assert summary(fleet.diff().report) == deleted


def test_a_gate_passes_no_diff_that_is_incomplete(fleet):
    schema = {"properties": {"size": {"type": "integer"}}}
    fleet.publish(version="1.0.0", files={"values.schema.json": json.dumps(schema)})
    fleet.publish(version="2.0.0", metadata={"kubeVersion": ">=9.0.0"})
    fleet.commit(pinned("1.0.0"))
    gate = "--fail-on", "critical"
    fleet.write(pinned("1.0.0", values={"size": "large"}))
    (found,) = fleet.diff(*gate, code=2).report["findings"]
    assert (found["kind"], found["value"]) == ("ValuesSchema", "size")
    fleet.write(pinned("2.0.0"))
    assert summary(fleet.diff(*gate, code=2).report) == {("critical", "KubeVersion", "")}
    fleet.commit()
    fleet.write(pinned("1.0.0"))
    assert summary(fleet.diff(*gate).report) == {("critical", "NotCompared", "")}
    fleet.commit({"apps/kustomization.yaml": {"resources": ["missing.yaml"]}})
    fleet.write({"apps/kustomization.yaml": None})
    assert summary(fleet.diff(*gate).report) == {("critical", "NotCompared", "")}


def test_against_a_base_the_change_is_an_upgrade(fleet):
    def text(*objects, only=""):
        return f"{{{{ if {only or 'true'} }}}}\n---\n{yaml.safe_dump_all(objects)}{{{{ end }}}}\n"

    def publish(version, *texts):
        fleet.publish(version=version, templates={"all.yaml": "".join(texts)})

    def secret(name, key):
        return obj("v1", "Secret", name, stringData={key: "x{{ randAlpha 9 }}"})

    def job(name, **container):
        return workload("Job", name, container=container)

    root, upgrade = {"securityContext": {"privileged": True}}, ".Release.IsUpgrade"
    env = [{"name": name, "value": "x{{ randAlpha 20 }}"} for name in ("DB_PASSWORD", "ROLL")]
    same = text(workload(container={"env": env}), MIGRATE)
    same += text(hook(job("old", **root), "pre-upgrade"), only=upgrade)
    old = secret("a", "pass"), secret("b", "token"), config(size="{{ .Values.size }}")
    publish("1.0.0", same, text(*old), text(job("setup"), only=".Release.IsInstall"))
    publish(
        "2.0.0",
        same,
        text(secret("a", "password"), secret("c", "token"), config(size="{{ .Values.size }}")),
        text(job("setup", args=["new"]), only=".Release.IsInstall"),
        text(hook(job("new", **root), "pre-upgrade"), only=upgrade),
    )
    publish("3.0.0", text(config()), '{{ if .Release.IsUpgrade }}{{ fail "no" }}{{ end }}')
    publish("4.0.0", text(config(size="{{ required `set it` .Values.volume }}")))
    spec = {"install": {"disableHooks": True}, "values": {"size": "large"}}
    fleet.commit(pinned("1.0.0", **spec))

    fleet.write(pinned("2.0.0", **spec))
    report = fleet.diff().report
    assert summary(report) == {
        ("critical", "PasswordRegenerated", "web"),
        ("critical", "PasswordRegenerated", "c"),
        ("warning", "PasswordRegenerated", "a"),
        ("critical", "PrivilegedContainer", "new"),
        ("info", "PodsRestart", "web"),
        *(("info", "HookRuns", name) for name in ("migrate", "old", "new")),
    }
    assert "ROLL" not in str(report["findings"])
    refused = {("critical", "TemplateFails", ""), ("warning", "ValueIgnored", "")}
    for version, code in ("3.0.0", 1), ("4.0.0", 2):
        fleet.write(pinned(version, **spec))
        assert summary(fleet.diff("--fail-on", "critical", code=code).report) == refused


def test_plain_objects(fleet):
    protected = claim(name="kept", annotations={"kustomize.toolkit.fluxcd.io/prune": "disabled"})
    fleet.commit({"apps/a.yaml": [claim(), protected, claim(name="b"), service()]})
    fleet.write({"apps/a.yaml": [claim(), protected, claim(name="b"), service(type="NodePort")]})
    assert fleet.diff("--fail-on", "critical", code=0).report["differs"]
    (found,) = fleet.diff("--fail-on", "warning").report["findings"]
    assert (found["kind"], found["kustomization"]) == ("ServiceExposed", "flux-system/apps")

    fleet.write({"apps/a.yaml": [claim(name="b", volumeMode="Block")]})
    deleted = ("critical", "DataDeleted", "data")
    assert summary(fleet.diff().report) == {deleted, ("critical", "ImmutableField", "b")}
    fleet.apps(force=True, prune=False)
    assert summary(fleet.diff().report) == {("critical", "DataRecreated", "b")}


@pytest.mark.simulated_node
async def test_against_a_cluster(cli, releases, kube, crd_group):
    async def report(*arguments, code):
        return json.loads((await cli("diff", "web", "-o", "json", *arguments, code=code)).out)

    await releases.publish(**chart(OLD, crd(group=crd_group)))
    unawaited = {"disableWait": True}
    await releases.install(install=unawaited, upgrade=unawaited)
    assert (await report("--fail-on", "info", code=0))["findings"] == []

    await releases.annotate(MANUAL)
    drift = {"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "by:hand"}]}}}}
    await kube.patch(DEPLOYMENT, releases.namespace, "web", drift)
    corrected = {("info", "PodsRestart", "web"), ("info", "ImageChanged", "web")}
    assert summary(await report(code=1)) == corrected

    await releases.publish(version="0.2.0", **chart(NEW, crd(fields=["new"], group=crd_group)))
    found = await report(code=1)
    assert (summary(found), password_of(found)) == (EXPECTED, "lost")
    assert len(found["releases"][0]["warnings"]) >= len(found["releases"][0]["supersededWarnings"])

    kept = await cli("sync", "web", "--dry-run", "--no-prune")
    assert kept.out.startswith("CRITICAL ")
    assert "[DataDeleted]" not in kept.out
    assert (kept.out + kept.err).count("immutable") == 1

    await releases.annotate({"helmrunner.io/recreate": "true"})
    await releases.publish(version="0.2.1", **chart(NEW, crd("v2", group=crd_group)))
    await releases.patch(upgrade={"crds": "CreateReplace"})
    assert summary(await report("--revision=0.2.1", code=1)) - EXPECTED == {
        ("warning", "DataRecreated", "db"),
        ("critical", "CRDVersionDropped", "gizmos"),
    }

    await releases.patch(releaseName="other", upgrade={"crds": None})
    found = await report("--revision=0.1.0", code=1)
    recreated = {name for _, kind, name in summary(found) if kind == "DataRecreated"}
    assert (recreated, password_of(found)) == ({"data", "db"}, "also, kept, lost")
    await releases.patch(releaseName=None)

    # What was said of the passwords comes true.
    await releases.publish(version="0.3.0", **chart(OLD[:-1], crd(group=crd_group)))
    assert summary(await report(code=1)) - corrected == {
        ("critical", "PasswordRegenerated", "login")
    }
    before = (await releases.find("login", SECRET))["data"]
    await cli("sync", "web")
    after = (await releases.find("login", SECRET))["data"]
    assert {key for key in before if before[key] != after[key]} == {"lost", "hash"}


async def test_the_api_server_refuses_what_the_table_calls_immutable(kube, namespace):
    discovery, refused = Cluster(kube).discovery, []
    for number, pair in enumerate((before, after) for before, after, _ in UPDATES):
        resource = await discovery.resource(kube, pair[0]["apiVersion"], pair[0]["kind"])
        own = {"name": f"{namespace}-{number}"} | (
            {"namespace": namespace} if resource.namespaced else {}
        )
        before, after = (each | {"metadata": manifest.metadata_of(each) | own} for each in pair)
        await kube.apply(resource, before)
        try:
            await kube.apply(resource, after, dry_run=True)
            refused.append(False)
        except errors.ApiError as error:
            refused.append(error.status["code"] == 422)
        await kube.delete(resource, own.get("namespace", ""), own["name"])
    assert refused == [bool(field) for *_, field in UPDATES]


def test_a_crowded_comment_opens_with_the_most_severe_findings_as_text():
    noise = tuple(Finding("PodsRestart", Severity.INFO, f"{n} " + "x" * 200) for n in range(400))
    big = diff_of([], [config(str(n), text="y" * 900) for n in range(200)], findings=noise)
    urgent = Finding("DataDeleted", Severity.CRITICAL, "<b>`claim`</b>\n#\x1bis deleted.")
    last = ReleaseDiff(WEB._replace(name="last"), findings=(urgent,))
    text = of_report(Report([big] * 9 + [last], errors=["e" * 900] * 20, warnings=["w" * 900] * 20))
    assert len(text.encode()) <= 60_000
    assert text.startswith("**3601 findings: 1 critical, 3600 info**\n\n- **Critical** `Data")
    assert "<code>&lt;b&gt;`claim`&lt;/b&gt; # is deleted.</code>" in page(text)
    assert "info `PodsRestart`. The text and JSON outputs have everything." in text


async def test_a_chart_that_is_published_again_is_checked_for_lost_values(cli, releases):
    await releases.publish()
    await releases.install(values={"message": "mine"})
    await releases.publish({"configmap.yaml": charts.CONFIG_MAP.replace(".message", ".greeting")})
    await releases.patch(suspend=True, values={"message": "new"})
    report = json.loads((await cli("diff", "web", "-o", "json", "--revision=0.1.0", code=1)).out)
    assert [(each["kind"], each["value"]) for each in report["findings"]] == [
        ("ValueIgnored", "message")
    ]


async def test_a_subchart_that_is_published_again_is_not_taken_for_the_running_one(cli, releases):
    async def publish(key):
        sub = releases.package({"a.yaml": charts.CONFIG_MAP.replace(".message", key)}, name="sub")
        await releases.publish(
            {},
            files={"charts/sub-0.1.0.tgz": sub.read_bytes()},
            metadata={"dependencies": [{"name": "sub", "version": "0.1.0"}]},
        )

    await publish(".message")
    await releases.install(values={"sub": {"message": "mine"}})
    await publish(".greeting")
    await releases.patch(suspend=True, values={"sub": {"message": "new"}})
    report = json.loads((await cli("diff", "web", "-o", "json", "--revision=0.1.0", code=1)).out)
    assert ["another chart under" in each["message"] for each in report["findings"]] == [True]
