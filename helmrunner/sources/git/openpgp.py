"""Checks a detached OpenPGP signature against trusted keys."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

import pysequoia
from pysequoia.packet import Packet, PacketPile, SignatureType, Tag

_EPOCH = datetime.fromtimestamp(0, UTC)


class Untrusted(Exception):
    """The message continues a sentence that names what was checked."""


def read_keys(files: Mapping[str, bytes]) -> list[pysequoia.Cert]:
    """Merges copies of one key, so that a revocation counts whichever file has it."""
    merged: dict[str, pysequoia.Cert] = {}
    for name, content in sorted(files.items()):
        found: list[pysequoia.Cert] = []
        with contextlib.suppress(RuntimeError):
            found = pysequoia.Cert.split_bytes(content)
        if not found:
            raise ValueError(f"has no OpenPGP public key in '{name}'")
        for key in found:
            earlier = merged.get(key.fingerprint)
            merged[key.fingerprint] = earlier.merge(key) if earlier else key
    return list(merged.values())


def verify(payload: bytes, signature: bytes, trusted: Sequence[pysequoia.Cert]) -> str:
    """Returns the ID of the primary key that signed the payload. Raises Untrusted."""
    try:
        parsed = pysequoia.Sig.from_bytes(signature)
    except RuntimeError:
        raise Untrusted("has a bad signature: it cannot be read") from None
    issuer = (parsed.issuer_fingerprint or parsed.issuer_key_id or "").lower()
    owners = [key for key in trusted if any(_is(packets[0], issuer) for packets in _keys(key))]
    if not owners:
        raise Untrusted(f"is signed with the wrong key: '{issuer[-16:].upper()}' is not trusted")
    # Check that the key is valid now. Sequoia uses the signing date, which a thief can choose.
    for owner in owners:
        if problem := _why_invalid(owner, issuer):
            raise Untrusted(f"is signed with the key '{_identifier(owner)}', which {problem}")
    for owner in owners:
        if _verifies(payload, parsed, owner, issuer):
            return _identifier(owner)
    raise Untrusted(
        "has a bad signature: it does not match the content, has expired, "
        "or rests on a weak algorithm such as SHA-1"
    )


def _verifies(payload: bytes, signature: pysequoia.Sig, owner: pysequoia.Cert, issuer: str) -> bool:
    try:
        found = pysequoia.verify(payload, lambda _: [owner], signature=signature)
    except RuntimeError:
        return False
    # A signature can name several issuers, and only this one was checked for expiry and revocation.
    named = {key.fingerprint for key, *_ in _keys(owner) if _is(key, issuer)}
    return any(valid.signing_key in named for valid in found.valid_sigs)


def _why_invalid(owner: pysequoia.Cert, issuer: str) -> str:
    if owner.is_revoked:
        return "is revoked"
    try:
        ends = [owner.expiration]
    except RuntimeError:
        return "has no valid self-signature, or one made with a weak algorithm such as SHA-1"
    for key, *signatures in _keys(owner):
        if key.tag != Tag.PublicSubkey or not _is(key, issuer):
            continue
        if any(s.signature_type == SignatureType.SubkeyRevocation for s in signatures):
            return "has revoked the subkey that signed"
        bindings = [s for s in signatures if s.signature_type == SignatureType.SubkeyBinding]
        latest = max(bindings, key=lambda s: s.signature_created or _EPOCH, default=None)
        if latest and latest.key_validity_period and key.key_created:
            ends.append(key.key_created + latest.key_validity_period)
    end = min(filter(None, ends), default=None)
    return f"expired on {end:%Y-%m-%d}" if end and end <= datetime.now(UTC) else ""


def _keys(certificate: pysequoia.Cert) -> Iterator[list[Packet]]:
    """The primary key and each subkey, with the packets that follow it."""
    group: list[Packet] = []
    for packet in PacketPile.from_bytes(bytes(certificate)):
        if packet.tag == Tag.PublicSubkey:
            yield group
            group = []
        group.append(packet)
    yield group


def _is(key: Packet, issuer: str) -> bool:
    return issuer in (key.fingerprint, key.key_id)


def _identifier(key: pysequoia.Cert) -> str:
    return key.fingerprint[-16:].upper()
