"""Finds cosign signatures, and checks them against public keys without a transparency log."""

import base64
import contextlib
import enum
import hashlib
from collections.abc import AsyncGenerator, Sequence
from typing import Any, NamedTuple

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from helmrunner.sources.oci.registry import RemoteRepository

PublicKey = ec.EllipticCurvePublicKey | rsa.RSAPublicKey | ed25519.Ed25519PublicKey

MAX_SIGNATURES = 100
_BUNDLE_TYPE = "application/vnd.dev.sigstore.bundle"
_UNKNOWN_TYPES = ("", "application/vnd.oci.empty.v1+json")
"""Some registries list a referrer under the type of its configuration, or under none."""
STATEMENT_TYPE = "application/vnd.in-toto+json"
_SIGNATURE_PREDICATE = "https://sigstore.dev/cosign/sign/v1"
_CURVE_HASHES = {384: hashes.SHA384(), 521: hashes.SHA512()}
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class SignatureStatus(enum.IntEnum):
    """Of several signatures, the highest counts."""

    UNSIGNED = 0
    WRONG_KEY = 1
    BAD_SIGNATURE = 2
    VERIFIED = 3


class Classic(NamedTuple):
    """A layer of the `.sig` tag."""

    payload: bytes
    annotations: dict[str, str]

    @property
    def encoded(self) -> str:
        return self.annotations.get("dev.cosignproject.cosign/signature", "")


Signature = Classic | bytes
"""The bytes are a Sigstore bundle."""


def public_key(pem: bytes) -> PublicKey | None:
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, PublicKey) else None


async def check_signatures(
    remote: RemoteRepository, digest: str, keys: Sequence[PublicKey]
) -> SignatureStatus:
    best = SignatureStatus.UNSIGNED
    async for signature in signatures(remote, digest):
        if isinstance(signature, Classic):
            result = check_payload(signature.payload, signature.encoded, digest, keys)
        else:
            result = check_bundle(signature, digest, keys)
        if (best := max(best, result)) is SignatureStatus.VERIFIED:
            break
    return best


def caveat(status: SignatureStatus, keys: Sequence[PublicKey]) -> str:
    """Text to add to a refusal that may be of a good signature, which nothing tells apart."""
    refused = status in (SignatureStatus.WRONG_KEY, SignatureStatus.BAD_SIGNATURE)
    if not refused or not any(isinstance(key, ed25519.Ed25519PublicKey) for key in keys):
        return ""
    return (
        "; or it is signed with Ed25519ph, as cosign 3 does with an Ed25519 key, which cannot "
        "be checked: sign with an ECDSA or RSA key"
    )


async def signatures(remote: RemoteRepository, digest: str) -> AsyncGenerator[Signature, None]:
    """What the registry holds for the digest, unchecked. In each format the newest come first."""
    classic = await remote.tagged(f"{digest.replace(':', '-')}.sig")
    for layer in classic.layers[::-1][:MAX_SIGNATURES] if classic else []:
        yield Classic(await remote.small_blob(layer.digest), layer.annotations)
    candidates = [
        each
        for each in await remote.referrers(digest)
        if each.artifact_type.startswith(_BUNDLE_TYPE) or each.artifact_type in _UNKNOWN_TYPES
    ]
    for referrer in candidates[::-1][:MAX_SIGNATURES]:
        layers = (await remote.manifest(referrer.digest)).layers
        if layers and layers[0].media_type.startswith(_BUNDLE_TYPE):
            yield await remote.small_blob(layers[0].digest)


def digest_in(payload: bytes) -> object:
    """The digest that a classic signature is for. Raises one of `MALFORMED`."""
    return orjson.loads(payload)["critical"]["image"]["docker-manifest-digest"]


def is_signature(statement: Any) -> bool:
    """An attestation, such as a scan, comes in the same kind of bundle and is no signature."""
    return bool(statement["predicateType"] == _SIGNATURE_PREDICATE)


def is_about(statement: Any, digest: str) -> bool:
    algorithm, _, checksum = digest.partition(":")
    return checksum in [subject["digest"].get(algorithm) for subject in statement["subject"]]


def check_payload(
    payload: bytes, signature: str, digest: str, keys: Sequence[PublicKey]
) -> SignatureStatus:
    """Checks the classic format. It names no key, so an altered signature can give WRONG_KEY."""
    try:
        raw = base64.b64decode(signature, validate=True)
        named = digest_in(payload)
    except MALFORMED:
        return SignatureStatus.BAD_SIGNATURE
    if named != digest:
        return SignatureStatus.BAD_SIGNATURE
    if any(_verifies(key, raw, payload) for key in keys):
        return SignatureStatus.VERIFIED
    return SignatureStatus.WRONG_KEY if _is_well_formed(raw) else SignatureStatus.BAD_SIGNATURE


def check_bundle(content: bytes, digest: str, keys: Sequence[PublicKey]) -> SignatureStatus:
    """Checks a Sigstore bundle: a signed statement about the digest, and a hint at the key."""
    try:
        bundle = orjson.loads(content)
        envelope = bundle["dsseEnvelope"]
        payload = base64.b64decode(envelope["payload"])
        statement = orjson.loads(payload)
        if not is_signature(statement):
            return SignatureStatus.UNSIGNED
        signatures = [base64.b64decode(each["sig"]) for each in envelope["signatures"][:10]]
        if envelope["payloadType"] != STATEMENT_TYPE or not is_about(statement, digest):
            return SignatureStatus.BAD_SIGNATURE
        hint = bundle.get("verificationMaterial", {}).get("publicKey", {}).get("hint")
    except MALFORMED:
        return SignatureStatus.BAD_SIGNATURE
    kind = STATEMENT_TYPE.encode()
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    if any(_verifies(key, signature, signed) for key in keys for signature in signatures):
        return SignatureStatus.VERIFIED
    if hint in [_hint_of(key) for key in keys] or not any(map(_is_well_formed, signatures)):
        return SignatureStatus.BAD_SIGNATURE
    return SignatureStatus.WRONG_KEY


def _verifies(key: PublicKey, signature: bytes, data: bytes) -> bool:
    if isinstance(key, rsa.RSAPublicKey):
        ways: list[tuple[Any, ...]] = [(padding.PKCS1v15(), hashes.SHA256())]
    elif isinstance(key, ec.EllipticCurvePublicKey):
        # Older cosigns hash with SHA-256 on every curve.
        algorithms = [hashes.SHA256(), _CURVE_HASHES.get(key.key_size)]
        ways = [(ec.ECDSA(algorithm),) for algorithm in algorithms if algorithm]
    else:
        ways = [()]
    for way in ways:
        with contextlib.suppress(InvalidSignature):
            key.verify(signature, data, *way)
            return True
    return False


def _is_well_formed(signature: bytes) -> bool:
    """Whether it can be a signature: Ed25519 and RSA by length, ECDSA by structure."""
    try:
        decode_dss_signature(signature)
    except ValueError:
        return len(signature) in (64, 256, 384, 512)
    return True


def _hint_of(key: PublicKey) -> str:
    key_format = serialization.PublicFormat.SubjectPublicKeyInfo
    encoded = key.public_bytes(serialization.Encoding.DER, key_format)
    return base64.b64encode(hashlib.sha256(encoded).digest()).decode()
