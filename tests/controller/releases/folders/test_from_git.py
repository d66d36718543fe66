"""HelmReleases and other manifests, straight from a git repository."""

import asyncio
import json
import subprocess
import sys

import pytest
import yaml

from helmrunner.api import meta, resources
from helmrunner.api.resources import CONFIG_MAP, GIT_REPOSITORY, HELM_RELEASE, Resource
from tests.support import charts
from tests.support.releases import condition
from tests.support.waiting import eventually

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def document(resource, name, *, annotations=None, namespace=None, **fields):
    metadata = {"name": name, "annotations": annotations or {}}
    metadata |= {"namespace": namespace} if namespace else {}
    head = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return yaml.safe_dump(head | fields)


def release(name, chart, source, annotations=None, **spec):
    spec |= {"interval": "1h", "timeout": "30s"}
    spec["chart"] = {"spec": {"chart": chart, "sourceRef": source}}
    return document(HELM_RELEASE, name, annotations=annotations, spec=spec)


def child(name, annotations=None, **spec):
    return release(name, "demo", {"kind": "HelmRepository", "name": "charts"}, annotations, **spec)


def parent(name, folder, **spec):
    source = {"kind": "GitRepository", "name": "fleet"}
    return release(name, folder, source, {"helmrunner.io/manifests": "true"}, **spec)


class Fleet:
    def __init__(self, releases, repository):
        self.releases = releases
        self.repository = repository

    async def push(self, files):
        commit = self.repository.commit(files)
        source = self.releases.manifest(GIT_REPOSITORY, "fleet", **self.repository.spec())
        source["metadata"]["annotations"] = {meta.REQUESTED_AT: commit}
        await self.releases.kube.apply(GIT_REPOSITORY, source)

        async def fetched():
            status = (await self.releases.find("fleet", GIT_REPOSITORY))["status"]
            assert status.get("artifact", {}).get("revision", "").endswith(commit), status

        await eventually(fetched)

    async def add(self, text):
        obj = yaml.safe_load(text)
        obj["metadata"]["namespace"] = self.releases.namespace
        await self.releases.kube.apply(HELM_RELEASE, obj, manager="test")

    async def uid(self, name, resource=CONFIG_MAP):
        return (await self.releases.find(name, resource))["metadata"]["uid"]

    async def adopted(self, name, by):
        labels = meta.ORIGIN_NAME_LABEL
        await self.releases.until(lambda obj: obj["metadata"]["labels"][labels] == by, name)


@pytest.fixture
async def fleet(releases, git_repository):
    await releases.publish()
    return Fleet(releases, git_repository)


async def forecast(cluster, namespace, name):
    command = [sys.executable, "-m", "helmrunner", "doctor", "-n", namespace, "-o", "json"]
    command.append(f"--kubeconfig={cluster.kubeconfig}")
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    (found,) = (each for each in json.loads(done.stdout)["releases"] if each["name"] == name)
    return f"{found['action']}: {found['why']}"


async def test_files_install_and_uninstall_at_any_depth(fleet, releases, cluster):
    text = {"a": "{{ .Values.x }} <no value>\n", "b": "---\nnot: a separator\n"}
    await fleet.push(
        {
            "root/root.yaml": parent("root", "./root"),
            "root/team.yaml": parent("team", "team"),
            "root/plain.yaml": document(CONFIG_MAP, "plain", data=text),
            "team/web.yaml": child("web"),
            "team/kept.yaml": child("kept", {"helmrunner.io/cascade": "false"}),
        }
    )
    await fleet.add(parent("root", "./root"))
    await releases.has("ChildrenReady", "True", name="root")
    assert await releases.data("plain") == text
    assert releases.history() == ["deployed"]
    assert await releases.find(f"{releases.namespace}-root", resources.HELM_CHART) is None
    assert "continue: revision 1" in await forecast(cluster, releases.namespace, "root")

    commented = "# A comment\n" + document(CONFIG_MAP, "plain", data=text)
    await fleet.push({"root/plain.yaml": None, "root/z/renamed.yml": commented, "README.md": "a"})
    await releases.reconcile("root")
    assert releases.history("root") == ["deployed"]
    assert "unknown: only a download" in await forecast(cluster, releases.namespace, "root")

    await fleet.push({"root/team.yaml": None, "root/z/renamed.yml": None})
    await releases.ready("root", revision=2)
    for name in ("team", "web", "kept"):
        await releases.gone(name)
    assert [releases.history(name) for name in ("team", "web", "kept")] == [[], [], ["deployed"]]
    assert (
        await releases.find("plain", CONFIG_MAP) is await releases.find("web", CONFIG_MAP) is None
    )
    await releases.delete("root")
    assert releases.history("root") == []


async def test_namespace_crd_and_claim_arrive_together_and_need_leave_to_go(
    fleet, releases, kube, crd_group
):
    other, gizmo = f"{releases.namespace}-b", Resource(crd_group, "v1", "gizmos", "Gizmo")
    claim = resources.PERSISTENT_VOLUME_CLAIM
    prunable = {"helmrunner.io/prune": "true"}
    files = {
        "all/a.yaml": document(gizmo, "one", namespace=other, spec={"size": "s"}),
        "all/b.yaml": yaml.safe_dump(charts.crd(crd_group, ["size"])),
        "all/c.yaml": document(resources.NAMESPACE, other),
        "all/d.yaml": document(claim, "data", spec=CLAIM),
        "all/e.yaml": document(claim, "scratch", annotations=prunable, spec=CLAIM),
    }
    await fleet.push(files)
    await fleet.add(parent("root", "all"))
    await releases.ready("root")
    assert await kube.find(gizmo, other, "one")

    await fleet.push(dict.fromkeys(files) | {"all/f.yaml": document(claim, "last", spec=CLAIM)})
    await releases.ready("root", revision=2)
    await releases.gone("scratch", claim)
    assert await kube.find(gizmo, other, "one") is None
    assert "helmrunner.io/prune" in (await releases.event("ObjectKept", "root"))["message"]
    await releases.delete("root")
    for resource, namespace, name in [
        (resources.CRD, "", f"gizmos.{crd_group}"),
        (resources.NAMESPACE, "", other),
        (claim, releases.namespace, "data"),
        (claim, releases.namespace, "last"),
    ]:
        assert "deletionTimestamp" not in (await kube.get(resource, namespace, name))["metadata"]
    await kube.delete(resources.NAMESPACE, "", other)


async def test_folder_that_cannot_be_read_prunes_nothing(fleet, releases):
    await fleet.push({"apps/web.yaml": child("web"), "README.md": "a"})
    await fleet.add(parent("root", "apps"))
    await releases.has("ChildrenReady", "True", name="root")
    sops = {"data": {"a": "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]"}}
    sops["sops"] = {"mac": "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]", "version": "3"}
    for files, cause in [
        ({"apps/web.yaml": "kind: [HelmRelease"}, "apps/web.yaml"),
        (
            {"apps/web.yaml": None, "apps/key.yaml": document(resources.SECRET, "key", **sops)},
            "apps/key.yaml",
        ),
        ({"apps/key.yaml": "# nothing\n"}, "apps"),
        ({"apps/key.yaml": None}, "apps"),
    ]:
        await fleet.push(files)
        revision = (await releases.find("fleet", GIT_REPOSITORY))["status"]["artifact"]["revision"]
        obj = await releases.not_ready("InvalidManifests", "root", saying=revision)
        assert cause in condition(obj, "Ready")["message"]
    assert await releases.find("key", resources.SECRET) is None

    await fleet.push({"renamed/web.yaml": child("web")})
    await fleet.add(parent("root", "renamed"))
    await releases.ready("root", revision=1)
    assert releases.history() == ["deployed"]


async def test_moving_a_file_between_parents_uninstalls_nothing(fleet, releases):
    plain, anchor = document(CONFIG_MAP, "plain"), document(CONFIG_MAP, "anchor")
    await fleet.push(
        {
            "root/a.yaml": parent("a", "a"),
            "a/web.yaml": child("web"),
            "a/plain.yaml": plain,
            "a/anchor.yaml": anchor,
        }
    )
    await fleet.add(parent("root", "root"))
    await releases.has("ChildrenReady", "True", name="root")
    before = await fleet.uid("web"), await fleet.uid("plain")

    # The new parent arrives with the same commit, and is held back until the old one has let go.
    moved = {"b/web.yaml": child("web"), "b/plain.yaml": plain}
    await fleet.push(
        {"root/b.yaml": parent("b", "b", suspend=True), "a/web.yaml": None, "a/plain.yaml": None}
        | moved
    )
    await releases.ready("a", revision=2)
    await fleet.push({"root/b.yaml": parent("b", "b")})
    await fleet.adopted("web", by="b")

    # Then that parent is replaced by another for the same folder.
    await fleet.push({"root/b.yaml": None, "root/c.yaml": parent("c", "b")})
    await fleet.adopted("web", by="c")
    await releases.gone("b")
    await releases.ready("c")
    assert (await fleet.uid("web"), await fleet.uid("plain")) == before
    assert releases.history() == ["deployed"]


async def test_remediation_keeps_children_and_a_failing_one_holds_nothing_back(fleet, releases):
    await fleet.push({"apps/bad.yaml": child("bad", dependsOn=[{"name": "absent"}])})
    await fleet.add(parent("root", "apps", upgrade={"remediation": {"remediateLastFailure": True}}))
    await releases.has("ChildrenReady", "False", name="root", saying="absent' was not found")
    await releases.ready("root")

    refused = document(HELM_RELEASE, "z-refused", spec={"interval": "never"})
    await fleet.push({"apps/web.yaml": child("web"), "apps/z.yaml": refused})
    await releases.not_ready("RollbackSucceeded", "root", saying="z-refused")
    assert "deletionTimestamp" not in (await releases.ready())["metadata"]

    await fleet.push({"apps/web.yaml": None, "apps/z.yaml": None})
    await releases.gone("web")
    assert releases.history() == []


async def test_bad_annotation_is_reported_and_stops_a_deletion(releases):
    await releases.publish()
    await releases.install()
    await releases.annotate({"helmrunner.io/cascde": "false"})
    await releases.not_ready("InvalidAnnotation", saying="did you mean helmrunner.io/cascade?")
    await releases.annotate({"helmrunner.io/cascde": None, "helmrunner.io/cascade": "no"})
    await releases.kube.delete(HELM_RELEASE, releases.namespace, "web")
    await releases.not_ready("InvalidAnnotation", saying='must be "true" or "false"')
    await releases.annotate({"helmrunner.io/cascade": "false"})
    await releases.gone()
    assert releases.history() == ["deployed"]


async def with_own_source(fleet, name, **spec):
    """A parent whose GitRepository is fetched only when the test asks."""
    releases = fleet.releases
    source = releases.manifest(GIT_REPOSITORY, "own", **fleet.repository.spec(**spec))
    await releases.kube.apply(GIT_REPOSITORY, source)
    reference = {"kind": "GitRepository", "name": "own"}
    return release(name, name, reference, {"helmrunner.io/manifests": "true"})


async def test_move_out_of_a_removed_parent_whose_source_lags(fleet, releases):
    await fleet.push({"a/web.yaml": child("web")})
    await fleet.push({"root/a.yaml": await with_own_source(fleet, "a")})
    await fleet.add(parent("root", "root"))
    await releases.has("ChildrenReady", "True", name="root")
    before = await fleet.uid("web")
    await fleet.push({"root/a.yaml": None, "a/web.yaml": None, "root/web.yaml": child("web")})
    await fleet.adopted("web", by="root")
    await releases.gone("a")
    assert await fleet.uid("web") == before


async def test_move_to_a_folder_that_our_source_ignores(fleet, releases):
    anchors = {f"{name}/anchor.yaml": document(CONFIG_MAP, f"in-{name}") for name in "ab"}
    await fleet.push(anchors | {"a/web.yaml": child("web")})
    await fleet.add(await with_own_source(fleet, "a", ignore="/*\n!/a\n"))
    await fleet.add(parent("b", "b"))
    await releases.has("ChildrenReady", "True", name="a")
    await releases.ready("b")
    before = await fleet.uid("web")

    fleet.repository.commit({"a/web.yaml": None, "b/web.yaml": child("web")})
    nudge = {"metadata": {"annotations": {meta.REQUESTED_AT: "now"}}}
    await releases.kube.patch(GIT_REPOSITORY, releases.namespace, "own", nudge)
    await releases.has("ChildrenReady", "False", "PruneHeld", "a", saying="another revision")
    await fleet.push({"README.md": "a"})
    await fleet.adopted("web", by="b")
    assert await fleet.uid("web") == before


async def test_doubt_holds_a_prune_only_while_it_lasts(fleet, releases):
    plain = document(CONFIG_MAP, "plain")
    files = {"a/web.yaml": child("web"), "a/paused.yaml": child("paused"), "a/plain.yaml": plain}
    await fleet.push(
        files | {"root/a.yaml": parent("a", "a"), "a/anchor.yaml": document(CONFIG_MAP, "anchor")}
    )
    await fleet.add(parent("root", "root"))
    await releases.has("ChildrenReady", "True", name="root")
    await releases.patch("paused", suspend=True)

    moved = {"c/web.yaml": child("web"), "c/plain.yaml": plain}
    await fleet.push(dict.fromkeys(files) | moved | {"root/c.yaml": parent("c", "c") + "oops: ["})
    obj = await releases.has("ChildrenReady", "False", "PruneHeld", "a")
    assert condition(obj, "ChildrenReady")["message"].count("is not pruned") == 3
    assert await releases.find("plain", CONFIG_MAP)
    assert releases.history() == releases.history("paused") == ["deployed"]

    await fleet.push(dict.fromkeys([*moved, "root/c.yaml"]))
    await releases.patch("paused", suspend=False)
    for name, resource in [("web", HELM_RELEASE), ("paused", HELM_RELEASE), ("plain", CONFIG_MAP)]:
        await releases.gone(name, resource)
    assert releases.history() == releases.history("paused") == []
