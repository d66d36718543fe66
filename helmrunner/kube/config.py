"""Loads a cluster's address and credentials from kubeconfigs or from the Pod.

The loaders of the `kubernetes` package are not used. They write keys to temporary files, take the
last file's current-context where kubectl takes the first, and cost 0.2 s and 18 MiB to import.
"""

import base64
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from helmrunner.formats import yaml
from helmrunner.kube import tls
from helmrunner.kube.credentials import Credentials, ExecPlugin, TokenFile
from helmrunner.kube.errors import ConfigError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Section = dict[str, Any]


class MissingEntry(ConfigError):
    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"the kubeconfig has no {kind} named {name!r}")
        self.kind = kind


@dataclass(frozen=True)
class ClusterConfig:
    server: str
    credentials: Credentials = field(default_factory=Credentials, repr=False)
    ca: bytes | None = field(default=None, repr=False)
    client_certificate: bytes | None = field(default=None, repr=False)
    client_key: bytes | None = field(default=None, repr=False)
    insecure: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = field(default=None, repr=False)
    namespace: str = "default"
    impersonate: str = ""

    @classmethod
    def load(
        cls, kubeconfig: str | Path | None = None, context: str | None = None
    ) -> "ClusterConfig":
        """Looks where kubectl does: the given file, KUBECONFIG, ~/.kube/config, then the Pod."""
        if kubeconfig:
            return _from_files([Path(kubeconfig)], context)
        listed = [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]
        candidates = listed or [Path.home() / ".kube" / "config"]
        if found := [path for path in candidates if path.exists()]:
            return _from_files(found, context)
        if not listed and "KUBERNETES_SERVICE_HOST" in os.environ:
            return _in_cluster()
        raise ConfigError(
            f"no kubeconfig at {', '.join(map(str, candidates))}: pass --kubeconfig, set "
            "KUBECONFIG, or start a local cluster with `helmrunner sandbox up`"
        )

    @classmethod
    def from_sections(cls, context: Section, cluster: Section, user: Section) -> "ClusterConfig":
        if not isinstance(cluster.get("server"), str) or not cluster["server"]:
            raise ConfigError("the kubeconfig's cluster has no server")
        return cls(
            server=cluster["server"].rstrip("/"),
            credentials=_credentials(user),
            ca=_file_or_data(cluster, "certificate-authority"),
            client_certificate=_file_or_data(user, "client-certificate"),
            client_key=_file_or_data(user, "client-key"),
            insecure=bool(cluster.get("insecure-skip-tls-verify")),
            tls_server_name=cluster.get("tls-server-name"),
            proxy_url=cluster.get("proxy-url"),
            namespace=context.get("namespace") or "default",
            impersonate=user.get("as") or "",
        )

    def ssl_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cadata=self.ca.decode() if self.ca else None)
            # Many cluster CAs lack the extensions that strict mode asks for; kubectl accepts them.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.client_certificate and self.client_key:
                tls.load_key_pair(context, self.client_certificate, self.client_key)
        except (ssl.SSLError, ValueError) as error:
            raise ConfigError(f"the kubeconfig's certificates are unusable: {error}") from error
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


def parse(text: str | bytes, origin: str) -> Section:
    try:
        document = yaml.load(text) or {}
    except yaml.YAMLError as error:
        raise ConfigError(f"{origin} is not a valid kubeconfig: {error}") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{origin} is not a kubeconfig")
    return document


def select(documents: list[Section], name: str | None) -> tuple[Section, Section, Section]:
    """The selected context, cluster and user. As in kubectl, the first definition wins."""
    name = name or next((d["current-context"] for d in documents if d.get("current-context")), None)
    if not name:
        raise ConfigError("the kubeconfig has no current context")
    context = _named(documents, "context", name)
    user = _named(documents, "user", context["user"]) if context.get("user") else {}
    return context, _named(documents, "cluster", context.get("cluster", "")), user


def for_token(name: str, server: str, ca: bytes, user: str, token: str, **context: str) -> Section:
    """A kubeconfig with one context, for a server that we run ourselves."""
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(ca).decode()}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": user, **context}}],
        "current-context": name,
    }


def _entries(document: Section, kind: str) -> list[Section]:
    entries = document.get(f"{kind}s") or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get(kind) or {}, dict) for entry in entries
    ):
        raise ConfigError(f"the kubeconfig's {kind}s are malformed")
    return entries


def _named(documents: list[Section], kind: str, name: str) -> Section:
    for document in documents:
        for entry in _entries(document, kind):
            if entry.get("name") == name:
                return dict(entry.get(kind) or {})
    raise MissingEntry(kind, name)


def _from_files(paths: list[Path], context: str | None) -> ClusterConfig:
    documents = [parse(_read(path), str(path)) for path in paths]
    for path, document in zip(paths, documents, strict=True):
        _resolve_paths(document, path.absolute().parent)
    return ClusterConfig.from_sections(*select(documents, context))


def _resolve_paths(document: Section, directory: Path) -> None:
    for kind in ("cluster", "user"):
        for entry in _entries(document, kind):
            section = entry.get(kind) or {}
            section |= {f: str(directory / section[f]) for f in _PATH_FIELDS if section.get(f)}
            plugin = section.get("exec") or {}
            if os.sep in plugin.get("command", ""):
                plugin["command"] = str(directory / plugin["command"])


def _in_cluster() -> ClusterConfig:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return ClusterConfig(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        credentials=TokenFile(_SERVICE_ACCOUNT / "token"),
        ca=_read(_SERVICE_ACCOUNT / "ca.crt"),
        namespace=_read(_SERVICE_ACCOUNT / "namespace").decode().strip(),
    )


def _credentials(user: Section) -> Credentials:
    if user.get("tokenFile"):
        return TokenFile(Path(user["tokenFile"]))
    if user.get("token"):
        return Credentials(f"Bearer {user['token']}")
    if user.get("exec"):
        return ExecPlugin(user["exec"])
    if user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        return Credentials(f"Basic {base64.b64encode(pair.encode()).decode()}")
    if user.get("auth-provider"):
        raise ConfigError("the kubeconfig's auth-provider is not supported: use an exec plugin")
    return Credentials()


def _file_or_data(section: Section, name: str) -> bytes | None:
    if encoded := section.get(f"{name}-data"):
        try:
            return base64.b64decode(encoded)
        except (TypeError, ValueError):
            raise ConfigError(f"the kubeconfig's {name}-data is not base64") from None
    return _read(Path(section[name])) if section.get(name) else None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
