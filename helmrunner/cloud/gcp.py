"""Credentials for Artifact Registry, Cloud Storage and GKE, through google-auth."""

# mypy: allow-untyped-calls

import base64
import json
import os
import re
from datetime import UTC
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from helmrunner.cloud import endpoint, hosts
from helmrunner.cloud.endpoint import ClusterLogin, Endpoint
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.principal import Account, Exchange
from helmrunner.cloud.tokens import Expiring

TOKEN_URL = "https://oauth2.googleapis.com/token"
STS_URL = "https://sts.googleapis.com/v1/token"
IAM_URL = "https://iamcredentials.googleapis.com"
GKE_URL = "https://container.googleapis.com"

_OLD_TOKEN_URLS = (
    "https://accounts.google.com/o/oauth2/token",
    "https://www.googleapis.com/oauth2/v4/token",
)
_SCOPES = [
    "https://www.googleapis.com/auth/cloud-platform",
    "https://www.googleapis.com/auth/userinfo.email",
]
_READ_STORAGE = ["https://www.googleapis.com/auth/devstorage.read_only"]
_KEY_FIELDS = {
    "service_account": ("client_email", "private_key"),
    "authorized_user": ("client_id", "client_secret", "refresh_token"),
}
_PART = r"[a-z0-9][a-z0-9.:-]*"

check_registry = hosts.check_google_registry


def registry_login(exchange: Exchange, host: str) -> Expiring[tuple[str, str]]:
    token = access_token(exchange)
    return Expiring(("oauth2accesstoken", token.value), token.expires)


def access_token(exchange: Exchange) -> Expiring[str]:
    from google.auth.transport.requests import Request

    from helmrunner.cloud.session import Session

    principal = exchange.principal
    with Session(principal.proxy) as session:
        request = Request(session)
        if principal.secret:
            credentials = _of_key(exchange, dict(principal.secret)["serviceaccount"])
        elif principal.account:
            credentials = _of_account(exchange, principal.account, request)
        else:
            credentials = _own(exchange, request)
        credentials.refresh(request)
    expires = credentials.expiry.replace(tzinfo=UTC).timestamp()
    return Expiring(exchange.hidden(credentials.token), expires)


def cluster_login(exchange: Exchange, cluster: str, address: str) -> Expiring[ClusterLogin]:
    if address and hosts.is_gke_dns_endpoint(url := endpoint.url_of(address)):
        token = access_token(exchange)
        return Expiring(ClusterLogin(Endpoint(str(url), None), token.value), token.expires)
    if not re.fullmatch(rf"projects/{_PART}/locations/{_PART}/clusters/{_PART}", cluster):
        raise CloudError("the key 'cluster' must be projects/ID/locations/LOCATION/clusters/NAME")
    token = access_token(exchange)

    from helmrunner.cloud.session import Session

    with Session() as session:
        headers = {"Authorization": f"Bearer {token.value}"}
        found = session.json("GET", f"{GKE_URL}/v1/{cluster}", headers=headers)
    ca = base64.b64decode(found.get("masterAuth", {}).get("clusterCaCertificate", "")) or None
    config = found.get("controlPlaneEndpointsConfig", {})
    by_ip = config.get("ipEndpointsConfig") or found.get("privateClusterConfig", {})
    servers = [found.get("endpoint"), by_ip.get("publicEndpoint"), by_ip.get("privateEndpoint")]
    known = [
        Endpoint(each, None if hosts.is_gke_dns_endpoint(endpoint.url_of(each)) else ca)
        for each in dict.fromkeys(filter(None, servers))
    ]
    return Expiring(ClusterLogin(endpoint.choose(known, address), token.value), token.expires)


def _own(exchange: Exchange, request: Any) -> Any:
    import google.auth

    folder = os.environ.get("CLOUDSDK_CONFIG") or Path("~/.config/gcloud").expanduser()
    of_gcloud = Path(folder, "application_default_credentials.json")
    # Without a file, the SDK's chain ends at the metadata service.
    if not (os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or of_gcloud.is_file()):
        exchange.require_metadata("no Application Default Credentials were found")
    return google.auth.default(_SCOPES, request)[0]


def _of_key(exchange: Exchange, content: bytes) -> Any:
    """Takes single fields: a whole file can name a program, a local file or any URL."""
    from google.oauth2 import credentials, service_account

    try:
        given = json.loads(content)
        names = _KEY_FIELDS.get(given["type"])
    except (ValueError, LookupError, TypeError):
        raise CloudError("'serviceaccount' is not the JSON of a key") from None
    if names is None:
        raise CloudError(f"the type in 'serviceaccount' must be {' or '.join(_KEY_FIELDS)}")
    if given.get("token_uri", TOKEN_URL) not in (TOKEN_URL, *_OLD_TOKEN_URLS):
        raise CloudError("the token_uri in 'serviceaccount' is not Google's")
    if missing := [name for name in names if not isinstance(given.get(name), str)]:
        raise CloudError(f"'serviceaccount' lacks {' and '.join(missing)}")
    fields = {name: given[name] for name in names} | {"token_uri": TOKEN_URL}
    exchange.secrets.extend(given[name] for name in names[1:])
    if given["type"] == "authorized_user":
        return credentials.Credentials(None, **fields)
    try:
        fields["private_key_id"] = given.get("private_key_id")
        return service_account.Credentials.from_service_account_info(fields, scopes=_READ_STORAGE)
    except ValueError:
        raise CloudError("the private_key in 'serviceaccount' is not a PEM key") from None


def _of_account(exchange: Exchange, account: Account, request: Any) -> Any:
    from google.auth import identity_pool

    email = account.annotation(
        "iam.gke.io/gcp-service-account",
        r"[\w-]+@[\w.-]+\.gserviceaccount\.com",
        "NAME@PROJECT.iam.gserviceaccount.com",
        optional=True,
    )
    provider = account.annotation(
        "gcp.auth.fluxcd.io/workload-identity-provider",
        r"projects/\d+/locations/global/workloadIdentityPools/[\w-]+/providers/[\w-]+",
        "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME",
        optional=True,
    )
    if provider:
        pool = audience = f"//iam.googleapis.com/{provider}"
    else:
        pool, audience = _pool_of_gke(exchange, request)
    token = exchange.account_token(pool)
    impersonation = f"{IAM_URL}/v1/projects/-/serviceAccounts/{email}:generateAccessToken"
    return identity_pool.Credentials(
        audience=audience,
        subject_token_type="urn:ietf:params:oauth:token-type:jwt",
        token_url=STS_URL,
        subject_token_supplier=SimpleNamespace(get_subject_token=lambda *_: token),
        service_account_impersonation_url=impersonation if email else None,
        scopes=_SCOPES,
    )


def _pool_of_gke(exchange: Exchange, request: Any) -> tuple[str, str]:
    """The audiences of the Kubernetes token and of its exchange, for the cluster that we run in."""
    exchange.require_metadata("it names no workload-identity-provider, and GKE's is unknown")
    host = os.environ.get("GCE_METADATA_HOST") or "metadata.google.internal"

    def fact(path: str) -> str:
        url = f"http://{host}/computeMetadata/v1/{path}"
        if (found := request(url, headers={"Metadata-Flavor": "Google"})).status != 200:
            raise CloudError(f"the metadata service has no {path}; is this cluster on GKE?")
        return str(found.data.decode())

    project = fact("project/project-id")
    location, name = (fact(f"instance/attributes/cluster-{each}") for each in ("location", "name"))
    pool = f"{project}.svc.id.goog"
    issuer = f"https://container.googleapis.com/v1/projects/{project}/locations/{location}"
    return pool, f"identitynamespace:{pool}:{issuer}/clusters/{name}"
