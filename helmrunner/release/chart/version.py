"""Tying a chart's version to the digest of the artifact that it came in."""

from helmrunner.formats.semver import Version

_DIGEST_CHARACTERS = 12


class RevisionMismatch(ValueError):
    pass


def digest_in(revision: str) -> str:
    """The digest that the status records for a `[tag@]algorithm:hex` revision."""
    return revision.partition("@")[2] if _tagged_version(revision) else revision


def with_digest(chart_version: str, revision: str) -> str:
    """The version with the digest appended, so that a chart pushed again is still an upgrade."""
    try:
        version = Version.parse(chart_version)
    except ValueError:
        raise RevisionMismatch(f"invalid chart version {chart_version}") from None
    tagged = _tagged_version(revision)
    if tagged and (tagged != version or "@" not in revision):
        tag = revision.partition("@")[0]
        raise RevisionMismatch(f"artifact revision {tag} does not match chart version {version}")
    _, *encoded = revision.split(":")
    if len(encoded) != 1 or len(encoded[0]) < _DIGEST_CHARACTERS:
        raise RevisionMismatch(f"invalid artifact revision {revision}")
    return str(version.with_metadata(encoded[0][:_DIGEST_CHARACTERS]))


def has_digest(chart_version: str, digest: str) -> bool:
    return chart_version.endswith("+" + digest.rpartition(":")[2][:_DIGEST_CHARACTERS])


def _tagged_version(revision: str) -> Version | None:
    try:
        return Version.parse(revision.partition("@")[0].replace("_", "+"))
    except ValueError:
        return None
