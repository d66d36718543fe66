"""Each group of findings, from two manifests and no cluster."""

import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.preview.findings import Finding, failures, immutable
from helmrunner.preview.findings.privilege import rbac
from helmrunner.preview.findings.review import Review
from helmrunner.release.objects import fields, manifest
from helmrunner.release.objects.manifest import ObjectId
from tests.support import fleet
from tests.support.findings import (
    UPDATES,
    binding,
    claim,
    crd,
    database,
    hook,
    role,
    service,
    workload,
)
from tests.support.fleet import obj

KEEP = {"helm.sh/resource-policy": "keep"}
RECREATE = {"helmrunner.io/recreate": "true"}
cluster_role = functools.partial(role, kind="ClusterRole")
everywhere = functools.partial(binding, kind="ClusterRoleBinding")


def review(before, after, action="upgrade", *, spec=None, annotations=None, secrets=(), **options):
    release = fleet.release("web", "shop", annotations=annotations, **spec or {})
    made = Review(HelmRelease.parse(release), action, **options)
    made.add_manifests(*([o for o in each if not manifest.is_hook(o)] for each in (before, after)))
    made.add_hooks(*([o for o in each if manifest.is_hook(o)] for each in (before, after)))
    return made.findings(Masker.given(secrets))


def kinds(found):
    return ", ".join(f"{each.severity} {each.kind}" for each in found)


def context(**fields):
    return {"securityContext": fields}


def mounting(*, read_only):
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": read_only}]}
    volumes = [{"name": "v", "hostPath": {"path": "/var/log"}}]
    return workload(pod={"volumes": volumes}, container=mounts, replicas=0)


def ingress(host, *paths, to="web", kind="Prefix"):
    common = {"pathType": kind, "backend": {"service": {"name": to}}}
    rule = {"host": host, "http": {"paths": [{"path": each} | common for each in paths]}}
    return obj("networking.k8s.io/v1", "Ingress", "web", spec={"rules": [rule]})


def route(host):
    return obj("gateway.networking.k8s.io/v1", "HTTPRoute", "web", spec={"hostnames": [host]})


def webhooks(*names, name="web"):
    kind, listed = "ValidatingWebhookConfiguration", [{"name": each} for each in names]
    return obj("admissionregistration.k8s.io/v1", kind, name, webhooks=listed)


def pod(**container):
    return obj("v1", "Pod", "web", spec=workload(container=container)["spec"]["template"]["spec"])


def account(name):
    return obj("v1", "ServiceAccount", name)


def within(made, namespace):
    return made | {"metadata": made["metadata"] | {"namespace": namespace}}


idle = functools.partial(workload, replicas=0)
balancer = functools.partial(service, type="LoadBalancer")
OLD_CRON = obj("batch/v1beta1", "CronJob", "report")
CASES = {
    "claim deleted": ([claim()], [], "critical DataDeleted"),
    "claim renamed": ([claim()], [claim(name="new")], "critical DataDeleted"),
    "claim kept": ([claim(annotations=KEEP)], [], ""),
    "claim grows": ([claim()], [claim("2Gi")], ""),
    "claim gets its namespace": ([claim()], [within(claim(), "shop")], ""),
    "namespace deleted": ([obj("v1", "Namespace", "a")], [], "critical DataDeleted"),
    "CRD deleted": ([crd()], [], "critical DataDeleted"),
    "database deleted": ([database()], [], "critical DataDeleted"),
    "StatefulSet without claims": ([workload("StatefulSet")], [], "warning DataDeleted"),
    "Deployment deleted": ([workload()], [], ""),
    "child deleted": ([fleet.release("child")], [], "critical ReleaseDeleted"),
    "claim as a hook": (
        *[[hook(claim(), "pre-upgrade")]] * 2,
        "critical DataRecreated, info HookRuns",
    ),
    "claim as an install hook": (*[[hook(claim(), "pre-install")]] * 2, ""),
    "selector": ([workload()], [workload(app="new")], "critical ImmutableField"),
    "removed API": ([], [OLD_CRON], "critical RemovedAPI"),
    "removed API in use before": ([OLD_CRON], [OLD_CRON], "warning RemovedAPI"),
    "stored version": ([crd("v1", "v2")], [crd("v2")], "critical CRDVersionDropped"),
    "served version": ([crd("v2", "v1")], [crd("v2")], "warning CRDVersionDropped"),
    "new version": ([crd("v1")], [crd("v2", "v1")], ""),
    "privileged": (
        [idle()],
        [idle(container=context(privileged=True))],
        "critical PrivilegedContainer",
    ),
    "privileged under a new name": (
        [idle(container=context(privileged=True))],
        [idle(container=context(privileged=True) | {"name": "new"})],
        "",
    ),
    "capability": (
        [],
        [idle(container=context(capabilities={"add": ["NET_ADMIN"]}))],
        "warning PrivilegedContainer",
    ),
    "low ports": ([], [idle(container=context(capabilities={"add": ["NET_BIND_SERVICE"]}))], ""),
    "host network": ([idle()], [idle(pod={"hostNetwork": True})], "critical HostAccess"),
    "host path written": (
        [mounting(read_only=True)],
        [mounting(read_only=False)],
        "critical HostAccess",
    ),
    "host path read": ([mounting(read_only=False)], [mounting(read_only=True)], ""),
    "load balancer": ([service()], [balancer()], "warning ServiceExposed"),
    "load balancer goes": ([balancer()], [service(type="NodePort")], ""),
    "exposed port": ([balancer()], [balancer(80, 22)], "warning ServiceExposed"),
    "internal port": ([service()], [service(80, 22)], ""),
    "source ranges": (
        [balancer(loadBalancerSourceRanges=["10.0.0.0/8"])],
        [balancer()],
        "warning ServiceExposed",
    ),
    "ingress": ([], [ingress("a.test", "/")], "warning RouteExposed"),
    "wider path": ([ingress("a", "/api")], [ingress("a", "/apis")], "warning RouteExposed"),
    "narrower path": ([ingress("a", "/api")], [ingress("a", "/api/v1")], ""),
    "path to another Service": (
        [ingress("a", "/")],
        [ingress("a", "/admin", to="admin")],
        "warning RouteExposed",
    ),
    "Service renamed": ([ingress("a", "/")], [ingress("a", "/", to="new")], ""),
    "exact to prefix": (
        [ingress("a", "/", kind="Exact")],
        [ingress("a", "/")],
        "warning RouteExposed",
    ),
    "narrower host": ([ingress("*.test", "/")], [ingress("a.test", "/")], ""),
    "ingress to route": ([ingress("a.test", "/")], [route("a.test")], ""),
    "webhook": ([webhooks("a")], [webhooks("a", "b")], "warning NewWebhook"),
    "webhook moves": ([webhooks("a")], [webhooks("a", name="new")], ""),
    "image": (
        [workload()],
        [workload(container={"image": "web:2"})],
        "info PodsRestart, info ImageChanged",
    ),
    "renamed": ([workload()], [workload(name="new")], ""),
    "renamed with an image": (
        [workload()],
        [workload(name="new", container={"image": "web:2"})],
        "info ImageChanged",
    ),
    "Pod's image": ([pod()], [pod(image="web:2")], "info ImageChanged"),
    "Pod's arguments": ([pod()], [pod(args=["a"])], "critical ImmutableField"),
    "replicas": ([workload()], [workload(replicas=3)], ""),
    "blanks and defaults": (
        [workload()],
        [workload(pod={"volumes": None, "dnsPolicy": "ClusterFirst"})],
        "",
    ),
    "on delete": (
        [database()],
        [database(container={"args": ["a"]}, updateStrategy={"type": "OnDelete"})],
        "",
    ),
}


@pytest.mark.parametrize(("before", "after", "expected"), CASES.values(), ids=CASES)
def test_a_change_has_these_findings_and_no_change_has_none(before, after, expected):
    assert kinds(review(before, after)) == expected
    assert not review(after, after, "")


PODS = role("get,list pods")
READER = cluster_role("get pods")
AGGREGATED = manifest.with_metadata(
    READER, labels={"rbac.authorization.k8s.io/aggregate-to-view": "true"}
)
RIGHTS = {
    "verb": ([PODS, binding()], [role("get,delete pods"), binding()], "warning: delete on pods"),
    "rules split": ([PODS, binding()], [role("list pods", "get pods"), binding()], ""),
    "wildcard verb": ([role("* pods"), binding()], [PODS, binding()], ""),
    "wildcard resource": ([role("get * *")], [role("get jobs/status batch")], ""),
    "wildcard subresource": ([role("get */scale apps")], [role("get a/scale apps")], ""),
    "to a wildcard": ([PODS], [role("* pods")], "warning: all verbs on pods"),
    "subresource": ([PODS], [role("get pods/log")], "warning: get on pods/log"),
    "group": ([PODS], [role("get pods a.test")], "warning: get on pods.a.test"),
    "names go": ([role("get secrets  a")], [role("get secrets")], "warning: get on secrets"),
    "names come": ([role("get secrets")], [role("get secrets  a")], ""),
    "role renamed": (
        [PODS, binding()],
        [role("get pods", name="new"), binding("Role/new", name="new")],
        "",
    ),
    "role deleted": ([PODS, binding()], [binding(), account("web"), role(name="empty")], ""),
    "account renamed": (
        [PODS, account("web"), binding()],
        [PODS, account("new"), binding("Role/web", "new")],
        "",
    ),
    "another account": (
        [PODS, account("web"), binding()],
        [PODS, binding("Role/web", "default")],
        "warning: get, list on pods",
    ),
    "wider scope": (
        [READER, binding("ClusterRole/web")],
        [READER, everywhere("ClusterRole/web")],
        "warning: get on pods",
    ),
    "narrower scope": ([READER, everywhere("ClusterRole/web")], [role("get pods"), binding()], ""),
    "all Secrets": (
        [],
        [cluster_role("list *"), everywhere("ClusterRole/web")],
        "critical: list on *",
    ),
    "escalation": ([], [role("impersonate users")], "critical: impersonate on users"),
    "escalation by wildcard": ([], [role("* users")], "critical: all verbs on users"),
    "to cluster-admin": (
        [],
        [everywhere("ClusterRole/cluster-admin")],
        "critical: all verbs on all resources",
    ),
    "from cluster-admin": ([everywhere("ClusterRole/cluster-admin")], [PODS, binding()], ""),
    "unknown role": ([], [binding("ClusterRole/edit")], "warning: those of the role edit"),
    "admin to view": ([binding("ClusterRole/admin", name="a")], [binding("ClusterRole/view")], ""),
    "aggregation": ([READER], [AGGREGATED], "warning: get on pods"),
}


@pytest.mark.parametrize(("before", "after", "expected"), RIGHTS.values(), ids=RIGHTS)
def test_rights_are_new_only_if_nothing_covered_them(before, after, expected):
    found = [f"{e.severity}: {e.message.rpartition(': ')[2][:-1]}" for e in review(before, after)]
    assert found == [expected] * bool(expected)


def test_large_and_mutually_aggregated_roles_take_few_comparisons(monkeypatch):
    calls, covers = [], rbac._Right.covers
    monkeypatch.setattr(rbac._Right, "covers", lambda *pair: calls.append(1) or covers(*pair))
    old, new = (role("get " + ",".join(f"{p}{n}" for n in range(300))) for p in "ab")
    assert kinds(review([old], [new])) == "warning NewRBACRights"
    assert len(calls) < 300 * 20
    rule = {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}}
    ring = [cluster_role(f"get r{n}", name=f"r{n}") | rule for n in range(20)]
    assert len(review([], [manifest.with_metadata(e, labels={"a": "b"}) for e in ring])) == 20


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('persistentvolumeclaims "a" is forbidden: only dynamically provisioned pvc can', True),
        ('services "a" is forbidden: exceeded quota: small', True),
        ('services "a" is forbidden: User "b" cannot patch resource "services"', False),
        ('roles "a" is forbidden: user "b" is attempting to grant RBAC permissions', False),
        ('pods "a" is forbidden: serviceaccount "new" not found', False),
    ],
)
def test_a_403_is_a_refusal_unless_it_is_about_the_reader(message, expected):
    error = errors.Forbidden(403, {"code": 403, "reason": "Forbidden", "message": message})
    assert failures.is_refusal(error) is expected


@pytest.mark.parametrize(("before", "after", "field"), UPDATES)
def test_immutable_fields(before, after, field):
    assert immutable.changed(before, after) == (field,) * bool(field)


def test_a_recreated_object_does_not_fail_but_a_claim_is_never_recreated():
    before = [workload(), database(), claim()]
    after = [workload(app="new"), database("2Gi"), claim(accessModes=["ReadWriteMany"])]
    assert [(str(e.object), e.kind) for e in review(before, after, annotations=RECREATE)] == [
        ("PersistentVolumeClaim/data", "ImmutableField"),
        ("StatefulSet/db", "DataRecreated"),
        ("Deployment/web", "ObjectRecreated"),
    ]


def test_a_reinstall_recreates_what_is_not_kept_and_changes_no_field():
    same = [claim(), claim(name="kept", annotations=KEEP)]
    found = review([*same, workload()], [*same, workload(app="new")], "install", reinstall="name")
    assert [(each.kind, each.object.name) for each in found] == [("DataRecreated", "data")]


def test_a_removed_api_counts_from_its_version_on():
    assert kinds(review([OLD_CRON], [OLD_CRON], kube_version="v1.25.3")) == "critical RemovedAPI"
    assert not review([], [OLD_CRON], kube_version="1.24")
    assert not review([], [OLD_CRON], served={"batch/v1beta1/CronJob"})


@pytest.mark.parametrize(
    ("action", "spec", "names"),
    [
        ("install", {}, ["setup"]),
        ("upgrade", {}, ["migrate"]),
        ("upgrade", {"upgrade": {"disableHooks": True}}, []),
        ("upgrade", {"test": {"enable": True}}, ["migrate", "probe"]),
        ("upgrade", {"test": {"enable": True, "filters": [{"name": "other"}]}}, ["migrate"]),
        ("rollback", {}, []),
        ("uninstall", {}, ["backup"]),
    ],
)
def test_only_the_hooks_of_the_action_run(action, spec, names):
    events = {"setup": "post-install", "migrate": "pre-upgrade", "backup": "pre-delete"}
    hooks = [hook(workload("Job", n), e) for n, e in (events | {"probe": "test"}).items()]
    hooks.append(hook(account("migrate"), "pre-upgrade"))
    after = [] if action == "uninstall" else hooks
    assert [each.object.name for each in review(hooks, after, action, spec=spec)] == names


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("Skip", "warning CRDSkipped, warning CRDSkipped"),
        ("Create", "warning CRDSkipped"),
        ("CreateReplace", "critical CRDVersionDropped"),
    ],
)
def test_the_policy_decides_what_becomes_of_crds(policy, expected):
    made = Review(HelmRelease.parse(fleet.release("web", "shop")), "upgrade")
    relabelled = manifest.with_metadata(crd(group="c.test"), labels={"version": "2"})
    after = RenderedManifests([], [], [crd("v2"), crd(group="b.test"), relabelled], policy)
    made.add_crds([crd(), crd(group="c.test")], after, policy)
    assert kinds(made.findings(Masker())) == expected


def test_findings_are_masked_and_survive_json():
    named = functools.partial(workload, name="web-hunter22")
    after = [named(container={"image": "hunter22/web"})]
    found = review([named()], after, secrets={"hunter22"})
    assert "hunter22" not in repr(found)
    assert found[1].message == "Deployment/web-<secret> changes image web:1 to <secret>/web."
    assert [Finding.parse(each.dump(), [each.object]) for each in found] == list(found)


def test_a_secret_path_is_masked_whole():
    (found,) = review([], [ingress("a", "/hunter22/")], secrets={"/hunter22/"})
    assert found.message == "Ingress/web newly exposes a<secret>."


def test_a_hidden_role_is_not_quoted_through_its_binding():
    found = review([PODS, workload()], [PODS, binding(), workload(container={"image": "web:2"})])
    shown = ReleaseDiff(Key("shop", "web"), findings=found).without_details_of({ObjectId.of(PODS)})
    assert ["not shown" in each.message for each in shown.findings] == [True, False, False]
    assert kinds(shown.findings) == kinds(found)


def test_a_schema_names_each_value_and_quotes_none():
    error = """values don't meet the specifications of the schema(s) in the following chart(s):
web:
- at '': missing property 'size'
- at '/a': validation failed
  - at '/a/b.c/0': 'hunter22' does not match pattern '^x'
  - at '/a': additional properties 'k', 'l' not allowed"""
    found = failures.of_render(error)
    assert [each.value for each in found] == ["size", r"a.b\.c[0]", "a.k", "a.l"]
    assert "hunter22" not in repr(found)
    assert not failures.of_render("cannot fetch the chart")


def _paths(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for name, item in items:
        yield (*path, str(name))
        yield from _paths(item, (*path, str(name))) if isinstance(item, dict | list) else ()


SAMPLES = [o for case in (*CASES.values(), *RIGHTS.values()) for o in (*case[0], *case[1])]
JUNK = [None, 1, True, "x", [], [None], [[]], {}, {"a": []}, [{"name": []}]]


@settings(max_examples=300, deadline=None)
@given(st.data())
def test_a_chart_can_put_anything_anywhere(data):
    sample = data.draw(st.sampled_from(SAMPLES))
    path, junk = data.draw(st.sampled_from([*_paths(sample)])), data.draw(st.sampled_from(JUNK))
    broken = manifest.parse(fleet.yaml.safe_dump(sample))[0]
    parent = fields.get(broken, path[:-1])
    parent[int(path[-1]) if isinstance(parent, list) else path[-1]] = junk
    for sides in ([sample], [broken]), ([broken], [sample]), ([broken], []):
        assert all(each.message.endswith(".") for each in review(*sides, annotations=RECREATE))
