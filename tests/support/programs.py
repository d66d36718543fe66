"""The real programs, as fixtures."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from helmrunner.tools import pinned


@dataclass
class Program:
    """Runs a program and returns its standard output."""

    command: list[str]
    environment: dict[str, str] | None = None
    """None inherits the test's own."""

    def __call__(self, *arguments, input=None, check=True):
        result = self.run(*arguments, input=input)
        if check and result.returncode:
            raise AssertionError(
                f"{' '.join(result.args)} exited {result.returncode}\n"
                f"stdout:\n{result.stdout}\nstderr:\n{result.stderr}"
            )
        return result.stdout

    def run(self, *arguments, input=None):
        """The whole outcome, for a test that wants the exit code or standard error."""
        return subprocess.run(
            [*self.command, *map(str, arguments)],
            input=input or "",
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=540,
        )


helmrunner = Program([sys.executable, "-m", "helmrunner"])


@pytest.fixture(scope="session")
def tools() -> Path:
    """The folder of the pinned programs."""
    return pinned.ensure()


@pytest.fixture(scope="session")
def program_environment(tools, cluster, tmp_path_factory):
    """Keeps programs away from the developer's own clusters, repositories and plugins."""
    return {
        "HOME": str(tmp_path_factory.mktemp("home")),
        "KUBECONFIG": str(cluster.kubeconfig),
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
    }


@pytest.fixture
def helm(tools, program_environment, namespace, tmp_path_factory):
    home = str(tmp_path_factory.mktemp("helm"))
    return Program([str(tools / "helm"), "-n", namespace], program_environment | {"HOME": home})


@pytest.fixture
def kubectl(tools, program_environment, namespace):
    return Program([str(tools / "kubectl"), "-n", namespace], program_environment)


@pytest.fixture
def flux(tools, program_environment, namespace):
    return Program([str(tools / "flux"), "-n", namespace], program_environment)
