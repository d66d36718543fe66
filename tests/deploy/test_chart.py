"""The chart as Helm renders it. test_installed.py runs it."""

import json
import re

import pytest
import yaml

from helmrunner.api import crds
from helmrunner.cli.commands.doctor import read_flags
from helmrunner.cli.options import controller
from helmrunner.controller.runtime import leadership
from helmrunner.operations.doctor import installations
from tests.support.programs import Program

OIDC = "server.enabled=true,server.oidc.issuer=https://id.invalid"
OIDC += ",server.oidc.clientId=x,server.oidc.secret.name=x"


@pytest.fixture
def template(tools, chart, tmp_path):
    command = [str(tools / "helm"), "template", "helmrunner", str(chart), "-n", "system"]
    return Program([*command, "--set=image.repository=example.invalid/x"], {"HOME": str(tmp_path)})


@pytest.fixture
def render(template):
    def run(values):
        text = template("-f", "-", input=json.dumps(values))
        found = filter(None, yaml.load_all(text, yaml.CSafeLoader))
        return {(obj["kind"], obj["metadata"]["name"]): obj for obj in found}

    return run


def test_the_crds_are_current(chart):
    shipped = {path.name: path.read_text() for path in (chart / "definitions").iterdir()}
    assert shipped == crds.files(), "run hack/generate-crds"


def test_the_schema_is_whole_in_itself_and_knows_the_gates_and_alerts(chart):
    text = (chart / "values.schema.json").read_text()
    assert {target[0] for target in re.findall(r'"\$ref": "(.*?)"', text)} == {"#"}
    values = json.loads(text)["properties"]
    gates = controller.GATES | controller.GATES_WITHOUT_EFFECT
    assert set(values["featureGates"]["propertyNames"]["enum"]) == gates.keys()
    disabled = values["monitoring"]["properties"]["prometheusRule"]["properties"]["disabled"]
    alerts = yaml.safe_load((chart / "alerts.yaml").read_text())
    assert disabled["items"]["enum"] == [rule["alert"] for rule in alerts]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ("image.repository=", "names no image"),
        ("image.repository=example.invalid/x:1", "/image/repository"),
        ("lockdown.enable=true", "'enable' not allowed"),
        ("lockdown.enabled=true", "set sources to builtin"),
        ("lockdown.defaultServiceAccount=", "/lockdown/defaultServiceAccount"),
        ("lockdown.enabled=true,sources=builtin,kubeConfig.insecureExec=true", "as the controller"),
        ("controller.shards[0].name=a,controller.shards[1].name=a", "names a twice"),
        ("server.extraArgs={--no-cross-namespace-refs=false}", "use lockdown.enabled"),
        ("allowSchemaUrls={example.invalid/**}", "/allowSchemaUrls/0"),
        ("controller.extraArgs={--allow-schema-urls=*}", "use allowSchemaUrls"),
        ("controller.serviceAccount.create=false", "needs controller.serviceAccount.name"),
        ("server.ingress.enabled=true", "needs server.ingress.host"),
        ("server.oidc.issuer=http://id.invalid", "/server/oidc/issuer"),
        ("server.enabled=true,server.oidc.issuer=https://id.invalid", "server.oidc.clientId"),
        ("server.oidc.clientId=x", "need server.oidc.issuer"),
        (OIDC, "needs server.oidc.externalUrl"),
        (f"{OIDC},server.oidc.externalUrl=https://a.invalid/b", "/server/oidc/externalUrl"),
        (
            f"{OIDC},server.oidc.externalUrl=https://a.invalid,server.oidc.groupsPrefix=system:",
            "Kubernetes reserves",
        ),
        ("server.extraArgs={--oidc-issuer=x}", "use server.oidc"),
    ],
)
def test_bad_values_are_refused(template, values, said):
    result = template.run("--set", values)
    assert result.returncode == 1
    assert said in result.stderr


def test_both_deployments_get_each_schema_pattern(render):
    patterns = ("https://example.invalid/a/**", "http://127.0.0.1:8000/it's#b:", "*")
    objects = render({"allowSchemaUrls": patterns, "server": {"enabled": True}})
    for name in ("helmrunner", "helmrunner-server"):
        (container,) = objects["Deployment", name]["spec"]["template"]["spec"]["containers"]
        given = [flag for flag in container["args"] if "schema" in flag]
        assert given == [f"--allow-schema-urls={pattern}" for pattern in patterns]


def test_only_single_sign_on_lets_the_server_impersonate_people(render):
    def impersonated(objects):
        return {
            rule["resources"][0]: rule.get("resourceNames")
            for rule in objects["ClusterRole", "helmrunner-server"]["rules"]
            if "impersonate" in rule["verbs"]
        }

    server = {"enabled": True, "ingress": {"enabled": True, "host": "releases.invalid"}}
    assert impersonated(render({"server": server})) == {"serviceaccounts": None}

    oidc = {"issuer": "https://id.invalid", "clientId": "1234", "groups": ["on call: a"]}
    oidc |= {"secret": {"name": "sso", "caKey": "ca.crt"}, "scopes": ["email", "roles"]}
    oidc |= {"authParameters": {"access_type": "offline"}, "usernamePrefix": ""}
    objects = render({"server": server | {"oidc": oidc, "tls": {"secretName": "tls"}}})
    expected = {"serviceaccounts": None, "users": None, "groups": ["oidc:on call: a"]}
    assert impersonated(objects) == expected
    pod = objects["Deployment", "helmrunner-server"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert {"name": "oidc", "secret": {"secretName": "sso"}} in pod["volumes"]
    mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
    assert "tls" in mounts
    assert [flag.removeprefix("--oidc-") for flag in container["args"] if "--oidc" in flag] == [
        f"ca-file={mounts['oidc']}/ca.crt",
        f"client-secret-file={mounts['oidc']}/client-secret",
        "client-id=1234",
        "external-url=https://releases.invalid",
        "groups-claim=groups",
        "groups-prefix=oidc:",
        "issuer=https://id.invalid",
        "session-lifetime=12h",
        "username-claim=email",
        "username-prefix=",
        "group=on call: a",
        "scopes=email,roles",
        "auth-parameter=access_type=offline",
    ]


def test_each_deployment_has_a_cloud_identity_of_its_own(render):
    def identity(name):
        return {
            "serviceAccount": {"annotations": {"azure.workload.identity/client-id": name}},
            "podLabels": {"azure.workload.identity/use": "true"},
            "extraEnv": [{"name": "AWS_ROLE_ARN", "value": name}],
            "extraVolumes": [{"name": name, "projected": {}}],
            "extraVolumeMounts": [{"name": name, "mountPath": "/token"}],
        }

    given = {name: identity(name) for name in ("helmrunner", "helmrunner-server")}
    controller, server = given.values()
    objects = render({"controller": controller, "server": server | {"enabled": True}})
    for name, own in given.items():
        pod = objects["Deployment", name]["spec"]["template"]
        account = objects["ServiceAccount", pod["spec"]["serviceAccountName"]]
        (container,) = pod["spec"]["containers"]
        assert account["metadata"]["annotations"] == own["serviceAccount"]["annotations"]
        assert own["podLabels"].items() <= pod["metadata"]["labels"].items()
        assert container["env"][-1:] == own["extraEnv"]
        assert container["volumeMounts"][-1:] == own["extraVolumeMounts"]
        assert pod["spec"]["volumes"][-1:] == own["extraVolumes"]


@pytest.mark.parametrize("gate", [False, True])
def test_the_gate_allows_tokens_for_the_allowed_accounts_only(render, gate):
    objects = render(
        {
            "sources": "builtin",
            "lockdown": {"enabled": True, "allowedServiceAccounts": ["puller"]},
            "featureGates": {"ObjectLevelWorkloadIdentity": gate},
            "server": {"enabled": True},
        }
    )
    for role in ("helmrunner-controller", "helmrunner-server"):
        rules = {
            (resource, verb): rule.get("resourceNames")
            for rule in objects["ClusterRole", role]["rules"]
            for resource in rule["resources"]
            for verb in rule["verbs"]
        }
        assert ("serviceaccounts", "get") in rules
        named = rules.get(("serviceaccounts/token", "create"), "none")
        assert named == (["puller", "default"] if gate else "none")


def test_shards_beside_flux_with_monitoring(render, chart):
    monitoring = {part: {"enabled": True} for part in ("serviceMonitor", "dashboard")}
    monitoring["prometheusRule"] = {"enabled": True, "disabled": ["HelmReleaseDrifted"]}
    shards = [{"name": "a", "replicas": 1}, {"name": "idle", "replicas": 0}]
    objects = render(
        {
            "crds": {"flux": False},
            "sources": "external",
            "lockdown": {"enabled": True},
            "featureGates": {"ExternalArtifact": True, "ObjectLevelWorkloadIdentity": True},
            "kubeConfig": {"defaultServiceAccount": "remote", "insecureTLS": True},
            "controller": {"shards": shards, "gracefulShutdownSeconds": 1_000_000},
            "server": {"enabled": True},
            "monitoring": monitoring,
        }
    )

    def named(kind):
        return {name: obj for (each, name), obj in objects.items() if each == kind}

    assert list(named("CustomResourceDefinition")) == ["releaseprojects.helmrunner.io"]
    assert list(named("PodDisruptionBudget")) == ["helmrunner"]
    for of_builtin in ("helmrepositories/status", "kustomizations", "terraforms"):
        assert of_builtin not in str(objects["ClusterRole", "helmrunner-controller"])
    assert "*" not in str([role["rules"] for role in named("ClusterRole").values()])

    deployments = named("Deployment")
    (server,) = deployments.pop("helmrunner-server")["spec"]["template"]["spec"]["containers"]
    found = {name: installations.read(each, read_flags) for name, each in deployments.items()}
    assert {name: (i.replicas, i.settings.watch_label_selector) for name, i in found.items()} == {
        "helmrunner": (2, "!sharding.fluxcd.io/key"),
        "helmrunner-shard-a": (1, "sharding.fluxcd.io/key=a"),
        "helmrunner-shard-idle": (0, "sharding.fluxcd.io/key=idle"),
    }
    shared = [flag for flag in server["args"] if flag in found["helmrunner"].flags]
    for name, each in found.items():
        assert not each.refused
        assert each.settings.access_policy == read_flags(shared, "system").access_policy
        grace = deployments[name]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
        assert grace == each.settings.graceful_shutdown_timeout + 30

    (group,) = objects["PrometheusRule", "helmrunner"]["spec"]["groups"]
    assert "HelmReleaseDrifted" not in str(group)
    leases = re.findall(r'name="(helm-controller-[\w-]+)"', str(group))
    running = [each.settings.watch_label_selector for each in found.values() if each.replicas]
    assert leases == [leadership.lease_name(selector) for selector in running]

    service = objects["Service", "helmrunner-metrics"]
    monitor = objects["ServiceMonitor", "helmrunner-metrics"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    for each in deployments.values():
        labels = each["spec"]["template"]["metadata"]["labels"]
        assert service["spec"]["selector"].items() <= labels.items()
    dashboard = objects["ConfigMap", "helmrunner-dashboard"]["data"]["helmrunner.json"]
    assert dashboard == (chart / "dashboards/helmrunner.json").read_text()
