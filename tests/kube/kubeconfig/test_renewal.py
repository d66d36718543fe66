"""Credentials over many requests: plugins, OIDC tokens and certificate files."""

import asyncio
import contextlib
import os
import pty
import sys

import psutil
import pytest
import yaml

from helmrunner.controller.runtime.kopf_watches import Operator
from helmrunner.kube import remote
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import base, exec_plugin, files
from helmrunner.kube.errors import ApiError, ConfigError
from helmrunner.server.auth.authentication import Authenticator, User
from tests.support.kubeconfigs import EXPIRED, FRESH, ROOT, ask, issue, key_pair

COUNTED = {"token": "run-$RUN"}
HEADER = "import asyncio; from helmrunner import ClusterConfig as C; print(asyncio.run(C.load().credentials.header()))"  # noqa: E501


def certificates_by_run(scene, *names):
    """A plugin that gives a certificate for the next name at each run."""
    for run, name in enumerate(names, 1):
        for part, pem in [("crt", (made := issue(name, ROOT)).certificate), ("key", made.key())]:
            scene.file(f"{run}.{part}", pem.replace(b"\n", b"\\n"))
    read = f"$(cat {scene.folder}/$RUN.%s)"
    scene.plugin({"clientCertificateData": read % "crt", "clientKeyData": read % "key"})


async def burst(kube):
    return await asyncio.gather(*(ask(kube) for _ in range(16)), return_exceptions=True)


async def test_one_run_serves_every_request_and_loop_until_a_401(scene):
    scene.plugin(COUNTED)
    async with scene.client() as kube:
        elsewhere = asyncio.to_thread(asyncio.run, kube.config.credentials.header())
        assert await asyncio.gather(elsewhere, burst(kube)) == ["Bearer run-1", [None] * 16]
        scene.refused.add("Bearer run-1")
        assert not any(await burst(kube))
    assert (scene.runs, scene.seen[-1]) == (2, {"authorization": "Bearer run-2"})


async def test_retries_of_a_refused_login_do_not_prompt_again(scene, monkeypatch):
    monkeypatch.setattr(base, "_REPLACE_SECONDS", 3600)
    scene.plugin(COUNTED)
    scene.refused |= {"Bearer run-1", "Bearer run-2"}
    async with scene.client() as kube:
        with pytest.raises(ApiError, match="Unauthorized"):
            await ask(kube)
        assert scene.runs == 2
        kube.config.credentials._replaceable_at -= 3600
        await ask(kube)


@pytest.mark.parametrize(("year", "runs"), [("2001", 2), ("2999", 1)])
async def test_a_plugin_runs_again_once_its_answer_has_expired(scene, year, runs):
    scene.plugin(COUNTED | {"expirationTimestamp": f"{year}-01-01T00:00:00Z"})
    async with scene.client() as kube:
        await ask(kube)
        await ask(kube)
    assert scene.runs == runs


async def test_requests_share_a_failure_and_the_next_one_recovers(scene):
    scene.plugin(COUNTED, before='[ "$RUN" = 1 ] && exit 1')
    async with scene.client() as kube:
        assert {type(each) for each in await burst(kube)} == {ConfigError}
        await ask(kube)
    assert scene.runs == 2


async def test_a_cancelled_request_leaves_the_run_to_the_others(scene):
    scene.plugin(COUNTED)
    async with scene.client() as kube:
        first, second = (asyncio.create_task(kube.config.credentials.header()) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        assert await second == "Bearer run-1"


async def test_a_new_certificate_gets_new_connections(scene):
    certificates_by_run(scene, "old", "new")
    async with scene.client() as kube:
        await burst(kube)
        scene.refused.add("old")
        assert not any(await burst(kube))
    assert (scene.runs, scene.seen[-1]) == (2, {"certificate": "new"})


async def test_kopf_gets_the_new_certificate_too(scene):
    certificates_by_run(scene, "old", "new")
    scene.user |= {"as": "a", "as-groups": ["b", "c"]}
    scene.refused.add("old")
    scene.write()
    login = await Operator(ClusterConfig.load(), [], None)._login()
    async with login.aiohttp_session as session, session.get(f"{scene.url}/apis/") as response:
        assert response.ok
    acting = {"impersonate-user": "a", "impersonate-group": "b|c"}
    assert scene.seen == [acting | {"certificate": name} for name in ("old", "new")]


async def test_certificate_files_are_read_again_once_both_are_written(scene, monkeypatch):
    monkeypatch.setattr(files, "_CHECK_SECONDS", 0)
    old, new = issue("old", ROOT), issue("new", ROOT)
    scene.user["client-certificate"] = scene.file("crt", old.certificate)
    scene.user["client-key"] = scene.file("key", old.key())
    async with scene.client() as kube:
        for name, content in [("crt", new.certificate), ("key", new.key())]:
            scene.file(name, content)
            await ask(kube)
    assert [each["certificate"] for each in scene.seen] == ["old", "new"]


@pytest.mark.parametrize("source", ["plugin", "files"])
async def test_the_servers_callers_get_nothing_of_its_identity(scene, source, monkeypatch):
    async def review(*_):
        return User("caller")

    monkeypatch.setattr(Authenticator, "_review", review)
    certificates_by_run(scene, "admin")
    if source == "files":
        both = scene.file("both", (admin := issue("admin", ROOT)).certificate + admin.key())
        scene.user = {"client-certificate": both, "client-key": both}
    scene.user |= {"as": "root", "as-groups": ["system:masters"], "as-uid": "0"}
    async with scene.client() as kube, Authenticator(kube, seconds=1) as authenticator:
        await ask(kube)
        assert scene.seen[-1]["certificate"] == "admin"
        await ask((await authenticator.caller("theirs")).kube.impersonating("root"))
    assert scene.seen[-1] == {"authorization": "Bearer theirs", "impersonate-user": "root"}


async def test_a_releases_account_gets_none_of_the_kubeconfigs_groups(scene):
    scene.user |= {"as": "root", "as-groups": ["system:masters"], "as-user-extra": {"a": ["b"]}}
    async with scene.client() as kube:
        await ask(kube.impersonating("account"))
    assert scene.seen == [{"impersonate-user": "account"}]


@pytest.mark.parametrize(("mode", "typed"), [("IfAvailable", "1234"), ("Never", "")])
async def test_a_prompt_shows_while_stdout_is_piped(scene, mode, typed):
    prompt = "echo Code: >&2; read CODE"
    scene.plugin({"token": "code-$CODE"}, before=prompt, interactiveMode=mode)
    scene.write()
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", 0) as keys, open(terminal, "rb") as stdin:  # noqa: PTH123
        pipes = dict.fromkeys(["stdout", "stderr"], asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", HEADER, stdin=stdin, **pipes
        )
        assert await asyncio.wait_for(process.stderr.readline(), 60) == b"Code:\n"
        keys.write(b"1234\n")
        assert (await process.communicate())[0].decode() == f"Bearer code-{typed}\n"


async def test_oidc_tokens_are_stored_for_kubectl_and_taken_from_it(scene):
    scene.oidc(id_token=EXPIRED, refresh_token=scene.refresh_token)
    scene.write()
    real = scene.path.rename(scene.folder / "real")
    real.chmod(0o640)
    scene.path.symlink_to(real)
    expected, late = scene.document(), ClusterConfig.load()
    async with KubeClient(ClusterConfig.load()) as kube:
        assert not any(await burst(kube))
    scene.oidc(id_token=FRESH, refresh_token="hunter2-0+")
    assert yaml.safe_load(real.read_text()) == expected
    assert (real.stat().st_mode & 0o777, sorted(each.name for each in scene.folder.iterdir())) == (
        0o640,
        ["config", "real"],
    )
    assert await late.credentials.header() == f"Bearer {FRESH}"
    assert await scene.kubectl()
    assert scene.refresh_token == "hunter2-0+"


def tenant(scene):
    if plugin := scene.user.get("exec"):
        plugin["command"] = str(scene.folder / plugin["command"])
    return KubeClient(
        remote.from_kubeconfig(yaml.safe_dump(scene.document()).encode(), allow_exec=True)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"before": "echo hunter2; echo hunter2 >&2; exit 1"}, "it ended with exit code 1"),
        ({"command": "hunter2", "installHint": "hunter2"}, "it was not found"),
        ({"interactiveMode": "Always"}, "no terminal"),
        ({"args": "hunter2"}, "args is not a list"),
        ({"env": [{"name": "hunter2=", "value": ""}]}, "cannot hold"),
    ],
)
async def test_a_tenants_plugin_is_never_quoted_and_gets_no_terminal(
    scene, monkeypatch, options, message
):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    scene.plugin(COUNTED, **options)
    async with tenant(scene) as kube:
        with pytest.raises(ConfigError, match=message) as caught:
            await ask(kube)
    assert "hunter2" not in str(caught.value)


async def test_a_tenants_plugin_that_hangs_is_stopped(scene, monkeypatch):
    monkeypatch.setattr(exec_plugin, "_TENANT_SECONDS", 1)
    scene.plugin(COUNTED, before=f"sleep 60 & echo $! > {scene.folder}/child; wait")
    async with tenant(scene) as kube:
        with pytest.raises(ConfigError, match="did not finish"):
            await ask(kube)
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        child = psutil.Process(int((scene.folder / "child").read_text()))
        async with asyncio.timeout(30):
            while child.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.01)


async def test_a_tenant_gets_no_impersonation_and_no_provider(scene):
    scene.user |= key_pair(issue("ann", ROOT)) | {"as": "a", "as-groups": ["b"], "as-uid": "c"}
    async with tenant(scene) as kube:
        await ask(kube.impersonating("a"))
    assert scene.seen == [{"certificate": "ann", "impersonate-user": "a"}]
    scene.user = {}
    scene.oidc(id_token=FRESH)
    with pytest.raises(ConfigError, match="auth-provider"):
        tenant(scene)
    with pytest.raises(ConfigError, match="auth-provider"):
        ClusterConfig.from_sections({}, scene.cluster, scene.user)
