"""`check` on a Flux repository. A sandbox takes seconds to start, so each run has many cases."""

import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from helmrunner.formats import yaml
from tests.support import charts

CHECKOUT = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
OBJECTS = "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}"
"""A template that has the objects in the value `objects`."""


def obj(api_version, kind, name, namespace="apps", annotations=None, **rest):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    metadata = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def release(name, *objects, chart="charts/objects", source=CHECKOUT, needs=(), **spec):
    annotations = spec.pop("annotations", None)
    spec = {"interval": "1h", "values": {"objects": list(objects)}, **spec}
    if "chartRef" not in spec:
        spec["chart"] = {"spec": {"chart": chart, "sourceRef": source}}
    spec["dependsOn"] = [{"name": other} for other in needs]
    return obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "apps", annotations, spec=spec)


def parent(name):
    return release(name, chart=name, annotations={"helmrunner.io/manifests": "true"})


def kustomization(name, *needs, **spec):
    spec = {"interval": "1h", "path": name, "prune": True, "sourceRef": CHECKOUT, **spec}
    spec["dependsOn"] = [{"name": other} for other in needs]
    return obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec=spec)


def claim(name, namespace="apps", annotations=None):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return obj("v1", "PersistentVolumeClaim", name, namespace, annotations, spec=spec)


def stateful_set(name, when_deleted):
    pod = {
        "metadata": {"labels": {"a": name}},
        "spec": {"containers": [{"name": "a", "image": "a"}]},
    }
    spec = {
        "selector": {"matchLabels": {"a": name}},
        "template": pod,
        "volumeClaimTemplates": [claim("data", "")],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted},
    }
    return obj("apps/v1", "StatefulSet", name, spec=spec)


def gizmo(group, name="one", annotations=None, version="v1", **spec):
    return obj(f"{group}/{version}", "Gizmo", name, "apps", annotations, spec=spec)


def frozen(name, value):
    return obj("v1", "ConfigMap", name, immutable=True, data={"a": value})


def failing_hook(name, event):
    container = {"name": "a", "image": "example.invalid/a", "command": ["false"]}
    spec = {"restartPolicy": "Never", "containers": [container]}
    return obj("v1", "Pod", name, "apps", {"helm.sh/hook": event}, spec=spec)


def helm_repository(name, url):
    spec = {"interval": "1h", "url": url}
    return obj("source.toolkit.fluxcd.io/v1", "HelmRepository", name, spec=spec)


def chart(name, template=OBJECTS, version="1.0.0"):
    metadata = {"apiVersion": "v2", "name": name, "version": version}
    return {f"charts/{name}/Chart.yaml": [metadata], f"charts/{name}/templates/a.yaml": template}


class Checkout:
    def __init__(self, root, url):
        self.root, self.url = root, url
        self.git("init", "--initial-branch=main")
        spec = {"interval": "1h", "url": f"{url}/fleet.git", "ref": {"branch": "main"}}
        own = obj("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system", "flux-system")
        bootstrap = [own | {"spec": spec}, kustomization("flux-system", path="clusters/one")]
        self.write({"clusters/one/flux-system/gotk-sync.yaml": bootstrap, **chart("objects")})

    def git(self, *arguments):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.invalid"]
        command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
        subprocess.run(command, cwd=self.root, check=True, capture_output=True)

    def write(self, files):
        for name, content in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else yaml.dump_all(content))

    def commit(self, files):
        self.write(files)
        self.git("add", ".")
        self.git("commit", "-m", "Change files")

    def check(self, *flags, path="clusters/one"):
        """The exit code, both outputs, and the outcomes by name."""
        command = [sys.executable, "-m", "helmrunner", "check", "-f", path, "--timeout=2m", *flags]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr, done.stderr
        found = re.findall(r"^(?:apps/)?(\S+) ([a-z ]+: .*(?:\n .*)*)", done.stdout, re.M)
        result = SimpleNamespace(code=done.returncode, out=done.stdout, err=done.stderr)
        print(done.stdout, done.stderr)
        result.outcomes = dict(found)
        result.ready = {name for name, outcome in found if outcome.startswith("ready")}
        result.failed = {name for name, outcome in found if outcome.startswith("failed")}
        assert len(found) == len(result.outcomes)
        return result


@pytest.fixture
def checkout(tmp_path, tools):
    """A repository whose own URL, `.url`, must never be dialled."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Checkout(tmp_path, f"http://127.0.0.1:{listener.getsockname()[1]}")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.own_sandbox
def test_a_cluster_is_installed_in_order(checkout):
    converted = charts.crd("late.test", ["a"], versions=("v1", "v2"))
    client = {"service": {"name": "absent", "namespace": "apps"}}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client}
    converted["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
    hook = {"name": "all.late.test", "clientConfig": client, "rules": [rule]}
    hook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
    admission = obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "all", "")
    copy = {"from": "@own/charts/objects/**", "to": "@artifact/objects/"}
    generator = {
        "sources": [{"alias": "own", **CHECKOUT}],
        "artifacts": [{"name": "chart", "copy": [copy]}],
    }
    slow = failing_hook("slow", "pre-install")
    slow["spec"]["containers"][0]["command"] = ["true"]
    slow["metadata"]["annotations"]["sandbox.helmrunner.io/delay"] = "3s"
    finds = '{{ if not (lookup "v1" "ConfigMap" "apps" "made") }}{{ fail "too early" }}{{ end }}'
    checkout.commit(
        {
            "clusters/one/all.yaml": [
                kustomization("first"),
                kustomization("second", "first"),
                kustomization("loose"),
                kustomization("broken"),
                kustomization("refused"),
                kustomization("after-broken", "broken"),
                kustomization("after-refused", "refused"),
                kustomization("absent"),
                kustomization("waits", wait=True),
                kustomization("circular", "waits"),
                kustomization("goes-on"),
                kustomization("follows", "goes-on"),
            ],
            "waits/all.yaml": [release("waits", needs=["circular"])],
            "circular/all.yaml": [release("circular")],
            "goes-on/all.yaml": [release("goes-on", needs=["follows"])],
            "follows/all.yaml": [release("follows")],
            "first/all.yaml": [
                release("operator", converted, admission | {"webhooks": [hook]}, slow),
                release("maker", frozen("made", "a"), needs=["operator"]),
                helm_repository("unused", checkout.url),
                charts.crd("plain.test", ["a"]),
                gizmo("elsewhere.test"),
            ],
            "second/all.yaml": [
                release("ordered", failing_hook("never", "pre-upgrade"), chart="charts/finds"),
                gizmo("late.test", "plain", a="b"),
                parent("folder"),
            ],
            "folder/all.yaml": [
                release("child", gizmo("plain.test"), serviceAccountName="absent"),
                helm_repository("unused-too", checkout.url),
                claim("of-folder"),
            ],
            "loose/all.yaml": [
                release("early", gizmo("late.test", version="v2")),
                release("stalled", gizmo("late.test", "hook", {"helm.sh/hook": "pre-install"})),
                release("after-early", needs=["early"]),
                release("hopeless", gizmo("never.test")),
                obj(
                    "source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "a", spec=generator
                ),
                release("generated", chartRef={"kind": "ExternalArtifact", "name": "chart"}),
                release("edited", chart="charts/edited"),
            ],
            "broken/all.yaml": [release("broken", failing_hook("broken", "pre-install"))],
            "refused/all.yaml": [gizmo("plain.test", "bad", unknown="b"), release("beside")],
            "after-broken/all.yaml": [release("blocked")],
            "after-refused/all.yaml": [release("blocked-too")],
            **chart("finds", finds + OBJECTS),
            **chart("edited"),
        }
    )
    checkout.write(chart("edited", '{{ fail "not committed" }}'))
    result = checkout.check()
    assert result.code == 1
    assert result.ready == {
        *("operator", "maker", "ordered", "folder", "child", "beside"),
        *("early", "stalled", "after-early", "generated", "goes-on", "follows"),
    }
    outcomes = result.outcomes
    assert result.failed == outcomes.keys() - result.ready
    failing = {"hopeless", "edited", "broken", "blocked", "blocked-too", "Gizmo/apps/bad"}
    assert result.failed == {*failing, "waits", "circular"}
    assert "dependency cycle" in outcomes["circular"]
    assert 'no matches for kind "Gizmo" in version "never.test/v1"' in outcomes["hopeless"]
    assert "not committed" in outcomes["edited"]
    assert "'flux-system/broken': HelmRelease 'apps/broken' has failed" in outcomes["blocked"]
    assert "Gizmo/apps/bad has failed" in outcomes["blocked-too"]
    assert re.search("refused/all.yaml.*unknown", outcomes["Gizmo/apps/bad"])
    assert "install succeeded" in outcomes["stalled"]
    assert "apps/stalled Retrying" in result.err
    assert "too early" not in result.err
    assert "no CRD for Gizmo in elsewhere.test/v1" in result.err
    assert re.search("Error: .*absent", result.err)


@pytest.mark.own_sandbox
def test_a_change_that_breaks_an_upgrade_or_deletes_a_claim_fails(checkout):
    rollback = {"upgrade": {"remediation": {"retries": -1}}}
    prunable = {"helmrunner.io/prune": "true"}
    stays = [release("dependant", needs=["removed"]), parent("folder")]
    checkout.commit(
        {
            "clusters/one/all.yaml": [kustomization("apps")],
            "apps/all.yaml": [
                *stays,
                release("immutable", frozen("immutable", "a"), **rollback),
                release("hook", **rollback),
                release("crd", charts.crd("chart.test", ["a"])),
                release("same-version", chart="charts/edited"),
                release(
                    "drops",
                    claim("dropped"),
                    stateful_set("a", "Delete"),
                    stateful_set("b", "Retain"),
                ),
                release("removed", claim("of-removed")),
                release("renamed", claim("of-renamed")),
                release("housed", claim("housed", "old"), targetNamespace="old"),
                obj("v1", "Namespace", "old", ""),
                claim("plain"),
                frozen("plain", "a"),
                charts.crd("plain.test", ["a"]),
            ],
            "folder/all.yaml": [claim("of-folder", annotations=prunable), claim("protected")],
            **chart("edited"),
        }
    )
    checkout.write(
        {
            "apps/all.yaml": [
                *stays,
                release("immutable", frozen("immutable", "b"), **rollback),
                release("hook", failing_hook("migrate", "pre-upgrade"), **rollback),
                release("crd", charts.crd("chart.test", ["a"], versions=("v2",))),
                release("same-version", chart="charts/edited"),
                release("drops"),
                release("renamed", claim("of-renamed"), releaseName="other"),
                release("housed", claim("housed", "old"), targetNamespace="old"),
                frozen("plain", "b"),
                charts.crd("plain.test", ["a"], versions=("v2",)),
            ],
            "folder/all.yaml": [frozen("new", "a")],
            **chart("edited", yaml.dump(failing_hook("edited", "post-upgrade"))),
        }
    )
    result = checkout.check("--base=main")
    assert result.code == 1
    assert result.ready == {"drops", "renamed", "folder"}
    causes = {
        "immutable": "immutable",
        "hook": "migrate",
        "crd": "storedVersions",
        "same-version": "edited",
        "dependant": "'apps/removed' was not found",
        "housed": "prunes its Namespace 'old'",
        "ConfigMap/apps/plain": "immutable",
        "CustomResourceDefinition/gizmos.plain.test": "storedVersions",
        "PersistentVolumeClaim/apps/dropped": "HelmRelease 'apps/drops'",
        "PersistentVolumeClaim/apps/data-a-0": "deletes",
        "PersistentVolumeClaim/apps/of-removed": "deletes",
        "PersistentVolumeClaim/apps/of-renamed": "creates an empty one",
        "PersistentVolumeClaim/apps/of-folder": "deletes",
        "PersistentVolumeClaim/apps/plain": "deletes",
        "PersistentVolumeClaim/old/housed": "prunes Namespace 'old'",
    }
    assert result.failed == causes.keys()
    for name, cause in causes.items():
        assert cause in result.outcomes[name]
    assert "apps/same-version SameVersion" in result.err


@pytest.mark.own_sandbox
def test_a_sound_change_passes_with_only_what_it_needs(
    checkout, chart_repository, tmp_path_factory
):
    crds = {"crds/a.yaml": yaml.dump(charts.crd("chart.test", ["a"]))}
    chart_repository.publish(charts.package(tmp_path_factory.mktemp("charts"), files=crds))
    remote = {"kind": "HelmRepository", "name": "remote"}
    kept = claim("kept", annotations={"helm.sh/resource-policy": "keep"})
    reads = {"valuesFrom": [{"kind": "ConfigMap", "name": "values"}], "values": {}}

    def values(*objects):
        return obj(
            "v1", "ConfigMap", "values", data={"values.yaml": yaml.dump({"objects": objects})}
        )

    unchanged = [release("reads", **reads), release("database"), release("unrelated")]
    checkout.commit(
        {
            "clusters/one/all.yaml": [
                *map(kustomization, ("infra", "operators", "forced")),
                kustomization("apps", "infra"),
            ],
            "infra/all.yaml": [release("infra"), release("sick", failing_hook("a", "pre-install"))],
            "operators/all.yaml": [
                helm_repository("remote", chart_repository.url),
                release("provider", chart="demo", source=remote),
            ],
            "forced/all.yaml": [frozen("forced", "a")],
            "apps/all.yaml": [
                *unchanged,
                values(),
                release("web", claim("data"), needs=["database"]),
                release("mended", failing_hook("b", "pre-install")),
                release("removed", kept),
            ],
        }
    )
    checkout.write(
        {
            "clusters/one/all.yaml": [
                *map(kustomization, ("infra", "operators")),
                kustomization("forced", force=True),
                kustomization("apps", "infra"),
            ],
            "forced/all.yaml": [frozen("forced", "b")],
            "apps/all.yaml": [
                *unchanged,
                values(frozen("read", "a")),
                release("web", claim("data"), gizmo("chart.test"), needs=["database"]),
                release("mended", failing_hook("c", "pre-upgrade")),
                release("new"),
            ],
        }
    )
    result = checkout.check("--base=main")
    assert result.code == 0
    assert result.ready == {"web", "reads", "mended", "new", "provider"}
    assert all("upgrade succeeded" in result.outcomes[name] for name in ("web", "reads"))
    assert "install succeeded" in result.outcomes["mended"]
    assert result.outcomes["removed"].startswith("succeeded")
    assert "apps/mended BaseFails: the base does not install" in result.err
    assert "apps/sick BaseFails: it is unchanged" in result.err
    assert "apps/infra BaseReady" in result.err
    assert "apps/mended Upgrade" not in result.err
    assert "apps/unrelated" not in result.out + result.err


def test_without_a_change_each_cluster_is_named_and_no_sandbox_starts(checkout):
    own = (checkout.root / "clusters/one/flux-system/gotk-sync.yaml").read_text()
    checkout.commit(
        {
            "clusters/one/all.yaml": [release("a")],
            "clusters/two/all.yaml": [release("a"), release("b")],
            "clusters/two/flux-system/gotk-sync.yaml": own.replace("clusters/one", "clusters/two"),
        }
    )
    checkout.write({"README.md": "Text"})
    result = checkout.check("--base=main", path=".")
    assert result.code == 0
    assert re.fullmatch(r"Cluster \S*one:\nNothing .*\nCluster \S*two:\nNothing .*\n", result.out)
    assert "sandbox" not in result.err
    checkout.write({"clusters/two/new.yaml": [kustomization("absent")]})
    assert checkout.check("--base=main", "--cluster=one", path=".").code == 0


@pytest.mark.own_sandbox
def test_a_changed_crd_is_tried_on_all_that_use_it(checkout):
    def operator(name, fields, *unserved):
        definition = charts.crd(f"{name}.test", fields, versions=("v1", "v2"))
        for version in definition["spec"]["versions"]:
            version["served"] = version["name"] not in unserved
        return release(name, definition)

    users = [
        release("unserved", gizmo("narrow.test", "unserved", version="v2")),
        release("field", gizmo("narrow.test", "field", b="x")),
        release("sound", gizmo("narrow.test", "sound", a="x")),
        release("orphan", gizmo("gone.test", "orphan")),
        gizmo("narrow.test", "plain", b="x"),
    ]
    checkout.commit(
        {
            "clusters/one/all.yaml": [kustomization("users"), kustomization("operators")],
            "operators/all.yaml": [operator("narrow", ["a", "b"]), operator("wide", ["a"])],
            "operators/gone.yaml": [charts.crd("gone.test", ["a"])],
            "users/all.yaml": users,
            "users/wide.yaml": [gizmo("wide.test", "wide", a="x")],
        }
    )
    checkout.write(
        {
            "operators/all.yaml": [operator("narrow", ["a"], "v2"), operator("wide", ["a", "b"])],
            "operators/gone.yaml": "",
            "users/wide.yaml": [gizmo("wide.test", "wide", b="x")],
        }
    )
    result = checkout.check("--base=main")
    assert (result.code, result.ready) == (1, {"narrow", "wide"})
    assert result.failed == {
        f"Gizmo/apps/{name}" for name in ("unserved", "field", "orphan", "plain")
    }
    assert "narrow.test/v2 is not served any more" in result.outcomes["Gizmo/apps/unserved"]
    assert "HelmRelease 'apps/field' has it" in result.outcomes["Gizmo/apps/field"]
