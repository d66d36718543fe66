"""Finds a source's registry credentials: in its pull secrets, its cloud or the user's logins."""

from dataclasses import replace

import orjson

from helmrunner.api.resources import SERVICE_ACCOUNT, Key
from helmrunner.api.sources import HelmRepository, OCIRepository
from helmrunner.cloud.identities import Identities, Request
from helmrunner.kube.errors import KubeError
from helmrunner.sources import credentials, errors
from helmrunner.sources.credentials import Secret
from helmrunner.sources.http import Access
from helmrunner.sources.logins import UserLogins
from helmrunner.sources.logins.hidden import Hidden
from helmrunner.sources.logins.registries import RegistryLogins
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.oci import docker_config
from helmrunner.sources.oci.cloud_login import CloudLogin
from helmrunner.sources.oci.identity import Identity
from helmrunner.sources.oci.reference import Repository
from helmrunner.sources.provider import timeout_of


async def identity_of(
    lookup: Lookup,
    source: HelmRepository | OCIRepository,
    repository: Repository,
    *,
    cloud: Identities | None = None,
    logins: UserLogins | None = None,
) -> Identity:
    """As in Flux, any pull secret wins over the provider, even one without a fitting entry."""
    spec, namespace = source.spec, source.metadata.namespace
    hidden = Hidden(lookup, namespace, logins)
    connection = await credentials.connection_of(
        lookup, await hidden.without(source, "cert_secret_ref", "proxy_secret_ref")
    )
    account = source.spec.service_account_name if isinstance(source, OCIRepository) else ""
    named = [spec.secret_ref.name] if spec.secret_ref else []
    has_hidden_account = bool(account) and await hidden.has(account, SERVICE_ACCOUNT)
    if account and not has_hidden_account:
        named += await _image_pull_secrets(lookup, Key(namespace, account))
    readable = [name for name in named if not await hidden.has(name)]
    for name in readable:
        if found := identity_in(await Secret.read(lookup, Key(namespace, name)), repository):
            return found.over(connection)
    if named and readable == named and not has_hidden_account:
        return Identity(connection)
    users = (RegistryLogins(repository, connection),) if logins else ()
    if spec.provider != "generic" and not named:
        request = Request(
            provider=spec.provider,
            namespace=namespace,
            service_account=account,
            proxy=connection.proxy,
        )
        login = CloudLogin(cloud, request, repository.host, connection, timeout_of(spec.timeout))
        try:
            return replace(await login.identity(), fallbacks=(login, *users))
        except errors.SourceError as error:
            if not logins:
                raise
            hidden.notes.append(str(error))
    return Identity(connection, fallbacks=users, notes=tuple(hidden.notes))


def identity_in(secret: Secret, repository: Repository) -> Identity | None:
    """A Docker configuration's most specific entry, or a plain username and password."""
    current, old = secret.data.get(".dockerconfigjson"), secret.data.get(".dockercfg")
    if not current and not old:
        if login := secret.login():
            return Identity(Access(login))
        problem = "has neither '.dockerconfigjson' nor 'username' and 'password'"
        raise credentials.refused(secret.key, problem)
    try:
        entries = orjson.loads(current)["auths"] if current else orjson.loads(old or b"")
        matching = [(rank, key) for key in entries if (rank := docker_config.rank(key, repository))]
        return docker_config.identity(entries[max(matching)[1]]) if matching else None
    except docker_config.MALFORMED:
        raise credentials.refused(secret.key, "has a malformed Docker configuration") from None


async def _image_pull_secrets(lookup: Lookup, key: Key) -> list[str]:
    action = f"cannot read ServiceAccount '{key}'"
    with errors.wrap(KubeError, errors.AUTHENTICATION_FAILED, action):
        account = await lookup.config(SERVICE_ACCOUNT, key)
    if account is None:
        message = f"ServiceAccount '{key}' was not found"
        raise errors.SourceError(errors.AUTHENTICATION_FAILED, message)
    return [each["name"] for each in account.get("imagePullSecrets") or [] if each.get("name")]
