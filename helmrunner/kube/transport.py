"""Reaches an API server as its `ClusterConfig` says, for our client and for kopf alike."""

import dataclasses
import os
import re
import ssl
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import aiohttp
import yarl

from helmrunner.kube import connection_errors, errors, proxies, sessions
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import Login

PROXY_CLUSTERS = "HELMRUNNER_PROXY_CLUSTERS"
"""If `true`, HTTPS_PROXY also applies to the Pod's own cluster and to remote clusters."""
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_IN_HEADER_NAME = "!#$&'*+^`|"


class Transport:
    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._key_pair = config.client_certificate, config.client_key
        self._context = config.ssl_context()
        self._proxy, self._route, self._hint = _choose_proxy(config)

    def new_session(self, **options: Any) -> aiohttp.ClientSession:
        headers = {"Accept-Encoding": "identity"} if self._config.disable_compression else {}
        return sessions.create(self._context, self._proxy, headers=headers, **options)

    def context(self, login: Login) -> ssl.SSLContext:
        """The TLS context for a request. aiohttp pools by it, so a new key gets new connections."""
        config, files = self._config, self._config.client_files
        own = config.client_certificate, config.client_key
        if files and files.first == own:
            own = files.current()
        if (pair := login.key_pair or own) != self._key_pair:
            config = dataclasses.replace(config, client_certificate=pair[0], client_key=pair[1])
            self._context, self._key_pair = config.ssl_context(), pair
        return self._context

    def headers(
        self, login: Login, user: str, groups: Sequence[str] | None = None
    ) -> list[tuple[str, str]]:
        """The headers that say who asks, acting as `user` unless that is empty."""
        config = self._config
        headers = [("Authorization", login.header), ("Impersonate-User", user)]
        if groups is not None:
            headers += [("Impersonate-Group", group) for group in groups]
        elif user and user == config.impersonate:  # Another user must not get this one's groups.
            headers += [("Impersonate-Uid", config.impersonate_uid)]
            headers += [("Impersonate-Group", group) for group in config.impersonate_groups]
            headers += [
                (f"Impersonate-Extra-{quote(key, _IN_HEADER_NAME)}", value)
                for key, value in config.impersonate_extra
            ]
        for name, value in headers:
            if value and _CONTROL.search(value):
                raise errors.ConfigError(f"the {name} header would hold a control character")
        return [(name, value) for name, value in headers if value]

    def unreachable(self, error: BaseException) -> errors.Unreachable:
        # Inside an HTTPS proxy's TLS, Python before 3.11.8 buries a refusal under a TypeError.
        buried = error.__cause__.__context__ if isinstance(error.__cause__, TypeError) else None
        found = buried or error
        is_raw = isinstance(found, aiohttp.ClientError | OSError)
        cause = connection_errors.describe(found) if is_raw else str(found)
        return errors.Unreachable(
            f"cannot reach {self._config.server}{self._route}: {cause}{self._hint}"
        )


def _choose_proxy(config: ClusterConfig) -> tuple[str | None, str, str]:
    """The proxy, and what an error says before and after its cause."""
    proxy, hint = config.proxy_url, ""
    if not proxy:
        try:
            url = yarl.URL(config.server)
        except ValueError:
            raise errors.ConfigError("the cluster's server is not a URL") from None
        proxy = proxies.from_environment(url.scheme, url.host or "", url.port or 0)
        variable = f"{url.scheme.upper()}_PROXY"
        if not proxy:
            return None, "", ""
        if not (config.proxy_from_environment or os.environ.get(PROXY_CLUSTERS) == "true"):
            return (
                None,
                "",
                f" ({variable} applies to this cluster only with {PROXY_CLUSTERS}=true)",
            )
        hint = f" ({variable} names the proxy; to connect directly, add {url.host} to NO_PROXY)"
    return proxy, f" through the proxy {sessions.parse_proxy(proxy).origin()}", hint
