"""The list and its watch. No controller sees these releases."""

import asyncio

from helmrunner.api.resources import HELM_RELEASE, RELEASE_PROJECT
from tests.support.controller import DEDICATED
from tests.support.server import rule
from tests.support.waiting import eventually


async def create(kube, namespace, name, labels=None, **spec):
    release = {
        "apiVersion": HELM_RELEASE.api_version,
        "kind": HELM_RELEASE.kind,
        "metadata": {"namespace": namespace, "name": name, "labels": {DEDICATED: "none"}},
        "spec": {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": "x"}} | spec,
    }
    release["metadata"]["labels"] |= labels or {}
    await kube.create(HELM_RELEASE, release)


def names(data):
    return [each["name"] for each in data["items"]]


async def test_lists_are_filtered_and_paged(server, users, kube, namespace, neighbour):
    await asyncio.gather(
        create(kube, namespace, "a", {"tier": "web"}, dependsOn=[{"name": "b"}]),
        create(kube, namespace, "b", suspend=True),
        create(kube, namespace, "c", {"tier": "web"}),
        create(kube, neighbour, "d", {"tier": "web"}),
    )
    viewer = server.api(await users.token("viewer"))
    both = server.api(await users.token("viewer", name="both"))
    await users.grant("both", [rule("list", "helmreleases")], namespace=neighbour)

    async def lists(api, expected, **query):
        async def check():
            assert names(await api.get("/releases", **query)) == expected

        await eventually(check)

    await lists(both, ["a", "b", "c", "d"])
    await lists(viewer, ["a", "b", "c"])
    await lists(both, ["d"], namespace=neighbour)
    await lists(both, ["a", "c", "d"], labelSelector="tier in (web)")
    await lists(both, ["b"], status="suspended,failed")
    page = await both.get("/releases", limit=3)
    assert (names(page), page["total"]) == (["a", "b", "c"], 4)
    assert page["items"][0]["dependsOn"] == [f"{namespace}/b"]
    rest = await both.get("/releases", limit=3, **{"continue": page["continue"]})
    assert (names(rest), rest["continue"]) == (["d"], "")
    for query in ("status=odd", "labelSelector=a%20b", "limit=0", "continue=x"):
        (await both.call("GET", f"/releases?{query}")).expect(422)

    project = {
        "apiVersion": RELEASE_PROJECT.api_version,
        "kind": RELEASE_PROJECT.kind,
        "metadata": {"name": neighbour},
        "spec": {"namespaces": {"names": [neighbour]}, "sources": ["*"]},
    }
    await kube.create(RELEASE_PROJECT, project)
    try:
        await lists(both, ["d"], project=neighbour)
        await lists(viewer, [], project=neighbour)
    finally:
        await kube.delete(RELEASE_PROJECT, "", neighbour)
    await lists(both, [], project=neighbour)


async def test_a_watch_follows_releases_and_rights(server, users, kube, namespace, neighbour):
    await create(kube, namespace, "a")
    await create(kube, neighbour, "theirs")
    viewer = server.api(await users.token("viewer"))
    named = server.api(
        await users.token(rules=[rule("watch", "helmreleases", resourceNames=["a"])])
    )
    (await named.call("GET", f"/releases/watch?namespace={namespace}")).expect(403)

    async def server_has_caught_up():
        assert names(await viewer.get("/releases")) == ["a"]

    await eventually(server_has_caught_up)

    async with (
        viewer.stream("/releases/watch") as everywhere,
        viewer.stream("/releases/watch", namespace=namespace, status="Suspended") as suspended,
        viewer.stream(f"/releases/{namespace}/a/events/watch") as events,
        named.stream("/releases/watch", namespace=namespace, name="a") as one,
    ):
        assert names(await everywhere.until("snapshot")) == ["a"]
        assert names(await suspended.until("snapshot")) == []
        await create(kube, neighbour, "theirs-too")
        await create(kube, namespace, "b", suspend=True)
        assert names(await everywhere.until("change")) == ["b"]
        assert names(await suspended.until("change")) == ["b"]
        await kube.patch(HELM_RELEASE, namespace, "b", {"spec": {"suspend": False}})
        assert await suspended.until("change") == {"items": [], "removed": [f"{namespace}/b"]}
        await kube.delete(HELM_RELEASE, namespace, "a")
        await everywhere.until("change", lambda data: data["removed"] == [f"{namespace}/a"])
        assert await one.until("change") == {"items": [], "removed": [f"{namespace}/a"]}
        await everywhere.until("heartbeat")
        assert "theirs" not in str(everywhere.seen)

        await users.revoke("viewer")
        await everywhere.until("change", lambda data: data["removed"] == [f"{namespace}/b"])
        assert (await suspended.until("error"))["code"] == 403
        assert (await events.until("error"))["code"] == 403
        await users.grant("viewer", [rule("watch", "helmreleases")], namespace=neighbour)
        assert names(await everywhere.until("change")) == ["theirs", "theirs-too"]
