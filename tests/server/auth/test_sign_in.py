"""Tokens, cookies, and what keeps other sites out."""

import http.cookies
import ssl

import pytest

from tests.support import certificates
from tests.support.controller import probe
from tests.support.programs import helmrunner
from tests.support.server import Api, Server
from tests.support.waiting import eventually


async def sign_in(api, token, **options):
    answer = await api.call("POST", "/session", json={"token": token}, **options)
    (cookie,) = http.cookies.SimpleCookie(answer.headers["Set-Cookie"]).values()
    return answer.expect(200), cookie, {"Cookie": f"{cookie.key}={cookie.value}"}


async def test_a_pasted_token_becomes_a_cookie(server, users, namespace):
    api, token = server.api(), await users.token("operator")
    session, cookie, browser = await sign_in(api, f" {token}\n")
    assert (session["user"], session["method"]) == (users.full_name("operator"), "cookie")
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "strict", "")
    (await api.call("GET", "/session", headers=browser)).expect(200, "operator")

    proxied = browser | {"Authorization": f"Bearer {await users.token('viewer')}"}
    session = (await api.call("GET", "/session", headers=proxied)).expect(200)
    assert (session["user"], session["method"]) == (users.full_name("viewer"), "header")

    page, bearer = browser | {"X-Requested-With": "test"}, {"Authorization": f"Bearer {token}"}
    for headers, status in [
        (page, 404),  # Let in, to learn that there is no such release.
        (page | {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}, 404),
        (browser, 403),
        (page | {"Sec-Fetch-Site": "same-site"}, 403),
        (page | {"Origin": "http://other.invalid"}, 403),
        (page | {"Origin": "null"}, 403),
        (bearer | {"Sec-Fetch-Site": "cross-site"}, 403),
        (bearer | {"Host": "localhost:1"}, 404),
        (bearer | {"Host": "other.invalid"}, 421),
        ({"Authorization": f"Bearer {token[:-4]}"}, 401),
        ({"Authorization": f"Basic {token}"}, 401),
        ({"Authorization": "Bearer helmrunner-local.made-up"}, 401),
    ]:
        answer = await api.call("POST", f"/releases/{namespace}/web/sync", headers=headers)
        answer.expect(status)
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["Cache-Control"] == "no-store"
        assert token[:-4] not in answer.text
    (await api.call("GET", f"/releases?token={token}&access_token={token}")).expect(401)
    assert token[:-4] not in server.log
    assert "Max-Age=0" in (await api.call("DELETE", "/session")).headers["Set-Cookie"]


async def test_signing_out_ends_the_streams_of_that_sign_in_only(server, users):
    api, token = server.api(), await users.token("viewer")
    (_, _, browser), (_, _, other) = await sign_in(api, token), await sign_in(api, token)
    async with Api(server.url, headers=browser).stream("/releases/watch") as watch:
        await api.call("DELETE", "/session", headers=browser)
        assert (await watch.until("error"))["message"] == "you have signed out"
    (await api.call("GET", "/session", headers=other)).expect(200)
    # An earlier version's cookie holds the bare token.
    older = {"Cookie": f"{other['Cookie'].partition('=')[0]}={token}"}
    (await api.call("GET", "/session", headers=older)).expect(200)


async def test_a_link_works_once_and_signing_out_ends_its_streams(server):
    api, secret = server.api(), server.link().partition("#token=")[2]
    (await server.api(secret).call("GET", "/session")).expect(401)
    session, cookie, browser = await sign_in(api, secret)
    assert session["user"] == "admin"
    (await api.call("POST", "/session", json={"token": secret})).expect(401, "was used")
    assert secret not in server.link() + server.log + cookie.value
    async with server.api(cookie.value).stream("/releases/watch") as watch:
        await api.call("DELETE", "/session", headers=browser)
        assert (await watch.until("error"))["code"] == 401
    (await api.call("GET", "/session", headers=browser)).expect(401)


async def test_bodies_are_bounded_and_must_be_json(server):
    async def chunks():
        for _ in range(33):
            yield b" " * 2**16

    api, headers = server.api(), {"Content-Type": "application/json"}
    for data, status in [(b" " * (2**21 + 1), 413), (chunks(), 413), (b"{", 422), (b"\xff", 400)]:
        (await api.call("POST", "/session", data=data, headers=headers)).expect(status)
    (await api.call("POST", "/releases", data=b"{", headers=headers)).expect(401)


async def test_a_second_replica_with_tls(server, users, cluster, tmp_path):
    files = tmp_path / "tls.crt", tmp_path / "tls.key"

    def renew():
        pair = certificates.self_signed("server")
        for path, text in zip(files, pair, strict=True):
            path.write_text(text)
        return ssl.create_default_context(cadata=pair[0])

    async def answers(trust):
        try:
            return (await api.call("GET", "/releases", ssl=trust, headers=browser)).status == 200
        except OSError:
            return False

    trust, token = renew(), await users.token("viewer")
    flags = [f"--tls-cert-file={files[0]}", f"--tls-key-file={files[1]}", "--no-link"]
    replica = Server(
        *flags, "--allow-host=releases.invalid", directory=tmp_path, kubeconfig=cluster.kubeconfig
    )
    try:
        api, ingress = Api(f"https://{replica.address}"), {"Host": "releases.invalid"}
        _, _, browser = await sign_in(server.api(), token, headers={"Host": "localhost"})
        browser |= ingress
        await eventually(lambda: answers(trust))
        assert (await sign_in(api, token, ssl=trust))[1]["secure"] is True
        trust = renew()
        await eventually(lambda: answers(trust))
    finally:
        assert replica.stop() == 0, replica.log
    assert replica.output == ""


def test_probes_need_no_token(server):
    assert probe(server.address, "/healthz") == probe(server.address, "/readyz") == (200, "ok")


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--listen=8484"], "is not an address"),
        (["--tls-cert-file=x"], "go together"),
        (["--listen={address}"], "cannot listen on"),
    ],
)
def test_bad_flags_are_named(server, cluster, flags, saying):
    flags = [flag.format(address=server.address) for flag in flags]
    result = helmrunner.run("serve", f"--kubeconfig={cluster.kubeconfig}", *flags)
    assert (result.returncode, saying in result.stderr) == (2, True), result.stderr
