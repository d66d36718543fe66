"""A Sigstore that lives in the test: a CA, a certificate log, Rekor, a timestamp authority, TUF.

It only makes files. Real cosign judges them.
"""

import base64
import hashlib
import json
import os
import struct
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.loopback import CLOSED
from tests.support.registry import INDEX, MANIFEST

# cosign would otherwise ask Sigstore's public TUF repository. Child processes inherit this.
os.environ["TUF_MIRROR"] = f"http://{CLOSED}"
for _name in ("TUF_ROOT_JSON", "HELMRUNNER_SIGSTORE_TRUSTED_ROOT"):
    os.environ.pop(_name, None)

ISSUER = "https://issuer.invalid"
SUBJECT = "https://git.invalid/team/app/release.yml@refs/tags/v1"
SIGNATURE = "https://sigstore.dev/cosign/sign/v1"
BUNDLE = "application/vnd.dev.sigstore.bundle.v0.3+json"
SIGNED_AT = datetime.now(UTC).replace(microsecond=0) - timedelta(days=30)
"""As with any real signature, the certificate has long expired."""
_YEAR = timedelta(days=365)
_STATEMENT = "application/vnd.in-toto+json"


class Key:
    def __init__(self):
        self.private = ec.generate_private_key(ec.SECP256R1())
        self.public = self.private.public_key()
        self.der = self.public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.id = _sha256(self.der)

    def sign(self, data):
        return self.private.sign(data, ec.ECDSA(hashes.SHA256()))


class Sigstore:
    def __init__(self):
        self.ca, self.certificate_log, self.rekor, self.tsa = Key(), Key(), Key(), Key()

    def trusted_root(self):
        since = {"start": (SIGNED_AT - _YEAR).strftime("%Y-%m-%dT%H:%M:%SZ")}

        def log(key):
            public = {"rawBytes": b64(key.der), "keyDetails": "PKIX_ECDSA_P256_SHA_256"}
            return {
                "baseUrl": f"http://{CLOSED}",
                "hashAlgorithm": "SHA2_256",
                "publicKey": public | {"validFor": since},
                "logId": {"keyId": b64(key.id)},
            }

        def authority(*chain):
            certificates = [{"rawBytes": b64(each.public_bytes(Encoding.DER))} for each in chain]
            return {"certChain": {"certificates": certificates}, "validFor": since}

        ca = self._issue(self.ca, "ca", _YEAR, [(x509.BasicConstraints(True, None), True)])
        stamping = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        tsa = self._issue(self.tsa, "tsa", _YEAR, [(stamping, True)])
        root = {
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": [log(self.rekor)],
            "ctlogs": [log(self.certificate_log)],
            "certificateAuthorities": [authority(ca)],
            "timestampAuthorities": [authority(tsa, ca)],
        }
        return json.dumps(root)

    def classic(self, digest, *, at=SIGNED_AT, logged=True, **identity):
        """The payload and the annotations of a layer of the `.sig` tag, as cosign 2 writes it."""
        key, certificate = self._signer(**identity)
        critical = {"image": {"docker-manifest-digest": digest}, "type": "cosign container image"}
        payload = _json({"critical": critical, "optional": None})
        signature, pem = b64(key.sign(payload)), certificate.public_bytes(Encoding.PEM)
        spec = {
            "data": {"hash": _hash(payload)},
            "signature": {"content": signature, "publicKey": {"content": b64(pem)}},
        }
        entry, promise = self._log("hashedrekord", spec, at)
        annotations = {
            "dev.cosignproject.cosign/signature": signature,
            "dev.sigstore.cosign/certificate": pem.decode(),
        }
        if logged:
            logged = {"SignedEntryTimestamp": promise, "Payload": entry}
            annotations["dev.sigstore.cosign/bundle"] = json.dumps(logged)
        return payload, annotations

    def bundle(self, digest, *, at=SIGNED_AT, logged=True, tsa=False, kind=SIGNATURE, **identity):
        """As cosign 3 writes it. With `tsa`, the time is a timestamp authority's, not Rekor's."""
        key, certificate = self._signer(**identity)
        payload = _json(statement(digest, kind))
        signature = key.sign(b"DSSEv1 28 %b %d %b" % (_STATEMENT.encode(), len(payload), payload))
        signatures = [{"sig": b64(signature)}]
        envelope = {"payload": b64(payload), "payloadType": _STATEMENT, "signatures": signatures}
        verifier = b64(certificate.public_bytes(Encoding.PEM))
        spec = {
            "envelopeHash": _hash(_json(envelope)),
            "payloadHash": _hash(payload),
            "signatures": [{"signature": b64(signature), "verifier": verifier}],
        }
        entry, promise = self._log("dsse", spec, at)
        top = b64(_sha256(b"\0" + base64.b64decode(entry["body"])))
        note = f"rekor.invalid - 1\n1\n{top}\n"
        signed = b64(self.rekor.id[:4] + self.rekor.sign(note.encode()))
        checkpoint = {"envelope": f"{note}\n\N{EM DASH} rekor.invalid {signed}\n"}
        record = {
            "logId": {"keyId": b64(self.rekor.id)},
            "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": str(entry["integratedTime"]),
            "inclusionProof": {"rootHash": top, "treeSize": "1", "checkpoint": checkpoint},
            "canonicalizedBody": entry["body"],
        }
        material = {
            "certificate": {"rawBytes": b64(certificate.public_bytes(Encoding.DER))},
            "tlogEntries": [record] if logged else [],
        }
        if tsa:
            stamps = [{"signedTimestamp": b64(self._timestamp(signature, at))}]
            material["timestampVerificationData"] = {"rfc3161Timestamps": stamps}
        else:
            record["inclusionPromise"] = {"signedEntryTimestamp": promise}
        return {"mediaType": BUNDLE, "verificationMaterial": material, "dsseEnvelope": envelope}

    def _issue(self, key, name, life, extensions):
        issuer = x509.Name.from_rfc4514_string("CN=ca")
        subject = x509.Name.from_rfc4514_string(f"CN={name}" if name else "")
        span = SIGNED_AT - life, SIGNED_AT + life
        builder = x509.CertificateBuilder(issuer, subject, key.public, 1, *span)
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self.ca.private, hashes.SHA256())

    def _signer(self, subject=SUBJECT, issuer=ISSUER):
        """A key, and its certificate with the certificate log's promise (RFC 6962) in it."""
        key, life = Key(), timedelta(minutes=5)
        name = x509.UniformResourceIdentifier if "://" in subject else x509.RFC822Name
        extensions = [
            (x509.SubjectAlternativeName([name(subject)]), True),
            (x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]), False),
            _extension("1.3.6.1.4.1.57264.1.8", _der(0x0C, issuer.encode())),
        ]
        draft = self._issue(key, "", life, extensions).tbs_certificate_bytes
        when = struct.pack(">Q", int(SIGNED_AT.timestamp()) * 1000)
        signed = b"\0\0" + when + b"\0\1" + self.ca.id + _sized(draft, 3) + b"\0\0"
        signature = _sized(self.certificate_log.sign(signed), 2)
        promise = b"\0" + self.certificate_log.id + when + b"\0\0\4\3" + signature
        promises = _der(0x04, _sized(_sized(promise, 2), 2))
        extensions.append(_extension("1.3.6.1.4.1.11129.2.4.2", promises))
        return key, self._issue(key, "", life, extensions)

    def _log(self, kind, spec, at):
        entry = {
            "body": b64(_json({"apiVersion": "0.0.1", "kind": kind, "spec": spec})),
            "integratedTime": int(at.timestamp()),
            "logID": self.rekor.id.hex(),
            "logIndex": 0,
        }
        return entry, b64(self.rekor.sign(_json(entry)))

    def _timestamp(self, signature, at):
        """An RFC 3161 response."""

        def oid(text):
            return _der(0x06, bytes.fromhex(text))

        def attribute(name, value):
            return _der(0x30, oid(name), _der(0x31, value))

        one, tst_info = _der(0x02, b"\1"), oid("2a864886f70d0109100104")
        sha256 = _der(0x30, oid("608648016503040201"))
        imprint = _der(0x30, sha256, _der(0x04, _sha256(signature)))
        when = _der(0x18, at.strftime("%Y%m%d%H%M%SZ").encode())
        info = _der(0x30, one, oid("2a03"), imprint, one, when)
        attributes = (
            attribute("2a864886f70d010903", tst_info),
            attribute("2a864886f70d010904", _der(0x04, _sha256(info))),
        )
        signer = _der(
            *(0x30, one, _der(0x30, x509.Name.from_rfc4514_string("CN=ca").public_bytes(), one)),
            *(sha256, _der(0xA0, *attributes), _der(0x30, oid("2a8648ce3d040302"))),
            _der(0x04, self.tsa.sign(_der(0x31, *attributes))),
        )
        content = _der(0x30, tst_info, _der(0xA0, _der(0x04, info)))
        data = _der(0x30, _der(0x02, b"\3"), _der(0x31, sha256), content, _der(0x31, signer))
        token = _der(0x30, oid("2a864886f70d010702"), _der(0xA0, data))
        return _der(0x30, _der(0x30, _der(0x02, b"\0")), token)


def statement(digest, kind=SIGNATURE):
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"digest": dict([digest.split(":")])}],
        "predicateType": kind,
        "predicate": {},
    }


def attach(registry, name, digest, *signatures):
    """Makes these, from `classic` and `bundle`, the only signatures of the digest."""
    config, layers, referrers = registry.put_blob(name, b"{}"), [], []
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config}
    for signature in signatures:
        if isinstance(signature, tuple):
            layers.append(registry.put_blob(name, signature[0]) | {"annotations": signature[1]})
            continue
        body = _json(manifest | {"layers": [registry.put_blob(name, _json(signature), BUNDLE)]})
        referrer = {"digest": registry.put_manifest(name, "", body), "size": len(body)}
        referrers.append(referrer | {"mediaType": MANIFEST, "artifactType": BUNDLE})
    tag, index = digest.replace(":", "-"), {"schemaVersion": 2, "mediaType": INDEX}
    registry.put_manifest(name, f"{tag}.sig", manifest | {"layers": layers})
    registry.put_manifest(name, tag, index | {"manifests": referrers})


class Tuf:
    """A TUF repository with one key for every role. `root` is what a client starts from."""

    def __init__(self):
        self._key = ed25519.Ed25519PrivateKey.generate()
        public = {"public": self._key.public_key().public_bytes_raw().hex()}
        key = {"keytype": "ed25519", "scheme": "ed25519", "keyval": public}
        self._id = _sha256(_json(key)).hex()
        role = {"keyids": [self._id], "threshold": 1}
        roles = dict.fromkeys(("root", "timestamp", "snapshot", "targets"), role)
        self.root = self._sign("root", keys={self._id: key}, roles=roles, consistent_snapshot=True)

    def files(self, trusted_root):
        """By the path that they are served at."""
        content = trusted_root.encode()
        checksum = _sha256(content).hex()
        target = {"length": len(content), "hashes": {"sha256": checksum}}
        return {
            "/timestamp.json": self._sign("timestamp", meta={"snapshot.json": {"version": 1}}),
            "/1.snapshot.json": self._sign("snapshot", meta={"targets.json": {"version": 1}}),
            "/1.targets.json": self._sign("targets", targets={"trusted_root.json": target}),
            f"/targets/{checksum}.trusted_root.json": content,
        }

    def _sign(self, role, **fields):
        expires = (SIGNED_AT + _YEAR).strftime("%Y-%m-%dT%H:%M:%SZ")
        signed = {"_type": role, "spec_version": "1.0.31", "version": 1, "expires": expires}
        signed |= fields
        signature = {"keyid": self._id, "sig": self._key.sign(_json(signed)).hex()}
        return _json({"signed": signed, "signatures": [signature]})


def b64(data):
    return base64.b64encode(data).decode()


def _json(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _sha256(data):
    return hashlib.sha256(data).digest()


def _hash(data):
    return {"algorithm": "sha256", "value": _sha256(data).hex()}


def _sized(data, width):
    return len(data).to_bytes(width) + data


def _der(tag, *parts):
    body = b"".join(parts)
    if len(body) < 128:
        return bytes([tag]) + _sized(body, 1)
    width = 1 if len(body) < 256 else 2
    return bytes([tag, 0x80 + width]) + _sized(body, width)


def _extension(oid, value):
    return x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), value), False
