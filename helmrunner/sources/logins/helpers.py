"""Asks Docker's credential helpers for a login."""

import asyncio
import os
import re

import orjson

from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.sources.logins.files import Unusable
from helmrunner.sources.oci import docker_config
from helmrunner.sources.oci.identity import Identity
from helmrunner.tools import process

TIMEOUT_SECONDS = 20.0
"""Long enough to unlock a keychain."""
_KEPT_SECONDS = 1800
_NAME = re.compile(r"[\w.-]+")
_NOT_FOUND = b"credentials not found"
_answers = AsyncTTLCache[Identity | Unusable](_KEPT_SECONDS)
"""For the whole command, failures included, so that a helper prompts or hangs once for a host."""


async def ask(name: str, server: str) -> Identity:
    """Anonymous if the helper has no login. Raises Unusable."""
    if not _NAME.fullmatch(name):
        raise Unusable(f"'{name}' is not the name of a credential helper")
    program = f"docker-credential-{name}"

    async def run() -> Identity | Unusable:
        try:
            return await _get(program, server)
        except Unusable as error:
            return error

    answer = await _answers.get((os.environ.get("PATH"), program, server), run)
    if isinstance(answer, Unusable):
        raise answer
    return answer


async def _get(program: str, server: str) -> Identity:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            finished = await process.run(
                [program, "get"], environment=os.environ, input=server.encode(), max_output=2**20
            )
    except TimeoutError:
        raise Unusable(f"{program} did not answer within {TIMEOUT_SECONDS:g}s") from None
    except process.ProcessError as error:
        raise Unusable(str(error) if program in str(error) else f"{program}: {error}") from None
    if finished.returncode and _NOT_FOUND in finished.stdout:
        return Identity()
    if finished.returncode:
        command = f"echo {server} | {program} get"
        raise Unusable(f"`{command}` ended with status {finished.returncode}")
    try:
        answer = orjson.loads(finished.stdout)
        username, secret = answer.get("Username"), answer["Secret"]
    except docker_config.MALFORMED:
        raise Unusable(f"{program} gave a malformed answer") from None
    if username == "<token>":
        return docker_config.identity({"identitytoken": secret})
    return docker_config.identity({"username": username, "password": secret})
