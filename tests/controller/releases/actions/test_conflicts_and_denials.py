from helmrunner.api.resources import SECRET, Resource
from tests.support import charts
from tests.support.releases import condition, versions
from tests.support.waiting import eventually
from tests.support.webhooks import Deny

SERVICE = Resource("", "v1", "services", "Service")
SERVICES = """\
{apiVersion: v1, kind: Service, metadata: {name: named}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: one}, spec: {type: NodePort, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: two}, spec: {type: NodePort, ports: [{port: 80}]}}
"""


async def test_drift_that_conflicts_with_the_chart_is_corrected(releases, kube, namespace):
    await releases.publish({"all.yaml": SERVICES})
    await releases.install(driftDetection={"mode": "enabled"})
    # A dry run gives each Service the same made-up address and node port.
    external = {"type": "ExternalName", "externalName": "example.invalid", "ports": [{"port": 80}]}
    edits = {"named": {"ports": [{"name": "http", "port": 81}]}, "one": external, "two": external}
    for name, spec in edits.items():
        await kube.patch(SERVICE, namespace, name, {"spec": spec}, manager="eve")

    async def corrected():
        specs = [(await releases.find(name, SERVICE))["spec"] for name in edits]
        assert [(spec["type"], [port["port"] for port in spec["ports"]]) for spec in specs] == [
            ("ClusterIP", [80]),
            ("NodePort", [80]),
            ("NodePort", [80]),
        ]

    await eventually(corrected)
    assert versions(await releases.has("Drifted", "False")) == [(1, "deployed")]


async def test_a_denial_uses_the_retries_and_recreates_nothing(releases, webhook):
    await releases.publish({"map.yaml": charts.CONFIG_MAP})
    await releases.install(
        annotations={"helmrunner.io/recreate": "true"},
        upgrade={"remediation": {"retries": 1, "remediateLastFailure": False}},
    )
    cause = {"reason": "FieldValueInvalid", "field": "data", "message": "field is immutable"}
    denial = Deny("it cannot be changed during the freeze", 422, "Invalid", {"causes": [cause]})
    await webhook(
        lambda request: denial if request["object"]["data"]["message"] == "new" else None,
        operations=["UPDATE"],
    )
    await releases.patch(values={"message": "new"})
    stalled = await releases.stalled("RetriesExceeded")
    assert stalled["status"]["upgradeFailures"] == 2
    assert denial.message in condition(stalled, "Released")["message"]
    assert (await releases.data())["message"] == "hello"


async def test_a_denied_check_of_a_secret_shows_the_reason_but_no_data(
    releases, kube, namespace, webhook
):
    secret = (
        "{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: from-the-chart}}"
    )
    await releases.publish({"secret.yaml": secret})
    await releases.install(driftDetection={"mode": "warn"})

    def deny_dry_runs(request):
        return f"sealed: {request['object']['data']}" if request["dryRun"] else None

    # The webhook comes first, since the edit starts a check whose result is cached.
    await webhook(deny_dry_runs, plurals=["secrets"])
    await kube.patch(SECRET, namespace, "web", {"stringData": {"b": "from-eve"}}, manager="eve")
    await releases.reconcile()
    found = await releases.has("Drifted", "Unknown", saying="'b': ")
    assert "sealed: {'a': '<secret>', 'b': '<secret>'}" in condition(found, "Drifted")["message"]
