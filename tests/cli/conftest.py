import asyncio
import sys
from types import SimpleNamespace

import pytest

from helmrunner.cli import main


@pytest.fixture
def cli(cluster, namespace, monkeypatch, capsys):
    """Runs a command in this process, and checks its exit code."""

    def run():
        with pytest.raises(SystemExit) as exited:
            main.main()
        return exited.value.code

    async def command(*arguments, code=0):
        has_own = any(str(each).startswith(("--server", "--kubeconfig")) for each in arguments)
        common = [*[f"--kubeconfig={cluster.kubeconfig}"] * (not has_own), "-n", namespace]
        monkeypatch.setattr(sys, "argv", ["helmrunner", *arguments, *common])
        capsys.readouterr()
        actual = await asyncio.to_thread(run)
        out, err = capsys.readouterr()
        assert actual == code, out + err
        assert "Traceback" not in err
        assert "\x1b" not in out + err
        return SimpleNamespace(out=out, err=err)

    return command
