"""Decides whose cloud identity an object gets, and caches its credentials."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

from helmrunner.api.resources import OBJECT_NAME, SERVICE_ACCOUNT
from helmrunner.cloud import aws, azure, gcp, hosts, sdk
from helmrunner.cloud.endpoint import ClusterLogin
from helmrunner.cloud.errors import CloudError, MissingExtra
from helmrunner.cloud.principal import METADATA_VARIABLE, Account, Exchange, Principal
from helmrunner.cloud.tokens import Expiring, TokenCache
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube import remote
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import KubeError

T = TypeVar("T")


class _Provider(Protocol):
    def check_registry(self, host: str) -> None: ...

    def registry_login(self, exchange: Exchange, host: str) -> Expiring[tuple[str, str]]: ...

    def cluster_login(
        self, exchange: Exchange, cluster: str, address: str
    ) -> Expiring[ClusterLogin]: ...


PROVIDERS: dict[str, _Provider] = {"aws": aws, "azure": azure, "gcp": gcp}
ACCOUNT_SECONDS = 5.0
"""How long a ServiceAccount is remembered, so that the requests of one fetch share a read."""

_GATE = "the feature gate ObjectLevelWorkloadIdentity"
_ANNOTATIONS = ("eks.amazonaws.com/", "iam.gke.io/", "gcp.auth.", "azure.workload.identity/")
_Key = tuple[Principal, Callable[..., Any], tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What an object's spec asks for."""

    provider: str
    namespace: str
    service_account: str = ""
    proxy: str = field(default="", repr=False)


class Identities:
    """Without arguments, it gives no identity but that of an object's own Secret."""

    def __init__(
        self,
        kube: KubeClient | None = None,
        *,
        own: bool = False,
        service_accounts: bool = False,
        default_service_account: str = "",
    ) -> None:
        """`own` lends this process's identity, unless `default_service_account` is set."""
        self._kube = kube
        self._own = own and not default_service_account
        self._service_accounts = service_accounts
        self._default = default_service_account
        self._for_user = False
        self._accounts = AsyncTTLCache[Account](ACCOUNT_SECONDS)
        self._tokens = TokenCache[_Key]()

    @classmethod
    def of_user(cls, kube: KubeClient | None) -> Self:
        """For a command: whatever the SDKs find for the user who runs it.

        An object's ServiceAccount comes first, if the user can get its credentials.
        """
        identities = cls(kube, own=True, service_accounts=True)
        identities._for_user = True
        return identities

    async def registry_login(self, request: Request, host: str) -> tuple[str, str]:
        """A user name and a password that are valid now, and the same ones while they last."""
        provider, host = PROVIDERS[request.provider], _registry(host)
        provider.check_registry(host)
        return await self._get(await self.principal(request), provider.registry_login, host)

    def forget(self, request: Request, host: str) -> None:
        """Drops the cached credentials, after `host` has refused them."""
        name, arguments = request.service_account or self._default, (_registry(host),)

        def is_used(principal: Principal) -> bool:
            if account := principal.account:
                return (account.namespace, account.name) == (request.namespace, name)
            return self._for_user or not name

        self._tokens.drop(lambda key: key[2] == arguments and is_used(key[0]))

    def forget_bucket(self, principal: Principal) -> None:
        storage = (aws.keys, gcp.access_token, azure.access_token)
        self._tokens.drop(lambda key: key[0] == principal and key[1] in storage)

    def forget_cluster(self, principal: Principal, cluster: str, address: str) -> None:
        self._tokens.drop(lambda key: (key[0], key[2]) == (principal, (cluster, address)))

    async def s3_keys(self, principal: Principal, url: str, region: str, sts: str) -> aws.Keys:
        """Keys that may sign requests to `url`."""
        named = hosts.s3_region(url)
        region = region or named or os.environ.get("AWS_REGION") or "us-east-1"
        hosts.check_aws_region(region)
        if sts:
            hosts.check_sts(sts)
        return await self._get(principal, aws.keys, region, sts)

    async def gcs_token(self, principal: Principal) -> str:
        return await self._get(principal, gcp.access_token)

    async def blob_token(self, principal: Principal, url: str) -> str:
        """A token that may be sent to `url`."""
        hosts.check_blob(url)
        return await self._get(principal, azure.access_token, azure.STORAGE)

    async def cluster_login(self, principal: Principal, cluster: str, address: str) -> ClusterLogin:
        login = PROVIDERS[principal.provider].cluster_login
        return await self._get(principal, login, cluster, address)

    def account_of(self, request: Request) -> str:
        """The ServiceAccount's name, or "" for this process. Raises if the object gets neither."""
        name = request.service_account or self._default
        if not name:
            self._require_own(f"the provider {request.provider} needs a serviceAccountName")
        elif not self._service_accounts:
            why = "" if request.service_account else "under lockdown, "
            message = f"{why}the cloud identity of ServiceAccount {name!r} needs {_GATE}"
            raise CloudError(message, retryable=False)
        elif not OBJECT_NAME.fullmatch(name):
            raise CloudError(f"{name!r} is not a valid name for a ServiceAccount", retryable=False)
        return name

    async def principal(self, request: Request, audiences: Sequence[str] = ()) -> Principal:
        own = Principal(provider=request.provider, proxy=request.proxy)
        if name := self.account_of(request):
            read = functools.partial(self._read_account, request.namespace, name)
            with contextlib.suppress(*([CloudError] if self._for_user else [])):
                account = await self._accounts.get((request.namespace, name), read)
                return replace(own, account=account, audiences=tuple(audiences))
        return own

    def principal_of_secret(self, request: Request, secret: Mapping[str, bytes]) -> Principal:
        assert secret, "without one, the principal would be this process"
        if request.provider == "azure" and not azure.is_service_principal(dict(secret)):
            problem = "a Secret with only a clientId names an identity of the node"
            self._require_own(problem, retryable=True)
        content = tuple(sorted(secret.items()))
        return Principal(provider=request.provider, secret=content, proxy=request.proxy)

    def _require_own(self, problem: str, *, retryable: bool = False) -> None:
        if not self._own:
            where = "under lockdown" if self._default else "here"
            message = f"{problem}: helmrunner's own cloud identity is not lent {where}"
            raise CloudError(message, retryable=retryable)

    async def _read_account(self, namespace: str, name: str) -> Account:
        what = f"ServiceAccount '{namespace}/{name}'"
        try:
            found = await self._kube.find(SERVICE_ACCOUNT, namespace, name) if self._kube else None
        except KubeError as error:
            raise CloudError(f"cannot read {what}: {error}") from None
        if found is None:
            raise CloudError(f"{what} does not exist")
        annotations = (found["metadata"].get("annotations") or {}).items()
        kept = sorted(each for each in annotations if each[0].startswith(_ANNOTATIONS))
        return Account(namespace, name, found["metadata"]["uid"], tuple(kept))

    async def _get(
        self, principal: Principal, work: Callable[..., Expiring[T]], *arguments: str
    ) -> T:
        async def obtain() -> Expiring[T]:
            try:
                return await self._exchange(principal, work, arguments)
            except CloudError as first:
                if not (self._for_user and principal.account) or isinstance(first, MissingExtra):
                    raise
                try:
                    return await self._exchange(replace(principal, account=None), work, arguments)
                except CloudError as second:
                    raise CloudError(f"{second}; and {first}") from None

        return await self._tokens.get((principal, work, arguments), obtain)

    async def _exchange(
        self, principal: Principal, work: Callable[..., Expiring[T]], arguments: Sequence[str]
    ) -> Expiring[T]:
        loop = asyncio.get_running_loop()

        def request_token(account: Account, audiences: Sequence[str]) -> str:
            assert self._kube
            asking = remote.request_token(self._kube, (account.namespace, account.name), audiences)
            answer = asyncio.run_coroutine_threadsafe(asking, loop).result(sdk.CALL_SECONDS)
            return str(answer["status"]["token"])

        # Off a cloud, the look-up only costs time, so a command makes it only when asked to.
        metadata = os.environ.get(METADATA_VARIABLE) or str(not self._for_user)
        exchange = Exchange(principal, metadata.lower() == "true", request_token)
        try:
            call = functools.partial(work, exchange, *arguments)
            return await sdk.call(principal.provider, call, exchange.secrets)
        except CloudError as error:
            own = "you" if self._for_user else "helmrunner"
            who = principal.account or ("the Secret" if principal.secret else own)
            raise error.within(f"cannot get {principal.provider} credentials for {who}") from None


def _registry(host: str) -> str:
    return host.lower().removesuffix(":443")
