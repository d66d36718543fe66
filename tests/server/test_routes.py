"""Every route, against no token, a viewer, an operator, and the administrator of another tenant.

Each of the last three calls with a token, and as a person whose provider names such a group.
"""

from typing import NamedTuple

import pytest

from helmrunner.api.resources import POD
from helmrunner.release import requests
from tests.support.waiting import eventually

R = "/releases/{namespace}/{name}"
MANIFEST, OWN_TOKEN = object(), object()
COOKIE_ONLY = 0
"""In place of a status: 200 for a person, and 401 for a bearer token."""


class Row(NamedTuple):
    method: str
    path: str
    nobody: int
    tenant: int
    viewer: int
    operator: int
    query: str = ""
    body: object = None


# Run in this order, and each from left to right.
TABLE = [
    Row("GET", "/session", 401, 200, 200, 200),
    Row("GET", "/session/oidc", 200, 200, 200, 200),
    Row("POST", "/session/oidc", 200, 200, 200, 200),
    Row("POST", "/session/oidc/callback", 401, 401, 401, 401, body={"state": "a", "code": "b"}),
    Row("POST", "/session/oidc/renew", 401, COOKIE_ONLY, COOKIE_ONLY, COOKIE_ONLY),
    Row("GET", "/sources", 401, 200, 200, 200),
    Row("GET", "/sources", 401, 200, 200, 200, "namespace={namespace}"),
    Row("POST", "/sources/{kind}/{namespace}/{name}/fetch", 401, 403, 403, 200),
    Row("GET", "/releases", 401, 200, 200, 200),
    Row("GET", "/releases", 401, 403, 200, 200, "namespace={namespace}"),
    Row("GET", "/releases/outdated", 401, 200, 200, 200),
    Row("GET", "/releases/outdated", 401, 403, 200, 200, "namespace={namespace}"),
    Row("GET", "/releases/watch", 401, 200, 200, 200),
    Row("GET", "/releases/watch", 401, 403, 200, 200, "namespace={namespace}"),
    Row("GET", "/rollouts", 401, 200, 200, 200),
    Row("GET", "/rollouts", 401, 403, 200, 200, "namespace={namespace}"),
    Row("GET", "/rollouts/watch", 401, 200, 200, 200),
    Row("GET", "/rollouts/watch", 401, 403, 200, 200, "namespace={namespace}"),
    Row("GET", R, 401, 403, 200, 200),
    Row("GET", R, 401, 403, 200, 200, "refresh=true"),
    Row("GET", f"{R}/tree", 401, 403, 200, 200),
    Row("GET", f"{R}/history", 401, 403, 200, 200),
    Row("GET", f"{R}/history/diff", 401, 403, 200, 200, "from=1&to=1"),
    Row("GET", f"{R}/events", 401, 403, 200, 200),
    Row("GET", f"{R}/events/watch", 401, 403, 200, 200),
    Row("GET", f"{R}/request", 401, 403, 200, 200, "id=x"),
    Row("GET", f"{R}/manifests", 401, 403, 200, 200),
    Row("GET", f"{R}/values", 401, 403, 200, 200),
    Row("GET", f"{R}/values/diff", 401, 403, 200, 200, "from=1&to=1"),
    Row("GET", f"{R}/render", 401, 403, 200, 200),
    Row("GET", f"{R}/render", 401, 403, 403, 200, "revision=0.1.0"),
    Row("GET", f"{R}/diff", 401, 403, 200, 200),
    Row("GET", f"{R}/diff", 401, 403, 403, 200, "revision=0.1.0"),
    Row("GET", f"{R}/logs", 401, 403, 200, 200),
    # Those who are let in are told that their upload is empty.
    Row("POST", "/previews/diff", 401, 403, 400, 400, "namespace={namespace}&name=web"),
    Row("POST", "/previews/render", 401, 403, 400, 400, "namespace={namespace}&name=web"),
    Row("POST", f"{R}/sync/local", 401, 403, 403, 403, "dryRun=true"),
    Row("POST", "/releases", 401, 403, 403, 403, "upsert=true", MANIFEST),
    Row("PUT", R, 401, 403, 403, 403, body=MANIFEST),
    Row("DELETE", R, 401, 403, 403, 403),
    Row("DELETE", R, 401, 403, 403, 403, "dryRun=true"),
    Row("POST", f"{R}/sync", 401, 403, 403, 200, body={"dryRun": True}),
    Row("POST", f"{R}/rollback", 401, 403, 403, 200, body={"dryRun": True, "revision": 1}),
    Row("POST", f"{R}/suspend", 401, 403, 403, 200, "dryRun=true"),
    Row("POST", f"{R}/suspend", 401, 403, 403, 200),
    Row("POST", f"{R}/resume", 401, 403, 403, 200, "dryRun=true"),
    Row("POST", f"{R}/resume", 401, 403, 403, 200),
    Row("POST", f"{R}/sync", 401, 403, 403, 202),
    Row("POST", f"{R}/rollback", 401, 403, 403, 202, body={"revision": 1}),
    Row("DELETE", f"{R}/pods/{{pod}}", 401, 403, 403, 200, "dryRun=true"),
    Row("DELETE", f"{R}/pods/{{pod}}", 401, 403, 403, 200),
    Row("POST", f"{R}/terminate", 401, 403, 403, 409, body={"dryRun": True}),
    Row("POST", f"{R}/terminate", 401, 403, 403, 409),
    Row("POST", "/session", 401, 200, 200, 200, body=OWN_TOKEN),
    Row("DELETE", "/session", 204, 204, 204, 204),
]


async def test_the_table_has_every_route(server):
    document = await server.api().get("/openapi.json")
    routes = {(m.upper(), path) for path, methods in document["paths"].items() for m in methods}
    assert routes == {(row.method, f"/api/v1{row.path}") for row in TABLE}


async def test_no_route_ignores_a_query_parameter(server, users):
    api = server.api(await users.token())

    async def refused(method, path, query, saying):
        target = f"{path}?{query}".format(namespace="shop", name="web", pod="web-0", kind="Bucket")
        (await api.call(method, target)).expect(422, saying)

    for row in TABLE:
        await refused(row.method, row.path, "zzz=1", "unknown query parameter 'zzz'; this route")
    await refused("DELETE", R, "cascde=false", "did you mean 'cascade'?")
    await refused("DELETE", R, "cascade=false&cascade=true", "'cascade' is given twice")
    await refused("POST", f"{R}/sync", "dryrun=true", "send 'dryRun' in the JSON body")
    await refused("GET", "/releases", "labelselector=a", "did you mean 'labelSelector'?")
    (await api.call("GET", "/releases?status=failed&status=ready")).expect(200)


async def test_a_typo_is_answered_with_a_suggestion(server, users):
    api, web = server.api(await users.token()), "/releases/shop/web"
    (await api.call("GET", f"{web}/histroy")).expect(404, f"did you mean /api/v1{web}/history?")
    (await api.call("GET", "/elsewhere/entirely")).expect(404, "see /api/v1/openapi.json")
    answer = await api.call("PATCH", web)
    assert (answer.status, answer.headers["Allow"]) == (405, "GET, PUT, DELETE")
    (await api.call("POST", f"{web}/sync", json={"dryrun": True})).expect(422, "mean 'dryRun'?")
    cut_off = {"data": '{"dryRun": true', "headers": {"Content-Type": "application/json"}}
    (await api.call("POST", f"{web}/sync", **cut_off)).expect(422, "not valid JSON")


@pytest.mark.parametrize("way", ["token", "single sign-on"])
async def test_each_route_answers_each_caller(
    way, sso_server, stand_in, users, releases, apply_web, neighbour, kube
):
    server, roles = sso_server, {"tenant": "admin", "viewer": "viewer", "operator": "operator"}
    manifest, namespace = await apply_web(), releases.namespace
    tokens, callers = {"nobody": None}, {"nobody": server.api()}
    for who, role in roles.items():
        place = neighbour if who == "tenant" else None
        tokens[who] = await users.token(role, namespace=place)
        callers[who] = server.api(tokens[who])
        if way != "token":
            claims = {"email": f"{who}@example.com"}
            claims["groups"] = ["system:masters", await users.group(role, namespace=place)]
            callers[who] = await stand_in.sign_in(server.url, **claims)
    await releases.ready()
    (pod,) = await kube.list(POD, namespace)
    names = {"namespace": namespace, "name": "web", "pod": pod["metadata"]["name"]}

    async def is_idle():
        release = await releases.ready()
        asked = release["metadata"].get("annotations", {}).get(requests.REQUEST, "outcome")
        return "outcome" in asked

    wrong = []
    for row in TABLE:
        source = {"kind": "HelmRepository", "name": "charts"} if "{kind}" in row.path else {}
        target = f"{row.path}?{row.query}".format(**names | source)
        for who, token in tokens.items():
            body = {"token": token or ""} if row.body is OWN_TOKEN else row.body
            body = manifest if body is MANIFEST else body
            answer = await callers[who].call(row.method, target, json=body)
            if answer.status != (getattr(row, who) or (401 if way == "token" else 200)):
                wrong.append(f"{row.method} {target} as {who}: {answer.status} {answer.text}")
            if answer.status >= 400:
                assert answer.json.keys() == {"code", "reason", "message"}
            if who == "tenant" and row.path in ("/releases", "/sources") and answer.status == 200:
                assert answer.json["items"] == []
            assert apply_web.password not in answer.text
        if row.operator == 202:
            await eventually(is_idle)
    assert not wrong, "\n".join(wrong)

    operator = users.full_name("operator") if way == "token" else "oidc:operator@example.com"
    own = [e for e in await releases.events() if e["source"].get("component") == requests.MANAGER]
    assert sorted(e["message"] for e in own if " by " in e["message"]) == [
        f"Pod {namespace}/{names['pod']} deleted by {operator}",
        f"resumed by {operator}",
        f"rollback to 1 asked for by {operator}",
        f"suspended by {operator}",
        f"sync asked for by {operator}",
    ]
    assert f"by {operator}" in server.log
    assert not any(token in server.log for token in tokens.values() if token)
