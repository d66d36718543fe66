"""Finds a source's registry credentials in its pull secrets."""

import base64
import fnmatch
import re
from dataclasses import dataclass, field, replace

import orjson

from helmrunner.api.resources import SERVICE_ACCOUNT, Key
from helmrunner.api.sources import HelmRepository, OCIRepository
from helmrunner.kube.errors import KubeError
from helmrunner.sources import credentials, errors
from helmrunner.sources.credentials import Secret
from helmrunner.sources.http import ANONYMOUS, Access
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.oci import reference
from helmrunner.sources.oci.reference import Repository


@dataclass(frozen=True)
class Identity:
    access: Access = ANONYMOUS
    refresh_token: str = field(default="", repr=False)
    """Docker's `identitytoken`, which the token service trades for an access token."""


async def identity_of(
    lookup: Lookup, source: HelmRepository | OCIRepository, repository: Repository
) -> Identity:
    """The identity in the first Secret with an entry for the repository, or else anonymous."""
    spec, namespace = source.spec, source.metadata.namespace
    if spec.provider != "generic":
        advice = "use a pull secret with provider: generic"
        raise errors.unsupported(f"the cloud identity provider '{spec.provider}'; {advice}")
    access = await credentials.connection_of(lookup, source)
    names = [spec.secret_ref.name] if spec.secret_ref else []
    if isinstance(source, OCIRepository) and (account := source.spec.service_account_name):
        names += await _image_pull_secrets(lookup, Key(namespace, account))
    for name in names:
        if found := identity_in(await Secret.read(lookup, Key(namespace, name)), repository):
            login, token = found.access.login, found.access.token
            return replace(found, access=replace(access, login=login, token=token))
    return Identity(access)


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
        matching = [(rank, key) for key in entries if (rank := _rank(key, repository))]
        return _identity(entries[max(matching)[1]]) if matching else None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise credentials.refused(secret.key, "has a malformed Docker configuration") from None


def _rank(key: str, repository: Repository) -> tuple[int, bool] | None:
    """Ranks an entry as the kubelet does: `*` matches one label of the host, a path a prefix."""
    host, _, path = re.sub(r"^\w+://", "", key).partition("/")
    path = re.sub(r"^v[12](/|$)", "", path).strip("/")
    pattern, _, port = reference.canonical_host(host).partition(":")
    name, _, wanted_port = repository.host.partition(":")
    patterns, labels = pattern.split("."), name.split(".")
    matches = (
        port == wanted_port
        and len(patterns) == len(labels)
        and (pattern == name or all(map(fnmatch.fnmatchcase, labels, patterns)))
        and (not path or f"{repository.name}/".startswith(f"{path}/"))
    )
    return (len(path), "*" not in host) if matches else None


def _identity(entry: dict[str, str]) -> Identity:
    username, password = entry.get("username") or "", entry.get("password") or ""
    if encoded := (entry.get("auth") or "").strip():
        text = base64.b64decode(encoded + "==").decode(errors="surrogateescape")
        username, password = text.split(":", 1)
    login = (str(username), str(password)) if username or password else None
    access = Access(login, token=str(entry.get("registrytoken") or ""))
    return Identity(access, str(entry.get("identitytoken") or ""))


async def _image_pull_secrets(lookup: Lookup, key: Key) -> list[str]:
    action = f"cannot read ServiceAccount '{key}'"
    with errors.wrap(KubeError, errors.AUTHENTICATION_FAILED, action):
        account = await lookup.config(SERVICE_ACCOUNT, key)
    if account is None:
        message = f"ServiceAccount '{key}' was not found"
        raise errors.SourceError(errors.AUTHENTICATION_FAILED, message)
    return [each["name"] for each in account.get("imagePullSecrets") or [] if each.get("name")]
