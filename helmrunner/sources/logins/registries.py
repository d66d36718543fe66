"""Finds what `helm registry login` and `docker login` have stored for a registry."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from helmrunner.sources.http import Access
from helmrunner.sources.logins import files, helpers
from helmrunner.sources.logins.files import Unusable
from helmrunner.sources.oci import docker_config, reference
from helmrunner.sources.oci.identity import Identity
from helmrunner.sources.oci.reference import Repository

_DOCKER_HUB_KEY = "https://index.docker.io/v1/"


@dataclass(frozen=True)
class RegistryLogins:
    repository: Repository
    connection: Access

    async def after(self, refused: Identity, notes: list[str]) -> AsyncIterator[Identity]:
        # The source may come from a stranger's pull request.
        if self.connection.can_be_intercepted:
            notes.append("your logins are not sent with both certSecretRef and proxySecretRef")
            return
        for path in files.registry_configs():
            try:
                found = await self._login_in(path)
            except Unusable as error:
                notes.append(str(error))
                continue
            if found != refused:
                yield found

    async def _login_in(self, path: Path) -> Identity:
        host = self.repository.host
        try:
            config = json.loads((await asyncio.to_thread(files.read, path)).strip() or "{}")
            entries, by_host = (config.get(name) or {} for name in ("auths", "credHelpers"))
            key, helper_key = self._key_in(entries), self._key_in(by_host)
            helper = by_host[helper_key] if helper_key else config.get("credsStore")
            found, place = docker_config.identity(entries[key] if key else {}), str(path)
        except json.JSONDecodeError as error:
            raise Unusable(f"{path} is malformed: line {error.lineno}: {error.msg}") from None
        except docker_config.MALFORMED:
            raise Unusable(f"{path} is malformed") from None
        if helper:
            server = _DOCKER_HUB_KEY if host == reference.DOCKER_HUB else helper_key or key or host
            try:
                answer = await helpers.ask(str(helper), server)
            except Unusable:
                if not found.has_credentials:
                    raise
            else:
                if answer.has_credentials or not found.has_credentials:
                    found, place = answer, f"docker-credential-{helper}, which {path} names"
        if not found.has_credentials:
            raise Unusable(f"no login for {host} in {place}")
        allows_http = key.startswith("http://") and not self.connection.proxy
        connection = replace(self.connection, confidential=not allows_http)
        return replace(found.over(connection), label=f"your credentials in {place}")

    def _key_in(self, entries: dict[str, object]) -> str:
        """The most specific key of this very host. As in Docker, its path need not match."""
        own = [key for key in entries if docker_config.split(key)[0] == self.repository.host]
        return max(own, key=lambda key: docker_config.rank(key, self.repository) or (), default="")
