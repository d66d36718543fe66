"""Whether a revision is signed by one of a project's keys, whatever its source asks for."""

from collections.abc import Sequence

from helmrunner.api.project import SigningKey
from helmrunner.sources.git.objects import Signed
from helmrunner.sources.oci import cosign
from helmrunner.sources.oci.cosign import SignatureStatus
from helmrunner.sources.oci.registry import RemoteRepository

_UNSIGNED = "is unsigned"
_UNKNOWN_KEY = "is not signed by any of the project's keys"


def why_untrusted_in_git(objects: Sequence[Signed], keys: Sequence[SigningKey]) -> str:
    """Empty if the commit or one of its tags has a trusted signature. Blocks."""
    from helmrunner.sources.git import openpgp

    numbered = ((n, key) for n, key in enumerate(keys) if key.is_openpgp)
    files = {f"signingKeys[{n}]": key.public_key.encode() for n, key in numbered}
    try:
        trusted = openpgp.read_keys(files)
    except ValueError as error:
        return f"cannot be verified: the project {error}"
    finding = _UNSIGNED
    for signed in filter(lambda each: each.signature, objects):
        try:
            openpgp.verify(signed.payload, signed.signature, trusted)
            return ""
        except openpgp.Untrusted as error:
            finding = str(error)
    return finding


async def why_untrusted_in_registry(
    remote: RemoteRepository, digest: str, keys: Sequence[SigningKey]
) -> str:
    """Empty if the manifest with this digest has a good cosign signature."""
    trusted = []
    for key in (each for each in keys if not each.is_openpgp):
        if (parsed := cosign.public_key(key.public_key.encode())) is None:
            return f"cannot be verified: the project's key '{key.name}' cannot be read"
        trusted.append(parsed)
    async with remote.deadline():
        status = await cosign.check_signatures(remote, digest, trusted)
    if status is SignatureStatus.VERIFIED:
        return ""
    if status is SignatureStatus.UNSIGNED:
        return _UNSIGNED
    return _UNKNOWN_KEY + cosign.caveat(status, trusted)
