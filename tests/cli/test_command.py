import inspect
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
