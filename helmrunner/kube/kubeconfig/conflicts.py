"""Refuses the fields that kubectl refuses together."""

from helmrunner.kube.errors import ConfigError
from helmrunner.kube.kubeconfig import fields, users
from helmrunner.kube.kubeconfig.fields import Section

_FILE_OR_DATA = ("certificate-authority", "client-certificate", "client-key")
_CONFLICTS = (
    *((name, f"{name}-data") for name in _FILE_OR_DATA),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("token", "username"),
    ("token", "password"),
    ("tokenFile", "username"),
    ("exec", "auth-provider"),
)
_PROXIES = ("http://", "https://", "socks5://")


def refuse(cluster: Section, user: Section) -> None:
    """Neither of two fields is preferred, as that could give the wrong identity or trust."""
    given = {name for name, value in (cluster | user).items() if value}
    for pair in _CONFLICTS:
        if given.issuperset(pair):
            raise ConfigError(f"the kubeconfig has both {pair[0]} and {pair[1]}: remove one")
    if "as" not in given and (others := given.intersection(users.IMPERSONATION)):
        raise ConfigError(f"the kubeconfig's {min(others)} needs a user in `as`")
    if users.has_certificate(user) and not given & {"client-key", "client-key-data"}:
        raise ConfigError("the kubeconfig's client certificate has no client-key")
    if "proxy-url" in given and not fields.text(cluster, "proxy-url").lower().startswith(_PROXIES):
        raise ConfigError("the kubeconfig's proxy-url is not an http, https or socks5 URL")
