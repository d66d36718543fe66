"""Builds the configuration of a remote cluster from a tenant's `spec.kubeConfig`.

The tenant gets access neither to the controller's files nor to its rights in this cluster.
Errors never quote a kubeconfig.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import yarl

from helmrunner.api.resources import SERVICE_ACCOUNT, Object
from helmrunner.kube import config, errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig, Section
from helmrunner.kube.credentials import RotatingCredentials
from helmrunner.kube.errors import ConfigError

_CLUSTER_FIELDS = ("server", "certificate-authority-data", "tls-server-name", "proxy-url")
_USER_FIELDS = ("token", "username", "password", "client-certificate-data", "client-key-data")
_INSTEAD_OF_PATH = {
    "certificate-authority": "certificate-authority-data",
    "client-certificate": "client-certificate-data",
    "client-key": "client-key-data",
    "tokenFile": "token",
}
_API_VERSION = "authentication.k8s.io/v1"
_TOKEN_SECONDS = 3600
_RENEW_AFTER = 0.8


def from_kubeconfig(
    content: bytes, *, allow_exec: bool = False, allow_insecure_tls: bool = False
) -> ClusterConfig:
    """Keeps the fields that Flux keeps, which leaves out `as` and the context's namespace."""
    try:
        _, cluster, user = config.select([config.parse(content, "the content")], None)
    except config.MissingEntry as error:
        raise ConfigError(f"the kubeconfig refers to a {error.kind} that it lacks") from None
    for name, instead in _INSTEAD_OF_PATH.items():
        if cluster.get(name) or user.get(name):
            raise ConfigError(f"the kubeconfig's {name} names a file: use {instead}")
    if user.get("auth-provider"):
        raise ConfigError("the kubeconfig's auth-provider is not allowed")

    kept_cluster, kept_user = _strings(cluster, _CLUSTER_FIELDS), _strings(user, _USER_FIELDS)
    if user.get("exec"):
        if not allow_exec:
            message = "the kubeconfig's exec plugin needs --insecure-kubeconfig-exec"
            raise errors.ExecNotAllowed(message)
        if not isinstance(user["exec"], dict):
            raise ConfigError("the kubeconfig's exec section is malformed")
        kept_user["exec"] = user["exec"]
    if skip := cluster.get("insecure-skip-tls-verify"):
        if skip is not True:
            raise ConfigError("the kubeconfig's insecure-skip-tls-verify is not a boolean")
        if not allow_insecure_tls:
            message = "the kubeconfig's insecure-skip-tls-verify needs --insecure-kubeconfig-tls"
            raise ConfigError(message)
        kept_cluster["insecure-skip-tls-verify"] = True

    if not re.fullmatch("[ -~]*", kept_user.get("token", "")):
        raise ConfigError("the kubeconfig's token holds a line break or another odd character")
    if ("client-certificate-data" in kept_user) != ("client-key-data" in kept_user):
        raise ConfigError("the kubeconfig needs both client-certificate-data and client-key-data")
    if "proxy-url" in kept_cluster:
        _url(kept_cluster["proxy-url"], "the kubeconfig's proxy-url")
    if _url(kept_cluster.get("server", ""), "the kubeconfig's server").scheme == "http":
        kept_user = {}  # Like kubectl, send no credentials in the clear.
    return ClusterConfig.from_sections({}, kept_cluster, kept_user)


async def from_generic_provider(
    kube: KubeClient, data: Mapping[str, str], *, account: tuple[str, str] | None
) -> ClusterConfig:
    """Configures access to a cluster that trusts this one's ServiceAccount tokens.

    `account` is a ServiceAccount's namespace and name, or None for the controller's own.
    """
    if not (address := data.get("address", "")):
        raise ConfigError("the generic provider needs an address")
    url = _url(address if "://" in address else f"https://{address}", "the address")
    if url.scheme != "https":
        raise ConfigError("the address must use https")
    audiences = audiences_of(data) or [address]
    if account is None:
        account = await _own_account(kube)
        if url.origin() != yarl.URL(kube.config.server).origin():
            # A request without audiences makes the server fill in those that it accepts itself.
            local = (await request_token(kube, account, []))["spec"]["audiences"]
            if set(local) & set(audiences):
                raise ConfigError(
                    "the controller's own token for this cluster is not sent to another address: "
                    "set other audiences, or serviceAccountName"
                )
    return ClusterConfig(
        server=str(url.origin()),
        credentials=ServiceAccountToken(kube, account, audiences),
        ca=data.get("ca.crt", "").encode() or None,
    )


def audiences_of(data: Mapping[str, str]) -> list[str]:
    return [line.strip() for line in data.get("audiences", "").split("\n") if line.strip()]


@dataclass(eq=False)
class ServiceAccountToken(RotatingCredentials):
    """Short-lived tokens that `kube`'s cluster issues."""

    kube: KubeClient
    account: tuple[str, str]
    audiences: Sequence[str]

    async def obtain(self) -> str:
        status = (await request_token(self.kube, self.account, self.audiences))["status"]
        left = datetime.fromisoformat(status["expirationTimestamp"]) - datetime.now(UTC)
        self.lifetime = _RENEW_AFTER * min(left.total_seconds(), _TOKEN_SECONDS)
        return f"Bearer {status['token']}"


async def request_token(
    kube: KubeClient, account: tuple[str, str], audiences: Sequence[str]
) -> Object:
    spec = {"audiences": list(audiences), "expirationSeconds": _TOKEN_SECONDS}
    body = {"apiVersion": _API_VERSION, "kind": "TokenRequest", "spec": spec}
    try:
        return await kube.request("POST", SERVICE_ACCOUNT.path(*account, "token"), body=body)
    except errors.ApiError as error:
        # Wrap the error, or callers would take a NotFound for the remote cluster's response.
        message = f"cannot get a token for ServiceAccount '{'/'.join(account)}': {error}"
        raise ConfigError(message) from error


async def _own_account(kube: KubeClient) -> tuple[str, str]:
    body = {"apiVersion": _API_VERSION, "kind": "SelfSubjectReview"}
    review = await kube.request("POST", f"/apis/{_API_VERSION}/selfsubjectreviews", body=body)
    match review["status"]["userInfo"]["username"].split(":"):
        case ["system", "serviceaccount", namespace, name]:
            return namespace, name
    raise ConfigError("set serviceAccountName, as the controller does not run as a ServiceAccount")


def _strings(section: Section, names: Sequence[str]) -> Section:
    kept = {name: section[name] for name in names if section.get(name) not in (None, "")}
    for name, value in kept.items():
        if not isinstance(value, str):
            raise ConfigError(f"the kubeconfig's {name} is not a string")
    return kept


def _url(text: str, what: str) -> yarl.URL:
    try:
        url = yarl.URL(text)
        valid = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s?#]", text):
        raise ConfigError(f"{what} is not an http or https URL")
    if url.user or url.password:
        # Connection errors quote the URL, which would leak the login.
        raise ConfigError(f"{what} must not hold a user name or password")
    return url
