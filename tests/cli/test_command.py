import asyncio
import importlib
import inspect
import json
import signal
from dataclasses import dataclass, field

import pytest
import typer
from typer.testing import CliRunner

from helmrunner.cli import options
from helmrunner.cli.command import command
from helmrunner.cli.options import operate


@dataclass(frozen=True)
class Group:
    namespace: options.Namespace = None
    count: int = field(default=1, metadata={"name": "times"})


@command
async def example(name: str, group: Group, code: int = 0, *, cluster: options.ClusterOptions):
    """An example."""
    print(name, group.namespace, group.count, cluster.namespace, cluster.context)
    return code or None


def test_groups_become_a_flat_signature():
    names = ["name", "times", "code", "namespace", "kubeconfig", "context"]
    assert list(inspect.signature(example).parameters) == names


def test_flags_reach_their_groups():
    app = typer.Typer()
    app.command()(example)
    result = CliRunner().invoke(app, ["web", "-n", "shop", "--times=2", "--code=3"])
    assert (result.exit_code, result.output) == (3, "web shop 2 shop None\n")
    assert "An example." in CliRunner().invoke(app, ["--help"]).output


def test_a_program_calls_a_command_with_flat_arguments(capsys):
    assert example("web", 5, context="other") is None
    assert capsys.readouterr().out == "web None 5 None other\n"
    with pytest.raises(TypeError):
        example("web", cluster=options.ClusterOptions())


@pytest.mark.parametrize(("timeout", "seconds"), [("90s", 90), ("0", None)])
def test_a_timeout_is_parsed_before_the_command_runs(timeout, seconds):
    assert operate.OperationOptions(timeout=timeout).seconds == seconds
    with pytest.raises(operate.output.CommandError):
        operate.OperationOptions(timeout="-1s")


@pytest.fixture
def kubeconfig(tmp_path):
    """A kubeconfig for tests that send no request."""
    document = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "namespace": "shop"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    (path := tmp_path / "kubeconfig").write_text(json.dumps(document))
    return path


def test_ctrl_c_says_that_the_operation_goes_on(kubeconfig, capsys, request):
    # A shell starts a background job with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    @command
    async def interrupted(cluster: options.ClusterOptions):
        async with operate.connect(cluster):
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(10)

    with pytest.raises(KeyboardInterrupt):
        interrupted(kubeconfig=kubeconfig)
    assert "No longer following" in capsys.readouterr().err


def test_the_released_helpers_still_run_an_operation(kubeconfig):
    released = importlib.import_module("helmrunner.cli.operating")

    async def work(kube):
        flags = {"namespace": None, "selector": "", "every": False, "all_namespaces": False}
        assert await released.chosen(kube, ["web", "web"], **flags) == [("shop", "web")]
        return 3

    with pytest.raises(typer.Exit) as exited:
        released.run(kubeconfig, None, work)
    assert exited.value.exit_code == 3
