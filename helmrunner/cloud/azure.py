"""Credentials for ACR, Blob Storage and AKS, through azure-identity."""

import base64
import json
import os
import re
from pathlib import Path
from typing import Any

import yarl

from helmrunner.cloud import endpoint, hosts
from helmrunner.cloud.endpoint import ClusterLogin, Endpoint
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.principal import Exchange, text_of
from helmrunner.cloud.tokens import Expiring
from helmrunner.formats import yaml

STORAGE = "https://storage.azure.com"
_REGISTRY = "https://containerregistry.azure.net"
_AKS = "6dae42f8-4368-4678-94ff-3960e28e3630"
"""The application that stands for every AKS API server."""
_REGISTRY_USER = "00000000-0000-0000-0000-000000000000"
_MANAGERS = {
    ".cn": "https://management.chinacloudapi.cn",
    ".us": "https://management.usgovcloudapi.net",
}
_CLUSTER = (
    r"/subscriptions/[0-9a-f-]{36}/resourceGroups/[\w().-]*[\w()-]"
    r"/providers/Microsoft\.ContainerService/managedClusters/[\w-]+"
)
_API_VERSION = {"api-version": "2024-09-01"}
_ID = r"[a-zA-Z0-9][a-zA-Z0-9.-]*"


def check_registry(host: str) -> None:
    hosts.check_azure_registry(host, _stack().get("containerRegistryDNSSuffix", "").lstrip("."))


def registry_login(exchange: Exchange, host: str) -> Expiring[tuple[str, str]]:
    token = access_token(exchange, _stack().get("resourceManagerEndpoint") or _REGISTRY).value

    import jwt

    from helmrunner.cloud.session import Session

    form = {"grant_type": "access_token", "service": host, "access_token": token}
    with Session(exchange.principal.proxy) as session:
        found = session.json("POST", f"https://{host}/oauth2/exchange", data=form)["refresh_token"]
    expires = jwt.decode(found, options={"verify_signature": False})["exp"]
    return Expiring((_REGISTRY_USER, found), float(expires))


def access_token(exchange: Exchange, resource: str) -> Expiring[str]:
    from azure.core.pipeline.transport import RequestsTransport

    from helmrunner.cloud.session import Session

    with Session(exchange.principal.proxy) as session:
        transport = RequestsTransport(session=session, session_owner=False)
        credential = _credential(exchange, {"transport": transport, "retry_total": 0})
        found = credential.get_token(f"{resource}/.default")
    return Expiring(exchange.hidden(found.token), found.expires_on)


def cluster_login(exchange: Exchange, cluster: str, address: str) -> Expiring[ClusterLogin]:
    if not re.fullmatch(_CLUSTER, cluster, re.IGNORECASE):
        raise CloudError(
            "the key 'cluster' must be /subscriptions/ID/resourceGroups/GROUP"
            "/providers/Microsoft.ContainerService/managedClusters/NAME"
        )
    authority, stack = os.environ.get("AZURE_AUTHORITY_HOST", "").rstrip("/"), _stack()
    manager = _MANAGERS.get(authority[-3:], "https://management.azure.com")
    manager = stack.get("resourceManagerEndpoint", manager).rstrip("/")
    to_describe = access_token(exchange, stack.get("tokenAudience", manager)).value

    from helmrunner.cloud.session import Session

    with Session() as session:
        options = {"params": _API_VERSION, "headers": {"Authorization": f"Bearer {to_describe}"}}
        if not session.json("GET", manager + cluster, **options)["properties"].get("aadProfile"):
            raise CloudError("the cluster does not accept Microsoft Entra ID")
        listed = session.json("POST", f"{manager}{cluster}/listClusterUserCredential", **options)
    known = [
        Endpoint(each["server"], base64.b64decode(each["certificate-authority-data"]))
        for kubeconfig in listed["kubeconfigs"]
        for each in _clusters_in(base64.b64decode(kubeconfig["value"]))
    ]
    chosen, token = endpoint.choose(known, address), access_token(exchange, _AKS)
    return Expiring(ClusterLogin(chosen, token.value), token.expires)


def is_service_principal(secret: dict[str, bytes]) -> bool:
    """A Secret with only a clientId names a managed identity of the node instead."""
    proof = secret.get("clientSecret") or secret.get("clientCertificate")
    return bool(proof and secret.get("tenantId") and secret.get("clientId"))


def _credential(exchange: Exchange, options: dict[str, Any]) -> Any:
    from azure import identity

    secret = dict(exchange.principal.secret)
    if is_service_principal(secret):
        return _of_secret(exchange, secret, options)
    if secret:
        exchange.require_metadata("a clientId alone names a managed identity")
        return identity.ManagedIdentityCredential(client_id=text_of(secret, "clientId"), **options)
    if account := exchange.principal.account:
        tenant = account.annotation("azure.workload.identity/tenant-id", _ID, "of a UUID")
        client = account.annotation("azure.workload.identity/client-id", _ID, "of a UUID")
        token = exchange.account_token("api://AzureADTokenExchange")
        return identity.ClientAssertionCredential(tenant, client, lambda: token, **options)
    # Flux's order. DefaultAzureCredential would try each in turn, and hide the cause among them.
    if own_secret := os.environ.get("AZURE_CLIENT_SECRET"):
        exchange.hidden(own_secret)
    if own_secret or os.environ.get("AZURE_CLIENT_CERTIFICATE_PATH"):
        return identity.EnvironmentCredential(disable_instance_discovery=True, **options)
    if os.environ.get("AZURE_FEDERATED_TOKEN_FILE"):
        return identity.WorkloadIdentityCredential(**options)
    if exchange.metadata:
        client_id = os.environ.get("AZURE_CLIENT_ID")
        return identity.ManagedIdentityCredential(client_id=client_id, **options)
    if not Path(os.environ.get("AZURE_CONFIG_DIR") or "~/.azure").expanduser().is_dir():
        raise exchange.not_found("no Azure credentials were found, and no login of `az`")
    return identity.AzureCliCredential()


def _of_secret(exchange: Exchange, secret: dict[str, bytes], options: dict[str, Any]) -> Any:
    from azure import identity

    if authority := text_of(secret, "authorityHost"):
        authority = authority if "://" in authority else f"https://{authority}"
        try:
            hosts.check_entra(authority)
        except CloudError as error:  # Unlike a spec, a mended Secret starts no reconcile.
            raise CloudError(f"'authorityHost': {error}") from None
        options = options | {"authority": str(yarl.URL(authority).origin())}
    tenant, client = text_of(secret, "tenantId"), text_of(secret, "clientId")
    if not re.fullmatch(_ID, tenant):
        raise CloudError("'tenantId' is not the id of a tenant")
    options = options | {"disable_instance_discovery": True}
    if password := exchange.hidden(text_of(secret, "clientSecret")):
        return identity.ClientSecretCredential(tenant, client, password, **options)
    try:
        return identity.CertificateCredential(
            tenant,
            client,
            certificate_data=secret["clientCertificate"],
            password=secret.get("clientCertificatePassword") or None,
            send_certificate_chain=text_of(secret, "clientCertificateSendChain").lower()
            in ("1", "true"),
            **options,
        )
    except (TypeError, ValueError):
        problem = "is not a certificate with an RSA key that 'clientCertificatePassword' opens"
        raise CloudError(f"'clientCertificate' {problem}") from None


def _clusters_in(kubeconfig: bytes) -> list[dict[str, str]]:
    try:
        return [each["cluster"] for each in yaml.load(kubeconfig)["clusters"]]
    except yaml.YAMLError:  # Its message would quote the file.
        raise CloudError("the cluster's kubeconfig is not valid YAML") from None


def _stack() -> dict[str, str]:
    """The endpoints of an Azure Stack, from the file that Flux and Kubernetes read too."""
    if not (path := os.environ.get("AZURE_ENVIRONMENT_FILEPATH")):
        return {}
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise CloudError(f"cannot read AZURE_ENVIRONMENT_FILEPATH: {error}") from None
