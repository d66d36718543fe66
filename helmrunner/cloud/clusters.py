"""Configures access to an EKS, GKE or AKS cluster, from a `kubeConfig.configMapRef`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from helmrunner.cloud.endpoint import Endpoint
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.identities import Identities, Request
from helmrunner.cloud.principal import Principal
from helmrunner.kube import remote
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import Credentials
from helmrunner.kube.errors import ConfigError

_CERTIFICATE = re.compile(r"-----BEGINCERTIFICATE-----[^-]+")


@dataclass(unsafe_hash=True)
class ManagedCluster(Credentials):
    """A cluster where its provider says it is, and the tokens for it. Each request asks anew."""

    identities: Identities
    principal: Principal
    cluster: str
    address: str
    endpoint: Endpoint

    async def configure(self) -> ClusterConfig:
        return ClusterConfig(server=self.endpoint.server, ca=self.endpoint.ca, credentials=self)

    async def header(self) -> str | None:
        try:
            login = await self.identities.cluster_login(self.principal, self.cluster, self.address)
        except CloudError as error:
            raise ConfigError(str(error)) from None
        if login.endpoint.server != self.endpoint.server:  # Another may have the old address now.
            raise ConfigError(f"the cluster has moved to {login.endpoint.server}")
        return f"Bearer {login.token}"

    async def replace(self, refused: str | None) -> bool:
        if await self.header() == refused:
            self.identities.forget_cluster(self.principal, self.cluster, self.address)
        return await self.header() != refused


async def find(
    identities: Identities, namespace: str, data: Mapping[str, str], account: str
) -> ManagedCluster:
    request = Request(provider=data["provider"], namespace=namespace, service_account=account)
    principal = await identities.principal(request, remote.audiences_of(data))
    cluster, address = (data.get(key, "").strip() for key in ("cluster", "address"))
    login = await identities.cluster_login(principal, cluster, address)
    # The tenant's CA is only compared: trusting it would let their server pass for the cluster.
    given, real = data.get("ca.crt", "").strip(), (login.endpoint.ca or b"").decode()
    if given and real and not _certificates(given) & _certificates(real):
        raise CloudError("ca.crt is not the cluster's CA; correct it, or remove it")
    return ManagedCluster(identities, principal, cluster, address, login.endpoint)


def _certificates(pem: str) -> set[str]:
    return set(_CERTIFICATE.findall("".join(pem.split())))
