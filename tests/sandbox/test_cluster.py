import dataclasses
import os
import signal
import socket
import ssl
import subprocess
import sys
import urllib.request

import pytest

from helmrunner.api import resources
from helmrunner.errors import SandboxError
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import ApiError
from helmrunner.sandbox import processes, programs
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.sandbox.folder import SandboxState
from helmrunner.tools import pinned
from tests.support import charts, webhooks
from tests.support.programs import helmrunner
from tests.support.waiting import eventually


def sleeper(directory, script="exec sleep 300"):
    log = directory / "sleeper.log"
    return processes.spawn(
        ["sh", "-c", script], environment=os.environ, directory=directory, log=log
    )


async def test_a_second_sandbox_from_up_to_down(kube, tools, tmp_path):
    directory, served = tmp_path / "my sandbox", tmp_path / "charts"
    directory.mkdir()
    (directory / "notes.txt").write_text("mine")
    charts.package(served)
    (served / "broken.tgz").write_text("no archive")
    up = ("sandbox", "up", "--dir", directory, "--no-controller", "--charts", served)
    sandbox = Sandbox(directory)
    try:
        started = helmrunner.run(*up)
        assert (started.returncode, started.stdout) == (0, ""), started.stderr
        assert "Warning: Skipping" in started.stderr
        assert sandbox.kubeconfig.stat().st_mode & 0o077 == 0
        first = sandbox.state

        exports = helmrunner("sandbox", "env", "--dir", directory)
        script = f"{exports}kubectl get helmrepository local -o jsonpath={{.spec.url}}"
        url = subprocess.check_output(["sh", "-c", script], text=True, env={"HOME": tmp_path})
        with urllib.request.urlopen(f"{url}/demo-0.1.0.tgz") as response:
            assert response.read() == (served / "demo-0.1.0.tgz").read_bytes()
        assert not await kube.find(resources.HELM_REPOSITORY, "default", "local")

        for port in ("etcd", "node"):
            assert_refuses_strangers(first.ports[port], sandbox.folder.data / "ca.crt")

        await sandbox.up(controller=False)
        assert sandbox.state == first

        async with KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as second:
            await second.create(resources.NAMESPACE, {"metadata": {"name": "kept"}})
            await sandbox.restart(programs.ETCD)
            crashed = first.processes[programs.API_SERVER]
            os.kill(crashed.pid, signal.SIGKILL)
            await eventually(lambda: not crashed.alive)
            assert helmrunner.run("sandbox", "env", "--dir", directory).returncode == 2
            helmrunner(*up)
            assert await second.find(resources.NAMESPACE, "", "kept")

            assert not sandbox.state.admission
            helmrunner(*up, "--admission")
            async with webhooks.admitting(second, "kept", lambda request: "frozen"):
                with pytest.raises(ApiError, match="frozen"):
                    metadata = {"namespace": "kept", "name": "new"}
                    await second.create(resources.CONFIG_MAP, {"metadata": metadata})
        last = sandbox.state
        assert last.processes[programs.NODE] == first.processes[programs.NODE]
    finally:
        helmrunner("sandbox", "down", "--dir", directory)
    assert not any(each.alive for each in [*first.processes.values(), *last.processes.values()])
    assert sorted(path.name for path in directory.iterdir()) == ["logs", "notes.txt"]
    assert "no sandbox" in helmrunner.run("sandbox", "down", "--dir", directory).stderr


def assert_refuses_strangers(port, ca):
    context = ssl.create_default_context(cafile=ca)
    plain = socket.create_connection(("127.0.0.1", port), timeout=30)
    try:
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
            connection.sendall(b"GET /version HTTP/1.0\r\n\r\n")
            assert connection.recv(100) == b""
    except (ssl.SSLError, ConnectionError) as error:
        assert not isinstance(error, ssl.SSLCertVerificationError)


@pytest.fixture
def api_server_script(tools, tmp_path, monkeypatch):
    """Puts a shell script in the API server's place."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in set(pinned.PROGRAMS) - {programs.API_SERVER}:
        (folder / name).symlink_to(tools / name)
    monkeypatch.setenv(pinned.OVERRIDE, str(folder))

    def write(script):
        (folder / programs.API_SERVER).write_text(f"#!/bin/sh\n{script}\n")
        (folder / programs.API_SERVER).chmod(0o755)

    return write


@pytest.mark.own_sandbox
def test_a_failed_start_shows_the_log_and_leaves_nothing(api_server_script, tools, tmp_path):
    copy = tmp_path / "copy"
    copy.mkdir()
    api_server_script(
        f"until grep -q kube-apiserver ../sandbox.json; do :; done; cp ../sandbox.json '{copy}'\n"
        f"exec '{tools}/kube-apiserver' --no-such-flag"
    )
    result = helmrunner.run("sandbox", "up", "--dir", tmp_path / "sandbox")
    assert result.returncode == 2
    assert "kube-apiserver exited" in result.stderr
    assert "unknown flag: --no-such-flag" in result.stderr
    assert "Traceback" not in result.stderr
    assert not Sandbox(copy).state.processes[programs.ETCD].alive
    assert [path.name for path in (tmp_path / "sandbox").iterdir()] == ["logs"]


@pytest.mark.own_sandbox
async def test_a_temporary_sandbox_ends_when_its_owner_is_killed(api_server_script, tmp_path):
    api_server_script("exec sleep 300")
    sandbox = Sandbox(tmp_path / "sandbox")
    script = (
        "import asyncio, pathlib, sys; from helmrunner.sandbox.cluster import Sandbox\n"
        "asyncio.run(Sandbox.temporary(pathlib.Path(sys.argv[1])).__aenter__())"
    )
    with subprocess.Popen([sys.executable, "-c", script, sandbox.folder.path]) as owner:
        try:
            await eventually(lambda: (s := sandbox.folder.read()) and len(s.processes) == 2)
            running = sandbox.state.processes.values()
        finally:
            owner.kill()
    await eventually(lambda: sandbox.folder.read() is None)
    assert not any(process.alive for process in running)


async def test_down_ends_descendants_but_not_a_stranger_with_a_reused_id(tmp_path):
    stranger = sleeper(tmp_path)
    parent = sleeper(tmp_path, "setsid sleep 300 & echo $!; wait")
    (child,) = await eventually(lambda: processes.log_lines(tmp_path / "sleeper.log"))
    child = processes.Process(int(child), processes._inspect(int(child))[0])
    assert child.alive
    recorded = {"node": parent, "etcd": dataclasses.replace(stranger, birth="an earlier boot/1")}
    sandbox = Sandbox(tmp_path)
    sandbox.folder.claim(SandboxState("", {}, None, recorded))
    try:
        assert await sandbox.down()
        assert (parent.alive, child.alive, stranger.alive) == (False, False, True)
    finally:
        await stranger.stop(grace_seconds=0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("kubeconfig", "production", "belongs to no sandbox"),
        ("sandbox.json", '{"format": 2}', "has format 2"),
        ("sandbox.json", "[]", "not a sandbox's state file"),
    ],
)
async def test_foreign_files_are_left_alone(tools, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(SandboxError, match=message):
        await Sandbox(tmp_path).up()
    helmrunner.run("sandbox", "down", "--dir", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}
