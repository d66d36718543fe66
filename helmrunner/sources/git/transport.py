"""Passes a remote's credentials to git and ssh, by environment and by files in memory."""

import asyncio
import contextlib
import os
import shlex
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.kube.tls import private_file, unhashed_authorities
from helmrunner.sources import errors, http, urls
from helmrunner.sources.git.remote import Remote, usable_identity

_SSH_OPTIONS = {
    "BatchMode": "yes",
    "CheckHostIP": "no",
    "GlobalKnownHostsFile": os.devnull,
    "IdentitiesOnly": "yes",
    "IdentityAgent": "none",
    "PreferredAuthentications": "publickey",
    "StrictHostKeyChecking": "yes",
    "UpdateHostKeys": "no",
}


@dataclass(frozen=True)
class Settings:
    config: dict[str, str] = field(default_factory=dict, repr=False)
    environment: dict[str, str] = field(default_factory=dict, repr=False)


@contextlib.asynccontextmanager
async def settings(remote: Remote) -> AsyncIterator[Settings]:
    with contextlib.ExitStack() as files:
        if remote.is_ssh:
            yield await _ssh(remote, files)
        else:
            is_tls = remote.url.startswith("https:")
            yield _http(
                remote, files, await asyncio.to_thread(unhashed_authorities) if is_tls else []
            )


def _http(remote: Remote, files: contextlib.ExitStack, mounted: list[bytes]) -> Settings:
    credentials = remote.credentials
    # We follow redirects ourselves, as git would send the credentials to any target.
    config = {"http.followRedirects": "false"}
    if credentials.authorization:
        config["http.extraHeader"] = f"Authorization: {credentials.authorization}"
    if credentials.certificate:
        config["http.sslCert"] = files.enter_context(private_file(credentials.certificate))
        config["http.sslKey"] = files.enter_context(private_file(credentials.key))
    system = ssl.get_default_verify_paths().cafile
    if added := [*filter(None, [remote.authority]), *mounted]:
        bundle = b"\n".join([*added, Path(system).read_bytes() if system else b""])
        config["http.sslCAInfo"] = files.enter_context(private_file(bundle))
    elif system and "SSL_CERT_FILE" in os.environ:
        config["http.sslCAInfo"] = system
    # We choose the proxy, because git reads NO_PROXY by other rules than Flux.
    if proxy := remote.proxy or http.proxy_for(urls.origin(remote.url)):
        config["http.proxy"] = proxy
    return Settings(config)


async def _ssh(remote: Remote, files: contextlib.ExitStack) -> Settings:
    if remote.proxy:
        raise errors.unsupported("proxySecretRef with an ssh:// URL")
    if not remote.credentials.identity:
        message = f"'{remote.url}' needs a secretRef with 'identity' and 'known_hosts' for its host"
        raise errors.SourceError(errors.AUTHENTICATION_FAILED, message)
    identity = await usable_identity(remote.credentials)
    options = _SSH_OPTIONS | {
        "IdentityFile": files.enter_context(private_file(identity)),
        "UserKnownHostsFile": files.enter_context(private_file(remote.credentials.known_hosts)),
    }
    command = ["ssh", "-F", os.devnull, *(f'-o{name}="{value}"' for name, value in options.items())]
    return Settings({"core.sshCommand": shlex.join(command), "ssh.variant": "ssh"})
