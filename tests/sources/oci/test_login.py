import json
import ssl
from types import SimpleNamespace

import pytest
from aiohttp import web

from helmrunner.kube import tls
from helmrunner.sources.errors import SourceError
from helmrunner.sources.oci import login
from tests.support import sources
from tests.support.certificates import self_signed
from tests.support.registry import COPY

SECRET = sources.secret({"username": "user", "password": "hush"})
LOGIN = {"secretRef": {"name": "login"}}


def source(front, **spec):
    return sources.oci_repository(front, **COPY | spec)


@pytest.fixture(autouse=True)
def _pushed(registry):
    registry.put_layer()


@pytest.mark.parametrize("status", [400, 401, 403])
async def test_a_token_that_is_refused_without_a_challenge_is_renewed(registry, process, status):
    front, artifacts = registry.front(tokens=set()), process()

    def refuse_expired(request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return web.Response(status=status) if token and token not in front.tokens else None

    front.intercept = refuse_expired
    for _ in range(2):
        await artifacts.fetch(source(front))
        front.tokens.clear()
    assert front.count("/token") == 2

    front.intercept = lambda r: web.Response(status=status) if "/v2/" in r.path else None
    with pytest.raises(SourceError, match=str(status)):
        await artifacts.fetch(source(front))
    assert front.count("/token") <= 4  # Once for the HEAD, and once for the GET that follows it.


@pytest.mark.parametrize(("grant", "life"), [({}, 60), ({"expires_in": 3600}, 3600)])
async def test_an_expired_token_is_not_sent(registry, process, monkeypatch, grant, life):
    front, artifacts, tokens = registry.front(tokens=set(), grant=grant), process(), []
    for now in (0, life / 2, life):
        monkeypatch.setattr(login, "time", SimpleNamespace(monotonic=lambda now=now: now))
        await artifacts.fetch(source(front))
        tokens.append(front.count("/token"))
    assert tokens == [1, 1, 2]


async def test_the_scopes_of_challenges_are_asked_for_and_kept(registry, process):
    front = registry.front()

    def like_acr(request):
        if request.path == "/token":
            return web.json_response({"token": "|".join(request.query.getall("scope"))})
        scope = f"repository:x:{'metadata_read' if '/tags/' in request.path else 'pull'}"
        if scope in request.headers.get("Authorization", ""):
            return None
        challenge = f'Basic realm="no", Bearer realm="{front.base}/token",scope="{scope}"'
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    front.intercept, artifacts = like_acr, process()
    for _ in range(2):
        await artifacts.fetch(source(front, ref={"semver": "*"}))
    assert front.count("/token") == 2


async def test_a_host_behind_a_redirect_gets_only_its_own_anonymous_token(registry, process):
    storage = registry.front(tokens=set())
    front = registry.front(login="user:hush", tokens=set(), blobs_at=storage)
    await process(SECRET).fetch(source(front, **LOGIN))
    [token] = storage.tokens
    assert [each.authorization for each in storage.requests] == [None, None, f"Bearer {token}"]

    for settings in ({"tokens": set()}, {}):
        front.blobs_at = private = registry.front(login="user:hush", **settings)
        with pytest.raises(SourceError, match=f"{private.host}.*401 Unauthorized$"):
            await process(SECRET).fetch(source(front, **LOGIN, layerSelector=None))
        assert {each.authorization for each in private.requests} == {None}


@pytest.mark.parametrize("status", [403, 404])
async def test_a_registry_that_asks_for_a_login_only_at_its_root(registry, process, status):
    front = registry.front(login="user:hush", tokens=set())

    def hide(request):
        is_hidden = "/app/" in request.path and "Authorization" not in request.headers
        return web.Response(status=status) if is_hidden else None

    front.intercept = hide
    await process(SECRET).fetch(source(front, **LOGIN))


async def test_a_token_service_without_oauth_gets_the_password(registry, process):
    front = registry.front(login="user:hush", tokens=set())
    front.intercept = lambda r: web.Response(status=404) if r.method == "POST" else None
    entry = {"username": "user", "password": "hush", "identitytoken": "refresh"}
    secret = sources.secret({".dockerconfigjson": json.dumps({"auths": {front.host: entry}})})
    await process(secret).fetch(source(front, **LOGIN))


async def test_a_busy_https_registry_is_not_taken_for_a_plain_one(registry, process):
    certificate, key = self_signed("registry")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_key_pair(context, certificate.encode(), key.encode())
    front, statuses = registry.front(tls=context), [429, 503]
    front.intercept = lambda _: web.Response(status=statuses.pop()) if statuses else None
    artifacts = process(sources.secret({"ca.crt": certificate}))
    await artifacts.fetch(source(front, certSecretRef={"name": "login"}))
