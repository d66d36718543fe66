import asyncio
import dataclasses
import functools

import pytest
from aiohttp import web

from helmrunner.api.resources import CONFIG_MAP
from helmrunner.kube import quick_list
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import Credentials
from tests.support import api_front
from tests.support.ports import free_port

attempt = functools.partial(asyncio.to_thread, quick_list.attempt)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(quick_list, "_CONNECT_SECONDS", 60)


@pytest.mark.parametrize("metadata_only", [False, True])
async def test_it_lists_what_the_client_lists(metadata_only, kube, namespace, monkeypatch):
    monkeypatch.setattr(quick_list, "PAGE_SIZE", 2)
    for number, size in enumerate([200_000, 1, 1, 1]):  # The server compresses the first page.
        metadata = {"namespace": namespace, "name": f"c{number}", "labels": {"n": str(number)}}
        await kube.create(CONFIG_MAP, {"metadata": metadata, "data": {"a": "x" * size}})
    options = {"labels": "n in (0, 1, 3)", "metadata_only": metadata_only}
    found = await attempt(kube.config, CONFIG_MAP, namespace, **options)
    assert [each["metadata"]["name"] for each in found] == ["c0", "c1", "c3"]
    assert found == await kube.list(CONFIG_MAP, namespace, **options)


async def test_it_leaves_all_else_to_the_client(kube):
    for change in (
        {"impersonate": "someone"},
        {"proxy_url": f"http://127.0.0.1:{free_port()}"},
        {"server": f"https://127.0.0.1:{free_port()}"},
        {"tls_server_name": "another.invalid"},
        {"ca": None},
        {"credentials": Credentials("Bearer wrong"), "client_certificate": None},
        {"credentials": Credentials(f"{await kube.config.credentials.header()}\r\nA: b")},
    ):
        config = dataclasses.replace(kube.config, **change)
        assert await attempt(config, CONFIG_MAP, "default") is None, change
    unknown = dataclasses.replace(CONFIG_MAP, plural="nothings")
    assert await attempt(kube.config, unknown, "default") is None


@pytest.mark.parametrize("body", ["{}", "[]", '{"metadata": {}, "items": [1]}', "<html>"])
async def test_an_answer_that_is_no_list_is_left_to_the_client(body, tmp_path):
    async def answer(_):
        return web.Response(text=body)

    async with api_front.serve(answer) as front:
        (tmp_path / "config").write_text(front.kubeconfig("token"))
        assert await attempt(ClusterConfig.load(tmp_path / "config"), CONFIG_MAP, "") is None
