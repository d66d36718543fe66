import asyncio
from collections import Counter

import pytest
from fastapi import Request

from helmrunner.server.auth import throttle
from helmrunner.server.auth.throttle import Client, SignInThrottle
from helmrunner.server.http.errors import HttpError, SessionEnded

PROXY = Client("192.0.2.1")
BAD = HttpError(401, "the token is not valid")


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(throttle, "PAUSE_SECONDS", 0)


async def attempt(limit, client, error=None, checked=None):
    try:
        async with limit.attempt(client):
            await asyncio.sleep(0)
            if checked is not None:
                checked.append(client)
            if error:
                raise error
    except HttpError as refusal:
        return refusal.status_code
    return 200


async def test_only_failures_use_up_an_address_allowance():
    limit, harmless = SignInThrottle(2), [None, HttpError(503, "down"), SessionEnded("expired")]
    outcomes = [*harmless, BAD, BAD, BAD, *harmless]
    found = [await attempt(limit, PROXY, error) for error in outcomes]
    assert found == [200, 503, 401, 401, 401, 429, 200, 503, 401]
    assert await attempt(limit, PROXY._replace(forwarded_for="made up"), BAD) == 429
    assert await attempt(limit, Client("192.0.2.2"), BAD) == 401


async def test_a_flood_is_mostly_not_checked_and_others_behind_its_proxy_pass_it():
    limit, checked = SignInThrottle(5), []
    flooder, good = (PROXY._replace(forwarded_for=who) for who in ("flooder", "good"))
    flood = [attempt(limit, flooder, BAD, checked) for _ in range(500)]
    *bad, last = await asyncio.gather(*flood, attempt(limit, good, None, checked))
    assert (Counter(bad), last) == ({401: 5, 429: 495}, 200)
    assert checked.count(flooder) == 5 + throttle.MAX_WAITING_PER_CLIENT
    assert checked.index(good) <= 6


async def test_its_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(throttle, "_MAX_ADDRESSES", 10)
    limit = SignInThrottle(1)
    for number in range(100):
        assert [await attempt(limit, Client(str(number)), BAD) for _ in range(2)] == [401, 429]
    assert (len(limit._windows), limit._waiting) == (10, {})


@pytest.mark.parametrize(
    ("peer", "address"),
    [("192.0.2.1",) * 2, ("::ffff:192.0.2.1", "192.0.2.1"), ("2001:db8::7%1", "2001:db8::/64")],
)
def test_a_client_is_its_network_and_what_the_last_proxy_says(peer, address):
    headers = [(b"x-forwarded-for", b"claimed, 192.0.2.9")]
    request = Request({"type": "http", "client": (peer, 1), "headers": headers})
    assert Client.of(request) == (address, "192.0.2.9")
    for hop in (peer, f"[{peer}]:50123" if ":" in peer else f"{peer}:50123"):
        request = Request({"type": "http", "headers": [(b"x-forwarded-for", hop.encode())]})
        assert Client.of(request).forwarded_for == address
