"""What the controller says of a release hides its secrets, and nothing else."""

import asyncio
import base64
import json

import pytest

from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, SECRET, Key
from helmrunner.operations.read import events, history, release_view
from tests.support import charts, sources
from tests.support.programs import helmrunner
from tests.support.releases import condition

SERVICE = """\
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: {{ .Values.type }}, ports: [{port: 80}]}
"""
LOOKUP = """\
{{ $shared := (lookup "v1" "Secret" .Release.Namespace "shared").data.token | b64dec }}
"""
GENERATING = (
    LOOKUP
    + """\
{{ $password := randAlphaNum 10 }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {password: {{ $password | b64enc }}, user: {{ b64enc "shop" }}}
---
"""
    + charts.job_hook("post-install").replace(
        "      annotations:\n",
        "      annotations:\n"
        "        sandbox.helmrunner.io/log: pg://shop:{{ $password }}@db refused {{ $shared }}\n",
    )
)
UNREADY = """\
{{ range until 200 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: config-{{ . }}}
{{ end }}
"""


async def put(releases, resource, name, data):
    obj = sources.secret(data, name=name, namespace=releases.namespace)
    if resource is CONFIG_MAP:
        obj = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": obj["metadata"], "data": data}
    await releases.kube.apply(resource, obj, manager="test")
    return {"kind": resource.kind, "name": name}


async def everything_said(releases, controller):
    obj = await releases.find()
    async with release_view.open_view(releases.kube, Key.of(obj)) as found:
        shown = [history.revisions(found), await events.recent(found)]
    return json.dumps([obj["status"], await releases.events(), str(shown)]) + controller.log


async def test_a_denied_drift_check_quotes_no_secret(releases, controller, webhook):
    config = charts.CONFIG_MAP + '  file: "user\\n{{ .Values.long }}\\n{{ .Values.plain }}"\n'
    await releases.publish({"config.yaml": config})
    references = [
        await put(releases, SECRET, "s", {"values.yaml": "{message: zq7k2, long: open-sesame}"}),
        await put(releases, CONFIG_MAP, "c", {"values.yaml": "plain: from-a-configmap"}),
    ]
    await releases.install(valuesFrom=references, driftDetection={"mode": "warn"})
    await webhook(lambda request: f"frozen: {json.dumps(request['object']['data'])}")
    await releases.patch(driftDetection={"mode": "enabled", "ignore": [{"paths": ["/x"]}]})
    quoted = r'"user\n<secret>\nfrom-a-configmap", "message": "<secret>"'
    await releases.has("Drifted", "Unknown", saying=quoted)
    await releases.has("Synced", "Unknown", saying=quoted)
    await releases.event("DriftDetectionFailed")
    said = await everything_said(releases, controller)
    assert "zq7k2" not in said
    assert "open-sesame" not in said


@pytest.mark.simulated_node
async def test_a_hook_shows_no_password_that_the_chart_made_or_looked_up(releases, controller):
    await put(releases, SECRET, "shared", {"token": "looked-up-token"})
    await releases.publish({"all.yaml": GENERATING})
    await releases.apply(values={"hookOutcome": "fail"})
    await releases.not_ready("InstallFailed", saying="pg://shop:<secret>@db refused <secret>")
    await releases.event("InstallFailed")
    password = base64.b64decode((await releases.find("db", SECRET))["data"]["password"]).decode()
    said = await everything_said(releases, controller)
    assert password not in said
    assert "looked-up-token" not in said


@pytest.mark.simulated_node
async def test_a_failed_upgrade_leaves_the_old_password_masked(releases, controller, webhook):
    await releases.publish({"deployment.yaml": charts.DEPLOYMENT})
    reference = await put(releases, SECRET, "s", {"values.yaml": "image: first-sesame"})
    await releases.install(
        valuesFrom=[reference], values={"outcome": "no-image"}, install={"disableWait": True}
    )
    await webhook(lambda request: "frozen", plurals=["deployments"])
    await put(releases, SECRET, "s", {"values.yaml": "image: second-sesame"})
    await releases.patch(timeout="29s")
    await releases.has("Synced", "False", "ReleaseFailed")
    await releases.has("Healthy", "False", saying="cannot pull image <secret>")
    assert "-sesame" not in await everything_said(releases, controller)


async def test_a_failing_preview_shows_nothing_that_the_chart_looked_up(releases, cluster):
    await put(releases, SECRET, "shared", {"token": "looked-up-token"})
    await releases.publish({"fail.yaml": LOOKUP + '{{ fail (cat "bad" $shared) }}'})
    await releases.apply(suspend=True)
    arguments = ["diff", "web", "-n", releases.namespace, f"--kubeconfig={cluster.kubeconfig}"]
    result = await asyncio.to_thread(helmrunner.run, *arguments)
    assert "bad <secret>" in " ".join((result.stdout + result.stderr).split())


async def test_a_refused_apply_quotes_no_inline_credential(releases, cluster, webhook):
    obj = await releases.apply(suspend=True)
    spec = obj["spec"] | {"values": {"password": "tulip", "scope": "namespace"}}
    await webhook(
        lambda request: f"frozen: {json.dumps(request['object']['spec'].get('values'))}",
        plurals=["helmreleases"],
    )
    file = json.dumps(releases.manifest(HELM_RELEASE, "other", **spec))
    arguments = ["apply", "-f", "-", f"--kubeconfig={cluster.kubeconfig}"]
    result = await asyncio.to_thread(helmrunner.run, *arguments, input=file)
    quoted = '{"password": "<value of spec.values.password>", "scope": "namespace"}'
    assert quoted in " ".join(result.stderr.split())


async def test_plain_values_leave_a_cause_readable(releases, controller):
    await releases.publish({"service.yaml": SERVICE})
    reference = await put(releases, CONFIG_MAP, "c", {"values.yaml": "note: supported"})
    await releases.apply(values={"type": "Loadbalancer"}, valuesFrom=[reference])
    cause = 'Unsupported value: "Loadbalancer": supported values: "ClusterIP"'
    obj = await releases.not_ready("InstallFailed", saying=cause)
    async with release_view.open_view(releases.kube, Key.of(obj)) as found:
        assert cause in history.revisions(found)[0].description


async def test_many_objects_and_values_do_not_cost_the_lease(own_releases, start_controller):
    releases = own_releases
    controller = start_controller(
        "--enable-leader-election",
        "--leader-election-lease-duration=10s",
        "--leader-election-renew-deadline=8s",
        "--leader-election-retry-period=1s",
        environment={"RUNTIME_NAMESPACE": releases.namespace},
    )
    await releases.publish({"config.yaml": UNREADY})
    values = {"list": [f"string-{n:05}" for n in range(40_000)]}
    reference = await put(releases, SECRET, "s", {"values.yaml": json.dumps(values)})
    never = [{"apiVersion": "v1", "kind": "ConfigMap", "current": "has(metadata.labels.ready)"}]
    await releases.apply(valuesFrom=[reference], timeout="2s", healthCheckExprs=never)
    obj = await releases.stalled()
    assert "timeout waiting for ConfigMap/" in condition(obj, "Released")["message"]
    assert controller.process.poll() is None


async def test_previews_mask_by_the_same_rules(releases, cluster):
    hook = charts.JOB_HOOK + "          args: [{{ .Values.password }}, {{ .Values.scope }}]\n"
    failing = '{{ if .Values.fails }}{{ fail (cat "bad" .Values.scope .Values.password) }}{{ end }}'
    await releases.publish({"hook.yaml": hook, "fail.yaml": failing})

    async def preview(**more):
        values = {"password": "tulip", "scope": "namespace", **more}
        file = json.dumps(await releases.apply(values=values, suspend=True))
        arguments = ["diff", "-f", "-", f"--kubeconfig={cluster.kubeconfig}"]
        result = await asyncio.to_thread(helmrunner.run, *arguments, input=file)
        assert "tulip" not in result.stdout + result.stderr
        return " ".join((result.stdout + result.stderr).replace("+", "").split())

    assert "- <value of password> - namespace" in await preview()
    assert "bad namespace <value of password>" in await preview(fails=True)
