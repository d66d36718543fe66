"""One release past a limit fails, and the rest carry on."""

import json

import pytest

from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, HELM_RELEASE
from tests.support import charts
from tests.support.waiting import eventually

LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10)
)


async def create_deep(releases, name, depth):
    """No Python encoder can write this, and the API server takes it."""
    chart = {"spec": {"chart": "demo", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    obj = releases.manifest(HELM_RELEASE, name, interval="1h", chart=chart, values="DEEP")
    body = json.dumps(obj).replace('"DEEP"', '{"a":' * depth + "1" + "}" * depth)
    async with releases.kube.stream(
        "POST",
        HELM_RELEASE.path(releases.namespace),
        headers={"Content-Type": "application/json"},
        body=body.encode(),
    ) as response:
        assert response.status == 201, await response.text()


async def test_the_rest_carry_on(own_releases, start_controller):
    releases = own_releases
    await create_deep(releases, "listed", 1500)
    controller = start_controller()
    # It holds on to the memory, however late the controller looks.
    spin = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"
    greedy = '{{ if .Values.greedy }}{{ $x := repeat 3000000000 "x" }}' + spin + "{{ end }}"
    await releases.publish({"cm.yaml": charts.CONFIG_MAP + greedy})
    await create_deep(releases, "watched", 1500)
    await create_deep(releases, "less-deep", 600)
    for name, text in (("laughs", LAUGHS), ("large", f"filler: {'x' * 900_000}")):
        metadata = {"name": name, "namespace": releases.namespace}
        await releases.kube.create(
            CONFIG_MAP, {"metadata": metadata, "data": {"values.yaml": text}}
        )
        await releases.apply(name, valuesFrom=[{"kind": "ConfigMap", "name": name}] * 10)
    await releases.apply("many", valuesFrom=[{"kind": "ConfigMap", "name": "large"}] * 300)
    await releases.apply("greedy", values={"greedy": True})
    await releases.install()

    for name, reason, cause in (
        ("greedy", "InstallFailed", "more than 1024 MiB of memory"),
        ("laughs", "ValuesError", "aliases expand to too much data"),
        ("large", "ValuesError", "more than 8 MiB"),
        ("many", "ValuesError", "more than 256 references"),
        ("listed", "ValuesError", "nested more than 200 levels deep"),
        ("watched", "ValuesError", "nested more than 200 levels deep"),
        ("less-deep", "ValuesError", "nested more than 200 levels deep"),
    ):
        await releases.not_ready(reason, name, saying=cause)
        await releases.delete(name)
    assert "Traceback" not in controller.log and "RecursionError" not in controller.log


@pytest.mark.simulated_node
async def test_a_queued_action_survives_a_wiped_cache(own_releases, start_controller):
    releases = own_releases
    controller = start_controller("--concurrent=1", "--concurrent-waiting=1")
    await releases.publish({"app.yaml": charts.DEPLOYMENT})
    for name in ("waiting", "working"):
        await releases.apply(name, values={"outcome": "unready"}, timeout="5m")
        await eventually(lambda name=name: releases.find(name, DEPLOYMENT))
    await releases.apply()
    await releases.has("Reconciling", "True", saying="install")
    controller.cache_dir.rename(controller.cache_dir.with_name("wiped"))
    for name in ("waiting", "working"):
        await releases.delete(name)
    await releases.ready()
    assert "No such file" not in controller.log and "not found" not in controller.log_about("/web")
