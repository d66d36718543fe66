import base64
import ssl

import asyncssh
import pytest

from helmrunner.kube import tls
from helmrunner.sources.errors import SourceError
from helmrunner.tools import process
from tests.support.certificates import self_signed
from tests.support.git_server import Server, serve_ssh

LOGIN = {"username": "ci", "password": "hunter2"}
BASIC = f"Basic {base64.b64encode(b'ci:hunter2').decode()}"


@pytest.fixture
def elsewhere(tmp_path):
    with Server(tmp_path / "elsewhere") as server:
        yield server


async def refusal(fetching):
    with pytest.raises(SourceError) as caught:
        await fetching
    assert "hunter2" not in str(caught.value)
    return f"{caught.value.reason}: {caught.value}"


async def test_logins(git_server, git_repository, client, monkeypatch):
    arguments, run = [], process.run

    async def recorded(command, **options):
        arguments.extend(map(str, command))
        return await run(command, **options)

    monkeypatch.setattr(process, "run", recorded)
    git_repository.commit({"a": "1"})
    git_server.authorization = BASIC
    spec = git_repository.spec(secretRef=client.add_secret("login", LOGIN))
    source = await client.fetch(spec)
    await client.fetch(git_repository.spec(url=git_repository.url.replace("//", "//ci:hunter2@")))

    anonymous = source.replace(spec=source.spec.replace(secret_ref=None))
    assert "needs credentials" in await refusal(client.files(anonymous))
    git_server.authorization = "Bearer hunter2"
    assert (await refusal(client.fetch(spec))).startswith("AuthenticationFailed")
    client.add_secret("login", {"bearerToken": "hunter2\n"})
    await client.fetch(spec)
    client.add_secret("login", {"bearerToken": "hunter2\nOther: header"})
    assert "control characters" in await refusal(client.fetch(spec))
    assert arguments
    assert not [word for word in arguments if "hunter2" in word or BASIC[6:] in word]


async def test_the_url_gives_what_the_secret_lacks(git_server, git_repository, client):
    def fetch(login, data):
        url = git_repository.url.replace("//", f"//{login}")
        return client.fetch(git_repository.spec(url=url, secretRef=client.add_secret("half", data)))

    git_repository.commit({"a": "1"})
    git_server.authorization = BASIC
    await fetch("ci@", {"password": "hunter2"})
    await fetch("other:hunter2@", {"username": "ci"})
    await fetch("other:wrong@", LOGIN)
    assert "no 'username'" in await refusal(fetch("", {"password": "hunter2"}))


async def test_credentials_stay_with_their_host(git_server, git_repository, elsewhere, client):
    public, private = elsewhere.repository(), git_server.repository("private")
    git_repository.submodule("public", public.url, public.commit({"a": "1"}))
    git_repository.submodule("private", "../private", private.commit({"b": "2"}))
    git_repository.commit({})
    git_server.authorization = BASIC
    spec = git_repository.spec(secretRef=client.add_secret("login", LOGIN), recurseSubmodules=True)
    assert await client.files(await client.fetch(spec)) == {"public/a": "1", "private/b": "2"}

    git_server.moved = {"/old": "/private", "/fleet": public.url, "/loop": "/loop"}
    assert await client.files(await client.fetch(spec)) == {"a": "1"}
    assert not any("Authorization" in headers for _, headers in elsewhere.requests)
    renamed = await client.fetch(spec | {"url": f"{git_server.url}/old"})
    assert await client.files(renamed) == {"b": "2"}
    looping = client.fetch(spec | {"url": f"{git_server.url}/loop"})
    assert "redirects more than" in await refusal(looping)


async def test_the_machines_git_configuration_is_not_read(
    git_repository, client, monkeypatch, tmp_path
):
    git_repository.commit({})
    (tmp_path / ".gitconfig").write_text("[http]\nextraHeader = Leaked: yes\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(tmp_path / ".gitconfig"))
    await client.fetch(git_repository.spec())
    assert not any("Leaked" in headers for _, headers in git_repository.server.requests)


async def test_custom_authority_and_client_certificate(tmp_path, client, git_repository):
    (authority, server_key), (certificate, key) = self_signed("server"), self_signed("client")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_key_pair(context, authority.encode(), server_key.encode())
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=certificate)
    with Server(tmp_path / "git", tls=context) as server:
        repository = server.repository()
        repository.commit({"a": "1"})
        pair = {"tls.crt": certificate, "tls.key": key}

        def fetch(data):
            return client.fetch(repository.spec(secretRef=client.add_secret("tls", data)))

        assert "certificate" in await refusal(fetch(pair))
        assert "cannot fetch" in await refusal(fetch({"ca.crt": authority}))
        assert await client.files(await fetch(pair | {"ca.crt": authority})) == {"a": "1"}
        server.moved = {"/fleet": git_repository.url}
        assert "which is refused" in await refusal(fetch(pair | {"ca.crt": authority}))


async def test_an_authority_that_is_mounted_among_the_systems(tmp_path, client, monkeypatch):
    authority, key = self_signed("server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_key_pair(context, authority.encode(), key.encode())
    (folder := tmp_path / "certs").mkdir()
    (folder / "company.crt").write_text(authority)
    with Server(tmp_path / "git", tls=context) as server:
        repository = server.repository()
        repository.commit({"a": "1"})
        assert "certificate" in await refusal(client.fetch(repository.spec()))
        monkeypatch.setenv("SSL_CERT_DIR", str(folder))
        assert await client.files(await client.fetch(repository.spec())) == {"a": "1"}


async def test_a_proxy(git_repository, elsewhere, client):
    # The test server answers a proxy's request from its own repositories.
    elsewhere.repository().commit({"a": "by proxy"})
    proxy = client.add_secret("proxy", LOGIN | {"address": elsewhere.url})
    elsewhere.proxy_authorization = BASIC
    source = await client.fetch(git_repository.spec(proxySecretRef=proxy))
    assert await client.files(source) == {"a": "by proxy"}
    assert not git_repository.server.requests


async def test_ssh(git_server, git_repository, client, new_client):
    host, user, stranger = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(3))
    older = [asyncssh.generate_private_key(kind) for kind in ("ssh-rsa", "ecdsa-sha2-nistp384")]
    library = git_server.repository("library")
    git_repository.submodule("library", "../library", library.commit({"a": "1"}))
    git_repository.commit({})
    async with serve_ssh(git_server, host_key=host, client_keys=[user, *older]) as port:
        spec = git_repository.spec(url=f"ssh://127.0.0.1:{port}/fleet", recurseSubmodules=True)

        def known(key):
            return f"[127.0.0.1]:{port} {key.export_public_key().decode().strip()}"

        def fetch(**data):
            data = {
                "identity": user.export_private_key("pkcs8-pem"),
                "known_hosts": known(host),
            } | data
            return client.fetch(spec | {"secretRef": client.add_secret("ssh", data)})

        source = await fetch()
        git_repository.commit({"later": ""})
        other = new_client()
        other.objects = client.objects
        assert await other.files(source) == {"library/a": "1"}

        locked = user.export_private_key("openssh", "hunter2", rounds=1, ignore_few_rounds=True)
        await fetch(identity=locked, password="hunter2")
        for key in older:
            await fetch(identity=key.export_private_key("pkcs1-pem", "hunter2"), password="hunter2")
        for data, saying in [
            ({"identity": locked}, "has no 'password'"),
            ({"identity": locked, "password": "other"}, "does not open"),
            ({"identity": "hunter2"}, "not an SSH private key"),
            ({"identity": stranger.export_private_key()}, "refused the credentials"),
            ({"known_hosts": known(stranger)}, "host key"),
            ({"known_hosts": known(host).replace(str(port), "1", 1)}, "host key"),
            ({"known_hosts": ""}, "has no 'known_hosts'"),
        ]:
            assert saying in await refusal(fetch(**data))
        assert "needs a secretRef" in await refusal(client.fetch(spec))
