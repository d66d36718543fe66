import ssl

import pytest

from helmrunner.api.sources import HelmChart, HelmRepository
from helmrunner.kube import tls
from helmrunner.sources.errors import SourceError
from tests.support import http_server, sources
from tests.support.certificates import self_signed

CHART = HelmChart.parse(sources.chart())
LOGIN = sources.secret({"username": "user", "password": "hush"})


def private(url, **spec):
    return sources.repository(url, secretRef={"name": "login"}, **spec)


@pytest.mark.parametrize("passed", [False, True])
async def test_an_entry_on_another_host_gets_credentials_only_on_request(
    server, other, process, passed
):
    server.login = "user:hush"
    server.publish("app", "1.0.0", urls=[f"{other.url}/app-1.0.0.tgz"])
    other.publish("app", "1.0.0")
    await process(private(server.url, passCredentials=passed), LOGIN).fetch(CHART)
    assert ["Authorization" in request.headers for request in other.requests] == [passed]


async def test_credentials_follow_redirects_only_on_their_host(server, other, process):
    server.login = "user:hush"
    server.publish("app", "1.0.0")
    server.redirect("/app-1.0.0.tgz", "/moved")
    server.redirect("/moved", f"{other.url}/app-1.0.0.tgz?sig=a%2Fb%3D")
    other.publish("app", "1.0.0")
    await process(private(server.url, passCredentials=True), LOGIN).fetch(CHART)
    [request] = other.requests
    assert "Authorization" not in request.headers
    assert request.raw_path.endswith("?sig=a%2Fb%3D")


async def test_a_login_in_the_url_is_used_and_never_shown(server, process):
    server.login = "user:hush"
    server.publish("app", "1.0.0", urls=[f"{server.url}/missing.tgz"])
    url = server.url.replace("//", "//user:hush@") + "?token=hush"
    with pytest.raises(SourceError, match=r"missing\.tgz: 404") as caught:
        await process(sources.repository(url)).fetch(CHART)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "Secret 'team/login' was not found"),
        ({"password": "hush"}, "has 'password' but no 'username'"),
        ({"token": "hush"}, "has no 'username' and 'password'"),
        ({"username": "user", "password": "hush-not"}, "401 Unauthorized"),
        ({"caFile": "hush"}, "no valid PEM certificate in 'caFile'"),
        ({"tls.crt": "hush", "tls.key": "hush"}, "no matching, unencrypted PEM pair"),
    ],
)
async def test_bad_credentials_are_named_and_not_quoted(server, process, data, message):
    server.login = "user:hush"
    secrets = [sources.secret(data)] if data else []
    with pytest.raises(SourceError, match=message) as caught:
        await process(private(server.url), *secrets).fetch(CHART)
    assert caught.value.reason == "AuthenticationFailed"
    assert "hush" not in str(caught.value)


async def test_a_cached_private_chart_is_not_for_a_source_without_the_credentials(server, process):
    server.login = "user:hush"
    server.publish("app", "1.0.0")
    wrong = {"username": "user", "password": "wrong"}
    artifacts = process(
        private(server.url),
        LOGIN,
        sources.repository(server.url, name="anonymous"),
        private(server.url, namespace="neighbour"),
        sources.secret(wrong, namespace="neighbour"),
    )
    status = CHART.status.replace(artifact=await artifacts.fetch(CHART))
    for manifest in (sources.chart(source="anonymous"), sources.chart(namespace="neighbour")):
        chart = HelmChart.parse(manifest).replace(status=status)
        with pytest.raises(SourceError, match="401"):
            await artifacts.fetch(chart)
        with pytest.raises(SourceError, match="401"):
            async with artifacts.open(chart):
                pass


async def test_custom_authority_and_client_certificate(process):
    (authority, server_key), (certificate, key) = self_signed("server"), self_signed("client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_mode = ssl.CERT_REQUIRED
    tls.load_key_pair(context, authority.encode(), server_key.encode())
    complete = {"ca.crt": authority, "tls.crt": certificate, "tls.key": key}

    async with http_server.serve(tls=context) as server, http_server.serve(tls=context) as other:
        server.publish("app", "1.0.0")
        server.redirect("/away/index.yaml", f"{other.url}/index.yaml")

        async def fetch(data, path=""):
            reference = {"certSecretRef": {"name": "login"}} if data else {}
            repository = sources.repository(server.url + path, **reference)
            return await process(sources.secret(data)).fetch(HelmRepository.parse(repository))

        with pytest.raises(SourceError, match="certificate is not trusted"):
            await fetch({})
        with pytest.raises(SourceError, match=r"TLS failed|closed the connection|reset"):
            await fetch({"ca.crt": authority})
        assert not server.requests
        assert (await fetch(complete)).digest == http_server.digest(server.files["/index.yaml"])
        with pytest.raises(SourceError, match=other.url):
            await fetch(complete, "/away")
        assert not other.requests
