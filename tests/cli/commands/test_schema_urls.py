"""Whatever renders takes `--allow-schema-urls`, and names it when it refuses."""

import json

import pytest

from tests.support.fleet import release
from tests.support.server import Server

FLAG = "--allow-schema-urls"


@pytest.fixture
def schema(chart_repository):
    """The files of a chart whose schema is on a server."""
    content = {"properties": {"message": {"type": "string"}}}
    (chart_repository.directory / "schema.json").write_text(json.dumps(content))
    return {"values.schema.json": json.dumps({"$ref": f"{chart_repository.url}/schema.json"})}


@pytest.fixture
def flag(chart_repository):
    return f"{FLAG}={chart_repository.url}/*"


def test_previews_of_files(fleet, schema, flag):
    fleet.publish(version="0.2.0", files=schema)
    fleet.commit()
    fleet.write({"apps/web.yaml": release("web", values={"message": "two"})})
    assert FLAG in fleet.render(code=2).err
    assert fleet.render(flag).data
    assert FLAG in fleet.diff(code=2).err
    assert fleet.diff(flag).actions["ConfigMap/web"] == "change"


@pytest.mark.own_sandbox
def test_a_check_passes_it_to_its_controller(fleet, schema, flag, monkeypatch, tools):
    monkeypatch.setattr("helmrunner.tools.pinned.ensure", lambda *_: tools)
    fleet.publish(version="0.2.0", files=schema)
    fleet.write({"apps/bad.yaml": release("bad", values={"message": 1})})
    result = fleet.run("check", "-f", "clusters/main", flag, code=1)
    assert "got number, want string" in result.out
    assert "1 of 2 release(s) are ready" in result.err


async def test_the_controller_the_server_and_the_previews_of_a_release(
    own_releases, start_controller, cli, cluster, users, schema, flag, tmp_path
):
    releases, closed = own_releases, start_controller()
    await releases.publish(files=schema)
    await releases.apply(values={"message": "one"})
    await releases.has("Ready", "False", saying=FLAG)
    closed.stop()
    start_controller(flag)
    await releases.ready(revision=1)

    for command in (["render"], ["diff"], ["sync", "--dry-run"]):
        assert FLAG in (await cli(*command, "web", code=2)).err
        await cli(*command, "web", flag)
    assert "needs --dry-run or --chart" in (await cli("sync", "web", flag, code=2)).err

    server = Server(flag, directory=tmp_path, kubeconfig=cluster.kubeconfig)
    try:
        server.wait_until_ready()
        api = server.api(await users.token("viewer"))
        found = await api.get(f"/releases/{releases.namespace}/web/diff")
    finally:
        server.stop()
    assert (found["errors"], found["differs"]) == ([], False)

    await releases.patch(values={"message": 2})
    await releases.has("Ready", "False", saying="got number, want string")


@pytest.mark.parametrize("pattern", ["example.test/*", "oci://a/*", "", "http://a/*,http://b/*"])
def test_a_pattern_that_could_never_match_is_refused(fleet, pattern):
    assert "is not one pattern of URLs" in " ".join(
        fleet.render(f"{FLAG}={pattern}", code=2).err.replace("│", "").split()
    )
