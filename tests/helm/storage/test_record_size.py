"""A record that would not fit into its Secret is refused before anything changes."""

import base64
import random

import pytest
import yaml

from helmrunner.api.resources import CRD, NAMESPACE, SECRET
from helmrunner.helm.errors import ActionError
from helmrunner.helm.storage.record_size import LIMIT_BYTES
from tests.support import charts


def noise(size):
    return random.Random(0).randbytes(size)


@pytest.mark.parametrize("only_once_rendered", [False, True])
async def test_no_crd_or_namespace_is_made(bench, crd_group, only_once_rendered):
    files = {"crds/gizmo.yaml": yaml.safe_dump(charts.crd(crd_group, ["size"]))}
    files["big.bin"] = noise(500_000 if only_once_rendered else 900_000)
    template = charts.CONFIG_MAP
    if only_once_rendered:
        template += '  big: {{ .Files.Get "big.bin" | b64enc }}\n'
    chart = bench.chart({"configmap.yaml": template}, files=files)
    target = f"{bench.namespace}-new"

    with pytest.raises(ActionError, match=r"about 1\d{3} KiB.*1 MiB.*stored: big.bin \(\d+ KiB"):
        await bench.install(chart, targetNamespace=target, install={"createNamespace": True})

    assert not await bench.kube.find(CRD, "", f"gizmos.{crd_group}")
    assert not await bench.kube.find(NAMESPACE, "", target)


async def test_a_record_needs_room_for_its_status(bench):
    await bench.install(bench.chart(files={"big.bin": noise(765_000)}))
    secret = await bench.find("sh.helm.release.v1.web.v1", SECRET)
    room = LIMIT_BYTES - len(base64.b64decode(secret["data"]["release"]))
    assert room < 25_000
    barely_fits = bench.chart(files={"big.bin": noise(765_000 + (room - 2000) * 3 // 4)})

    with pytest.raises(ActionError, match=r"at most 1 MiB.*big.bin") as caught:
        await bench.upgrade(barely_fits, {"message": "new"})

    assert not caught.value.transient
    assert bench.history() == ["deployed"]
    assert (await bench.find())["data"]["message"] == "hello"
