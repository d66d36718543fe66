"""`sync --chart`, directly and with `--server`."""

import json
import random
import sys
from types import SimpleNamespace

import pytest

from helmrunner.api.resources import CONFIG_MAP, SECRET, Key
from helmrunner.operations.read import listing
from helmrunner.operations.write import requests
from helmrunner.release.chart import local
from helmrunner.release.projects import sources
from helmrunner.release.requests import HOLD, REQUEST, newest_id
from tests.support import charts
from tests.support.origins import MANUAL
from tests.support.projects import project_set
from tests.support.server import rule
from tests.support.waiting import eventually

ROLLS_BACK = {"remediation": {"remediateLastFailure": True}}


def write(folder, text, name="demo", **more):
    """A chart with the published one's name and version."""
    files = {
        "Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 0.1.0\n",
        "templates/configmap.yaml": f"{charts.CONFIG_MAP}  from: {text}\n",
        **{f"templates/{key}.yaml": template for key, template in more.items()},
    }
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (folder / path).write_text(content)
    return f"--chart={folder}"


async def stored(releases):
    fields = f"type={local.SECRET_TYPE}"
    return await releases.kube.list(SECRET, releases.namespace, fields=fields, metadata_only=True)


async def has_secrets(releases, count):
    async def check():
        assert len(await stored(releases)) == count

    await eventually(check)


async def origin(releases):
    return (await releases.data()).get("from")


async def ask_controller(releases, named=None):
    """Writes a chart and its request without the command's checks, and returns the answer."""
    kube, archive = releases.kube, releases.package().read_bytes()
    release = await listing.find(kube, Key(releases.namespace, "web"))
    request = requests.sync(release, change="0")
    chart = local.LocalChart.of(named or archive, request.id)
    await kube.create(SECRET, *local.secrets(chart, archive, release, after=newest_id(release)))
    await requests.submit(kube, release, request.replace(revision=chart.revision, chart=chart))
    updates = requests.follow_request(kube, release.key, request, timeout=60)
    return [each async for each in updates][-1].message


@pytest.fixture
def answer(monkeypatch):
    """Gives the command a terminal, at which `meanwhile` runs before the reply."""

    def terminal(reply, meanwhile=lambda: None):
        def readline():
            meanwhile()
            return reply

        monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, readline=readline))

    return terminal


async def test_local_files_are_shown_released_held_and_ended(cli, releases, tmp_path, answer):
    await releases.publish()
    await releases.install(driftDetection={"mode": "enabled"})
    chart = write(tmp_path / "demo", "one")
    refused = await cli("sync", "web", chart, code=2)
    assert "+  from: one" in refused.out and "no terminal to ask; give --yes" in refused.err
    answer("n\n")
    await cli("sync", "web", chart, code=2)
    assert REQUEST not in (await releases.find())["metadata"].get("annotations", {})
    assert await stored(releases) == []

    answer("y\n", lambda: write(tmp_path / "demo", "unseen"))
    await cli("sync", "web", chart)
    await releases.has("Synced", "False", "Held", saying="synced to local files")
    await releases.kube.patch(CONFIG_MAP, releases.namespace, "web", {"data": {"from": "drift"}})
    await releases.reconcile()
    assert await origin(releases) == "one"
    assert "after a sync of local files" in (await cli("status", "web")).out

    await cli("sync", "web")
    assert await origin(releases) is None
    await has_secrets(releases, 0)
    await cli("rollback", "web", "2")
    assert await origin(releases) == "one"
    history = json.loads((await cli("history", "web", "-o", "json")).out)
    assert [each["local"] for each in history] == [False, True, False, True]
    assert history[1]["sourceRevision"].startswith("local-")


async def test_only_the_values_of_the_diff_are_released(cli, releases, tmp_path, answer, kubectl):
    await releases.publish()
    await releases.install()
    await releases.annotate(MANUAL)
    chart, patch = write(tmp_path / "demo", "one"), '{"spec": {"values": {"message": "two"}}}'
    answer("y\n", lambda: kubectl("patch", "hr", "web", "--type=merge", "-p", patch))
    assert "have changed since the diff" in (await cli("sync", "web", chart, code=1)).out
    await has_secrets(releases, 0)
    assert "not 0123" in (await cli("sync", "web", chart, "-y", "--change=0123", code=2)).err
    await cli("sync", "web", chart, "--yes")
    assert await releases.data() == {"message": "two", "version": "0.1.0", "from": "one"}

    # New values end the hold, and the local sync has not approved the source's chart.
    await releases.patch(values={"message": "three"})
    waiting = await releases.has("Synced", "False", "AwaitingApproval")
    assert HOLD not in waiting["metadata"]["annotations"]
    assert await origin(releases) == "one"
    await has_secrets(releases, 0)


async def test_a_failed_local_upgrade_is_remediated(cli, releases, tmp_path):
    await releases.publish()
    await releases.install(upgrade=ROLLS_BACK, values={"hookOutcome": "fail"})
    chart = write(tmp_path / "demo", "one", hook=charts.job_hook("post-upgrade"))
    await cli("sync", "web", chart, "--yes", code=1)
    await releases.stalled()
    assert await origin(releases) is None
    await cli("sync", "web")
    await releases.ready(revision=3)


async def test_bad_input_changes_nothing(cli, releases, tmp_path):
    await releases.publish()
    await releases.install()

    async def refused(saying, *flags):
        assert saying in (await cli("sync", "web", "--yes", *flags, code=2)).err

    chart = write(tmp_path / "demo", "one")
    await refused("exclude each other", chart, "--revision=0.1.0")
    await refused("would uninstall the release", write(tmp_path / "other", "one", name="other"))
    await refused("broken.yaml", write(tmp_path / "broken", "one", broken="{{ fail }}"))
    for name in ("a", "b", "c"):
        (tmp_path / "demo" / name).write_bytes(random.randbytes(3 * 2**20))
    await refused("at most 8 MiB", chart)
    assert "do not have the digest" in await ask_controller(releases, named=b"another archive")
    await has_secrets(releases, 0)
    await releases.patch(suspend=True)
    await refused("is suspended", chart)
    assert (releases.history(), await stored(releases)) == (["deployed"], [])


async def test_a_project_refuses_local_files(cli, releases, tmp_path, project, chart_repository):
    await releases.publish()
    await releases.install()
    await project()
    chart = write(tmp_path / "demo", "one")
    await cli("sync", "web", chart, "--yes")
    await project(sources=[chart_repository.url])
    await releases.not_ready("ProjectViolation", saying="local files are not a permitted source")
    await cli("sync", "web")
    assert "breaks spec.sources" in (await cli("sync", "web", chart, "--yes", code=2)).err
    assert "revision 2 breaks spec.sources" in (await cli("rollback", "web", "2", code=1)).out

    # The controller refuses too, if a client does not.
    assert "breaks spec.sources" in await ask_controller(releases)
    await releases.ready(revision=3)


def test_signing_keys_rule_local_files_out():
    keys = [{"name": "team", "publicKey": "-----BEGIN PUBLIC KEY-----"}]
    (violation,) = sources.of_local_files(project_set(signingKeys=keys))
    assert violation.rule == "spec.signingKeys"


async def test_a_folder_is_released_while_its_source_is_missing(cli, releases, tmp_path):
    await releases.apply(
        chartRef={"kind": "OCIRepository", "name": "missing"},
        annotations={"helmrunner.io/manifests": "true"},
    )
    await releases.not_ready("ArtifactFailed")
    (folder := tmp_path / "manifests").mkdir()
    for name in ("web", "extra", "kept"):
        text = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: 'no'}}}}"
        (folder / f"{name}.yaml").write_text(text)
    await cli("sync", "web", f"--chart={folder}", "--yes")
    for name, flags in {"extra": [], "kept": ["--no-prune"]}.items():
        (folder / f"{name}.yaml").unlink()
        await cli("sync", "web", f"--chart={folder}", "--yes", *flags)
    assert await releases.find("extra", CONFIG_MAP) is None
    assert await releases.data("kept") == {"a": "no"}
    assert "not found" in (await cli("sync", "web", code=1)).out
    await has_secrets(releases, 1)
    await releases.delete()
    await has_secrets(releases, 0)


async def test_a_hold_outlasts_the_controller_and_its_files(
    cli, own_releases, start_controller, tmp_path
):
    releases, first = own_releases, start_controller()
    await releases.publish()
    await releases.install()
    first.stop()
    chart = write(tmp_path / "demo", "one")
    # Helm's record leaves a subchart out, so the archive can take several Secrets.
    write(tmp_path / "demo/charts/big", "two", name="big", configmap="")
    (tmp_path / "demo/charts/big/data").write_bytes(random.randbytes(2**20))
    await cli("sync", "web", chart, "--yes", "--timeout=1ms", code=1)
    second = start_controller()
    await releases.ready(revision=2)
    await releases.until(lambda obj: "Succeeded" in obj["metadata"]["annotations"][REQUEST])
    second.stop()
    part, _ = await stored(releases)
    await releases.kube.delete(SECRET, *Key.of(part))
    start_controller()
    await releases.has("Synced", "False", "Held", saying="is gone")
    await releases.ready(revision=2)
    assert await origin(releases) == "one"


async def test_the_server_needs_the_right_to_edit(
    cli, releases, tmp_path, server, users, monkeypatch
):
    async def sync(token, *flags, code=0):
        monkeypatch.setenv("HELMRUNNER_TOKEN", token)
        return await cli("sync", "web", f"--server={server.url}", *flags, code=code)

    await releases.publish()
    await releases.install()
    chart, operator = write(tmp_path / "demo", "one"), await users.token("operator")
    editor = await users.token(rules=[rule("get update", "helmreleases")])
    assert "may not patch or update" in (await sync(operator, chart, "--yes", code=2)).err
    assert "+  from: one" in (await sync(editor, chart, "--dry-run")).out
    assert "give --yes" in (await sync(editor, chart, code=2)).err
    assert (await origin(releases), await stored(releases)) == (None, [])

    assert "succeeded" in (await sync(editor, chart, "--yes")).out
    assert await origin(releases) == "one"
    detail = await server.api(editor).get(f"/releases/{releases.namespace}/web")
    assert (detail["hold"]["cause"], detail["revision"]["local"]) == ("local", True)
    await sync(operator)
    assert await origin(releases) is None
