"""Binds a signature to a digest, and writes it as the Sigstore bundle that cosign is given.

Each bundle is built from the values that were checked here, so that cosign cannot read another
statement out of the same bytes.
"""

import base64
import hashlib
import ssl
from dataclasses import dataclass
from typing import Any

import orjson

from helmrunner.sources.oci import cosign
from helmrunner.sources.oci.keyless import findings
from helmrunner.sources.oci.keyless.findings import Finding

_CERTIFICATE = "dev.sigstore.cosign/certificate"
_LOG_ENTRY = "dev.sigstore.cosign/bundle"


@dataclass(frozen=True)
class Bundle:
    content: bytes
    digest: str
    """Of what was signed: a classic signature's payload, or else the manifest."""
    timestamped: bool = False
    """Whether a timestamp authority gives the time of signing, since Rekor 2 does not."""


def prepare(signature: cosign.Signature, digest: str) -> Bundle | Finding:
    try:
        if isinstance(signature, cosign.Classic):
            return _from_classic(signature, digest)
        return _from_referrer(orjson.loads(signature), digest)
    except cosign.MALFORMED:
        return findings.DAMAGED


def _from_classic(signature: cosign.Classic, digest: str) -> Bundle | Finding:
    """cosign takes a trusted root only with a bundle, and version 0.1 has the same parts."""
    annotations = signature.annotations
    if not annotations.get(_CERTIFICATE):
        return findings.KEYED
    if cosign.digest_in(signature.payload) != digest:
        return findings.OTHER_DIGEST
    if not annotations.get(_LOG_ENTRY):
        return findings.NOT_LOGGED
    logged = orjson.loads(annotations[_LOG_ENTRY])
    entry = logged["Payload"]
    body = orjson.loads(base64.b64decode(entry["body"]))
    certificate = ssl.PEM_cert_to_DER_cert(annotations[_CERTIFICATE].strip())
    checksum = hashlib.sha256(signature.payload).digest()
    bundle = {
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": _base64(certificate)}]},
            "tlogEntries": [
                {
                    "logIndex": entry["logIndex"],
                    "logId": {"keyId": _base64(bytes.fromhex(entry["logID"]))},
                    "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
                    "integratedTime": entry["integratedTime"],
                    "inclusionPromise": {"signedEntryTimestamp": logged["SignedEntryTimestamp"]},
                    "canonicalizedBody": entry["body"],
                }
            ],
        },
        "messageSignature": {
            "messageDigest": {"algorithm": "SHA2_256", "digest": _base64(checksum)},
            "signature": signature.encoded,
        },
    }
    return Bundle(orjson.dumps(bundle), f"sha256:{checksum.hex()}")


def _from_referrer(found: dict[str, Any], digest: str) -> Bundle | Finding:
    envelope, material = found["dsseEnvelope"], found["verificationMaterial"]
    payload = base64.b64decode(envelope["payload"])
    statement = orjson.loads(payload)
    if not cosign.is_signature(statement):
        return findings.UNSIGNED
    if "publicKey" in material:
        return findings.KEYED
    if not cosign.is_about(statement, digest):
        return findings.OTHER_DIGEST
    if not (entries := material.get("tlogEntries")):
        return findings.NOT_LOGGED
    bundle = {
        "mediaType": found["mediaType"],
        "verificationMaterial": material,
        "dsseEnvelope": {
            "payload": _base64(payload),
            "payloadType": cosign.STATEMENT_TYPE,
            "signatures": envelope["signatures"],
        },
    }
    timestamped = not any(entry.get("inclusionPromise") for entry in entries)
    return Bundle(orjson.dumps(bundle), digest, timestamped)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
