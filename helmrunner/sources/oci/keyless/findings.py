"""Why a keyless signature is refused."""

import enum
import re
from typing import NamedTuple


class Rank(enum.IntEnum):
    """Of several refused signatures, the highest is reported."""

    UNSIGNED = 0
    KEYED = 1
    DAMAGED = 2
    UNTRUSTED = 3
    WRONG_SIGNER = 4


class Finding(NamedTuple):
    rank: Rank
    text: str


UNSIGNED = Finding(Rank.UNSIGNED, "is unsigned: the registry holds no cosign signature for it")
KEYED = Finding(Rank.KEYED, "is signed with a key, and spec.verify has no secretRef that holds it")
DAMAGED = Finding(Rank.DAMAGED, "has a bad signature: it is damaged")
OTHER_DIGEST = Finding(Rank.DAMAGED, "has a bad signature: it was made for another digest")
NOT_LOGGED = Finding(Rank.UNTRUSTED, "has a signature that carries no transparency log entry")

_MISMATCH = re.compile(r'expected (SAN|issuer) value to match regex ".*", got "(.*)"')
_CAUSES = {
    "outside certificate validity": "has a signature that was made outside its certificate's "
    "validity",
    "failed to verify log inclusion": "has a signature that no trusted transparency log confirms",
    "failed to verify timestamps": "has a signature without a trusted timestamp",
    "failed to verify leaf certificate": "has a certificate that no trusted authority vouches for "
    "at the time of signing",
    "signed certificate timestamp": "has a certificate that no trusted certificate log confirms",
}


def of_cosign(error: str) -> Finding:
    """Words cosign's refusal. Its text only chooses the message: the exit code has decided."""
    if error.startswith("failed to verify certificate identity"):
        text = "is signed by an identity that matchOIDCIdentity does not accept"
        if found := _MISMATCH.search(error):
            text += f": its {'subject' if found[1] == 'SAN' else 'issuer'} is '{found[2][:300]}'"
        return Finding(Rank.WRONG_SIGNER, text)
    if error.startswith("open sha"):  # Without a bundle that parses, cosign wants a file.
        return DAMAGED
    for part, text in _CAUSES.items():
        if part in error:
            return Finding(Rank.UNTRUSTED, f"{text} (cosign: {error[:300]})")
    return Finding(Rank.DAMAGED, f"has a bad signature (cosign: {error[:300]})")
