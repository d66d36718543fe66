import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.project import ReleaseProject
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.release import projects
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation, patterns
from helmrunner.release.projects import rules as projects_rules
from helmrunner.release.projects import sources as projects_sources
from helmrunner.release.projects.rules import Site, Write
from helmrunner.release.projects.sources import ChartOrigin
from tests.support import sources
from tests.support.projects import manifest, project_set

ACME = "https://git.test/acme/*"
HOME = Site("team")
STAGING = Site("team", "https://staging.test:6443")
TIER = {"selector": {"matchLabels": {"tier": "tenant"}}}
ANY_KIND = [{"kind": "*"}]


@pytest.mark.parametrize(
    ("pattern", "url"),
    [
        ("*", "anything at all"),
        (ACME, "https://git.test/acme/web"),
        (ACME, "HTTPS://Git.Test:443/acme/web/"),
        (ACME, "https://user:hush@git.test/acme/web?token=x"),
        ("https://git.test/acme/**", "https://git.test/acme"),
        ("https://git.test/**/charts", "https://git.test/a/b/charts"),
        ("https://git.test/acme%2Fweb", "https://git.test/acme%2Fweb"),
        ("https://*.git.test", "https://eu.git.test/"),
        ("http://127.0.0.1:*/**", "http://127.0.0.1:8080/charts"),
        ("http://[::1]:80", "http://[::1]"),
        ("ssh://git.test/acme/*", "ssh://git@git.test:22/acme/web"),
    ],
)
def test_urls_that_match(pattern, url):
    assert patterns.matches_url(pattern, url)


@pytest.mark.parametrize(
    ("pattern", "url"),
    [
        (ACME, "http://git.test/acme/web"),
        (ACME, "https://git.test:8443/acme/web"),
        (ACME, "https://git.test.other.test/acme/web"),
        (ACME, "https://notgit.test/acme/web"),
        (ACME, "https://git.test@other.test/acme/web"),
        (ACME, "https://other.test\\@git.test/acme/web"),
        (ACME, "https://other.test#@git.test/acme/web"),
        (ACME, "https://other.test?@git.test/acme/web"),
        (ACME, "https://a@other.test@git.test/acme/web"),
        (ACME, "https://git.test/ACME/web"),
        (ACME, "https://git.test/acme-fork/web"),
        (ACME, "https://git.test/acme/web/more"),
        (ACME, "https://git.test/acme"),
        (ACME, "https://git.test/acme/.."),
        (ACME, "https://git.test/acme/web\n"),
        (ACME, "https://g\u0131t.test/acme/web"),
        (ACME + "*", "https://git.test/acme/../other/web"),
        (ACME + "*", "https://git.test/acme/%2e%2E/other/web"),
        (ACME + "*", "https://git.test/acme/%252e%252e/other/web"),
        (ACME + "*", "https://git.test/acme/x%2f..%2f..%2fother"),
        (ACME + "*", "https://git.test/acme/..;/other"),
        (ACME + "*", "https://git.test/acme/..%5cother"),
        (ACME + "*", "https://git.test/acme//other"),
        ("ssh://git.test/acme/web", "ssh://git.test/acme/web?x"),
        ("https://*.git.test", "https://git.test"),
        ("https://*.git.test", "https://a.b.git.test"),
        ("https://*.git.test/**", "https://other.test/.git.test/x"),
        ("https://git.test*", "https://git.test.other.test"),
        ("git.test", "git.test"),
    ],
)
def test_urls_that_do_not_match(pattern, url):
    assert not patterns.matches_url(pattern, url)


def requiring(operator, *values):
    expression = {"key": "tier", "operator": operator, "values": list(values)}
    return {"selector": {"matchExpressions": [expression]}}


@pytest.mark.parametrize(
    ("selection", "labels", "selected"),
    [
        ({"names": ["team"]}, {}, True),
        ({"names": ["te*"]}, {}, True),
        ({"names": ["team-*", "tea"]}, {}, False),
        ({"selector": {}}, {}, True),
        (TIER, {"tier": "tenant", "more": "x"}, True),
        (TIER, {"tier": "platform"}, False),
        (TIER | {"names": ["team"]}, {}, True),
        ({"selector": {"matchLabels": {"kubernetes.io/metadata.name": "team"}}}, {}, True),
        (requiring("In", "a", "b"), {"tier": "b"}, True),
        (requiring("In", "a"), {}, False),
        (requiring("NotIn", "a"), {}, True),
        (requiring("NotIn", "a"), {"tier": "a"}, False),
        (requiring("Exists"), {"tier": ""}, True),
        (requiring("DoesNotExist"), {"tier": ""}, False),
    ],
)
def test_selecting_namespaces(selection, labels, selected):
    assert bool(project_set(namespaces=selection, labels=labels)) is selected


def origin(kind, chart="", **spec):
    return ChartOrigin.of(SOURCE_KINDS[kind].parse(sources.manifest(kind, spec, name="it")), chart)


@pytest.mark.parametrize(
    ("pattern", "source", "permitted"),
    [
        ("https://git.test/web", origin("GitRepository", url="https://git.test/web.git"), True),
        ("https://git.test/web.git", origin("GitRepository", url="https://git.test/web"), True),
        ("oci://r.test/acme", origin("HelmRepository", "web", url="oci://r.test/acme"), True),
        ("oci://r.test/acme", origin("HelmRepository", "x/web", url="oci://r.test/acme"), False),
        ("oci://r.test/acme/web", origin("HelmRepository", "web", url="oci://r.test/acme"), True),
        ("oci://r.test/acme/web", origin("HelmRepository", "db", url="oci://r.test/acme"), False),
        ("https://s3.test/a", origin("Bucket", endpoint="s3.test", bucketName="a"), True),
        ("https://s3.test/a", origin("Bucket", endpoint="s3.test", bucketName="b"), False),
        (ACME, origin("GitRepository", url=ACME, proxySecretRef={"name": "own"}), False),
        ("*", origin("GitRepository", url=ACME, proxySecretRef={"name": "own"}), True),
        ("https://**/**", origin("ExternalArtifact"), False),
    ],
)
def test_sources(pattern, source, permitted):
    assert (not projects_sources.violations(project_set(sources=[pattern]), [source])) is permitted


@pytest.mark.parametrize("url", ["https://u:hush@x.test/a?k=hush", "https://u:hu/sh#hush@x.test"])
def test_a_violation_quotes_no_login(url):
    (found,) = projects_sources.violations(
        project_set(sources=[]), [origin("GitRepository", url=url)]
    )
    assert "hu" not in str(found)
    assert Violation.parse(found.dump()) == found


def release(**spec):
    metadata = {"namespace": "team", "name": "web"}
    return HelmRelease.parse({"metadata": metadata, "spec": {"interval": "1m", **spec}})


REMOTE = [{"cluster": "https://*.test:6443", "namespaces": ["shop"]}]
SHOP = {"targetNamespace": "shop", "storageNamespace": "shop"}


@pytest.mark.parametrize(
    ("destinations", "site", "spec", "subjects"),
    [
        ([], HOME, {}, []),
        ([], HOME, SHOP, ["spec.targetNamespace", "spec.storageNamespace"]),
        ([], STAGING, {}, ["spec.kubeConfig"]),
        ([{"namespaces": ["sh*"]}], HOME, {"targetNamespace": "shop"}, []),
        ([{"namespaces": ["sh*"]}], HOME, {}, ["spec.targetNamespace"]),
        (REMOTE, STAGING, SHOP, []),
        (REMOTE, STAGING, {"targetNamespace": "shop"}, ["spec.storageNamespace"]),
        (REMOTE, Site("team", STAGING.server, proxied=True), SHOP, ["spec.kubeConfig"]),
        (REMOTE, HOME, SHOP, ["HelmRelease 'team/web'"]),
        ([*REMOTE, {}], HOME, {"targetNamespace": "shop"}, ["spec.targetNamespace"]),
        ([{"cluster": "*"}], STAGING, {}, []),
    ],
)
def test_destinations(destinations, site, spec, subjects):
    rules = project_set(destinations=destinations)
    found = projects_rules.of_destination(rules, site, release(**spec))
    assert [each.subject for each in found] == subjects


def write(kind, namespace="team", name="it", **labels):
    kind, _, group = kind.partition(".")
    return Write(ObjectId(group, "v1", kind, namespace, name), **labels)


ROLE, NESTED = "ClusterRole.rbac.authorization.k8s.io", "HelmRelease.helm.toolkit.fluxcd.io"
OPEN = {"allowedClusterKinds": ANY_KIND, "destinations": [{"cluster": "*", "namespaces": ["*"]}]}
TENANT = {"tier": "tenant"}


@pytest.mark.parametrize(
    ("spec", "what", "rule"),
    [
        ({}, write("Secret"), None),
        ({}, write("Secret", "other"), "destinations"),
        ({}, write(ROLE, ""), "allowedClusterKinds"),
        ({"allowedKinds": ANY_KIND}, write(ROLE, ""), "allowedClusterKinds"),
        ({"allowedClusterKinds": [{"group": "*.k8s.io", "kind": "*"}]}, write(ROLE, ""), None),
        (OPEN | {"deniedKinds": [{"kind": "clusterrole*"}]}, write(ROLE, ""), "deniedKinds"),
        ({"deniedKinds": [{"kind": "Deployment"}]}, write("Deployment.apps"), "deniedKinds"),
        ({"deniedKinds": [{"group": "", "kind": "*"}]}, write("Deployment.apps"), None),
        ({"allowedKinds": [{"group": "", "kind": "*"}]}, write("Job.batch"), "allowedKinds"),
        ({"allowedClusterKinds": ANY_KIND}, write("Namespace", "", "team"), None),
        ({"allowedClusterKinds": ANY_KIND}, write("Namespace", "", "other"), "destinations"),
        ({"allowedClusterKinds": ANY_KIND}, write("Namespace", "", ""), "destinations"),
        (OPEN, write("ReleaseProject.helmrunner.io", ""), "namespaces"),
        (
            OPEN,
            write(
                "CustomResourceDefinition.apiextensions.k8s.io", "", "releaseprojects.helmrunner.io"
            ),
            "namespaces",
        ),
        (OPEN, write(NESTED), None),
        (OPEN, write(NESTED, "other"), "namespaces"),
        (OPEN | {"namespaces": TIER}, write(NESTED, "other", labels=TENANT), None),
        (OPEN | {"namespaces": TIER}, write(NESTED, "new", labels_after=TENANT), None),
        (
            OPEN | {"namespaces": TIER},
            write(NESTED, "x", labels={}, labels_after=TENANT),
            "namespaces",
        ),
        (
            OPEN | {"namespaces": TIER},
            write("Namespace", "", labels=TENANT, labels_after=TENANT),
            None,
        ),
        (
            OPEN | {"namespaces": TIER},
            write("Namespace", "", labels=TENANT, labels_after={}),
            "namespaces",
        ),
    ],
)
def test_objects(spec, what, rule):
    found = projects_rules.of_write(project_set(labels=TENANT, **spec), HOME, what)
    assert [each.rule for each in found] == ([f"spec.{rule}"] if rule else [])


def test_all_projects_apply_and_none_can_be_left():
    strict = manifest("base", deniedKinds=[{"kind": "Secret"}], **OPEN)
    elsewhere = manifest("other", namespaces=TIER)
    rules = project_set(strict, elsewhere, **OPEN)
    assert rules.names == ("base", "shop")

    def breaks(what, site=HOME):
        return [each.project for each in projects_rules.of_write(rules, site, what)]

    assert breaks(write("Secret")) == ["base"]
    assert breaks(write(NESTED), STAGING) == ["base", "shop"]
    assert breaks(write("Namespace", "", labels=TENANT, labels_after={})) == ["other"]
    many = projects_rules.of_write(rules, HOME, write("Secret")) * 12
    assert projects.describe(many).endswith("the kind Secret is denied; and 2 more")
    assert ReleaseProject.parse(strict).dump() == strict


def test_lists_are_opened_as_kubernetes_opens_them():
    documents = [
        {"kind": "List", "items": [{"kind": "List", "items": [{"kind": "Role"}]}]},
        {"apiVersion": "v1", "kind": "SecretList", "items": [{"metadata": {}}, None]},
        {"kind": "ConfigMap", "items": [{"kind": "Job"}]},
        None,
    ]
    kinds = [each["kind"] for each in projects_rules.opened(documents)]
    assert kinds == ["Role", "Secret", "ConfigMap", "Job"]


@pytest.mark.parametrize(
    ("events", "spec", "runs"),
    [
        ("test", {}, False),
        ("Test, pre-install", {}, True),
        ("test-success", {"test": {"enable": True}}, True),
        ("pre-delete,post-delete", {"uninstall": {"disableHooks": True}}, False),
        ("pre-install,pre-upgrade", {"install": {"disableHooks": True}}, True),
    ],
)
def test_only_hooks_that_can_run_count(events, spec, runs):
    hook = {"metadata": {"annotations": {"helm.sh/hook": events}}}
    assert projects_rules.can_run(release(**spec).spec, hook) is runs
