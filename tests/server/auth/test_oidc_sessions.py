"""Sessions against a provider that misbehaves. Each `OidcSessions` stands for a replica."""

import asyncio
import base64
import contextlib
import time
from types import SimpleNamespace

import jwt
import pytest

from helmrunner.server.auth.oidc import sessions as module
from helmrunner.server.auth.oidc.sessions import RENEW_SECONDS, OidcSessions
from helmrunner.server.auth.oidc.settings import OidcSettings
from helmrunner.server.http.errors import HttpError, describe
from tests.support.oidc.stand_in import CLIENT, SECRET, new_key
from tests.support.ports import free_port

ORIGIN = "http://127.0.0.1:1"


@pytest.fixture
def clock(monkeypatch):
    """The server's own clock is `ahead` by so many seconds."""
    fake = SimpleNamespace(ahead=0, time=lambda: time.time() + fake.ahead)
    monkeypatch.setattr(module, "time", fake)
    return fake


@pytest.fixture
def replica(stand_in):
    def make(**changes):
        given = {"issuer": stand_in.issuer, "client_id": CLIENT, "client_secret": SECRET}
        return OidcSessions(OidcSettings(**given | changes), seconds=60)

    return make


@pytest.fixture
def sign_in(stand_in):
    async def run(sessions, **changes):
        begun = await sessions.begin(ORIGIN, ask_again=False)
        answer = {"issuer": "", "error": ""} | stand_in.authorize(begun.url)
        return await sessions.finish(begun.attempt, **answer | changes)

    return run


@contextlib.contextmanager
def refused(status, saying):
    with pytest.raises(HttpError) as raised:
        yield
    found = describe(raised.value)
    assert (found.code, saying in found.message) == (status, True), found


@pytest.mark.parametrize(
    ("claims", "saying"),
    [
        ({"iss": "https://other.invalid"}, "'iss'"),
        ({"aud": "another-client"}, "'aud'"),
        ({"aud": [CLIENT, "other"], "azp": "other"}, "'azp'"),
        ({"nonce": "of another sign-in"}, "'nonce'"),
        ({"nonce": None}, "'nonce'"),
        ({"sub": None}, "'sub'"),
        ({"exp": 1}, "expired; the provider's clock or this server's may be wrong"),
        ({"iat": 2**40}, "clock"),
        ({"nbf": 2**40}, "clock"),
        ({"exp": "never"}, "'exp'"),
        ({"at_hash": "AAAA"}, "'at_hash'"),
    ],
)
async def test_an_id_token_for_another_sign_in_is_refused(
    stand_in, replica, sign_in, claims, saying
):
    stand_in.claims |= claims
    with refused(401, saying):
        await sign_in(replica())


async def test_only_the_providers_key_can_sign_and_it_may_change(stand_in, replica, sign_in):
    sessions, honest, header = replica(), stand_in.sign, {"kid": stand_in.key_id}
    for forge in (
        lambda claims: jwt.encode(claims, new_key(), "ES256", header),
        lambda claims: jwt.encode(claims, new_key(), "ES256", {"kid": "unknown"}),
        lambda claims: jwt.encode(claims, SECRET * 2, "HS256", header),
        lambda claims: jwt.encode(claims, None, "none", header),
        lambda claims: "not.a.token",
        lambda claims: 7,
    ):
        stand_in.sign = forge
        with refused(401, "ID token is not valid"):
            await sign_in(sessions)
    stand_in.sign, stand_in.key, stand_in.key_id = honest, new_key(), f"{stand_in.key_id}+"
    assert sessions.valid(await sign_in(sessions)).identity.name == "ada@example.com"


async def test_an_answer_counts_once_and_only_in_the_browser_that_asked(
    stand_in, replica, sign_in, clock
):
    sessions = replica()
    for change, saying in [
        ({"state": "wrong ü"}, "began in another browser"),
        ({"issuer": "https://other.invalid"}, "from another provider"),
        ({"error": "access_denied"}, "did not sign you in: access_denied"),
        ({"code": "made up"}, "used or expired"),
    ]:
        with refused(401, saying):
            await sign_in(sessions, **change)

    mine, theirs = [await sessions.begin(ORIGIN, ask_again=False) for _ in range(2)]
    answer = {"issuer": "", "error": ""} | stand_in.authorize(mine.url)
    with refused(401, "used or expired"):  # PKCE ties a code to its own attempt.
        await sessions.finish(
            mine.attempt, **answer | stand_in.authorize(theirs.url) | {"state": mine.state}
        )
    token = await replica().finish(mine.attempt, **answer)
    with refused(401, "used or expired"):
        await sessions.finish(mine.attempt, **answer)
    with refused(401, "began in another browser"):
        await sessions.finish(token.removeprefix(module.PREFIX), **answer)
    with refused(401, "is damaged"):
        sessions.valid(module.PREFIX + mine.attempt)
    clock.ahead = module.ATTEMPT_SECONDS + 1
    with refused(401, "took too long"):
        await sessions.finish(theirs.attempt, **answer | stand_in.authorize(theirs.url))


async def test_a_provider_that_cannot_be_used_says_why(stand_in, replica, sign_in):
    for metadata, saying in [
        ({"issuer": f"{stand_in.issuer}/"}, "it calls itself"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "authorization_endpoint is not"),
        ({"token_endpoint": None}, "token_endpoint is not"),
    ]:
        stand_in.metadata = metadata
        with refused(502, saying):
            await sign_in(replica())
    stand_in.metadata = {}
    with refused(502, "refuses this server's client id or secret"):
        await sign_in(replica(client_secret=SECRET.upper()))
    with refused(503, "is not available: Connection refused"):
        await sign_in(replica(issuer=f"http://127.0.0.1:{free_port()}"))
    stand_in.answer = {"id_token": None}
    with refused(502, "no ID token"):
        await sign_in(replica())


async def test_it_adapts_to_what_the_provider_offers(stand_in, replica, sign_in):
    stand_in.metadata = {"scopes_supported": ["openid", "phone", "groups", "offline_access"]}
    stand_in.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    stand_in.login = "post"
    stand_in.claims, stand_in.userinfo = {}, {"email": "a@example.com", "groups": ["ops"]}
    sessions = replica()
    identity = sessions.valid(await sign_in(sessions)).identity
    assert (identity.name, identity.groups) == ("a@example.com", ("ops",))
    await sign_in(replica(scopes=("roles",), parameters=(("access_type", "offline"),)))
    usual, chosen = stand_in.asked
    assert (usual["scope"], chosen["scope"]) == ("openid groups offline_access", "openid roles")
    assert (usual["code_challenge_method"], chosen["access_type"]) == ("S256", "offline")
    stand_in.userinfo["sub"] = "2"
    with refused(502, "about someone else"):
        await sign_in(sessions)


@pytest.mark.parametrize("login", ["basic", "unencoded basic", "post"])
async def test_it_finds_how_the_provider_takes_the_secret(stand_in, replica, sign_in, clock, login):
    stand_in.login = login
    token, clock.ahead = await sign_in(replica()), RENEW_SECONDS
    await replica().end(await replica().renew(token))
    assert (stand_in.refreshes, stand_in.refresh_tokens) == (1, set())


async def test_it_asks_who_is_there_beside_a_chosen_prompt(stand_in, replica):
    sessions = replica(parameters=(("prompt", "consent"),))
    stand_in.authorize((await sessions.begin(ORIGIN, ask_again=True)).url)
    assert (stand_in.asked[0]["prompt"], stand_in.asked[0]["max_age"]) == ("consent", "0")


async def test_a_session_is_renewed_once_by_any_replica(stand_in, replica, sign_in, clock):
    one, other = replica(), replica()
    first = await sign_in(one)
    assert (await other.renew(first), stand_in.refreshes) == (first, 0)
    clock.ahead = RENEW_SECONDS + 1
    with refused(401, "must be renewed"):
        other.valid(first)

    stand_in.is_down = True
    with refused(503, "is not available"):
        await other.renew(first)
    stand_in.is_down, stand_in.claims["groups"] = False, ["new"]
    (second,) = set(await asyncio.gather(*(other.renew(first) for _ in range(5))))
    assert (one.valid(second).identity.groups, stand_in.refreshes) == (("new",), 1)
    assert other.valid(first, or_renewed=True) == other.valid(second)
    with refused(401, "must be renewed"):
        other.valid(first)

    clock.ahead *= 2
    stand_in.answer, stand_in.userinfo = {"id_token": None}, {"email": "ada@example.com"}
    third = await one.renew(second)
    assert other.valid(third).identity.groups == ()
    clock.ahead = one.settings.session_seconds
    with refused(401, "has expired"):
        await one.renew(third)


async def test_a_renewal_that_fails_halfway_can_be_repeated(stand_in, replica, sign_in, clock):
    token = await sign_in(sessions := replica())
    clock.ahead, stand_in.is_down = RENEW_SECONDS + 1, "/userinfo"
    with refused(503, "is not available"):
        await sessions.renew(token)
    with refused(401, "must be renewed"):
        sessions.valid(token, or_renewed=True)
    stand_in.is_down = False
    assert sessions.valid(await sessions.renew(token))


@pytest.mark.parametrize("claim", ["sub", "iss", "aud", "nonce"])
async def test_a_renewal_cannot_change_the_sign_in(stand_in, replica, sign_in, clock, claim):
    token = await sign_in(sessions := replica())
    clock.ahead, stand_in.claims[claim] = RENEW_SECONDS, "2"
    with refused(401, f"'{claim}'"):
        await sessions.renew(token)


async def test_without_a_refresh_token_it_lasts_as_the_id_token(stand_in, replica, sign_in, clock):
    stand_in.answer = {"refresh_token": None}
    token = await sign_in(sessions := replica())
    clock.ahead = stand_in.seconds - 60
    assert sessions.valid(await sessions.renew(token)) == sessions.valid(token)
    clock.ahead = stand_in.seconds
    with refused(401, "has expired"):
        sessions.valid(token)
    stand_in.claims["iat"] = 1  # A token that is dated back lasts no longer for it.
    assert sessions.seconds_left(sessions.valid(await sign_in(sessions))) <= stand_in.seconds + 60


async def test_a_replica_that_misses_a_sign_out_cannot_renew_the_session(
    stand_in, replica, sign_in, clock
):
    one, other = replica(), replica()
    await one.end(token := await sign_in(one))
    assert stand_in.refresh_tokens == set()
    with refused(401, "signed out"):
        one.valid(token)
    assert other.valid(token)
    clock.ahead = RENEW_SECONDS
    for _ in range(2):
        with refused(401, "no longer vouches"):
            await other.renew(token)
    assert stand_in.refreshes == 1

    token, stand_in.is_down = await sign_in(one), True
    await one.end(token)
    with refused(401, "signed out"):
        one.valid(token)


async def test_a_cookie_is_unreadable_and_its_key_can_be_rotated(stand_in, replica, sign_in):
    old, new = "o" * 32, "n" * 32
    token = await sign_in(replica(session_keys=(old,)))
    sealed = token.removeprefix(module.PREFIX)
    content = base64.urlsafe_b64decode(f"{sealed}==")
    assert not [each for each in (*stand_in.refresh_tokens, "ada@") if each.encode() in content]
    rotated = replica(session_keys=(new, old), client_secret="another")
    assert rotated.valid(token).identity.name == "ada@example.com"
    for sessions, cookie in [
        (rotated, token[:-8] + token[-8:].swapcase() + "AAAA"),
        (rotated, f"{token}ü"),
        (replica(session_keys=(new,)), token),
        (replica(session_keys=(old,), client_id="another"), token),
    ]:
        with refused(401, "is damaged, or the server's key has changed"):
            sessions.valid(cookie)
