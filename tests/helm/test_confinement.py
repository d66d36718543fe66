"""A chart or a patch reaches none of the runner's files, environment or network."""

import base64
import gzip
import io
import json
import random
import ssl
import tarfile

import aiohttp
import pytest
from aiohttp import web

from helmrunner.helm.chart import Chart
from helmrunner.helm.command import HelmCommand, HelmFailed
from helmrunner.helm.errors import ActionError
from helmrunner.helm.gateway.channel import ChannelOptions
from helmrunner.release.values.schema_refs import outside_reference
from helmrunner.tools import process
from tests.support import charts

PRIVATE = "what-only-the-controller-knows"
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "https://json-schema.org/draft-07/schema"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
NUMBER = {"type": "integer"}


@pytest.fixture
async def site():
    """A server of the test's own, which must get no request."""

    async def answer(request):
        server.asked.append(request.path)
        return web.json_response({})

    server = web.Server(answer)
    server.asked = []
    runner = web.ServerRunner(server)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield server
    await runner.cleanup()


@pytest.fixture
def private_file(tmp_path):
    path = tmp_path / "private.json"
    path.write_text(json.dumps({"enum": [PRIVATE]}))
    return path


def with_schema(directory, schema, name="demo", **options):
    files = {"values.schema.json": json.dumps(schema)}
    return charts.package(directory, name, files=files, **options)


async def render(tools, archive, *flags):
    return await HelmCommand(tools / "helm").run(["template", "web", Chart.read(archive), *flags])


async def test_a_schema_reads_no_file_and_fetches_no_url(bench, site, private_file, helm, tmp_path):
    reading = with_schema(tmp_path / "a", {"$ref": str(private_file)})
    assert PRIVATE in helm.run("template", reading).stderr, "plain Helm does read it"
    fetching = with_schema(tmp_path / "b", {"$ref": f"{site.url}/schema.json"})

    for archive, reference in ((reading, private_file), (fetching, site.url)):
        with pytest.raises(ActionError, match="disableSchemaValidation") as failure:
            await bench.install(Chart.read(archive))
        assert f"values.schema.json refers to '{reference}" in failure.value.cause
        assert PRIVATE not in failure.value.cause + failure.value.log
    await bench.install(Chart.read(fetching), install={"disableSchemaValidation": True})
    assert bench.history() == ["deployed"]
    assert site.asked == []


async def test_a_subcharts_schema_counts_only_while_it_is_enabled(tools, site, tmp_path):
    child = with_schema(tmp_path, {"$schema": f"{site.url}/meta"}, "child", values={"a": 1})
    parent = charts.package(
        tmp_path,
        files={"charts/child-0.1.0.tgz": child.read_bytes()},
        metadata={"dependencies": [{"name": "child", "version": "*", "condition": "child.use"}]},
    )
    with pytest.raises(HelmFailed, match=r"charts/child-0.1.0/values.schema.json refers to"):
        await render(tools, parent)
    assert b"ConfigMap" in await render(tools, parent, "--set=child.use=false")
    assert site.asked == []


async def test_an_archive_that_helm_reads_differently_hides_no_schema(tools, site, tmp_path):
    """Of two subchart archives with one name, Helm takes the first and tar the last."""
    schema = {"$ref": f"{site.url}/hidden"}
    first = with_schema(tmp_path / "first", schema, "child", values={"a": 1}).read_bytes()
    for last in (charts.package(tmp_path / "a", "child"), with_schema(tmp_path / "b", {}, "child")):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, content in (
                ("Chart.yaml", b"{apiVersion: v2, name: demo, version: 1.0.0}"),
                ("charts/child.tgz", first),
                ("charts/child.tgz", last.read_bytes()),
            ):
                member = tarfile.TarInfo(f"demo/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        (tmp_path / "twice.tgz").write_bytes(gzip.compress(packed.getvalue()))
        await render(tools, tmp_path / "twice.tgz")
    assert site.asked == []


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"size": {"$ref": "#/$defs/n"}}, "$defs": {"n": NUMBER}},
        {
            "$schema": DRAFT_7,
            "$id": "http://127.0.0.1:1/charts/values.json",
            "properties": {"size": {"$id": "#/properties/size", "$ref": "./n.json"}},
            "definitions": {"n": {"$id": "n.json", **NUMBER}},
        },
        {
            "$schema": "http://json-schema.org/schema#",
            "properties": {"size": {"$ref": "http://127.0.0.1:1/n.json#/$defs/n"}, "$ref": {}},
            "$defs": {"bundled": {"$id": "http://127.0.0.1:1/n.json", "$defs": {"n": NUMBER}}},
        },
        {
            "$id": "oci://127.0.0.1:1/.My%20Charts/values.json?ref=main",
            "properties": {"size": {"$ref": "#/definitions/n"}},
            "definitions": {"n": NUMBER},
        },
    ],
    ids=["pointer", "relative", "bundle", "unusual id"],
)
async def test_references_within_a_schema_still_validate(tools, tmp_path, schema):
    with pytest.raises(HelmFailed, match="got string, want integer"):
        await render(tools, with_schema(tmp_path, schema, values={"size": "big"}))


@pytest.mark.parametrize("keys", [(rb"\ud800", rb"\ud801"), (b"\xe2\x82", b"\xff\xff")])
async def test_keys_that_helm_merges_hide_no_reference(tools, site, tmp_path, keys):
    url = f"{site.url}/merged".encode()
    schema = b'{"$defs": {"%s": {"$id": "%s"}, "%s": {}}, "$ref": "%s"}' % (
        keys[0],
        url,
        keys[1],
        url,
    )
    with pytest.raises(HelmFailed, match="a key is not valid Unicode"):
        await render(tools, charts.package(tmp_path, files={"values.schema.json": schema}))
    assert site.asked == []


async def test_random_schemas_that_pass_make_plain_helm_load_nothing(tools, site, tmp_path):
    chance = random.Random(8)
    names = ["a.json", "./b.json", "../a.json", "/a.json", f"{site.url}/a.json", f"{site.url}/d/"]
    names += ["a%2e b/", "%2e%2e/a.json?x=1", "file:///./", f"{site.url.upper()}/.d/../a.json"]
    names += [f"{site.url}//a.json", "urn:a", "/.//a.json"]
    pointers = ["#", "#/default", "#/$defs/x", "#/definitions/x", "#/definitions/x/default"]

    def node(depth):
        made = {}
        for key, odds, choices in (
            ("$schema", 0.3, [DRAFT_4, DRAFT_7, DRAFT_2020]),
            ("$id", 0.6, names),
            ("id", 0.2, names),
            ("$ref", 0.4, names + 2 * pointers),
        ):
            if chance.random() < odds:
                made[key] = chance.choice(choices)
        for key in chance.sample(["$defs", "definitions", "properties", "default"], depth):
            made[key] = node(depth - 1) if key == "default" else {"x": node(depth - 1)}
        return made

    schemas = [text for _ in range(3000) if '.json"' in (text := json.dumps(node(2)))]
    passed = [s for s in schemas if '"$ref"' in s and outside_reference(s.encode()) is None]
    files = {}
    for number, schema in enumerate(passed):
        files[f"charts/c{number}/Chart.yaml"] = (
            f"{{apiVersion: v2, name: c{number}, version: 1.0.0}}"
        )
        files[f"charts/c{number}/values.schema.json"] = schema
    files["charts/canary/Chart.yaml"] = "{apiVersion: v2, name: canary, version: 1.0.0}"
    files["charts/canary/values.schema.json"] = json.dumps({"$ref": f"{site.url}/canary"})

    archive = charts.package(tmp_path, files=files)
    finished = await process.run([tools / "helm", "template", archive], environment={})
    assert len(passed) > 100
    assert site.asked == ["/canary"]
    assert b"failing loading" not in finished.stderr


@pytest.mark.parametrize("call", ['env "HOME"', 'expandenv "$HOME"'])
async def test_templates_have_no_environment(tools, tmp_path, call):
    with pytest.raises(HelmFailed, match="not defined"):
        await render(tools, charts.package(tmp_path, templates={"a.yaml": f"a: {{{{ {call} }}}}"}))


async def test_templates_and_patches_name_no_file(bench, site, private_file):
    lines = [
        f'  file: "{{{{ .Files.Get "{private_file}" }}}}"',
        '  host: "{{ getHostByName "localhost" }}"',
    ]
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP + "\n".join(lines)})
    for patch in (str(private_file), f"{site.url}/patch.yaml"):
        kustomize = {"patches": [{"patch": patch, "path": patch, "target": {"kind": "ConfigMap"}}]}
        with pytest.raises(ActionError, match="kustomize failed") as failure:
            await bench.install(chart, postRenderers=[{"kustomize": kustomize}])
        assert PRIVATE not in failure.value.cause
    await bench.install(chart)
    data = (await bench.find())["data"]
    assert (data["file"], data["host"], site.asked) == ("", "", [])


async def test_the_gateway_serves_only_the_token_of_an_open_channel(bench):
    async def status(token):
        async with aiohttp.request(
            "GET",
            f"{endpoint.url}/api/v1/namespaces/{bench.namespace}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            connector=connector,
        ) as response:
            return response.status

    rules = ChannelOptions(bench.namespace, bench.namespace)
    async with bench.runner.context.gateway.open(bench.cluster, rules) as endpoint:
        config = json.loads(endpoint.kubeconfig.read_bytes())
        authority = config["clusters"][0]["cluster"]["certificate-authority-data"]
        trust = ssl.create_default_context(cadata=base64.b64decode(authority).decode())
        connector = aiohttp.TCPConnector(ssl=trust)
        token = config["users"][0]["user"]["token"]
        assert endpoint.kubeconfig.stat().st_mode & 0o077 == 0
        assert [await status(each) for each in (token, None, token[:-1])] == [200, 401, 401]
    assert await status(token) == 401
    await connector.close()
