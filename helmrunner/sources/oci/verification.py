"""Verifies an OCI revision as a source's `spec.verify` asks."""

from dataclasses import dataclass

from helmrunner.api.resources import Key
from helmrunner.api.sources.common import IdentityVerification
from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import errors
from helmrunner.sources.credentials import Secret
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.oci import cosign
from helmrunner.sources.oci.cosign import SignatureStatus
from helmrunner.sources.oci.registry import RemoteRepository

_FINDINGS = {
    SignatureStatus.UNSIGNED: "is unsigned: the registry holds no cosign signature for it",
    SignatureStatus.WRONG_KEY: "is signed with the wrong key: no key in Secret '{secret}' matches",
    SignatureStatus.BAD_SIGNATURE: (
        "has a bad signature: it is damaged, or was made for another digest"
    ),
}


@dataclass(frozen=True)
class Trust:
    secret: Key
    pems: tuple[bytes, ...]


class Verifier:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._verified: LRU[bool] = LRU()
        self._checks: SingleFlight[SignatureStatus] = SingleFlight()

    async def close(self) -> None:
        await self._checks.cancel()

    async def trust(self, verify: IdentityVerification | None, namespace: str) -> Trust | None:
        """Reads the trusted keys. Returns None only if the source asks for no verification."""
        if verify is None:
            return None
        if verify.provider != "cosign":
            raise unsupported(f"{verify.provider} signatures")
        if verify.secret_ref is None:
            raise unsupported("keyless cosign signatures (spec.verify has no secretRef)")
        key = Key(namespace, verify.secret_ref.name)
        try:
            secret = await Secret.read(self._lookup, key)
        except errors.SourceError as error:
            raise errors.VerificationError(f"cannot read the trusted keys: {error}") from error
        pems = {name: pem for name, pem in sorted(secret.data.items()) if name.endswith(".pub")}
        if not pems:
            raise errors.VerificationError(f"Secret '{key}' has no public key named *.pub")
        for name, pem in pems.items():
            if cosign.public_key(pem) is None:
                message = f"Secret '{key}' has no PEM ECDSA, RSA or Ed25519 public key in '{name}'"
                raise errors.VerificationError(message)
        return Trust(key, tuple(pems.values()))

    async def check(
        self, remote: RemoteRepository, digest: str, trust: Trust, *, revision: str
    ) -> str:
        """Raises unless the signature is valid, and returns the SourceVerified message."""
        check = (remote.session, digest, trust.pems)
        if not self._verified.get(check):
            keys = [key for pem in trust.pems if (key := cosign.public_key(pem))]
            try:
                result = await self._checks.share(
                    (check, remote.timeout), lambda: cosign.check_signatures(remote, digest, keys)
                )
            except errors.SourceError as error:
                message = f"cannot read the signatures of '{revision}': {error}"
                raise errors.VerificationError(message) from error
            if result is not SignatureStatus.VERIFIED:
                finding = _FINDINGS[result].format(secret=trust.secret)
                message = f"'{revision}' of {remote.repository} {finding}"
                raise errors.VerificationError(message, revision=revision)
            self._verified.put(check, True)
        return f"verified signature of revision {revision}"


def unsupported(feature: str) -> errors.SourceError:
    message = f"helmrunner does not support {feature}, and releases nothing unverified"
    return errors.VerificationError(message, retryable=False)
