"""One release past a limit fails, and the rest carry on."""

import json

from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE
from tests.support import charts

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
    greedy = '{{ if .Values.greedy }}{{ repeat 3000000000 "x" | len }}{{ end }}'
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
