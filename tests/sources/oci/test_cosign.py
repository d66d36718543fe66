import base64
import json

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from helmrunner.sources.errors import SourceError
from helmrunner.sources.oci import cosign
from helmrunner.sources.oci.cosign import SignatureStatus
from tests.support import sources
from tests.support.sources import oci_repository as source

VERIFY = {"provider": "cosign", "secretRef": {"name": "keys"}}


def keys(registry, *names):
    return sources.secret({f"{name}.pub": registry.public_key(name) for name in names}, name="keys")


def signature_tag(digest, *, bundle):
    return digest.replace(":", "-") + ("" if bundle else ".sig")


@pytest.mark.parametrize("bundle", [False, True], ids=["classic", "bundle"])
async def test_only_a_trusted_signature_of_that_very_digest_passes(registry, process, bundle):
    front = registry.front()
    found = source(front, verify=VERIFY)
    signed = registry.push_files("app", "latest", {"a": "1"})

    async def refused(artifacts, saying):
        with pytest.raises(SourceError, match=saying) as raised:
            await artifacts.pull(found)
        assert raised.value.reason == "VerificationError"

    artifacts = process(keys(registry, "ours"))
    await refused(artifacts, "is unsigned")
    assert front.count("/blobs/") == 0
    registry.sign("app", signed, "theirs", bundle=bundle)
    await refused(artifacts, "signed with the wrong key: no key in Secret 'team/keys'")
    registry.sign("app", signed, "ours", bundle=bundle)
    assert (
        await artifacts.pull(found)
    ).verified == f"verified signature of revision latest@{signed}"

    other = registry.push_files("app", "latest", {"a": "2"})
    signatures = registry.manifest("app", signature_tag(signed, bundle=bundle))
    registry.put_manifest("app", signature_tag(other, bundle=bundle), signatures)
    await refused(artifacts, "has a bad signature")


async def test_bundles_through_the_referrers_api_and_altered_ones(registry, process):
    digest = registry.push_files("app", "latest", {"a": "1"})
    registry.sign("app", digest, "ours")
    tag = signature_tag(digest, bundle=True)
    index = json.loads(registry.manifest("app", tag))
    front = registry.front(referrers={digest: index["manifests"]})
    assert (await process(keys(registry, "ours")).pull(source(front, verify=VERIFY))).verified
    assert front.count(f"/manifests/{tag}", "HEAD") == front.count(f"{tag}.sig", "HEAD") == 1

    [layer] = json.loads(registry.manifest("app", index["manifests"][0]["digest"]))["layers"]
    bundle = json.loads(registry.blob("app", layer["digest"]))
    trusted = [cosign.public_key(registry.public_key("ours").encode())]
    statement = json.loads(base64.b64decode(bundle["dsseEnvelope"]["payload"]))
    for change, expected in [
        ({"predicate": {"added": "later"}}, SignatureStatus.BAD_SIGNATURE),
        ({"subject": None}, SignatureStatus.BAD_SIGNATURE),
        ({"predicateType": "https://slsa.dev/provenance/v1"}, SignatureStatus.UNSIGNED),
    ]:
        payload = base64.b64encode(json.dumps(statement | change).encode()).decode()
        altered = bundle | {"dsseEnvelope": bundle["dsseEnvelope"] | {"payload": payload}}
        assert cosign.check_bundle(json.dumps(altered).encode(), digest, trusted) is expected


@pytest.mark.parametrize(
    ("key", "way"),
    [
        (ec.generate_private_key(ec.SECP384R1()), (ec.ECDSA(hashes.SHA384()),)),
        (rsa.generate_private_key(65537, 2048), (padding.PKCS1v15(), hashes.SHA256())),
        (ed25519.Ed25519PrivateKey.generate(), ()),
    ],
    ids=["p384", "rsa", "ed25519"],
)
def test_other_kinds_of_key(key, way):
    payload = json.dumps({"critical": {"image": {"docker-manifest-digest": "sha256:a"}}}).encode()
    signature = base64.b64encode(key.sign(payload, *way)).decode()
    stranger = ec.generate_private_key(ec.SECP256R1()).public_key()
    both = [stranger, key.public_key()]
    assert cosign.check_payload(payload, signature, "sha256:a", both) is SignatureStatus.VERIFIED
    assert (
        cosign.check_payload(payload, signature, "sha256:a", [stranger])
        is SignatureStatus.WRONG_KEY
    )
    for damaged in ("", "not base64", signature[:20]):
        assert (
            cosign.check_payload(payload, damaged, "sha256:a", both)
            is SignatureStatus.BAD_SIGNATURE
        )


@pytest.mark.parametrize("bundle", [False, True], ids=["classic", "bundle"])
async def test_a_refusal_names_ed25519ph(registry, process, bundle):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = ed25519.Ed25519PrivateKey.generate().private_bytes(*form, serialization.NoEncryption())
    (registry._directory / "imported").write_bytes(key)
    files = f"--key={registry._directory}/imported", f"--output-key-prefix={registry._directory}/ed"
    registry._cosign("import-key-pair", *files)
    registry.sign("app", registry.push_files("app", "latest", {"a": "1"}), "ed", bundle=bundle)
    with pytest.raises(SourceError, match="or it is signed with Ed25519ph"):
        await process(keys(registry, "ed")).pull(source(registry.front(), verify=VERIFY))


@pytest.mark.parametrize(
    ("verify", "data", "saying"),
    [
        (VERIFY | {"provider": "notation"}, {}, "does not support notation"),
        (VERIFY | {"secretRef": {"name": "gone"}}, {}, "Secret 'team/gone' was not found"),
        (VERIFY, {"cosign.key": "x"}, r"no public key named \*\.pub"),
        (VERIFY, {"cosign.pub": "x"}, r"public key in 'cosign\.pub'"),
    ],
)
async def test_what_cannot_be_checked_fails_closed(registry, process, verify, data, saying):
    front = registry.front()
    with pytest.raises(SourceError, match=saying):
        await process(sources.secret(data, name="keys")).fetch(source(front, verify=verify))
    assert front.requests == []
