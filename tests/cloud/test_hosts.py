"""These checks only compare text. No name here is looked up."""

import pytest
import yarl

from helmrunner.cloud import hosts
from helmrunner.cloud.errors import CloudError

ID = "123456789012"
CHECKS = {
    hosts.ecr_region: (
        [
            f"{ID}.dkr.ecr.eu-west-1.amazonaws.com",
            f"{ID}.dkr.ecr-fips.us-gov-west-1.amazonaws.com",
            f"{ID}.dkr.ecr.cn-north-1.amazonaws.com.cn",
            f"{ID}.dkr-ecr.eu-west-1.on.aws",
            "public.ecr.aws",
        ],
        [
            f"{ID}.dkr.ecr.eu-west-1.amazonaws.com.example",
            f"{ID}.dkr.ecr.eu-west-1.amazonaws.com:8443",
            f"{ID}.dkr.ecr.eu-west-1.amazonaws.com\n",
            f"{ID}.dkr.ecr.s3.amazonaws.com",
            f"{ID}.dkr.ecr.s3-eu-west-1.amazonaws.com",
            f"a.example/{ID}.dkr.ecr.eu-west-1.amazonaws.com",
            "eu.gcr.io",
        ],
    ),
    hosts.check_google_registry: (
        ["gcr.io", "eu.gcr.io", "europe-west1-docker.pkg.dev"],
        ["notgcr.io", "gcr.io.example", "a.example#.gcr.io", "a.example/x-docker.pkg.dev"],
    ),
    hosts.check_azure_registry: (
        ["shop.azurecr.io", "shop.westeurope.geo.azurecr.io", "shop.azurecr.cn"],
        ["notazurecr.io", "shop.azurecr.io.example", "a.example?.azurecr.io", "a.example", ""],
    ),
    hosts.check_aws_region: (
        ["us-east-1", "us-gov-west-1", "eusc-de-east-1"],
        ["a.example/", "x.execute-api.us-east-1", "us-east-1.elb", "compute-1"],
    ),
    hosts.s3_region: (
        [
            "https://s3.amazonaws.com",
            "https://s3.dualstack.eu-west-1.amazonaws.com",
            "https://s3-eu-west-1.amazonaws.com",
            "https://bucket.vpce-0a1b-c2d3.s3.eu-west-1.vpce.amazonaws.com",
        ],
        [
            "http://s3.amazonaws.com",
            "https://s3.amazonaws.com:8443",
            "https://s3.amazonaws.com.example",
            "https://s3-website-eu-west-1.amazonaws.com",
            "https://s3-1.eu-west-1.elb.amazonaws.com",
            "https://ec2-192-0-2-1.compute-1.amazonaws.com",
        ],
    ),
    hosts.check_sts: (
        [
            "https://sts.amazonaws.com",
            "https://sts.eu-west-1.amazonaws.com/",
            "https://vpce-0a1b-c2d3.sts.eu-west-1.vpce.amazonaws.com",
        ],
        [
            "http://sts.amazonaws.com",
            "https://sts.s3.amazonaws.com",
            "https://a.example/.sts.amazonaws.com",
            "https://sts.amazonaws.com:hush@a.example",
        ],
    ),
    hosts.check_blob: (
        ["https://shop.blob.core.windows.net", "https://shop.z12.blob.storage.azure.net"],
        [
            "http://shop.blob.core.windows.net",
            "https://shop.z6.web.core.windows.net",
            "https://shop.blob.core.windows.net.example",
            "https://a.example/?sig=hush&.blob.core.windows.net",
        ],
    ),
    hosts.check_entra: (
        ["https://login.microsoftonline.com/", "https://login.chinacloudapi.cn"],
        ["http://login.microsoftonline.com", "https://login.microsoftonline.com.example"],
    ),
}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_only_a_providers_own_hosts_pass(check):
    passing, refused = CHECKS[check]
    for text in passing:
        check(text)
    for text in refused:
        with pytest.raises(CloudError, match="gets no credentials") as raised:
            check(text)
        assert not raised.value.retryable and "hush" not in str(raised.value)


def test_an_operator_can_name_an_endpoint(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "https://store.example/")
    assert hosts.s3_region("https://store.example") == ""
    hosts.check_azure_registry("shop.azsacr.example", "azsacr.example")
    for check, *arguments in [
        (hosts.s3_region, "http://store.example"),
        (hosts.check_sts, "https://store.example"),
        (hosts.check_azure_registry, "notazsacr.example", "azsacr.example"),
    ]:
        with pytest.raises(CloudError):
            check(*arguments)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://gke-0a1b-12.europe-west1.gke.goog", True),
        ("https://gke-0a1b-12.europe-west1.gke.goog:8443", False),
        ("https://gke-0a1b-12.europe-west1.gke.goog.example", False),
    ],
)
def test_gkes_dns_endpoints(url, expected):
    assert hosts.is_gke_dns_endpoint(yarl.URL(url)) == expected
