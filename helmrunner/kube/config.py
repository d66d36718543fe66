"""Loads a cluster's address and credentials from kubeconfigs or from the Pod.

The loaders of the `kubernetes` package are not used. They write keys to temporary files, take the
last file's current-context where kubectl takes the first, and cost 0.2 s and 18 MiB to import.
"""

import base64
import os
import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from helmrunner.formats import yaml
from helmrunner.kube import tls
from helmrunner.kube.credentials import Credentials, TokenFile
from helmrunner.kube.credentials.files import KeyPairFiles
from helmrunner.kube.errors import ConfigError
from helmrunner.kube.kubeconfig import conflicts, fields, paths, users
from helmrunner.kube.kubeconfig.fields import Section as Section

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_IN_PATH = "/%:@!$&'()*+,;="
_CIPHERS = "@SECLEVEL=1:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES"
"""Go's. The level lets in the 1024-bit RSA keys that Go takes, but with OpenSSL 3 no SHA-1."""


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
    impersonate_uid: str = ""
    impersonate_groups: tuple[str, ...] = ()
    impersonate_extra: tuple[tuple[str, str], ...] = ()
    """Like the uid and the groups, sent only along with `impersonate`."""
    client_files: KeyPairFiles | None = field(default=None, repr=False, compare=False)
    """Where `client_certificate` is renewed. A copy with another one, or none, ignores it."""
    disable_compression: bool = False
    proxy_from_environment: bool = False
    """Whether HTTPS_PROXY applies. In a Pod it is often meant for the sources alone."""

    @classmethod
    def load(
        cls, kubeconfig: str | Path | None = None, context: str | None = None
    ) -> "ClusterConfig":
        """Looks where kubectl does: the given file, KUBECONFIG, ~/.kube/config, then the Pod."""
        if kubeconfig:
            return _from_files([Path(kubeconfig)], context)
        listed = [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]
        candidates = listed or [Path.home() / ".kube" / "config"]
        found = [path for path in candidates if path.exists()]
        if not listed and "KUBERNETES_SERVICE_HOST" in os.environ:
            document = parse(fields.read(found[0]), str(found[0])) if found else {}
            if not found or not (context or document.get("current-context")):
                return _in_cluster()
        if found:
            return _from_files(found, context)
        raise ConfigError(
            f"no kubeconfig at {', '.join(map(str, candidates))}: pass --kubeconfig, set "
            "KUBECONFIG, or start a local cluster with `helmrunner sandbox up`"
        )

    @classmethod
    def from_sections(cls, context: Section, cluster: Section, user: Section) -> "ClusterConfig":
        """For a kubeconfig that is not the user's own, whose sections the caller has vetted."""
        return _from_sections(context, cluster, user, None)

    def ssl_context(self) -> ssl.SSLContext:
        try:
            context = tls.lenient_context(self.ca or b"", system=not (self.ca or self.insecure))
            context.hostname_checks_common_name = False
            context.set_ciphers(_CIPHERS)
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
    cluster = _named(documents, "cluster", context.get("cluster", ""))
    try:
        user = _named(documents, "user", context["user"]) if context.get("user") else {}
    except MissingEntry:
        if _has_tls(cluster):
            raise
        user = {}  # `kubectl proxy` needs none.
    return context, cluster, user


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


def _from_files(files: list[Path], context_name: str | None) -> ClusterConfig:
    documents = [parse(fields.read(path), str(path)) for path in files]
    context, cluster, user = select(documents, context_name)

    def file_of(kind: str) -> Path:
        defining = (
            path
            for path, document in zip(files, documents, strict=True)
            if any(entry.get("name") == context.get(kind) for entry in _entries(document, kind))
        )
        return Path(os.path.abspath(next(defining, files[0])))  # noqa: PTH100 - Go keeps links.

    cluster = paths.resolve(cluster, file_of("cluster").parent)
    user = paths.resolve(user, file_of("user").parent)
    conflicts.refuse(cluster, user)
    if not _has_tls(cluster):  # Like kubectl, send no credentials in the clear.
        user = {name: user.get(name) for name in users.IMPERSONATION}
    config = _from_sections(context, cluster, user, (file_of("user"), context.get("user", "")))
    return replace(config, proxy_from_environment=True)


def _has_tls(cluster: Section) -> bool:
    return fields.text(cluster, "server").lower().startswith("https://")


def _from_sections(
    context: Section, cluster: Section, user: Section, origin: users.Origin | None
) -> ClusterConfig:
    server, login = _server(cluster)
    ca = fields.file_or_data(cluster, "certificate-authority")
    certificate = fields.file_or_data(user, "client-certificate")
    key = fields.file_or_data(user if certificate else user | {"client-key": ""}, "client-key")
    files = None
    names = "client-certificate", "client-key"
    if certificate and key and not any(user.get(f"{name}-data") for name in names):
        files = KeyPairFiles(Path(user[names[0]]), Path(user[names[1]]), (certificate, key))
    extra = fields.section(user, "as-user-extra")
    return ClusterConfig(
        server=server,
        credentials=login or users.credentials(user, cluster, ca, origin),
        ca=ca,
        client_certificate=certificate,
        client_key=key,
        client_files=files,
        insecure=fields.flag(cluster, "insecure-skip-tls-verify"),
        tls_server_name=fields.text(cluster, "tls-server-name") or None,
        proxy_url=fields.text(cluster, "proxy-url") or None,
        disable_compression=fields.flag(cluster, "disable-compression"),
        namespace=fields.text(context, "namespace") or "default",
        impersonate=fields.text(user, "as"),
        impersonate_uid=fields.text(user, "as-uid"),
        impersonate_groups=tuple(fields.texts(user, "as-groups")),
        impersonate_extra=tuple((key, v) for key in extra for v in fields.texts(extra, key)),
    )


def _server(cluster: Section) -> tuple[str, Credentials | None]:
    """The server's URL, and the login that it held. kubectl takes a bare `host:port` for HTTP."""
    if not isinstance(text := cluster.get("server"), str) or not text:
        raise ConfigError("the kubeconfig's cluster has no server")
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    path = url.path.rstrip("/") if valid else ""
    if not valid or (path and "://" not in text):
        raise ConfigError("the kubeconfig's server is not an http or https URL, nor host:port")
    login = (
        users.basic(unquote(url.username), unquote(url.password or "")) if url.username else None
    )
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{quote(path, _IN_PATH)}", login


def _in_cluster() -> ClusterConfig:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return ClusterConfig(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        credentials=TokenFile(_SERVICE_ACCOUNT / "token"),
        ca=fields.read(_SERVICE_ACCOUNT / "ca.crt"),
        namespace=fields.read(_SERVICE_ACCOUNT / "namespace").decode().strip(),
    )
