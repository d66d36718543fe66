"""People who have signed in through a provider, at the real server and API server."""

import json
import uuid
from pathlib import Path

import pytest
import yaml

from helmrunner.api.resources import HELM_RELEASE, SECRET
from helmrunner.kube import errors
from helmrunner.operations.write import audit
from helmrunner.server.auth import sign_outs
from helmrunner.server.auth.impersonation import Impersonator
from tests.support.browser import unreconciled
from tests.support.oidc.stand_in import browser, cookies_of
from tests.support.programs import Program, helmrunner
from tests.support.server import Server, rule
from tests.support.waiting import eventually


@pytest.fixture
async def replica(stand_in, users, cluster, tools, pytestconfig, tmp_path):
    """It has only the rights that the chart gives under lockdown."""
    values = {"image": {"repository": "x.invalid/x"}, "sources": "builtin"}
    oidc = {"issuer": "https://id.invalid", "clientId": "x", "secret": {"name": "x"}}
    oidc["externalUrl"] = "https://page.invalid"
    values |= {"lockdown": {"enabled": True}, "server": {"enabled": True, "oidc": oidc}}
    chart, only = pytestconfig.rootpath / "charts/helmrunner", "-s=templates/server/rbac.yaml"
    text = Program([str(tools / "helm")])("template", chart, only, "-f-", input=json.dumps(values))
    (role,) = (each for each in yaml.safe_load_all(text) if each["kind"] == "ClusterRole")
    config = yaml.safe_load(Path(cluster.kubeconfig).read_text())
    config["users"][0]["user"] = {
        "token": await users.token(name="server", rules=role["rules"], namespace="")
    }
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
    flags = *stand_in.flags(tmp_path), "--oidc-external-url=https://page.invalid"
    server = Server(*flags, "--max-failed-sign-ins=3", directory=tmp_path, kubeconfig=kubeconfig)
    with server.running():
        yield server
    await users.revoke("server", namespace="")


async def test_replicas_share_a_session_and_failures_lock_nobody_out(
    sso_server, replica, stand_in, users, kube, namespace
):
    groups = [await users.group("admin"), *(str(uuid.uuid4()) for _ in range(200))]
    stand_in.claims = {"email": "zoë@example.com", "groups": groups}
    host = {"Host": "page.invalid"}
    begun = await replica.api().call("POST", "/session/oidc", headers=host)
    answer = stand_in.authorize(begun.expect(200)["url"])
    assert stand_in.asked[0]["redirect_uri"] == "https://page.invalid/oidc/callback"
    finish = {"json": answer, "headers": {"Host": "localhost"}}
    done = await browser(sso_server.url, begun).call("POST", "/session/oidc/callback", **finish)
    assert done.expect(200)["user"] == "oidc:zoë@example.com"
    parts = cookies_of(done).values()
    assert len(parts) > 1
    for part in parts:
        assert len(part.key + part.value) < 4096
        assert (part["httponly"], part["samesite"]) == (True, "strict")
        assert 12 * 3600 <= int(part["max-age"]) <= 13 * 3600

    # The API server sees the person, and so the server needs no right to create a release.
    person, web = browser(replica.url, done), unreconciled(namespace, "web")
    (await person.call("POST", "/releases?validate=false", json=web, headers=host)).expect(201)
    assert await kube.get(HELM_RELEASE, namespace, "web")
    assert "by oidc:zoë@example.com" in replica.log

    failures = [
        replica.api("bad").call("GET", "/session"),
        replica.api().call("POST", "/session", json={"token": "helmrunner-local.bad"}),
        replica.api("helmrunner-sealed.bad").call("GET", "/session"),
        replica.api("helmrunner-oidc.bad").call("GET", "/session"),
        # The provider's answers have an allowance of their own.
        *(replica.api().call("POST", "/session/oidc/callback", json=answer) for _ in range(4)),
    ]
    assert [(await each).status for each in failures] == [401, 401, 401, 429] * 2
    limited = await replica.api("bad").call("GET", "/session")
    limited.expect(429, "too many failed sign-ins from your address, and the token is not valid")
    assert limited.headers["Retry-After"] == "60"
    (await person.call("GET", "/session", headers=host)).expect(200)
    assert await replica.api(await users.token("viewer")).get("/session")
    assert await (await stand_in.sign_in(replica.url, groups=[])).get("/session")

    token = await users.token("viewer")
    pasted = await replica.api().call("POST", "/session", json={"token": token}, headers=host)
    assert token[-40:] not in pasted.headers["Set-Cookie"]
    for signed_in in (pasted, done):
        copy = browser(sso_server.url, signed_in, Host="localhost")
        async with copy.stream("/releases/watch") as watch:
            gone = await browser(replica.url, signed_in).call("DELETE", "/session", headers=host)
            assert (await watch.until("error"))["message"] == "you have signed out"
        (await copy.call("GET", "/session")).expect(401, "you have signed out")
    assert sum("Max-Age=0" in each for each in gone.headers.getall("Set-Cookie")) == len(parts)
    (await person.call("GET", "/session", headers=host)).expect(401, "you have signed out")
    hidden = [*stand_in.refresh_tokens, answer["code"], *(part.value for part in parts)]
    assert not [each for each in hidden if each in replica.log + sso_server.log]

    stand_in.claims["groups"] = [str(uuid.uuid4()) for _ in range(2000)]
    begun = await sso_server.api().call("POST", "/session/oidc")
    finish = {"json": stand_in.authorize(begun.json["url"])}
    done = await browser(sso_server.url, begun).call("POST", "/session/oidc/callback", **finish)
    done.expect(422, "your groups do not fit")


async def test_a_person_acts_as_a_service_account_only_with_their_own_right(kube, users, namespace):
    await users.token(name="deployer", rules=[rule("list", "secrets", group="")])
    may = rule("impersonate", "serviceaccounts", group="", resourceNames=["deployer"])
    trusted, account = await users.group("trusted", rules=[may]), users.full_name("deployer")
    clients = Impersonator(kube, seconds=60)

    person = clients.client("oidc:zoë", ("oidc:other",))
    assert await audit.who(person) == await audit.who(person.impersonating("")) == "oidc:zoë"
    with pytest.raises(errors.Forbidden, match='User "oidc:zoë" cannot list'):
        await person.list(SECRET, namespace)
    for other in (account, "admin"):
        with pytest.raises(errors.Forbidden, match='User "oidc:zoë" cannot impersonate'):
            await person.impersonating(other).without_waiting().list(SECRET, namespace)

    person = clients.client("oidc:zoë", (f"oidc:{trusted}",))
    assert await person.impersonating(account).list(SECRET, namespace) == []
    assert await audit.who(person.impersonating(account)) == account


async def test_a_sign_out_that_cannot_be_shared_still_counts_here(kube, caplog, monkeypatch):
    monkeypatch.setattr(sign_outs, "_MAX_EVENTS_PER_MINUTE", 1)
    known = sign_outs.SignOuts(kube.impersonating("nobody"), seconds=60)
    for session, saying in [("first", "cannot create resource"), ("second", "there are too many")]:
        await known.add(session)
        assert (session in known, saying in caplog.messages[-1]) == (True, True)


async def test_a_stream_follows_its_session(sso_server, stand_in):
    async def outlives_its_session():
        """On a busy machine, the session's one second can pass before the stream opens."""
        person = await stand_in.sign_in(sso_server.url)
        async with person.stream("/releases/watch") as watch:
            return person, await watch.until("error")

    stand_in.seconds = 1
    person, error = await eventually(outlives_its_session)
    assert error["reason"] == "RenewalDue"
    stand_in.seconds = 3600
    person = browser(sso_server.url, await person.call("POST", "/session/oidc/renew"))
    async with person.stream("/releases/watch") as watch:
        await person.call("DELETE", "/session")
        assert (await watch.until("error"))["message"] == "you have signed out"


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--oidc-client-secret-file=/nonexistent"], "cannot read --oidc-client-secret-file"),
        (["--oidc-issuer="], "need --oidc-issuer"),
        (["--listen=:0"], "needs --oidc-external-url"),
    ],
)
def test_bad_flags_stop_the_start(stand_in, cluster, tools, tmp_path, flags, saying):
    given = f"--kubeconfig={cluster.kubeconfig}", *stand_in.flags(tmp_path), *flags
    result = helmrunner.run("serve", *given)
    assert (result.returncode, saying in result.stderr) == (2, True), result.stderr
