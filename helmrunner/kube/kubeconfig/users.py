"""Chooses the credentials of a kubeconfig's user, in client-go's order."""

import base64
from pathlib import Path

from helmrunner.kube.credentials import Credentials, ExecPlugin, TokenFile
from helmrunner.kube.errors import ConfigError
from helmrunner.kube.kubeconfig import fields
from helmrunner.kube.kubeconfig.fields import Section

IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_EXTENSION = "client.authentication.k8s.io/exec"
_PLUGINS = {"gcp": " (gke-gcloud-auth-plugin)", "azure": " (kubelogin)"}
_FOR_PLUGINS = (
    *("server", "tls-server-name", "insecure-skip-tls-verify"),
    *("proxy-url", "disable-compression"),
)

Origin = tuple[Path, str]
"""The user's own file that defines a user, and the name that it has there."""


def credentials(
    user: Section, cluster: Section, ca: bytes | None, origin: Origin | None
) -> Credentials:
    token = fields.text(user, "token")
    if path := fields.text(user, "tokenFile"):
        return TokenFile(Path(path), token)
    if token:
        return Credentials(f"Bearer {token}")
    if name := fields.text(user, "username"):
        return basic(name, fields.text(user, "password"))
    if (plugin := fields.section(user, "exec")) and not has_certificate(user):
        return ExecPlugin(plugin, _cluster_info(cluster, ca), own=origin is not None)
    if provider := fields.section(user, "auth-provider"):
        name = fields.text(provider, "name")
        if name != "oidc" or origin is None:
            advice = f"use an exec plugin{_PLUGINS.get(name, '')}"
            raise ConfigError(f"the kubeconfig's auth-provider is not supported: {advice}")
        from helmrunner.kube.credentials.oidc import OidcProvider  # Few kubeconfigs need it.

        return OidcProvider(fields.section(provider, "config"), *origin)
    return Credentials()


def basic(name: str, password: str) -> Credentials:
    return Credentials(f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}")


def has_certificate(user: Section) -> bool:
    return bool(user.get("client-certificate") or user.get("client-certificate-data"))


def _cluster_info(cluster: Section, ca: bytes | None) -> Section:
    info = {name: cluster[name] for name in _FOR_PLUGINS if cluster.get(name)}
    if ca:
        info["certificate-authority-data"] = base64.b64encode(ca).decode()
    extensions = fields.sections(cluster, "extensions")
    found = (each.get("extension") for each in extensions if each.get("name") == _EXTENSION)
    return info | {"config": next(found, None)}
