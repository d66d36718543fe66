"""A small company's releases, in every state that the web page can show."""

import asyncio
import functools
import random

from helmrunner.api import resources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, HELM_REPOSITORY
from helmrunner.operations.read import states
from helmrunner.release.annotations import FOLLOWS, SOAK, SYNC, VERIFY_FOR, WINDOW
from helmrunner.sandbox import outcomes
from tests.support import charts
from tests.support.ports import free_port
from tests.support.releases import condition
from tests.support.waiting import eventually

_TEMPLATE = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: NAME}}
  template:
    metadata:
      labels: {app: NAME}
      annotations: {{ .Values.pod | default dict | toJson }}
    spec:
      serviceAccountName: NAME
      containers:
        - name: app
          image: registry.example.com/{{ .Chart.Name }}:{{ .Chart.AppVersion }}
          envFrom: [{configMapRef: {name: NAME}}, {secretRef: {name: NAME}}]
          resources: {limits: {memory: {{ .Values.memory | default "256Mi" }}}}
---
apiVersion: v1
kind: Service
metadata: {name: NAME}
spec: {selector: {app: NAME}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME}
data: {{ .Values.config | default (dict "LOG_LEVEL" "info") | toJson }}
---
apiVersion: v1
kind: Secret
metadata: {name: NAME}
stringData: {API_KEY: not-a-real-key-{{ .Chart.Version }}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: NAME}
""".replace("NAME", "{{ .Release.Name }}")

# A release, the versions of its chart, and what it depends on.
_RELEASES = {
    "platform/cert-manager": ("1.16.2", ""),
    "platform/ingress-nginx": ("4.12.0", "platform/cert-manager"),
    "platform/external-dns": ("1.15.1", ""),
    "monitoring/prometheus": ("27.3.0", ""),
    "monitoring/grafana": ("8.8.5", "monitoring/prometheus"),
    "payments/postgres": ("16.4.3", ""),
    "payments/ledger": ("3.1.0 3.2.0", "payments/postgres"),
    "shop/redis": ("20.6.2", ""),
    "shop/catalog": ("1.9.4", "shop/redis platform/ingress-nginx"),
    "shop/search": ("0.8.1", "shop/catalog"),
    "shop/checkout": ("2.3.0 2.3.1 2.4.0", "payments/ledger platform/ingress-nginx"),
}
# The charts that are rolled out in stages, with the old and the new version.
_STAGED = {
    "gateway": ("2.7.4", "2.8.0"),
    "billing": ("1.3.0", "1.4.0"),
    "mailer": ("0.9.2", "0.10.0"),
}
_WAVES = {"canary": 2, "europe": 4, "america": 8}
LONG_NAMESPACE = "customer-engagement-platform-production-services"
LONG_NAME = "customer-notification-dispatcher"
_LONG_VERSION = "12.104.3-rc.1.hotfix-20261130.4f2a91c07be3"
_REGIONS = ("europe-west-1", "europe-west-2", "america-east-1", "asia-southeast-1")
_DEFAULTS = {"replicas": 1, "memory": "256Mi", "ingress": {"enabled": False, "hosts": []}}
_LOG = """\
level=info msg="starting" config=/etc/app/config.yaml
level=info msg="connected to the ledger" address=ledger.payments:8080
level=warn msg="slow query" duration=1.42s table=orders
level=info msg="listening" port=8080"""
_CRASH = """\
level=info msg="starting" config=/etc/app/config.yaml
level=error msg="cannot read the configuration" error="PAYMENT_TIMEOUT: missing unit in \\"30\\""
panic: invalid configuration"""


def package_charts(directory):
    named = {key.partition("/")[2]: versions.split() for key, (versions, _) in _RELEASES.items()}
    named |= _STAGED | {"storefront": ["5.2.0"], LONG_NAME: [_LONG_VERSION]}
    for name, versions in named.items():
        for version in versions:
            options = {"templates": {"all.yaml": _TEMPLATE}, "metadata": {"appVersion": version}}
            charts.package(directory, name, version, values=_DEFAULTS, **options)


async def _apply(kube, key, version, needs="", annotations=None, *, chart="", labels=None, **spec):
    namespace, name = key.split("/")
    source = {"kind": "HelmRepository", "name": "local", "namespace": "default"}
    source["name"] = spec.pop("source", "local")
    spec["chart"] = {"spec": {"chart": chart or name, "version": version, "sourceRef": source}}
    spec["dependsOn"] = [resources.Key(*each.split("/"))._asdict() for each in needs.split()]
    metadata = {"namespace": namespace, "name": name, "annotations": annotations or {}}
    metadata["labels"] = labels or {}
    await kube.apply(HELM_RELEASE, _object(HELM_RELEASE, metadata, {"interval": "1h"} | spec))


async def _until(kube, key, type_="Ready", status="True"):
    async def holds():
        obj = await kube.get(HELM_RELEASE, *key.split("/"))
        found = condition(obj, type_) or {}
        wanted = (status, obj["metadata"]["generation"])
        assert (found.get("status"), found.get("observedGeneration")) == wanted, obj["status"]

    await eventually(holds)


async def build(kube):
    apply, until = functools.partial(_apply, kube), functools.partial(_until, kube)
    for name in ("platform", "monitoring", "payments", "shop"):
        await kube.create(resources.NAMESPACE, {"metadata": {"name": name}})
    projects = {"platform": ["platform", "monitoring"], "commerce": ["shop", "payments"]}
    for name, namespaces in projects.items():
        spec = {"namespaces": {"names": namespaces}, "sources": ["*"]}
        project = _object(resources.RELEASE_PROJECT, {"name": name}, spec)
        await kube.apply(resources.RELEASE_PROJECT, project)

    config = {"LOG_LEVEL": "info", "PAYMENT_TIMEOUT": "30s"}
    good = {"replicas": 2, "config": config, "pod": {outcomes.LOG: _LOG}}
    inputs = {"valuesFrom": [{"kind": kind, "name": "shop"} for kind in ("ConfigMap", "Secret")]}
    metadata = {"namespace": "shop", "name": "shop"}
    common = {"values.yaml": "{memory: 384Mi, config: {REGION: eu}}"}
    await kube.create(resources.CONFIG_MAP, {"metadata": metadata, "data": common})
    secret = {"values.yaml": "{database: {password: not-a-real-password}}"}
    await kube.create(resources.SECRET, {"metadata": metadata, "stringData": secret})
    for key, (versions, needs) in _RELEASES.items():
        await apply(key, versions.split()[0], needs, values=good if "checkout" in key else {})
    await asyncio.gather(*map(until, _RELEASES))

    needs = _RELEASES["shop/checkout"][1]
    await apply("shop/checkout", "2.3.1", needs, values=good | {"memory": "512Mi"}, **inputs)
    await until("shop/checkout")
    crash = {outcomes.OUTCOME: "crash", outcomes.LOG: _CRASH}
    bad = good | {"memory": "512Mi", "config": config | {"PAYMENT_TIMEOUT": "30"}, "pod": crash}
    await apply("shop/checkout", "2.4.0", needs, values=bad, timeout="4s", **inputs)
    waiting = {"replicas": 3, "memory": "1Gi", "config": {"LOG_LEVEL": "warn", "REGION": "eu"}}
    manual = {SYNC: "manual"}
    await apply("platform/external-dns", "1.15.1", suspend=True)
    await apply("monitoring/loki", "6.25.0")
    slow = {"pod": {outcomes.OUTCOME: "hang"}}
    await apply("shop/search", "0.8.1", "shop/catalog", values=slow, timeout="10m")
    await until("shop/checkout", "Stalled")
    # Only now, since a change that waits also holds back those that depend on it.
    await apply("payments/ledger", "3.2.0", "payments/postgres", manual, values=waiting)
    await apply("shop/storefront", "5.2.0", "shop/checkout shop/catalog shop/search")
    await until("shop/storefront", status="False")


async def build_rollouts(kube, waves=_WAVES):
    """One rollout that has stopped, one under way, and one that waits for people."""
    for name in (*waves, "staging", "production"):
        await kube.create(resources.NAMESPACE, {"metadata": {"name": name}})
    # Each release, with its annotations and the condition that it has once the new version is out.
    waits, staged = ("Synced", "False"), {}
    for index, (wave, size) in enumerate(waves.items()):
        given = {FOLLOWS: f"wave={index}", SOAK: "30m"} if index else {VERIFY_FOR: "15m"}
        for number in range(1, size + 1):
            staged[f"{wave}/gateway-{number:02}"] = given, waits if index else ("Stalled", "True")
    staged |= {
        "staging/billing": ({VERIFY_FOR: "15m"}, ("Verified", "Unknown")),
        "production/billing": ({FOLLOWS: "staging/billing", SOAK: "2h"}, waits),
        "staging/mailer": ({}, ("Ready", "True")),
        "europe/mailer": ({FOLLOWS: "staging/mailer", SYNC: "manual"}, waits),
        "america/mailer": ({FOLLOWS: "staging/mailer", WINDOW: "Sun 03:00-03:01 UTC"}, waits),
        "production/mailer": ({FOLLOWS: "europe/mailer, america/mailer"}, waits),
    }
    crash = {"pod": {outcomes.OUTCOME: "crash-later", outcomes.DELAY: "10s", outcomes.LOG: _CRASH}}

    async def release(key, *, new):
        namespace, name = key.split("/")
        chart, (given, then) = name.partition("-")[0], staged[key]
        spec = {"upgrade": {"remediation": {"remediateLastFailure": True}}, "chart": chart}
        if chart == "gateway":
            spec["labels"] = {"wave": str(list(waves).index(namespace) + 1)}
            spec["values"] = crash if new and FOLLOWS not in given else {}
        if not new:
            given = {name: text for name, text in given.items() if name != SYNC}
        await _apply(kube, key, _STAGED[chart][new], "", given, **spec)
        await _until(kube, key, *(then if new else ()))
        await _until(kube, key, "Healthy")

    for new in (False, True):
        await asyncio.gather(*(release(key, new=new) for key in staged))


async def build_long_names(kube):
    """Releases whose names differ only at the end, and some whose source is down."""
    apply = functools.partial(_apply, kube, chart=LONG_NAME)
    await kube.create(resources.NAMESPACE, {"metadata": {"name": LONG_NAMESPACE}})
    metadata = {"namespace": "default", "name": "customer-engagement-platform-internal-charts"}
    spec = {"url": f"http://127.0.0.1:{free_port()}/artifactory/api/helm/{LONG_NAMESPACE}"}
    await kube.apply(HELM_REPOSITORY, _object(HELM_REPOSITORY, metadata, spec))
    keys = [f"{LONG_NAMESPACE}/{LONG_NAME}-{region}" for region in _REGIONS]
    values = {"config": {"NOTIFICATION_DISPATCHER_UPSTREAM_ENDPOINTS": ",".join(keys)}}
    for key, needs in zip(keys, ["", keys[0], keys[0], keys[1]], strict=True):
        await apply(key, _LONG_VERSION, needs, values=values)
    blocked = [f"{LONG_NAMESPACE}/customer-preferences-synchronizer-{each}" for each in _REGIONS]
    for key in blocked:
        await apply(key, _LONG_VERSION, source=metadata["name"])
    await asyncio.gather(*(_until(kube, key) for key in keys))
    await asyncio.gather(*(_until(kube, key, status="False") for key in blocked))


async def copy_releases(kube, total):
    """Adds copies with their statuses, most of them Ready. No controller may be running."""
    models = [each for each in await kube.list(HELM_RELEASE) if not each["spec"].get("dependsOn")]
    parsed = map(HelmRelease.model_validate, models)
    weights = [100 if states.of(each).status == "Ready" else 1 for each in parsed]
    missing = total - len(await kube.list(HELM_RELEASE))
    for number, model in enumerate(random.Random(1).choices(models, weights, k=missing)):
        namespace = f"tenant-{number // 25:02}"
        if number % 25 == 0:
            await kube.create(resources.NAMESPACE, {"metadata": {"name": namespace}})
        name = f"{model['metadata']['name']}-{number}"
        metadata = {"namespace": namespace, "name": name}
        await kube.create(HELM_RELEASE, _object(HELM_RELEASE, metadata, model["spec"]))
        conditions = [each | {"observedGeneration": 1} for each in model["status"]["conditions"]]
        status = model["status"] | {"observedGeneration": 1, "conditions": conditions}
        await kube.patch(HELM_RELEASE, namespace, name, {"status": status}, subresource="status")


def _object(resource, metadata, spec):
    kind = {"apiVersion": resource.api_version, "kind": resource.kind}
    return kind | {"metadata": metadata, "spec": spec}
