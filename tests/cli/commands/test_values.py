import json

from helmrunner.api.resources import CONFIG_MAP, SECRET
from tests.support import charts

FROM = [
    {"kind": "ConfigMap", "name": "common"},
    {"kind": "Secret", "name": "db", "valuesKey": "code", "targetPath": "db.code"},
]


async def supply(kube, namespace, resource, name, **fields):
    metadata = {"namespace": namespace, "name": name}
    body = {"apiVersion": "v1", "kind": resource.kind, "metadata": metadata, **fields}
    await kube.apply(resource, body, manager="test")


def rows(printed):
    return [" ".join(line.split()) for line in printed.out.splitlines() if line]


async def test_values_their_origins_and_their_changes(cli, releases, kube, namespace, helm):
    async def publish(version, **defaults):
        sub = releases.package({}, name="cache", values={"size": 1})
        metadata = {"dependencies": [{"name": "cache", "version": "0.1.0"}]}
        files = {"charts/cache-0.1.0.tgz": sub.read_bytes()}
        templates = {"configmap.yaml": charts.CONFIG_MAP}
        await releases.publish(templates, version, values=defaults, files=files, metadata=metadata)

    await publish("1.0.0", message="hello", tag="1")
    await publish("2.0.0", message="hello", tag="2")
    await supply(kube, namespace, CONFIG_MAP, "common", data={"values.yaml": "message: common"})
    await supply(kube, namespace, SECRET, "db", stringData={"code": "4242"})
    await releases.apply(version="1.0.0", valuesFrom=FROM, values={"message": "one"}, suspend=True)
    expected = [
        "PATH VALUE ORIGIN",
        "db.code <secret> Secret db/code",
        "message one inline; overrides ConfigMap common/values.yaml (common), default (hello)",
    ]
    shown = await cli("values", "web")
    assert rows(shown) == ["What the spec asks for (demo@1.0.0)", *expected]
    assert "none of these runs yet" in shown.err

    await releases.patch(suspend=False)
    await releases.ready()
    shown = await cli("values", "web")
    assert rows(shown) == ["Revision 1 (demo@1.0.0, deployed)", *expected]
    assert shown.err.strip() == "Add --all for the 2 left to the chart."
    assert rows(await cli("values", "web", "--path", "cache"))[2:] == ["cache.size 1 default"]
    assert "No value differs" in (await cli("values", "web", "--diff", "1", "desired")).err

    await releases.patch(chart={"spec": {"version": "2.x"}}, suspend=True)
    assert "another chart" in (await cli("values", "web")).err

    # The Secret is dropped, and its path becomes an inline value.
    inline = {"message": "two", "db": {"code": 1}}
    chart = {"spec": {"version": "2.0.0"}}
    await releases.patch(valuesFrom=None, values=inline, chart=chart, suspend=True)
    assert "helmrunner values web --diff 1 desired" in (await cli("values", "web")).err
    changes = [
        "Changed by the release (2)",
        *("- db.code <secret> unknown", "+ db.code 1 inline"),
        *("- message one unknown", "+ message two inline"),
        *("Changed defaults of the chart (1)", '- tag "1"', '+ tag "2"'),
    ]
    assert rows(await cli("values", "web", "--diff", "1", "desired", code=1))[1:] == changes
    await releases.patch(suspend=False)
    await releases.ready(revision=2)
    assert rows(await cli("values", "web", "--diff", "1", "2", code=1))[1:] == changes
    printed = await cli("values", "web", "--diff", "1", "2", "--set-only", "-o", "json", code=1)
    assert [each["path"] for each in json.loads(printed.out)["changes"]] == ["db.code", "message"]

    # Plain Helm copies the label: a rollback with its values, an upgrade without.
    await releases.patch(suspend=True)
    helm("rollback", "web", "1", "--force-conflicts")
    helm("upgrade", "web", str(releases.package()), "--set=message=by-hand", "--force-conflicts")
    assert rows(await cli("values", "web", "--revision", "3"))[1:] == [
        "PATH VALUE SET TODAY BY",
        "db.code <secret> unknown",
        "message one unknown; overrides default (hello)",
    ]
    assert rows(await cli("values", "web"))[2:] == ["message <hidden> unknown"]
    assert "Helm keeps 1, 2, 3, 4" in (await cli("values", "web", "--revision", "9", code=2)).err
    assert "neither" in (await cli("values", "web", "--diff", "1", "last", code=2)).err


async def test_preserved_values_keep_their_secrets(cli, releases, kube, namespace):
    await releases.publish(values={"message": "hello"})
    await supply(kube, namespace, SECRET, "db", stringData={"code": "4242"})
    await releases.install(valuesFrom=FROM[1:], upgrade={"preserveValues": True})
    await releases.patch(valuesFrom=None, values={"message": "two", "db": {"code": 1}})
    await releases.ready(revision=2)
    for which in ("2", "desired"):
        shown = await cli("values", "web", "--revision", which)
        assert rows(shown)[2].startswith("db.code 1 inline; overrides preserved (<secret>)")
        assert "preserveValues" in shown.err
