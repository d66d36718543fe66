"""A release from Git, on another cluster, and with a hook."""

import pytest

from helmrunner.api.resources import CONFIG_MAP, GIT_REPOSITORY, HELM_RELEASE, SECRET
from helmrunner.release.requests import REQUEST
from tests.support import charts, sources

PASSWORD = "made-up-by-the-chart"
OWN_SECRET = f"""\
apiVersion: v1
kind: Secret
metadata:
  name: own
stringData:
  password: {PASSWORD}
"""
FILES = {
    "demo/Chart.yaml": "apiVersion: v2\nname: demo\nversion: 0.1.0\n",
    "demo/values.yaml": f"testLog: tried {PASSWORD}\n",
    "demo/templates/secret.yaml": OWN_SECRET,
    "demo/templates/test.yaml": charts.TEST_POD,
    "demo/templates/copy.yaml": f"{charts.CONFIG_MAP}  url: db://app:{PASSWORD}@db\n",
}


@pytest.mark.simulated_node
async def test_a_chart_from_git_behind_a_kubeconfig(
    server, users, releases, kube, namespace, cluster, git_repository
):
    git_repository.commit(FILES)
    git_repository.tag("v1")
    git_repository.commit({"demo/values.yaml": FILES["demo/values.yaml"] + "message: newer\n"})
    config = {"value": cluster.kubeconfig.read_text()}
    await kube.create(SECRET, sources.secret(config, name="remote", namespace=namespace))
    source = releases.manifest(GIT_REPOSITORY, "git", **git_repository.spec())
    await kube.create(GIT_REPOSITORY, source)
    spec = {
        "interval": "1h",
        "chart": {"spec": {"chart": "demo", "sourceRef": {"kind": source["kind"], "name": "git"}}},
        "kubeConfig": {"secretRef": {"name": "remote"}},
        "test": {"enable": True},
    }
    await kube.create(HELM_RELEASE, releases.manifest(HELM_RELEASE, "web", **spec))
    operator, web = server.api(await users.token("operator")), f"/releases/{namespace}/web"
    await releases.has("TestSuccess", "True")

    async with operator.stream(f"{web}/logs") as logs:
        hook = await logs.until("lines")
    assert (hook["pod"], hook["lines"]) == ("web-test", ["tried <secret>"])

    # What the stored manifests hide, a rendering and a diff hide too.
    await kube.patch(CONFIG_MAP, namespace, "web", {"data": {"message": "drifted"}})
    for path, saying in [
        ("manifests", "message: newer"),
        ("render", "message: newer"),
        ("diff?revision=v1", r"-  message: drifted\n+  message: hello\n"),
    ]:
        answer = await operator.call("GET", f"{web}/{path}")
        answer.expect(200, saying)
        assert "db://app:<secret>@db" in answer.text
        assert PASSWORD not in answer.text
    (await operator.call("GET", f"{web}/render?revision=v2")).expect(422, "no branch, tag or")
    (await operator.call("DELETE", f"{web}/pods/web-test")).expect(200)

    async def sync(**body):
        (await operator.call("POST", f"{web}/sync", json=body)).expect(202)
        done = await releases.until(lambda o: "outcome" in o["metadata"]["annotations"][REQUEST])
        assert "Succeeded" in done["metadata"]["annotations"][REQUEST]
        await releases.reconcile()
        return (await releases.data())["message"], len(releases.history())

    # Both commits have the chart version 0.1.0.
    assert await sync(revision="v1") == ("hello", 2)
    (await operator.call("GET", f"{web}/diff")).expect(200, "+  message: newer")
    assert await sync() == ("newer", 3)
