"""Verifies a revision's signatures as `spec.verify` asks."""

import asyncio

from helmrunner.api.resources import Key
from helmrunner.api.sources import GitRepository
from helmrunner.api.sources.gitrepository import GitReference
from helmrunner.sources import errors
from helmrunner.sources.credentials import Secret
from helmrunner.sources.git import failures, objects
from helmrunner.sources.git.references import TAGS, ResolvedRef
from helmrunner.sources.lookup import Lookup


def mode(source: GitRepository) -> str:
    """The verification mode, or nothing if there is no `spec.verify`."""
    return source.spec.verify.mode.replace("head", "HEAD") if source.spec.verify else ""


def check_mode(source: GitRepository) -> None:
    ref = source.spec.ref or GitReference()
    is_tag = ref.name.startswith(TAGS) if ref.name else bool(ref.semver or ref.tag)
    if "Tag" in mode(source) and (ref.commit or not is_tag):
        message = f"spec.verify.mode '{mode(source)}' needs a spec.ref that selects a tag"
        raise failures.unverified("InvalidVerificationMode", message, retryable=False)


async def verify(
    source: GitRepository, lookup: Lookup, target: ResolvedRef, *, commit: bytes, tag: bytes
) -> str:
    """Returns the SourceVerified message. `commit` and `tag` are raw Git objects."""
    if not source.spec.verify:
        return ""
    key = Key(source.metadata.namespace, source.spec.verify.secret_ref.name)
    try:
        secret = await Secret.read(lookup, key)
    except errors.SourceError as error:
        raise errors.VerificationError(f"no keys to verify with: {error}") from error
    checks = []
    if "Tag" in mode(source):
        what = f"tag '{target.reference.removeprefix(TAGS)}@{target.tag or target.commit}'"
        signed = objects.split_tag(tag)
        reason = "InvalidTagSignature" if signed.signature else "InvalidGitObject"
        checks.append((what, signed, reason))
    if "HEAD" in mode(source):
        signed = objects.split_commit(commit)
        checks.append((f"commit '{target.commit}'", signed, "InvalidCommitSignature"))
    return await asyncio.to_thread(_verify, checks, secret, target.revision)


def _verify(checks: list[tuple[str, objects.Signed, str]], secret: Secret, revision: str) -> str:
    """Each check is a description, the signed object, and the reason if it fails."""
    from helmrunner.sources.git import openpgp

    files = {name: data for name, data in secret.data.items() if not name.endswith(".sshpub")}
    try:
        trusted = openpgp.read_keys(files)
    except ValueError as error:
        raise errors.VerificationError(f"Secret '{secret.key}' {error}") from None
    lines = ["verified signature of"]
    for what, signed, reason in checks:
        if not signed.signature:
            raise failures.unverified(reason, f"{what} is unsigned", revision=revision)
        for start, kind in ((b"-----BEGIN SSH", "SSH"), (b"-----BEGIN SIGNED", "X.509")):
            if signed.signature.startswith(start):
                message = f"{what} has an {kind} signature, and helmrunner supports only OpenPGP"
                raise failures.unverified(reason, message, revision=revision)
        try:
            signer = openpgp.verify(signed.payload, signed.signature, trusted)
        except openpgp.Untrusted as error:
            raise failures.unverified(reason, f"{what} {error}", revision=revision) from None
        lines.append(f"\t- {what} with key '{signer}'")
    return "\n".join(lines)
