"""Parses commit and tag objects. No I/O."""

import re
from dataclasses import dataclass

_SIGNATURE_HEADER = re.compile(rb"^gpgsig ((?:.*\n)(?: .*\n)*)", re.MULTILINE)
_SIGNATURE_START = re.compile(
    rb"^-----BEGIN (PGP SIGNATURE|PGP MESSAGE|SSH SIGNATURE|SIGNED MESSAGE)-----", re.MULTILINE
)


@dataclass(frozen=True)
class Signed:
    payload: bytes
    signature: bytes
    """Empty if there is none."""


def split_commit(commit: bytes) -> Signed:
    headers = commit.partition(b"\n\n")[0] + b"\n"
    if not (found := _SIGNATURE_HEADER.search(headers)):
        return Signed(commit, b"")
    return Signed(commit[: found.start()] + commit[found.end() :], found[1].replace(b"\n ", b"\n"))


def split_tag(tag: bytes) -> Signed:
    start = max((found.start() for found in _SIGNATURE_START.finditer(tag)), default=len(tag))
    return Signed(tag[:start], tag[start:])


def subject(commit: bytes) -> str:
    line = commit.partition(b"\n\n")[2].partition(b"\n")[0].decode(errors="replace")
    return line if len(line) <= 50 else f"{line[:50]}..."
