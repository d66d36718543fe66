"""The commands that limit their wait for the cluster, with a plugin that prompts."""

import asyncio
import os
import sys
from types import SimpleNamespace

from helmrunner.cli import completion, output
from helmrunner.cli.commands import render

TOKEN = {"token": "hunter2"}


async def test_render_waits_for_a_login_beyond_its_limit(scene, monkeypatch):
    async def answered(*_):
        await kube.config.credentials.login()

    def answer_prompt(note):
        notes.append(note)
        # This timer fires after any limit that started with the login.
        asyncio.get_running_loop().call_later(0.1, scene.file, "typed", "")

    notes, typed = [], scene.folder / "typed"
    monkeypatch.setattr(render, "_CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(output, "note", answer_prompt)
    scene.plugin(TOKEN, before=f"until [ -e {typed} ]; do sleep 0.05; done")
    async with scene.client() as kube:
        monkeypatch.setattr(kube, "request", answered)
        try:
            assert await render._is_reachable(kube)
        finally:
            typed.touch()
    assert "--offline" in notes[0]


async def test_render_goes_on_without_the_cluster_if_the_login_fails(scene, capsys):
    scene.plugin(before="exit 1")
    async with scene.client() as kube:
        assert not await render._is_reachable(kube)
    assert "ended with exit code 1" in capsys.readouterr().err


async def test_completion_keeps_the_terminal_from_a_plugin(scene, monkeypatch, capfd):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    monkeypatch.setattr(completion, "_TIMEOUT_SECONDS", 60)
    tell = f"{sys.executable} -c 'import os; print(os.getsid(0))'; echo $KUBERNETES_EXEC_INFO"
    before = f"echo Code: >&2; ({tell}) > {scene.folder}/told; exit 1"
    scene.plugin(before=before, interactiveMode="IfAvailable")
    scene.write()
    assert await asyncio.to_thread(completion.release_names, SimpleNamespace(params={}), "") == []
    session, request = (scene.folder / "told").read_text().splitlines()
    assert int(session) != os.getsid(0)
    assert '"interactive": false' in request
    assert capfd.readouterr().err == ""
