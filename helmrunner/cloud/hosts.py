"""Which hosts are a provider's own, and so may be sent its credentials.

A provider's domain is not enough: anybody can get a name below amazonaws.com for a server of
their own. Each pattern therefore spells out one service.
"""

import os
import re

import yarl

from helmrunner.cloud.errors import CloudError

AWS_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d{1,2}"
ECR_PUBLIC = "public.ecr.aws"
AZURE_REGISTRY_SUFFIXES = ("azurecr.io", "azurecr.cn", "azurecr.us")

_LABEL = r"[a-z0-9][a-z0-9-]*"
_AMAZON = r"amazonaws\.(?:com|com\.cn|eu)"
_ISOLATED = r"sc2s\.sgov\.gov|c2s\.ic\.gov|cloud\.adc-e\.uk|csp\.hci\.ic\.gov"
_ECR = (
    rf"\d{{12}}\.dkr\.ecr(?:-fips)?\.({AWS_REGION})\.(?:{_AMAZON}|{_ISOLATED})"
    rf"|\d{{12}}\.dkr-ecr(?:-fips)?\.({AWS_REGION})\.on\.aws"
)
_S3 = (
    rf"s3(?:-fips)?(?:\.dualstack)?(?:[.-](?!website)({AWS_REGION}))?\.{_AMAZON}"
    rf"|bucket\.vpce-{_LABEL}\.s3\.({AWS_REGION})\.vpce\.{_AMAZON}"
)
_STS = (
    rf"sts(?:-fips)?(?:\.{AWS_REGION})?\.{_AMAZON}"
    rf"|vpce-{_LABEL}\.sts(?:-fips)?\.{AWS_REGION}\.vpce\.{_AMAZON}"
)
_GOOGLE_REGISTRY = rf"(?:{_LABEL}\.)?gcr\.io|{_LABEL}-docker\.pkg\.dev|docker\.s3nsregistry\.fr"
_BLOB = (
    rf"{_LABEL}\.(?:privatelink\.)?blob\.core\.(?:windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)"
    rf"|{_LABEL}\.z\d+\.blob\.storage\.azure\.net"
)
_ENTRA = r"login\.(?:microsoftonline\.(?:com|us)|chinacloudapi\.cn|partner\.microsoftonline\.cn)"
_EXCHANGE_AUDIENCE = (
    r"(?:https://)?(?:sts|pods\.eks)\.amazonaws\.com.*|api://AzureADTokenExchange.*"
    r"|.*\.id\.goog|(?:https:)?//iam\.googleapis\.com/.*"
)


def ecr_region(host: str) -> str:
    if host == ECR_PUBLIC:
        return "us-east-1"
    found = _require(_ECR, host, "an ECR registry, such as ACCOUNT.dkr.ecr.REGION.amazonaws.com")
    return found[1] or found[2]


def check_google_registry(host: str) -> None:
    _require(_GOOGLE_REGISTRY, host, "a Google registry, such as REGION-docker.pkg.dev or gcr.io")


def check_azure_registry(host: str, own_suffix: str = "") -> None:
    """`own_suffix` is that of an Azure Stack, which the operator has configured."""
    suffixes = "|".join(map(re.escape, filter(None, [*AZURE_REGISTRY_SUFFIXES, own_suffix])))
    if not own_suffix or host != own_suffix:
        pattern = rf"(?:{_LABEL}\.)+(?:{suffixes})"
        _require(pattern, host, "an Azure registry, such as NAME.azurecr.io")


def check_aws_region(region: str) -> None:
    _require(AWS_REGION, region, "an AWS region")


def s3_region(url: str) -> str:
    """Checks the endpoint, and returns the region that it names, if any."""
    if _is_configured(url, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"):
        return ""
    found = _require_url(_S3, url, "an https endpoint of Amazon S3, or in AWS_ENDPOINT_URL_S3")
    return found[1] or found[2] or ""


def check_sts(url: str) -> None:
    if not _is_configured(url, "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"):
        _require_url(_STS, url, "an https endpoint of AWS STS")


def check_blob(url: str) -> None:
    if not _is_configured(url, "AZURE_STORAGE_SERVICE_ENDPOINT"):
        what = "an endpoint of Azure Blob Storage, such as https://NAME.blob.core.windows.net"
        _require_url(_BLOB, url, what)


def check_entra(url: str) -> None:
    if not _is_configured(url, "AZURE_AUTHORITY_HOST"):
        _require_url(_ENTRA, url, "an https authority of Microsoft Entra ID")


def is_gke_dns_endpoint(url: yarl.URL) -> bool:
    """Google serves these itself, with certificates of public authorities."""
    pattern = rf"gke-{_LABEL}\.{_LABEL}\.gke\.goog"
    return url.port == 443 and bool(re.fullmatch(pattern, url.raw_host or ""))


def is_exchange_audience(audience: str) -> bool:
    """Whether a provider gives its credentials for a Kubernetes token with this audience."""
    return bool(re.fullmatch(_EXCHANGE_AUDIENCE, audience, re.IGNORECASE))


def _is_configured(url: str, *variables: str) -> bool:
    """Whether the operator has named this endpoint, in the first of `variables` that is set."""
    configured = next(filter(None, map(os.environ.get, variables)), "")
    return bool(configured) and url.rstrip("/") == configured.rstrip("/")


def _require_url(pattern: str, url: str, what: str) -> re.Match[str]:
    return _require(rf"https://(?:{pattern})(?::443)?/?", url, what)


def _require(pattern: str, text: str, what: str) -> re.Match[str]:
    if found := re.fullmatch(pattern, text, re.ASCII):
        return found
    shown = re.split("[?#]", text.rpartition("@")[2])[0][:200]  # A URL may hold a login or a key.
    raise CloudError(f"{shown!r} is not {what}, so it gets no credentials", retryable=False)
