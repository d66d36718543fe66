"""The entries of a Docker configuration, in a Secret or in a user's file."""

import base64
import fnmatch
import re

from helmrunner.sources.http import Access
from helmrunner.sources.oci import reference
from helmrunner.sources.oci.identity import Identity
from helmrunner.sources.oci.reference import Repository

MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
"""What reading JSON of another shape raises."""


def split(key: str) -> tuple[str, str]:
    """The host and the path that an entry's key names."""
    host, _, path = re.sub(r"^\w+://", "", key).partition("/")
    return reference.canonical_host(host), re.sub(r"^v[12](/|$)", "", path).strip("/")


def rank(key: str, repository: Repository) -> tuple[int, bool] | None:
    """Ranks an entry as the kubelet does: `*` matches one label of the host, a path a prefix."""
    host, path = split(key)
    pattern, _, port = host.partition(":")
    name, _, wanted_port = repository.host.partition(":")
    patterns, labels = pattern.split("."), name.split(".")
    matches = (
        port == wanted_port
        and len(patterns) == len(labels)
        and (pattern == name or all(map(fnmatch.fnmatchcase, labels, patterns)))
        and (not path or f"{repository.name}/".startswith(f"{path}/"))
    )
    return (len(path), "*" not in host) if matches else None


def identity(entry: dict[str, str]) -> Identity:
    username, password = entry.get("username") or "", entry.get("password") or ""
    if encoded := (entry.get("auth") or "").strip():
        text = base64.b64decode(encoded + "==").decode(errors="surrogateescape")
        username, password = text.split(":", 1)
    login = (str(username), str(password)) if username or password else None
    access = Access(login, token=str(entry.get("registrytoken") or ""))
    return Identity(access, str(entry.get("identitytoken") or ""))
