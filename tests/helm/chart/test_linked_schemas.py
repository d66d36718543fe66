"""`--allow-schema-urls`. Plain Helm, which fetches by itself, is the judge."""

import asyncio
import json
import random
import threading

import pytest
from aiohttp import web

from helmrunner.helm.chart import Chart, linked_schemas
from helmrunner.helm.command import HelmCommand, HelmFailed
from helmrunner.sources import schemas
from helmrunner.sources.schemas import AllowedSchemas
from helmrunner.tools import process
from tests.support import charts, http_server

DRAFT_7 = "http://json-schema.org/draft-07/schema"
NUMBER = {"type": "integer"}


@pytest.fixture
async def site():
    async with http_server.serve() as server:
        server.put = lambda path, schema: server.files.update({path: json.dumps(schema).encode()})
        yield server


@pytest.fixture
async def render(tools, site, tmp_path):
    """Renders a chart with this schema, allowing `/ok/` on the site."""
    urls = AllowedSchemas([f"{site.url}/ok/**"])

    async def run(schema, size=1, files=None):
        files = {"values.schema.json": json.dumps(schema), **(files or {})}
        run.archive = charts.package(tmp_path, files=files, values={"size": size})
        command = ["template", "web", Chart.read(run.archive)]
        return await HelmCommand(tools / "helm", urls).run(command)

    yield run
    await urls.close()


def size_is(reference):
    return {"properties": {"size": {"$ref": reference}}}


SITES = {
    "a library chart's files": {
        "/ok/main.json": {"$schema": DRAFT_7, **size_is("parts/a.json#/item")},
        "/ok/parts/a.json": {"item": {"$ref": "b.json#/n"}, "n": NUMBER},
        "/ok/parts/b.json": {"n": {"$ref": "#/back"}, "back": {"$ref": "../parts/a.json#/n"}},
    },
    "an $id elsewhere": {
        "/ok/main.json": {"$id": "SITE/ok/moved/main.json", **size_is("n.json")},
        "/ok/moved/n.json": NUMBER,
    },
    "itself by name": {"/ok/main.json": {**size_is("main.json#/$defs/n"), "$defs": {"n": NUMBER}}},
    "an anchor and a query": {
        "/ok/main.json": size_is("SITE/ok/n.json?ref=v1#n"),
        "/ok/n.json": {"$defs": {"any": {"$anchor": "n", **NUMBER}}},
    },
    "an unused reference": {
        "/ok/main.json": {"properties": {"size": NUMBER}, "examples": [{"$ref": "SITE/no.json"}]}
    },
    "a dialect": {
        "/ok/main.json": {"$schema": "SITE/ok/meta.json", "properties": {"size": NUMBER}},
        "/ok/meta.json": {"$schema": DRAFT_7},
    },
    "an exact number": {"/ok/main.json": {"properties": {"size": {"maximum": 10**30, **NUMBER}}}},
}


@pytest.mark.parametrize("files", SITES.values(), ids=SITES)
async def test_values_are_validated_as_plain_helm_does(render, site, tools, files):
    for path, schema in files.items():
        site.files[path] = json.dumps(schema).replace("SITE", site.url).encode()
    root = {"$ref": f"{site.url}/ok/main.json"}
    assert b"ConfigMap" in await render(root)
    with pytest.raises(HelmFailed, match="at '/size': got string, want integer"):
        await render(root, "big")
    assert sorted(request.path for request in site.requests) == sorted(files), "once each"
    assert {request.headers["User-Agent"] for request in site.requests} == {"helmrunner"}

    plain = await process.run([tools / "helm", "template", render.archive], environment={})
    assert b"at '/size': got string, want integer" in plain.stderr


async def test_the_refusal_gives_a_pattern_that_mends_it(render, site):
    with pytest.raises(HelmFailed) as failure:
        await render({"$ref": f"{site.url}/other/v1/a.json?token=hidden"})
    assert f"--allow-schema-urls='{site.url}/other/v1/**'" in str(failure.value)
    assert "hidden" not in str(failure.value)
    assert site.requests == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, r"/ok/a.json: 404"),
        (b"<html>", r"the schema '.*/ok/a.json' is not valid JSON"),
        (b" ", "is empty"),
        (b'{"default": NaN}', "NaN is not a number"),
        (b'{"$ref": "../private.json"}', r"/ok/a.json' refers to '.*/private.json'.*--allow-sc"),
        (b'{"$ref": "SITE/ok/../private.json"}', "--allow-schema-urls"),
        (b'{"$ref": "SITE/ok/%2e%2e/private.json"}', "--allow-schema-urls"),
        (b'{"$ref": "file://FILE"}', "may be a file"),
        (b'{"$id": "file:///", "$ref": "FILE"}', "may be a file"),
        (rb'{"$ref": "\ud800"}', r"refers to '\\ud800'"),
        (b'{"$ref": "#/nothing"}', r"/ok/a.json#/nothing"),
        (b" " * (5 * 2**20), "larger than the limit of 4 MiB"),
    ],
    ids=lambda each: str(each)[:40],
)
async def test_a_fetched_schema_is_confined_too(render, site, tmp_path, content, cause):
    (private := tmp_path / "private.json").write_text("{}")
    site.put("/private.json", {})
    if content:
        content = content.replace(b"SITE", site.url.encode()).replace(b"FILE", bytes(private))
        site.files["/ok/a.json"] = content
    with pytest.raises(HelmFailed, match=cause):
        await render({"$ref": f"{site.url}/ok/a.json"})
    assert [request.path for request in site.requests] == ["/ok/a.json"]


async def test_a_redirect_must_be_allowed_too(render, site):
    site.put("/ok/real.json", {})
    site.redirect("/ok/in.json", "/ok/real.json")
    site.redirect("/ok/out.json", "/private.json")
    await render({"$ref": f"{site.url}/ok/in.json"})
    with pytest.raises(HelmFailed, match=r"private.json' is refused: a redirect leads there"):
        await render({"$ref": f"{site.url}/ok/out.json"})
    assert site.count("/private.json") == 0


async def test_a_chain_of_schemas_ends(render, site):
    for number in range(linked_schemas.MAX_SCHEMAS + 5):
        site.put(f"/ok/{number}.json", {"$ref": f"{number + 1}.json"})
    with pytest.raises(HelmFailed, match="over 100 schemas"):
        await render({"$ref": f"{site.url}/ok/0.json"})
    assert len(site.requests) == linked_schemas.MAX_SCHEMAS


async def test_few_urls_are_matched_and_none_on_the_event_loop(render, site, monkeypatch):
    """A chart may hold a hundred thousand, and the loop also renews the Lease."""
    threads = []
    monkeypatch.setattr(AllowedSchemas, "allows", lambda *_: threads.append(threading.get_ident()))
    await render({"examples": [{"$ref": f"{site.url}/{n // 2}.json"} for n in range(1000)]})
    assert len(threads) == 100
    assert threading.get_ident() not in threads


async def test_an_old_copy_serves_only_while_the_server_is_down(render, site, monkeypatch):
    async def down(request):
        return web.Response(status=503, headers={"Retry-After": "0"})

    monkeypatch.setattr(schemas, "FRESH_SECONDS", 0)
    root = size_is(f"{site.url}/ok/a.json")
    site.files["/ok/a.json"] = down
    with pytest.raises(HelmFailed, match=r"cannot fetch a schema.*503"):
        await render(root)
    site.put("/ok/a.json", NUMBER)
    await render(root)
    site.files["/ok/a.json"] = down
    await render(root)
    site.put("/ok/a.json", {"type": "string"})
    with pytest.raises(HelmFailed, match="want string"):
        await render(root)


async def test_helm_loads_only_our_files_whatever_the_schemas_say(tools, site, tmp_path):
    chance = random.Random(15)
    names = ["a.json", "../b.json", "/c.json", "0.json", "chart.tgz", "file:///./", "urn:a", "#"]
    names += [f"{site.url}/c.json", f"{site.url}/ok/", "#/$defs/x", "#/default", "%2e%2e/c.json"]

    def node(depth, own):
        keys = {"$id": 0.4, "id": 0.1, "$ref": 0.5}
        made = {
            k: chance.choice([*names, own]) for k, odds in keys.items() if chance.random() < odds
        }
        made |= {"$schema": DRAFT_7} if chance.random() < 0.3 else {}
        for key in chance.sample(["$defs", "properties", "default"], depth):
            made[key] = node(depth - 1, own) if key == "default" else {"x": node(depth - 1, own)}
        return made

    files = {}
    for number in range(80):
        url = f"{site.url}/ok/{number}/main.json"
        site.put(f"/ok/{number}/main.json", node(2, url))
        files[f"c{number}"] = json.dumps({"$ref": url}).encode()
    urls = AllowedSchemas([f"{site.url}/ok/*/main.json"])
    (folder := tmp_path / "schemas").mkdir()
    linked = await linked_schemas.LinkedSchemas(folder, urls).link(files)
    await urls.close()
    subcharts = {}
    for name, schema in linked.items():
        subcharts[f"charts/{name}/Chart.yaml"] = f"{{apiVersion: v2, name: {name}, version: 1.0.0}}"
        subcharts[f"charts/{name}/values.schema.json"] = schema
    archive = await asyncio.to_thread(charts.package, tmp_path, files=subcharts)
    finished = await process.run([tools / "helm", "template", archive], environment={})
    loads = [line for line in finished.stderr.decode().splitlines() if "failing loading" in line]
    assert 10 < len(loads) < 70
    assert [line for line in loads if "helmrunner-refused" not in line] == []
    assert len(site.requests) == 80
