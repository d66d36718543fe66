"""A user's home folder with Docker's and Helm's logins, as a fixture."""

import asyncio
import base64
import json
import os

import pytest

from tests.support.programs import Program

_FILES = ("DOCKER_CONFIG", "HELM_REGISTRY_CONFIG", "HELM_REPOSITORY_CONFIG")


class Laptop:
    def __init__(self, home, tools):
        self.home = home
        self.docker_config = home / ".docker" / "config.json"
        self._helm = str(tools / "helm")

    async def helm(self, *arguments, **variables):
        # Helm gets no PATH, or it would store a login in the machine's keychain.
        program = Program([self._helm], {"HOME": str(self.home), **variables})
        await asyncio.to_thread(program, *arguments)

    async def registry_login(self, front, **variables):
        user, password = front.login.split(":")
        login = ("-u", user, "-p", password, "--plain-http")
        await self.helm("registry", "login", front.host, *login, **variables)

    def docker(self, logins=None, **config):
        """Writes Docker's file. `logins` has `user:password` by host."""
        auths = {
            k: {"auth": base64.b64encode(v.encode()).decode()} for k, v in (logins or {}).items()
        }
        self.docker_config.parent.mkdir(exist_ok=True)
        self.docker_config.write_text(json.dumps({"auths": auths} | config))

    def helper(self, name, script):
        """Installs a credential helper. The result gives the hosts that it was asked for."""
        program, log = self.home / f"docker-credential-{name}", self.home / f"{name}.log"
        log.touch()
        program.write_text(f'#!/bin/sh\necho "$1 $(cat)" >> {log}\n{script}\n')
        program.chmod(0o755)
        return lambda: [line.removeprefix("get ") for line in log.read_text().splitlines()]


def answer(username, secret):
    return f"echo '{json.dumps({'Username': username, 'Secret': secret})}'"


@pytest.fixture
def laptop(tools, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    for name in (*_FILES, "HELM_CONFIG_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)
    return Laptop(home, tools)
