"""Checks cosign signatures against public keys. No transparency log is consulted."""

import base64
import contextlib
import enum
import hashlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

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
_STATEMENT_TYPE = "application/vnd.in-toto+json"
_SIGNATURE_PREDICATE = "https://sigstore.dev/cosign/sign/v1"
_CURVE_HASHES = {384: hashes.SHA384(), 521: hashes.SHA512()}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class SignatureStatus(enum.IntEnum):
    """Of several signatures, the highest counts."""

    UNSIGNED = 0
    WRONG_KEY = 1
    BAD_SIGNATURE = 2
    VERIFIED = 3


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
    async for result in _results(remote, digest, keys):
        if (best := max(best, result)) is SignatureStatus.VERIFIED:
            break
    return best


async def _results(
    remote: RemoteRepository, digest: str, keys: Sequence[PublicKey]
) -> AsyncIterator[SignatureStatus]:
    classic = await remote.tagged(f"{digest.replace(':', '-')}.sig")
    for layer in classic.layers[::-1][:MAX_SIGNATURES] if classic else []:
        signature = layer.annotations.get("dev.cosignproject.cosign/signature", "")
        yield check_payload(await remote.small_blob(layer.digest), signature, digest, keys)
    candidates = [
        each
        for each in await remote.referrers(digest)
        if each.artifact_type.startswith(_BUNDLE_TYPE) or each.artifact_type in _UNKNOWN_TYPES
    ]
    for referrer in candidates[::-1][:MAX_SIGNATURES]:
        layers = (await remote.manifest(referrer.digest)).layers
        if layers and layers[0].media_type.startswith(_BUNDLE_TYPE):
            yield check_bundle(await remote.small_blob(layers[0].digest), digest, keys)


def check_payload(
    payload: bytes, signature: str, digest: str, keys: Sequence[PublicKey]
) -> SignatureStatus:
    """Checks the classic format. It names no key, so an altered signature can give WRONG_KEY."""
    try:
        raw = base64.b64decode(signature, validate=True)
        named = orjson.loads(payload)["critical"]["image"]["docker-manifest-digest"]
    except _MALFORMED:
        return SignatureStatus.BAD_SIGNATURE
    if named != digest:
        return SignatureStatus.BAD_SIGNATURE
    if any(_verifies(key, raw, payload) for key in keys):
        return SignatureStatus.VERIFIED
    return SignatureStatus.WRONG_KEY if _is_well_formed(raw) else SignatureStatus.BAD_SIGNATURE


def check_bundle(content: bytes, digest: str, keys: Sequence[PublicKey]) -> SignatureStatus:
    """Checks a Sigstore bundle: a signed statement about the digest, and a hint at the key."""
    algorithm, _, checksum = digest.partition(":")
    try:
        bundle = orjson.loads(content)
        envelope = bundle["dsseEnvelope"]
        payload = base64.b64decode(envelope["payload"])
        statement = orjson.loads(payload)
        if statement["predicateType"] != _SIGNATURE_PREDICATE:
            return SignatureStatus.UNSIGNED  # An attestation, such as a scan, is no signature.
        named = [subject["digest"].get(algorithm) for subject in statement["subject"]]
        signatures = [base64.b64decode(each["sig"]) for each in envelope["signatures"][:10]]
        if envelope["payloadType"] != _STATEMENT_TYPE or checksum not in named:
            return SignatureStatus.BAD_SIGNATURE
        hint = bundle.get("verificationMaterial", {}).get("publicKey", {}).get("hint")
    except _MALFORMED:
        return SignatureStatus.BAD_SIGNATURE
    kind = _STATEMENT_TYPE.encode()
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
