import asyncio

import pytest
import typer
from typer.testing import CliRunner

from helmrunner.api.resources import HELM_RELEASE, HELM_REPOSITORY, NAMESPACE, SECRET
from helmrunner.cli.commands.apply import apply
from helmrunner.errors import InputError
from helmrunner.formats import yaml
from tests.support import charts
from tests.support.repository import ChartRepository


@pytest.fixture
def run(cluster, namespace, tmp_path):
    app = typer.Typer()
    app.command()(apply)

    async def run(objects, *flags):
        file = tmp_path / "input.yaml"
        file.write_text(yaml.dump_all(objects))
        arguments = [f"-f{file}", f"-n{namespace}", f"--kubeconfig={cluster.kubeconfig}"]
        arguments += ["--timeout=40s", *flags]
        return await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)

    return run


def secret(values, **metadata):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "values", **metadata},
        "stringData": {"values.yaml": values},
    }


@pytest.mark.simulated_node
async def test_apply_follows_each_kind_of_change(run, releases, chart_repository):
    templates = {"a.yaml": charts.CONFIG_MAP, "b.yaml": charts.job_hook("pre-upgrade")}
    chart_repository.publish(releases.package(templates))
    source = releases.manifest(HELM_REPOSITORY, "charts", url=chart_repository.url, interval="1h")
    release = releases.manifest(
        HELM_RELEASE,
        "web",
        interval="1h",
        chart={
            "spec": {"chart": "demo", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
        },
        valuesFrom=[{"kind": "Secret", "name": "values"}],
    )
    web = f"{releases.namespace}/web"

    result = await run([release, source, secret("message: ${word}")], "--var=word=one", "--dry-run")
    assert f"HelmRelease {web} created (dry run)" in result.stdout
    assert await releases.find() is None

    result = await run([release, source, secret("message: ${word}")], "--var=word=one")
    assert result.exit_code == 0, result.output
    assert (await releases.data())["message"] == "one"
    assert (await releases.event("Applied"))["message"].startswith("Applied (created) by ")

    # Neither of the next two changes the HelmRelease, which is ready from before.
    result = await run([release, source, secret("message: two")])
    assert f"HelmRelease {web} unchanged" in result.stdout
    assert (result.exit_code, (await releases.data())["message"]) == (0, "two")

    moved = ChartRepository(f"{chart_repository.url}/moved", chart_repository.directory / "moved")
    moved.publish(releases.package(templates, "0.2.0"))
    source["spec"]["url"] = moved.url
    result = await run([release, source])
    assert (result.exit_code, (await releases.data())["version"]) == (0, "0.2.0")

    release["spec"]["values"] = {"hookOutcome": "fail"}
    result = await run([release])
    assert result.exit_code == 1
    assert "web-hook" in result.stdout.partition(f"{web} failed:")[2]


async def test_nothing_is_written_if_anything_is_refused(run, kube, namespace):
    name = f"{namespace}-new"
    new = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    for bad, message in [
        (secret("a: ${missing}"), r"input\.yaml:\d+: .* no value for \$\{missing\}"),
        (secret("ENC[AES256_GCM,data:ab,iv:ab,tag:ab]"), "encrypted with SOPS"),
        (secret("a: 1", name="Not_Valid", namespace=name), "Not_Valid.* is invalid"),
        (secret("a: 1", namespace=f"{name}er"), f'namespaces "{name}er" not found'),
    ]:
        with pytest.raises(InputError, match=message):
            await run([new, secret("a: 1", name="good"), bad])
    assert await kube.find(NAMESPACE, "", name) is None
    assert await kube.find(SECRET, namespace, "good") is None
