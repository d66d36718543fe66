"""Names of repositories, tags and digests."""

import re
from typing import NamedTuple

from helmrunner.sources import errors, urls

DOCKER_HUB = "registry-1.docker.io"
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DOCKER_HUB_NAMES = ("docker.io", "index.docker.io", "registry.hub.docker.com")
_HOST = re.compile(r"([a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:]+\])(:[0-9]{1,5})?")
_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?")
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")


class Repository(NamedTuple):
    host: str
    name: str

    def __str__(self) -> str:
        return f"{self.host}/{self.name}"


def canonical_host(host: str) -> str:
    return DOCKER_HUB if host.lower() in _DOCKER_HUB_NAMES else host.lower()


def repository(url: str) -> Repository:
    """Parses `oci://HOST/NAME`, which must have no tag or digest."""
    found, version = split(url)
    if version:
        raise _invalid(url, "it must not contain a tag or a digest")
    return found


def split(url: str) -> tuple[Repository, str]:
    """The URL's repository, and its digest or else its tag, which may be empty."""
    if not url.startswith("oci://"):
        raise _invalid(url, "it must start with oci://")
    host, _, path = url.removeprefix("oci://").rstrip("/").partition("/")
    if "@" in host:
        raise _invalid(url, "credentials belong in a Secret")
    if not _HOST.fullmatch(host := canonical_host(host)):
        raise _invalid(url, "its host or port is malformed")
    path, _, digest = path.partition("@")
    name, _, tag = path.partition(":")
    if not _NAME.fullmatch(name):
        raise _invalid(url, "it needs a repository name of lower-case letters, digits and ._-/")
    if host == DOCKER_HUB and "/" not in name:
        name = f"library/{name}"
    return Repository(host, name), checked_digest(digest) if digest else tag and checked_tag(tag)


def checked_digest(text: str) -> str:
    if not DIGEST.fullmatch(text):
        raise errors.failed(f"'{text[:150]}' is not a sha256 or sha512 digest", retryable=False)
    return text


def checked_tag(text: str) -> str:
    """A tag cannot contain a `+`, so Helm stores it as `_`."""
    if not TAG.fullmatch(tag := text.replace("+", "_")):
        raise errors.failed(f"'{text[:150]}' is not a valid tag", retryable=False)
    return tag


def version_of(tag: str) -> str:
    return tag.replace("_", "+")


def is_version(text: str) -> bool:
    """Whether the text is a full semantic version, which `20240131` and `1.2` are not."""
    return bool(_VERSION.fullmatch(text))


def _invalid(url: str, why: str) -> errors.SourceError:
    return urls.refused(re.sub(r"@sha\d+:[0-9a-f]+$", "", url), why)
