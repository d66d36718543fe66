"""`delete` names what stays, and that is what is left."""

import re

import yaml

from helmrunner.api.resources import CONFIG_MAP, GIT_REPOSITORY, HELM_RELEASE, NAMESPACE
from helmrunner.api.resources import PERSISTENT_VOLUME_CLAIM as CLAIM
from tests.support import charts
from tests.support.browser import unreconciled
from tests.support.waiting import eventually

KEEP = {"annotations": {"helm.sh/resource-policy": "keep"}}


def document(resource, name, metadata=None, **fields):
    type_ = {"apiVersion": resource.api_version, "kind": resource.kind}
    return yaml.safe_dump(type_ | {"metadata": {"name": name} | (metadata or {})} | fields)


def said(text):
    """Each object's action and message."""
    found, effect = {}, ""
    for line in text.splitlines():
        if re.match(r" {15}\S", line):
            found[line.strip()] = effect
        else:
            effect = " ".join(line.split())
    return found


async def apply_folder(releases, repository, files, **install):
    repository.commit({f"app/{name}.yaml": text for name, text in files.items()})
    source = releases.manifest(GIT_REPOSITORY, "fleet", **repository.spec())
    await releases.kube.apply(GIT_REPOSITORY, source)
    chart = {"spec": {"chart": "app", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}}
    obj = releases.manifest(HELM_RELEASE, "web", interval="1h", chart=chart, install=install)
    obj["metadata"]["annotations"] = {"helmrunner.io/manifests": "true"}
    await releases.kube.apply(HELM_RELEASE, obj)


async def test_namespaces_and_skipped_hooks(cli, releases, kube, namespace):
    made, doomed = f"{namespace}-made", f"{namespace}-doomed"
    templates = {
        "a.yaml": document(NAMESPACE, doomed),
        "b.yaml": document(CONFIG_MAP, "kept", KEEP | {"namespace": doomed}),
        "c.yaml": charts.job_hook("pre-delete"),
    }
    await releases.publish(templates)
    uninstall = {"disableHooks": True, "disableWait": True}
    await releases.install(
        releaseName="web",
        targetNamespace=made,
        install={"createNamespace": True},
        uninstall=uninstall,
    )
    plan = said((await cli("delete", "web")).err)
    assert plan[f"Namespace/{made}"].startswith("keep Helm never deletes the namespace")
    assert plan[f"ConfigMap/{doomed}/kept"].endswith(f"they go with Namespace/{doomed}")
    assert plan[f"Job/{made}/web-hook"].startswith("skip the delete hooks do not run")
    assert (await kube.get(NAMESPACE, "", made))["status"]["phase"] == "Active"
    left = await kube.find(NAMESPACE, "", doomed)
    assert left is None or left["status"]["phase"] == "Terminating"
    await kube.delete(NAMESPACE, "", made)


async def test_a_folder_keeps_its_claims(cli, releases, kube, namespace, git_repository):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    pruned = {"annotations": {"helmrunner.io/prune": "true"}}
    files = {"data": document(CLAIM, "data", spec=spec), "plain": document(CONFIG_MAP, "plain")}
    files["cache"] = document(CLAIM, "cache", pruned, spec=spec)
    await apply_folder(releases, git_repository, files, disableWait=True)
    await releases.ready()
    plan = said((await cli("delete", "web")).err)
    assert "only with the annotation" in plan[f"{CLAIM.kind}/{namespace}/data"]
    assert "can delete its volume" in plan[f"{CLAIM.kind}/{namespace}/cache"]
    assert plan[f"ConfigMap/{namespace}/plain"].startswith("delete")

    async def only_data_is_left():
        assert [each["metadata"]["name"] for each in await kube.list(CLAIM, namespace)] == ["data"]

    await eventually(only_data_is_left)
    assert await releases.find("plain", CONFIG_MAP) is None


async def test_a_child_that_outlasts_a_failed_install(cli, releases, namespace, git_repository):
    files = {"child": yaml.safe_dump(unreconciled(namespace, "child"))}
    files["refused"] = document(CONFIG_MAP, "NOT_A_NAME")
    await apply_folder(releases, git_repository, files, remediation={"remediateLastFailure": True})
    await releases.stalled()
    assert await releases.find("child")
    plan = (await cli("delete", "web")).err
    assert "there is no Helm release to uninstall" in plan
    assert said(plan)[f"HelmRelease/{namespace}/child"].startswith("delete")
    assert await releases.find("child") is None
