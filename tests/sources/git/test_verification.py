import asyncssh
import pytest

from helmrunner.api.sources.gitrepository import GitVerification
from helmrunner.sources.errors import VerificationError
from tests.support import gnupg


@pytest.fixture(scope="module")
def ring():
    with gnupg.keyring() as ring:
        ring.trusted = ring.generate("Trusted")
        ring.stranger = ring.generate("Stranger", algorithm="rsa2048")
        yield ring


@pytest.fixture
def repository(git_repository, ring):
    ring.lend(git_repository)
    return git_repository


@pytest.fixture
def verify(repository, client, ring):
    async def result(mode="HEAD", *, keys=None, **fields):
        secret = client.add_secret("keys", keys or {"a.asc": ring.public(ring.trusted)})
        try:
            await client.fetch(
                repository.spec(verify={"mode": mode, "secretRef": secret}, **fields)
            )
        except VerificationError as error:
            return f"{error.reason}: {error}"
        return client.pulled.verified

    return result


def altered(repository, kind, name, old, new):
    text = repository.git("cat-file", kind, name).replace(old, new)
    return repository.git("hash-object", "-w", "--stdin", "-t", kind, input=text).strip()


async def test_commits(repository, verify, ring):
    commit = repository.commit({"a": "1"})
    assert await verify() == f"InvalidCommitSignature: commit '{commit}' is unsigned"

    commit = repository.commit({}, message="Genuine\n\ngpgsig text", sign=ring.trusted)
    good = f"verified signature of\n\t- commit '{commit}' with key '{ring.trusted[-16:]}'"
    assert await verify() == await verify("head") == good

    repository.git("update-ref", "HEAD", altered(repository, "commit", "HEAD", "Genuine", "Forged"))
    assert "has a bad signature" in await verify()

    repository.commit({}, sign=ring.stranger)
    assert f"wrong key: '{ring.stranger[-16:]}'" in await verify()
    fetches = repository.server.fetches
    for keys in (
        {"both": ring.public(ring.trusted, ring.stranger)},
        {"joined": ring.public(ring.trusted) + ring.public(ring.stranger)},
        {"a": ring.public(ring.trusted), "b": ring.public(ring.stranger), "c.sshpub": "ssh-rsa"},
    ):
        assert f"with key '{ring.stranger[-16:]}'" in await verify(keys=keys)
    assert "wrong key" in await verify()
    assert "no OpenPGP public key in 'junk'" in await verify(keys={"junk": "text"})
    assert repository.server.fetches == fetches


async def test_tags(repository, verify, ring):
    ref = {"semver": "*"}
    repository.commit({"a": "1"})
    for options, saying in [
        ({}, "is unsigned"),
        ({"message": "annotated"}, "is unsigned"),
        ({"sign": ring.stranger}, "wrong key"),
        ({"sign": ring.trusted, "message": "Genuine"}, "verified signature of\n\t- tag 'v1.0.0@"),
    ]:
        repository.tag("v1.0.0", **options)
        assert saying in await verify("Tag", ref=ref)
    assert (await verify("TagAndHEAD", ref=ref)).startswith("InvalidCommitSignature")

    forged = altered(repository, "tag", "v1.0.0", "Genuine", "Forged")
    repository.git("update-ref", "refs/tags/v1.0.0", forged)
    assert "has a bad signature" in await verify("Tag", ref=ref)

    repository.commit({}, sign=ring.trusted)
    repository.tag("v1.1.0", sign=ring.trusted)
    assert (await verify("TagAndHEAD", ref={"name": "refs/tags/v1.1.0"})).count("with key") == 2
    assert (await verify("Tag")).startswith("InvalidVerificationMode")


async def test_an_artifact_from_before_spec_verify_is_not_opened(repository, client):
    repository.commit({"a": "1"})
    source = await client.fetch(repository.spec())
    asked = GitVerification.model_validate({"secretRef": {"name": "keys"}})
    with pytest.raises(VerificationError, match="has not been verified"):
        await client.files(source.replace(spec=source.spec.replace(verify=asked)))


async def test_keys_that_have_lapsed(repository, verify, ring):
    expired = ring.generate("Expired", gnupg.PAST, expires="2d")
    parent = ring.generate("Parent", gnupg.PAST)
    ring.gpg(gnupg.PAST, "--quick-add-key", parent, "ed25519", "sign", "2d")
    for key in (expired, parent):
        with ring.in_the_past():
            repository.commit({}, sign=key)
        assert "which expired on 2020-01-03" in await verify(keys={"a": ring.public(key)})

    ring.gpg("--quick-add-key", parent, "ed25519", "sign", "never")
    repository.commit({}, sign=parent)
    before = ring.public(parent)
    assert f"with key '{parent[-16:]}'" in await verify(keys={"a": before})
    ring.gpg("--command-fd=0", "--edit-key", parent, input="key 2\nrevkey\ny\n2\n\ny\nsave\n")
    assert "revoked the subkey" in await verify(keys={"a": ring.public(parent)})
    ring.revoke(parent)
    assert "is revoked" in await verify(keys={"a": before, "b": ring.public(parent)})


async def test_an_ssh_signature_is_refused(repository, verify, tmp_path):
    key = asyncssh.generate_private_key("ssh-ed25519")
    (tmp_path / "key").touch(0o600)
    key.write_private_key(tmp_path / "key")
    repository.git("config", "gpg.format", "ssh")
    repository.commit({}, sign=tmp_path / "key")
    assert "has an SSH signature" in await verify(keys={"a.sshpub": key.export_public_key()})
