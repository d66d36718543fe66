import asyncio
import base64
import secrets
import ssl
from datetime import UTC, datetime, timedelta

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from helmrunner.api.resources import Key
from helmrunner.kube import tls
from helmrunner.sources import urls
from helmrunner.sources.credentials import Secret
from helmrunner.sources.errors import SourceError
from helmrunner.sources.git import github_app
from helmrunner.tools import process
from tests.support import http_server
from tests.support.certificates import self_signed
from tests.support.git_server import Server
from tests.support.loopback import CLOSED

pytestmark = pytest.mark.usefixtures("only_loopback")
KEY = rsa.generate_private_key(65537, 2048)
TOKENS = "/api/v3/app/installations/7/access_tokens"


def pem(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


class GitHub:
    """App 42, installed as 7. The Git server takes only the token that was issued last."""

    def __init__(self, api, git, authority, client):
        self.api, self.git, self.client = api, git, client
        self.repository = git.repository()
        self.repository.commit({"a": "1"})
        self.life = timedelta(hours=1)
        self.data = {
            "githubAppID": "42",
            "githubAppInstallationID": "7",
            "githubAppPrivateKey": pem(KEY),
            "githubAppBaseURL": f"{api.url}/api/v3",
            "ca.crt": authority,
        }
        git.authorization = "nobody yet"
        for path in (TOKENS, "/api/v3/orgs/team/installation", "/api/v3/users/ada/installation"):
            api.files[path] = self.answer

    async def answer(self, request):
        assertion = request.headers["Authorization"].removeprefix("Bearer ")
        try:
            claims = jwt.decode(assertion, KEY.public_key(), ["RS256"], issuer="42")
        except jwt.InvalidTokenError:
            return web.json_response({"message": assertion}, status=401)
        assert claims["exp"] - claims["iat"] <= 600
        if request.method == "GET":
            return web.json_response({"id": 7})
        token = f"ghs_{secrets.token_hex(8)}"
        login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        self.git.authorization = f"Basic {login}"
        expires = (datetime.now(UTC) + self.life).strftime("%Y-%m-%dT%H:%M:%SZ")
        return web.json_response({"token": token, "expires_at": expires}, status=201)

    async def fetch(self, changes=None, **fields):
        secret = self.client.add_secret("app", self.data | (changes or {}))
        spec = self.repository.spec(provider="github", secretRef=secret)
        return await self.client.fetch(spec | fields)

    async def refused(self, saying, changes=None, **fields):
        with pytest.raises(SourceError, match=saying) as caught:
            await self.fetch(changes, **fields)
        assert not any(part in str(caught.value) for part in ("ghs_", "eyJ", "hush", "BEGIN"))
        return caught.value


@pytest.fixture
async def github(tmp_path, client):
    authority, key = self_signed("github")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_key_pair(context, authority.encode(), key.encode())
    async with http_server.serve(tls=context) as api:
        with Server(tmp_path / "git", tls=context) as git:
            yield GitHub(api, git, authority, client)


async def test_a_token_is_shared_until_it_is_refused(github, client, monkeypatch):
    arguments, run = [], process.run

    async def recorded(command, **options):
        arguments.extend(map(str, command))
        return await run(command, **options)

    monkeypatch.setattr(process, "run", recorded)
    source, _ = await asyncio.gather(github.fetch(), github.fetch())
    assert await client.files(source) == {"a": "1"}
    assert github.api.count(TOKENS) == 1
    assert not [a for a in arguments if "ghs_" in a or github.git.authorization[6:] in a]

    github.git.authorization = "revoked"
    assert (await github.refused("refused the credentials")).reason == "AuthenticationFailed"
    await github.fetch()
    # A new token is no reason to fetch the files again.
    assert (github.api.count(TOKENS), github.git.fetches) == (2, 1)

    await github.refused("not installed on it", url=f"{github.git.url}/other")
    await github.fetch()
    assert github.api.count(TOKENS) == 3


async def test_an_expired_token_is_renewed_and_an_outage_is_survived(github, client):
    github.life = timedelta(0)
    source = await github.fetch()
    issued = github.api.count(TOKENS)
    await github.fetch()
    assert github.api.count(TOKENS) == issued + 1

    async def down(request):
        return web.Response(status=503)

    for answer, saying in [(down, "503"), (b'{"token": "hush"}', "does not answer as GitHub")]:
        github.api.files[TOKENS] = answer
        assert (await github.refused(saying)).retryable
        assert await client.files(source) == {"a": "1"}
    github.api.files[TOKENS] = github.answer
    await github.fetch()


@pytest.mark.parametrize("owner", ["team", "ada"])
async def test_an_owner_and_values_saved_from_files(github, owner):
    github.data |= {"githubAppInstallationID": "", "githubAppInstallationOwner": owner}
    names = [name for name, value in github.data.items() if value and name != "ca.crt"]
    await github.fetch({n: "\ufeff" + f"{github.data[n]}\n".replace("\n", "\r\n") for n in names})


async def test_bad_credentials_name_the_cause(github, client, git_server):
    await github.fetch()  # Nothing below may get this token.
    by_owner = {"githubAppInstallationID": ""}
    for changes, saying in [
        ({"githubAppPrivateKey": pem(rsa.generate_private_key(65537, 2048))}, "401.*clock"),
        ({"githubAppID": "43"}, "401.*'githubAppID'"),
        ({"githubAppInstallationID": "8"}, "404.*no such installation"),
        (by_owner | {"githubAppInstallationOwner": "nobody"}, "404.*InstallationOwner"),
        (by_owner | {"githubAppInstallationOwner": "../hush"}, "not an account's name"),
        (by_owner, "exactly one of"),
        ({"githubAppInstallationOwner": "team"}, "exactly one of"),
        ({"githubAppID": "hush"}, "not a number"),
        ({"githubAppID": ""}, "has no 'githubAppID'"),
        ({"githubAppPrivateKey": "hush"}, "not an unencrypted PEM RSA"),
        ({"githubAppBaseURL": f"http://{CLOSED}"}, "not a plain https://"),
        ({"githubAppBaseURL": f"https://me:hush@{CLOSED}"}, "not a plain https://"),
        ({"githubAppBaseURL": f"https://{CLOSED}"}, "Connection refused"),
        ({"ca.crt": ""}, "certificate is not trusted"),
    ]:
        error = await github.refused(saying, changes)
        assert (error.reason, error.retryable) == ("AuthenticationFailed", True)
    await github.refused("provider is not 'github'", provider="generic")
    await github.refused("needs an https:// URL", url=f"{git_server.url}/fleet")

    # This server is no proxy, which shows that the API was asked through it.
    proxy = client.add_secret("proxy", {"address": git_server.url.replace("//", "//me:hush@")})
    await github.refused("access_tokens: the proxy answered 501", proxySecretRef=proxy)


async def test_the_token_stays_with_the_repositorys_host(github, client, git_repository):
    private = github.git.repository("private")
    github.repository.submodule("public", git_repository.url, git_repository.commit({"b": "2"}))
    github.repository.submodule("private", "../private", private.commit({"c": "3"}))
    github.repository.commit({})
    source = await github.fetch(recurseSubmodules=True)
    assert await client.files(source) == {"a": "1", "public/b": "2", "private/c": "3"}
    assert not any("Authorization" in headers for _, headers in git_repository.server.requests)


@pytest.mark.parametrize(
    ("api", "host", "allowed"),
    [
        ("", "github.com", True),
        ("https://api.team.invalid/", "team.invalid", True),
        ("https://git.invalid/api/v3", "git.invalid", True),
        ("", "git.invalid", False),
        ("https://git.invalid/api/v3", "git.invalid.other.invalid", False),
    ],
)
def test_a_token_is_only_for_the_github_that_issues_it(api, host, allowed):
    data = {"githubAppID": b"1", "githubAppInstallationID": b"2", "githubAppPrivateKey": b"x"}
    secret = Secret(Key("team", "app"), data | {"githubAppBaseURL": api.encode()})
    if allowed:
        github_app.read(secret, urls.Origin("https", host, 443), "")
    else:
        with pytest.raises(SourceError, match=f"not sent to {host}"):
            github_app.read(secret, urls.Origin("https", host, 443), "")
