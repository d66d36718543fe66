"""The versions of Helm that helmrunner is tested with."""

from helmrunner.formats.semver import Version

VERSIONS = ("4.2.0",)


def includes(version: Version) -> bool:
    return version in map(Version.parse, VERSIONS)


def warning(version: str) -> str:
    return (
        f"{version} is untested (tested: {', '.join(VERSIONS)}), so the shortcuts that rely on "
        "Helm's internals are off, and actions are slower"
    )
