"""Refuses a kubeconfig whose fields could not take effect."""

from helmrunner.kube.errors import ConfigError
from helmrunner.kube.kubeconfig import fields, users
from helmrunner.kube.kubeconfig.fields import Section

_PROXIES = ("http://", "https://", "socks5://")


def refuse(cluster: Section, user: Section) -> None:
    """kubectl also refuses two fields for one purpose, but those worked with earlier releases."""
    given = {name for name, value in (cluster | user).items() if value}
    if "as" not in given and (others := given.intersection(users.IMPERSONATION)):
        raise ConfigError(f"the kubeconfig's {min(others)} needs a user in `as`")
    if users.has_certificate(user) and not given & {"client-key", "client-key-data"}:
        raise ConfigError("the kubeconfig's client certificate has no client-key")
    if "proxy-url" in given and not fields.text(cluster, "proxy-url").lower().startswith(_PROXIES):
        raise ConfigError("the kubeconfig's proxy-url is not an http, https or socks5 URL")
