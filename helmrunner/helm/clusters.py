"""Which cluster a HelmRelease acts on, and as whom."""

import asyncio
import base64
import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import orjson

from helmrunner.api.helmrelease import HelmRelease, KubeConfigReference
from helmrunner.api.resources import (
    CONFIG_MAP,
    OBJECT_NAME,
    SECRET,
    SERVICE_ACCOUNT,
    Object,
    Resource,
)
from helmrunner.cloud import clusters as managed
from helmrunner.cloud import hosts
from helmrunner.cloud.errors import CloudError, MissingExtra
from helmrunner.cloud.identities import PROVIDERS, Identities
from helmrunner.errors import ExpectedError
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors, remote
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig

IDLE_SECONDS = 900.0
"""Longer than most intervals, so that a connection lasts from one reconcile to the next."""

_DEFAULT_KEYS = ("value", "value.yaml")


@dataclass(frozen=True, kw_only=True)
class AccessPolicy:
    """helm-controller's flags and feature gate of the same names."""

    default_service_account: str = ""
    default_kubeconfig_service_account: str = ""
    insecure_kubeconfig_exec: bool = False
    insecure_kubeconfig_tls: bool = False
    object_level_workload_identity: bool = False

    def identities(self, kube: KubeClient, *, own: bool = True) -> Identities:
        """The cloud identities that it allows. Either default account rules out our own."""
        default = self.default_service_account or self.default_kubeconfig_service_account
        gate = self.object_level_workload_identity
        return Identities(kube, own=own, service_accounts=gate, default_service_account=default)


class AccessError(ExpectedError):
    """The release's cluster cannot be used as its spec asks. Never quotes a Secret."""

    def __init__(self, message: str, *, gone: bool = False, unsupported: bool = False) -> None:
        super().__init__(message)
        self.gone = gone
        """The kubeconfig's Secret or ConfigMap does not exist."""
        self.unsupported = unsupported


@dataclass(frozen=True)
class _Remote:
    """A remote cluster, as a Secret or ConfigMap currently describes it."""

    origin: str
    """Names that Secret or ConfigMap in messages."""
    identity: tuple[str, str, Hashable]
    """Namespace, kind and content. Releases share a connection only if all are equal."""
    configure: Callable[[], Awaitable[ClusterConfig]]


@dataclass(eq=False)
class _Connection:
    cluster: Cluster
    origins: set[str] = field(default_factory=set)
    """The Secrets and ConfigMaps for which it stays open."""
    users: int = 0
    closing: asyncio.Task[None] | None = None


class Clusters:
    """Gives each release its cluster. Leaving the context closes the remote connections."""

    def __init__(
        self, kube: KubeClient, policy: AccessPolicy, cloud: Identities | None = None
    ) -> None:
        """Without `cloud`, a release gets no cloud identity."""
        self._cloud = cloud or policy.identities(kube, own=False)
        self.kube = kube
        """The cluster that holds the HelmReleases, without a release's impersonation."""
        self._policy = policy
        self._local = Cluster(kube)
        self._shared: dict[Hashable, _Connection] = {}
        self._open: set[_Connection] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in list(self._open):
            if connection.closing:
                connection.closing.cancel()
            await self._close(connection)

    @contextlib.asynccontextmanager
    async def of(self, release: HelmRelease) -> AsyncIterator[Cluster]:
        """The cluster, as the release's identity. A remote one is usable only inside the block."""
        namespace, account = release.metadata.namespace, self._service_account(release)
        if account and not OBJECT_NAME.fullmatch(account):
            raise AccessError(f"{account!r} is not a valid name for a ServiceAccount")
        async with self._cluster(release) as cluster:
            user = f"system:serviceaccount:{namespace}:{account}"
            yield cluster.impersonating(user) if account else cluster

    def local_of(self, release: HelmRelease) -> contextlib.AbstractAsyncContextManager[Cluster]:
        """The cluster that holds the HelmRelease, as the identity that it would have there."""
        return self.of(release.replace(spec=release.spec.replace(kube_config=None)))

    async def why_gone(self, release: HelmRelease) -> str | None:
        """Why a deleted release can never be uninstalled. Raises AccessError if that is unknown."""
        namespace, reference = release.metadata.namespace, release.spec.kube_config
        try:
            if reference is None:
                account = self._service_account(release)
            else:
                resource, name = _referenced(reference)
                data = (await self._read(resource, namespace, name)).get("data") or {}
                account = data.get("serviceAccountName", "") if resource is CONFIG_MAP else ""
            if account:
                await self._read(SERVICE_ACCOUNT, namespace, account)
        except AccessError as error:
            if error.gone:
                return str(error)
            raise
        return None

    def _service_account(self, release: HelmRelease) -> str:
        return release.spec.service_account_name or self._policy.default_service_account

    @contextlib.asynccontextmanager
    async def _cluster(self, release: HelmRelease) -> AsyncIterator[Cluster]:
        if release.spec.kube_config is None:
            yield self._local
            return
        target = await self._describe(release.metadata.namespace, release.spec.kube_config)
        self._close_outdated(target)
        persistent = release.spec.persistent_client is not False
        connection = await self._connect(target, persistent=persistent)
        connection.users += 1
        if connection.closing:
            connection.closing.cancel()
        try:
            with _as_access_error(target.origin):
                await connection.cluster.kube.config.credentials.header()
            yield connection.cluster
        finally:
            connection.users -= 1
            if not connection.users and connection.origins:
                self._close_later(connection, IDLE_SECONDS)
            elif not connection.users:
                await self._close(connection)

    async def _connect(self, target: _Remote, *, persistent: bool) -> _Connection:
        shared = self._shared if persistent else {}
        if target.identity not in shared:
            with _as_access_error(target.origin):
                config = await target.configure()
                if target.identity not in shared:  # Another release may have been quicker.
                    shared[target.identity] = _Connection(Cluster(self.kube.for_cluster(config)))
                    self._open.add(shared[target.identity])
        connection = shared[target.identity]
        if persistent:
            connection.origins.add(target.origin)
        return connection

    def _close_outdated(self, target: _Remote) -> None:
        for identity, connection in list(self._shared.items()):
            if identity != target.identity and target.origin in connection.origins:
                connection.origins.remove(target.origin)
                if not connection.origins:
                    del self._shared[identity]
                    if not connection.users:
                        self._close_later(connection, 0)

    def _close_later(self, connection: _Connection, seconds: float) -> None:
        async def close() -> None:
            await asyncio.sleep(seconds)
            await self._close(connection)

        if connection.closing:
            connection.closing.cancel()
        connection.closing = asyncio.create_task(close())

    async def _close(self, connection: _Connection) -> None:
        for identity in [i for i, kept in self._shared.items() if kept is connection]:
            del self._shared[identity]
        connection.origins.clear()
        await connection.cluster.kube.close()
        self._open.discard(connection)

    async def _describe(self, namespace: str, reference: KubeConfigReference) -> _Remote:
        resource, name = _referenced(reference)
        data = (await self._read(resource, namespace, name)).get("data") or {}
        origin = f"{resource.kind} '{namespace}/{name}'"
        if reference.secret_ref:
            return self._describe_secret(origin, namespace, data, reference.secret_ref.key)
        if data.get("provider") in PROVIDERS:
            return await self._describe_managed(origin, namespace, data)
        return self._describe_config_map(origin, namespace, data)

    def _describe_secret(
        self, origin: str, namespace: str, data: Mapping[str, str], wanted: str
    ) -> _Remote:
        keys = (wanted,) if wanted else _DEFAULT_KEYS
        key = next((key for key in keys if data.get(key)), None)
        if key is None:
            raise AccessError(f"{origin} has no kubeconfig under {' or '.join(map(repr, keys))}")
        content = base64.b64decode(data[key])
        exec_, tls = self._policy.insecure_kubeconfig_exec, self._policy.insecure_kubeconfig_tls
        read = partial(remote.from_kubeconfig, content, allow_exec=exec_, allow_insecure_tls=tls)
        identity = namespace, SECRET.kind, hashlib.sha256(content).digest()
        return _Remote(f"key '{key}' of {origin}", identity, lambda: asyncio.to_thread(read))

    async def _describe_managed(
        self, origin: str, namespace: str, data: Mapping[str, str]
    ) -> _Remote:
        name = data.get("serviceAccountName") or self._policy.default_kubeconfig_service_account
        try:
            found = await managed.find(self._cloud, namespace, data, name)
        except CloudError as error:
            missing = isinstance(error, MissingExtra)
            raise AccessError(f"cannot use {origin}: {error}", unsupported=missing) from error
        return _Remote(origin, (namespace, CONFIG_MAP.kind, found), found.configure)

    def _describe_config_map(self, origin: str, namespace: str, data: Mapping[str, str]) -> _Remote:
        provider = data.get("provider", "")
        if provider != "generic":
            known = f"{', '.join(PROVIDERS)} or generic"
            raise AccessError(f"the provider of {origin} must be {known}, not {provider!r}")
        for audience in remote.audiences_of(data) or [data.get("address", "")]:
            if hosts.is_exchange_audience(audience):
                raise AccessError(
                    f"the audience {audience!r} of {origin} is refused: "
                    "whoever gets such a token can exchange it for cloud credentials"
                )
        name = data.get("serviceAccountName") or self._policy.default_kubeconfig_service_account
        if name and not self._policy.object_level_workload_identity:
            raise AccessError(
                f"using a ServiceAccount for {origin} needs the feature gate "
                "ObjectLevelWorkloadIdentity"
            )
        if name and not OBJECT_NAME.fullmatch(name):
            raise AccessError(f"the serviceAccountName of {origin} is not a valid name")
        account = (namespace, name) if name else None
        content = orjson.dumps(data, option=orjson.OPT_SORT_KEYS)
        configure = partial(remote.from_generic_provider, self.kube, data, account=account)
        identity = namespace, CONFIG_MAP.kind, hashlib.sha256(content).digest()
        return _Remote(origin, identity, configure)

    async def _read(self, resource: Resource, namespace: str, name: str) -> Object:
        what = f"{resource.kind} '{namespace}/{name}'"
        found = None
        if OBJECT_NAME.fullmatch(name):
            with _as_access_error(what):
                found = await self.kube.find(resource, namespace, name)
        if found is None:
            raise AccessError(f"{what} does not exist", gone=True)
        return found


def _referenced(reference: KubeConfigReference) -> tuple[Resource, str]:
    if reference.secret_ref and not reference.config_map_ref:
        return SECRET, reference.secret_ref.name
    if reference.config_map_ref and not reference.secret_ref:
        return CONFIG_MAP, reference.config_map_ref.name
    raise AccessError("kubeConfig needs exactly one of secretRef and configMapRef")


@contextlib.contextmanager
def _as_access_error(origin: str) -> Iterator[None]:
    try:
        yield
    except errors.KubeError as error:
        raise AccessError(f"cannot use {origin}: {error}") from error
