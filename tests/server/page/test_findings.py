"""Findings open the page's diff and dialogs, and the diff of an upload."""

import json

import pytest
import yaml
from playwright.async_api import expect

from tests.cli.conftest import cli as cli
from tests.preview.findings.test_diffs import NEW, OLD, chart, password_of, summary
from tests.support import fleet
from tests.support.browser import sign_in
from tests.support.findings import crd
from tests.support.origins import MANUAL
from tests.support.server import rule


@pytest.mark.simulated_node
async def test_findings_come_first(
    page, server, users, releases, cli, crd_group, tmp_path, monkeypatch
):
    await releases.publish(version="0.2.0", **chart(NEW, crd(group=crd_group)))
    await releases.publish(**chart(OLD, crd(group=crd_group)))
    wanted = fleet.release("web", source={"kind": "HelmRepository", "name": "charts"})
    await releases.install(version="0.1.0", install={"disableWait": True})
    await releases.annotate(MANUAL)

    # Without the right to Secrets, the server compares two renders.
    reading = rule("get list", "helmreleases", "helmreleases/manifests")
    sources = rule("get list", "helmrepositories", "helmcharts", group="source.toolkit.fluxcd.io")
    monkeypatch.setenv("HELMRUNNER_TOKEN", await users.token(rules=[reading, sources]))
    (tmp_path / "web.yaml").write_text(yaml.safe_dump(wanted))
    upload = f"--server={server.url}", "--yes", "-f", str(tmp_path / "web.yaml"), "-ojson"
    report = json.loads((await cli("diff", *upload, "--fail-on=critical", code=1)).out)
    assert {("critical", "DataDeleted", "data"), ("critical", "ImmutableField", "db")} < summary(
        report
    )
    assert password_of(report) == "lost"

    await releases.patch(chart={"spec": {"version": "0.2.0"}})
    await releases.has("Synced", "False", "AwaitingApproval")
    address = f"{server.url}/releases/{releases.namespace}/web/diff"
    await sign_in(page, address, await users.token("operator"))
    findings = page.get_by_role("region", name="Findings")
    await expect(findings.get_by_role("listitem").first).to_contain_text("Critical")
    await expect(page.get_by_role("main").get_by_text("is immutable")).to_have_count(1)
    await page.get_by_role("main").get_by_role("button", name="Sync", exact=True).click()
    findings = page.get_by_role("dialog").get_by_role("region", name="Findings")
    await expect(findings).to_contain_text("DataDeleted")
    await page.get_by_label("Delete objects that are no longer wanted").uncheck()
    await expect(findings).to_contain_text("ImmutableField")
    await expect(findings).not_to_contain_text("DataDeleted")
