"""A plain `sync` after a diff approves what that diff showed, or nothing."""

from helmrunner.cli import last_diff
from tests.support.origins import MANUAL, supply


async def test_values_that_the_controller_has_not_seen(cli, releases):
    await releases.publish()
    await supply(releases, "one")
    await releases.install(valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    await releases.annotate(MANUAL)
    await releases.reconcile()
    await supply(releases, "two")
    assert "+  message: two\n" in (await cli("sync", "web", "--dry-run")).out
    await cli("sync", "web")
    assert (await releases.data())["message"] == "two"

    await supply(releases, "reviewed")
    await cli("diff", "web", code=1)
    await supply(releases, "unseen")
    await cli("sync", "web", code=1)
    assert (await releases.data())["message"] == "two"

    await releases.has("Synced", "False", "AwaitingApproval")
    await supply(releases, "three")
    await cli("diff", "web", code=1)
    await cli("sync", "web")
    assert (await releases.data())["message"] == "three"


async def test_a_change_that_takes_the_place_of_the_one_shown(cli, releases, monkeypatch):
    async def replace_after_diff(version):
        await cli("diff", "web", code=1)
        await releases.publish(version=version)
        await releases.until(lambda obj: obj["status"]["lastAttemptedRevision"] == version)

    await releases.publish()
    await releases.apply(annotations=MANUAL)
    await releases.not_ready("AwaitingApproval")
    await replace_after_diff("0.2.0")
    assert "the pending change is now" in (await cli("sync", "web", code=1)).out
    assert releases.history() == []
    await cli("sync", "web")

    await releases.patch(values={"message": "two"})
    await replace_after_diff("0.3.0")
    monkeypatch.setattr(last_diff, "_VALID_SECONDS", 0)
    await cli("sync", "web")
    assert (await releases.data())["version"] == "0.3.0"
