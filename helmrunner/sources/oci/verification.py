"""Verifies an OCI revision as a source's `spec.verify` asks."""

from dataclasses import dataclass

from helmrunner.api.resources import Key
from helmrunner.api.sources.common import IdentityVerification
from helmrunner.api.sources.ocirepository import OCIVerification
from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import errors
from helmrunner.sources.credentials import Secret
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.oci import cosign, keyless
from helmrunner.sources.oci.cosign import SignatureStatus
from helmrunner.sources.oci.keyless import findings
from helmrunner.sources.oci.keyless.program import Cosign
from helmrunner.sources.oci.keyless.trusted_root import TrustedRoots
from helmrunner.sources.oci.registry import RemoteRepository

_FINDINGS = {
    SignatureStatus.UNSIGNED: findings.UNSIGNED.text,
    SignatureStatus.WRONG_KEY: "is signed with the wrong key: no key in Secret '{secret}' matches",
    SignatureStatus.BAD_SIGNATURE: (
        "has a bad signature: it is damaged, or was made for another digest"
    ),
    SignatureStatus.VERIFIED: "",
}


@dataclass(frozen=True)
class Trust:
    """A Secret's public keys, or else a policy for keyless signatures."""

    secret: Key | None
    pems: tuple[bytes, ...]
    policy: keyless.Policy | None = None


class Verifier:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._cosign = Cosign()
        self._roots = TrustedRoots(lookup, self._cosign.download_root)
        self._verified: LRU[bool] = LRU()
        self._checks: SingleFlight[str] = SingleFlight()

    async def close(self) -> None:
        await self._checks.cancel()
        await self._roots.close()
        await self._cosign.close()

    async def trust(self, verify: IdentityVerification | None, namespace: str) -> Trust | None:
        """Reads what is trusted. Returns None only if the source asks for no verification."""
        if verify is None:
            return None
        if verify.provider != "cosign":
            raise unsupported(f"{verify.provider} signatures")
        if verify.secret_ref is None:
            return Trust(None, (), await self._policy(verify, namespace))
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
        check = (remote.session, digest, trust.pems, trust.policy and trust.policy.key)
        if not self._verified.get(check):
            # Messages name the Secret, so sources with different ones share no check.
            shared = (
                check,
                remote.timeout,
                trust.secret,
                trust.policy and trust.policy.root.origin,
            )
            try:
                finding = await self._checks.share(
                    shared, lambda: self._why_untrusted(remote, digest, trust)
                )
            except errors.SourceError as error:
                message = f"cannot check the signatures of '{revision}': {error}"
                raise errors.VerificationError(message) from error
            if finding:
                message = f"'{revision}' of {remote.repository} {finding}"
                raise errors.VerificationError(message, revision=revision)
            self._verified.put(check, True)
        message = f"verified signature of revision {revision}"
        if trust.policy and keyless.ANYONE in trust.policy.signers:
            message += "; any signer is accepted, since no matchOIDCIdentity names one"
        return message

    async def _policy(self, verify: IdentityVerification, namespace: str) -> keyless.Policy:
        signers = keyless.signers(verify.match_oidc_identity)
        await self._cosign.find()  # Here a first download does not count against spec.timeout.
        own = verify.trusted_root_secret_ref if isinstance(verify, OCIVerification) else None
        root = await self._roots.get(Key(namespace, own.name) if own else None)
        return keyless.Policy(signers, root)

    async def _why_untrusted(self, remote: RemoteRepository, digest: str, trust: Trust) -> str:
        if trust.policy:
            return await keyless.why_untrusted(self._cosign, remote, digest, trust.policy)
        keys = [key for pem in trust.pems if (key := cosign.public_key(pem))]
        status = await cosign.check_signatures(remote, digest, keys)
        finding = _FINDINGS[status].format(secret=trust.secret)
        return finding + cosign.caveat(status, keys)


def unsupported(feature: str) -> errors.SourceError:
    message = f"helmrunner does not support {feature}, and releases nothing unverified"
    return errors.VerificationError(message, retryable=False)
