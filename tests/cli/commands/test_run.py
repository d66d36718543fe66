import dataclasses
import inspect
import json
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

from helmrunner.cli.command import GoFlagsCommand
from helmrunner.cli.commands.run import run
from helmrunner.cli.options import controller
from helmrunner.controller import manager
from helmrunner.controller.runtime import logs
from helmrunner.controller.settings import Settings
from helmrunner.release.feature_gates import FeatureGates
from tests.support.programs import Program

# As helm-controller 1.6.2 lists them, less --override-manager, whose default cannot be written.
FLUX_DEFAULTS = """
--concurrent=4 --default-kubeconfig-service-account= --default-service-account=
--enable-leader-election=false --events-addr= --feature-gates= --graceful-shutdown-timeout=10m0s
--health-addr=:9440 --http-retry=9 --http-timeout=30s --insecure-kubeconfig-exec=false
--insecure-kubeconfig-tls=false --interval-jitter-percentage=5 --kube-api-burst=300
--kube-api-qps=50 --leader-election-lease-duration=35s --leader-election-release-on-cancel=true
--leader-election-renew-deadline=30s --leader-election-retry-period=5s --log-encoding=json
--log-level=info --max-retry-delay=15m0s --metrics-addr=:8080 --min-retry-delay=750ms
--no-cross-namespace-refs=false --oom-watch-current-memory-path= --oom-watch-interval=500ms
--oom-watch-max-memory-path= --oom-watch-memory-threshold=95 --requeue-dependency=30s
--snapshot-digest-algo=sha256 --token-cache-max-duration=1h0m0s --token-cache-max-size=100
--watch-all-namespaces=true --watch-configs-label-selector=reconcile.fluxcd.io/watch=Enabled
--watch-label-selector=
"""


@pytest.fixture
def invoke(monkeypatch, tmp_path, tools):
    """Runs the command up to the controller's start; `.settings` is what that was given."""
    kubeconfig = tmp_path / "kubeconfig"
    document = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    kubeconfig.write_text(json.dumps(document))

    app = typer.Typer()
    app.command(cls=GoFlagsCommand)(run)

    def invoke(*flags, runtime_namespace=""):
        environment = {"RUNTIME_NAMESPACE": runtime_namespace, "COLUMNS": "200"}
        return CliRunner().invoke(app, [f"--kubeconfig={kubeconfig}", *flags], env=environment)

    async def start(settings, config):
        invoke.settings = settings

    monkeypatch.setattr(manager, "run", start)
    monkeypatch.setattr(logs, "configure", lambda **_: None)
    return invoke


def test_the_defaults_of_flags_and_settings_agree(invoke, tools, tmp_path):
    assert invoke(f"--cache-dir={tmp_path}").exit_code == 0
    assert invoke.settings == Settings(cache_dir=tmp_path, tools=tools)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--watch-all-namespaces", "--concurrent", "7"], {"watch_all_namespaces": True}),
        (["--watch-all-namespaces=true"], {"watch_all_namespaces": True}),
        (["--watch-all-namespaces=false"], {"watch_all_namespaces": False}),
        (["--max-retry-delay=1h30m"], {"max_retry_delay": 5400}),
        (["--graceful-shutdown-timeout=0"], {"graceful_shutdown_timeout": 0}),
        (["--watch-label-selector=a=b"], {"watch_label_selector": "a=b"}),
        (["--no-cross-namespace-refs"], {"no_cross_namespace_refs": True}),
        (["--no-cross-namespace-refs=true"], {"no_cross_namespace_refs": True}),
        (["--no-cross-namespace-refs=false"], {"no_cross_namespace_refs": False}),
        (["--override-manager=a,b", "--override-manager=c"], {"override_managers": ("a,b", "c")}),
    ],
)
def test_flags_are_read_as_go_reads_them(invoke, flags, expected):
    assert invoke(*flags, runtime_namespace="ours").exit_code == 0
    assert expected.items() <= dataclasses.asdict(invoke.settings).items()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--watch-all-namespaces=maybe", "not true or false"),
        ("--watch-all-namespaces=false", "RUNTIME_NAMESPACE"),
        ("--http-timeout=30", "invalid duration"),
        ("--min-retry-delay=0s", "too short"),
        ("--min-retry-delay=1h", "longer than --max-retry-delay"),
        ("--watch-label-selector=a in b", "not a label requirement"),
        ("--health-addr=9440", "not an address"),
        ("--events-addr=notification-controller", "not a URL"),
        ("--feature-gates=Unknown=true", "'Unknown' is not a feature gate"),
        ("--feature-gates=OOMWatch", "write OOMWatch=true"),
        ("--leader-election-renew-deadline=35s", "shorter than --leader-election-lease-duration"),
        ("--default-kubeconfig-service-account=a", "ObjectLevelWorkloadIdentity"),
    ],
)
def test_a_bad_flag_is_named(invoke, flag, cause):
    result = invoke(flag)
    assert result.exit_code == 2
    assert flag.partition("=")[0] in result.output and cause in result.output


def test_every_flag_of_flux_has_its_default(invoke, tools, tmp_path):
    assert invoke(*FLUX_DEFAULTS.split(), f"--cache-dir={tmp_path}").exit_code == 0
    assert invoke.settings == Settings(cache_dir=tmp_path, tools=tools)


def test_the_arguments_of_fluxs_deployment_are_taken(invoke, tools, caplog):
    exported = Program([str(tools / "flux")])(
        "install", "--export", "--components=helm-controller,notification-controller"
    )
    objects = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(exported)}
    deployment = objects["Deployment", "helm-controller"]
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    expanded = [argument.replace("$(RUNTIME_NAMESPACE)", "flux") for argument in arguments]
    assert invoke(*expanded, runtime_namespace="flux").exit_code == 0
    assert invoke.settings.enable_leader_election
    assert invoke.settings.events_addr.startswith("http://notification-controller.flux.")
    assert not caplog.messages


def test_gates_add_up_and_what_has_no_effect_says_so(invoke, caplog):
    result = invoke(
        "--feature-gates=ExternalArtifact=true, DetectDrift=true",
        "--feature-gates=CancelHealthCheckOnNewRevision=false",
        "--kube-api-qps=50",
    )
    assert result.exit_code == 0
    assert invoke.settings.feature_gates == FeatureGates(
        external_artifact=True, cancel_health_check_on_new_revision=False
    )
    assert [line.partition(":")[0] for line in caplog.messages] == [
        "--kube-api-qps has no effect",
        "the feature gate DetectDrift has no effect",
    ]


def test_every_flag_and_gate_is_accounted_for():
    assert set(controller.GATES.values()) == {f.name for f in dataclasses.fields(FeatureGates)}
    names = set(inspect.signature(run).parameters) - {"ctx"}
    settings = {field.name for field in dataclasses.fields(Settings)}
    elsewhere = {"kubeconfig", "context", "override_manager"}
    assert names - settings - set(controller.FLAGS_WITHOUT_EFFECT) == elsewhere
    manual = (Path(__file__).parents[3] / "docs/reference/flags.md").read_text()
    flags = [f"--{name.replace('_', '-')}" for name in names]
    gates = [*controller.GATES, *controller.GATES_WITHOUT_EFFECT]
    assert [name for name in flags + gates if f"`{name}`" not in manual] == []
