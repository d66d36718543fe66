import dataclasses
import json

import pytest
import typer
from typer.testing import CliRunner

from helmrunner.cli.run import GoFlagsCommand, run
from helmrunner.controller import logs, manager
from helmrunner.controller.settings import Settings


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
    ],
)
def test_a_bad_flag_is_named(invoke, flag, cause):
    result = invoke(flag)
    assert result.exit_code == 2
    assert flag.partition("=")[0] in result.output and cause in result.output
