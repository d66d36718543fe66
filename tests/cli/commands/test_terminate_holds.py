"""A termination leaves a hold, whatever else stands in the controller's way."""

import pytest

from helmrunner.api.resources import CONFIG_MAP
from tests.support import charts
from tests.support.releases import condition
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node


@pytest.mark.parametrize("obstacle", ["none", "values", "annotation"])
async def test_a_terminated_upgrade_does_not_start_again(cli, releases, kube, obstacle):
    metadata = {"namespace": releases.namespace, "name": "values"}
    values = {"metadata": metadata, "data": {"values.yaml": "message: one"}}
    await kube.create(CONFIG_MAP, values)
    await releases.publish({"a.yaml": charts.CONFIG_MAP, "h.yaml": charts.job_hook("pre-upgrade")})
    await releases.install(
        valuesFrom=[{"kind": "ConfigMap", "name": "values"}],
        upgrade={"remediation": {"retries": 3}},
    )
    await releases.patch(values={"hookOutcome": "hang"})
    await eventually(lambda: releases.history()[-1] == "pending-upgrade")

    if obstacle == "annotation":
        await releases.annotate({"helmrunner.io/sync": "sometimes"})
    else:
        await cli("suspend", "web")
    if obstacle == "values":
        await kube.delete(CONFIG_MAP, releases.namespace, "values")
    assert "the release is held" in (await cli("terminate", "web")).out
    if obstacle == "values":
        await kube.create(CONFIG_MAP, values)
    await releases.annotate({"helmrunner.io/sync": None})
    await releases.patch(suspend=False)

    assert condition(await releases.reconcile(), "Synced")["reason"] == "Held"
    assert releases.history() == ["deployed", "failed"]
    await releases.patch(values={"hookOutcome": None})
    await releases.ready(revision=3)
