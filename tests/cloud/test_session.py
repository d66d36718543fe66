"""The SDKs trust and proxy as the rest of helmrunner does."""

import asyncio
import ssl
import subprocess

import pytest

from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.identities import Identities, Request
from helmrunner.cloud.session import Session
from tests.support import clouds, http_server
from tests.support.certificates import self_signed


def login(provider, host):
    return Identities(own=True).registry_login(Request(provider=provider, namespace="shop"), host)


@pytest.fixture
async def secure_aws(aws, trusted_tls, monkeypatch):
    async with http_server.serve(tls=trusted_tls) as server:
        server._answer = aws.server._answer
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield aws


@pytest.fixture
def both(secure_aws, azure):
    return [("aws", clouds.ECR), ("azure", azure.host)]


@pytest.fixture
def private_authority(both, tmp_path, monkeypatch):
    """SSL_CERT_FILE has only a company's CA, and the system's folder is empty."""
    (tmp_path / "company.pem").write_text(self_signed("company")[0])
    (tmp_path / "system").mkdir()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "system"))


@pytest.mark.parametrize("variable", ["SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"])
async def test_a_private_authority_adds_to_a_folder(
    both, private_authority, tmp_path, monkeypatch, variable
):
    for each in both:
        with pytest.raises(CloudError, match="its certificate is not trusted"):
            await login(*each)
    (folder := tmp_path / "public").mkdir()
    (folder / "cloud.pem").symlink_to(tmp_path / "cloud.pem")
    await asyncio.to_thread(subprocess.run, ["openssl", "rehash", folder], check=True)
    monkeypatch.setenv(variable, str(folder))
    for each in both:
        await login(*each)


@pytest.mark.parametrize(("variable", "n"), [("AWS_CA_BUNDLE", 0), ("REQUESTS_CA_BUNDLE", 1)])
async def test_an_sdks_own_bundle(both, private_authority, tmp_path, monkeypatch, variable, n):
    monkeypatch.setenv(variable, str(tmp_path / "cloud.pem"))
    await login(*both[n])


async def test_a_certificate_must_name_the_host(azure):
    with Session() as session, pytest.raises(CloudError, match="Hostname mismatch"):
        await asyncio.to_thread(session.get, azure.url.replace("127.0.0.1", "localhost"))


async def test_the_authorities_are_loaded_once(azure, monkeypatch):
    await login("azure", azure.host)
    monkeypatch.delattr(ssl.SSLContext, "load_default_certs")
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", None)
    await login("azure", azure.host)


async def test_the_environments_proxy_never_sees_the_metadata_service(google, monkeypatch):
    async with http_server.serve() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setattr("helmrunner.kube.proxies._address", lambda _: None)  # Not loopback.
        assert await login("gcp", "eu.gcr.io") == ("oauth2accesstoken", "hush-1")
    assert not proxy.requests


async def test_the_environments_proxy_tunnels_the_rest(both, monkeypatch):
    async with http_server.serve() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//user:hush@"))
        monkeypatch.setattr("helmrunner.kube.proxies._address", lambda _: None)  # Not loopback.
        for each in both:
            with pytest.raises(CloudError, match="the proxy failed") as raised:
                await login(*each)
            assert "hush" not in str(raised.value)
        assert [each.method for each in proxy.requests] == ["CONNECT"] * 2
        monkeypatch.setenv("NO_PROXY", "*.0.1")
        for each in both:
            await login(*each)
