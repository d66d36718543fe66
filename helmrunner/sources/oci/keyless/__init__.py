"""Checks keyless signatures: our registry client fetches them, and cosign verifies the files."""

import asyncio
import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import re2

from helmrunner.api.sources.common import OIDCIdentityMatch
from helmrunner.sources import errors
from helmrunner.sources.oci import cosign
from helmrunner.sources.oci.keyless import bundles
from helmrunner.sources.oci.keyless.findings import UNSIGNED, Finding, Rank
from helmrunner.sources.oci.keyless.program import Cosign, Signer
from helmrunner.sources.oci.keyless.trusted_root import TrustedRoot
from helmrunner.sources.oci.registry import RemoteRepository

MAX_RUNS = 50
"""cosign takes one signature and one signer at a time, and anyone who can push can add some."""
ANYONE = Signer("", "")


@dataclass(frozen=True)
class Policy:
    signers: tuple[Signer, ...]
    root: TrustedRoot

    @property
    def key(self) -> tuple[object, ...]:
        return self.signers, hashlib.sha256(self.root.content).digest()


def signers(matchers: Sequence[OIDCIdentityMatch]) -> tuple[Signer, ...]:
    """As in Flux, an empty list or pattern accepts anyone."""
    options = re2.Options()
    options.log_errors = False
    for index, matcher in enumerate(matchers):
        for name, pattern in (("issuer", matcher.issuer), ("subject", matcher.subject)):
            with contextlib.suppress(re2.error):
                if "\0" not in pattern and re2.compile(pattern, options):
                    continue
            place = f"spec.verify.matchOIDCIdentity[{index}].{name}"
            message = f"{place} {pattern[:200]!r} is not a valid regular expression"
            raise errors.VerificationError(message, retryable=False)
    return tuple(dict.fromkeys(Signer(each.issuer, each.subject) for each in matchers)) or (ANYONE,)


async def why_untrusted(
    program: Cosign, remote: RemoteRepository, digest: str, policy: Policy
) -> str:
    """Empty if a signature is good. Otherwise, the fault of the one that came closest."""
    closest, runs = UNSIGNED, 0
    async with remote.deadline(), contextlib.aclosing(cosign.signatures(remote, digest)) as found:
        async for signature in found:
            bundle = await asyncio.to_thread(bundles.prepare, signature, digest)
            if isinstance(bundle, Finding):
                closest = max(closest, bundle, key=lambda each: each.rank)
                continue
            for signer in policy.signers:
                if (runs := runs + 1) > MAX_RUNS:
                    return f"{closest.text}; helmrunner gave up after {MAX_RUNS} checks"
                if (finding := await program.verify(bundle, signer, policy.root)) is None:
                    return ""
                closest = max(closest, finding, key=lambda each: each.rank)
                if finding.rank is not Rank.WRONG_SIGNER:
                    break
    return closest.text
