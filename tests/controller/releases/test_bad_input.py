"""Bad input is named, leaves the running release alone, and is recovered from."""

import json

import pytest

from helmrunner.api import resources
from tests.support import charts
from tests.support.releases import condition

SCHEMA = json.dumps({"properties": {"size": {"type": "integer"}}})
FRAGILE = charts.CONFIG_MAP + "{{ if .Values.broken }}{{ .Values.nowhere.deep }}{{ end }}\n"
BAD_PATCH = {"patch": "- {op: remove, path: /data/absent}", "target": {"kind": "ConfigMap"}}


@pytest.mark.parametrize(
    ("bad", "reason", "cause"),
    [
        ({"source": "absent"}, "SourceNotReady", "absent' not found"),
        ({"version": "9.x"}, "SourceNotReady", "9.x"),
        ({"values": {"broken": True}}, "UpgradeFailed", "demo/templates/cm.yaml:8"),
        ({"values": {"size": "big"}}, "UpgradeFailed", "/size"),
        ({"values": ["a", "list"]}, "ValuesError", "must be a mapping"),
        (
            {"postRenderers": [{"kustomize": {"patches": [BAD_PATCH]}}]},
            "UpgradeFailed",
            "postRenderers[0].kustomize failed: error in remove for path: '/data/absent'",
        ),
    ],
    ids=["source", "version", "template", "schema", "values", "patch"],
)
async def test_bad(releases, bad, reason, cause):
    await releases.publish({"cm.yaml": FRAGILE}, files={"values.schema.json": SCHEMA})
    remediation = {"remediation": {"retries": 1}}
    await releases.install(upgrade=remediation)
    before = await releases.find("web", resources.CONFIG_MAP)

    await releases.apply(upgrade=remediation, **bad)
    await releases.not_ready(reason, saying=cause)
    assert condition(await releases.reconcile(), "Ready")["status"] != "True"
    await releases.not_ready(reason, saying=cause)

    await releases.install(upgrade=remediation)
    assert releases.history() == ["deployed"]
    assert await releases.find("web", resources.CONFIG_MAP) == before


async def test_release_starts_when_its_source_appears(releases):
    await releases.apply()
    await releases.not_ready("SourceNotReady", saying="charts' not found")
    await releases.publish()
    await releases.ready()


async def test_values_stay_out_of_status_events_and_log(releases, controller):
    marker = "correct-horse-battery"
    await releases.publish({"cm.yaml": '{{ fail (printf "bad %s" .Values.auth.password) }}'})
    await releases.apply(values={"auth": {"password": marker}})
    obj = await releases.not_ready("InstallFailed", saying="bad <value of auth.password>")
    event = await releases.event("InstallFailed")
    assert marker not in json.dumps([obj["status"], event]) + controller.log
    await releases.delete()
