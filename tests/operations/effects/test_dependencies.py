"""A sync tells nothing of a dependency that the caller may not see."""

from tests.support.waiting import eventually


async def test_neither_the_dry_run_nor_the_outcome_has_its_state(server, users, releases):
    await releases.publish()
    await releases.apply(dependsOn=[{"name": "db", "namespace": "elsewhere"}])
    api, path = server.api(await users.token("operator")), f"/releases/{releases.namespace}/web"
    plan = await api.call("POST", f"{path}/sync", json={"dryRun": True, "diff": False})
    assert "was not found" not in str(plan.expect(200, "which you may not read"))
    request = (await api.call("POST", f"{path}/sync")).expect(202)["request"]

    async def answered():
        found = await api.get(f"{path}/request", id=request["id"])
        return found["outcome"] != "open" and found

    found = await eventually(answered)
    assert found["outcome"] == "failed"
    assert found["message"].endswith("'elsewhere/db', which is not visible to you")
