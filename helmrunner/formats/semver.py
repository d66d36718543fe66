"""Chart versions and version ranges, read as Helm reads them (Masterminds semver)."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterable
from typing import Self

MAX_VERSION_LENGTH = 256
MAX_RANGE_LENGTH = 512
MAX_ALTERNATIVES = 32

_LABEL = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?(?:-({_LABEL}))?(?:\+({_LABEL}))?")
# Helm lets "|" into a number, which decides how "1||2 - 3" is read.
_PART = r"[0-9xX*|]+"
_PATTERN = rf"v?{_PART}(?:\.{_PART}){{0,2}}(?:-{_LABEL})?(?:\+{_LABEL})?"
_SPACE = r"[ \t\n\f\r]"
_HYPHEN_RANGE = re.compile(rf"{_SPACE}*({_PATTERN}){_SPACE}+-{_SPACE}+({_PATTERN}){_SPACE}*")
_TERM = re.compile(rf"(!=|>=|=>|<=|=<|~>|[=<>~^]|){_SPACE}*({_PATTERN})")
_SEPARATOR = re.compile(rf"{_SPACE}*,{_SPACE}*|{_SPACE}+")
_SYNONYMS = {"": "=", "=>": ">=", "=<": "<=", "~>": "~"}


@functools.total_ordering
@dataclasses.dataclass(frozen=True, eq=False)
class Version:
    """Equality and order ignore build metadata and spelling: v1.2 equals 1.2.0+a."""

    major: int
    minor: int
    patch: int
    prerelease: str
    metadata: str
    original: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_VERSION_LENGTH:
            raise ValueError(f"version is longer than {MAX_VERSION_LENGTH} characters")
        if not (match := _VERSION.fullmatch(text)):
            raise ValueError(f"{text!r} is not a semantic version")
        major, minor, patch = (int(part or 0) for part in match.group(1, 2, 3))
        if max(major, minor, patch) >= 2**64:
            raise ValueError(f"{text!r} has a number that is too large")
        prerelease = match[4] or ""
        if any(part.isdigit() and part != str(int(part)) for part in prerelease.split(".")):
            raise ValueError(f"{text!r} has a prerelease number that starts with 0")
        return cls(major, minor, patch, prerelease, match[5] or "", text)

    def with_metadata(self, metadata: str) -> Self:
        """The same version with other build metadata; an empty string removes it."""
        if metadata and not re.fullmatch(_LABEL, metadata):
            raise ValueError(f"{metadata!r} is not valid build metadata")
        changed = dataclasses.replace(self, metadata=metadata)
        prefix = "v" if self.original.startswith("v") else ""
        return dataclasses.replace(changed, original=f"{prefix}{changed}")

    @property
    def numbers(self) -> tuple[int, int, int]:
        return self.major, self.minor, self.patch

    @functools.cached_property
    def _order(self) -> tuple[tuple[int, int, int], bool, tuple[tuple[bool, int | str], ...]]:
        # Numeric identifiers sort before words.
        identifiers = tuple(
            (False, int(part)) if part.isdigit() and int(part) < 2**64 else (True, part)
            for part in self.prerelease.split(".")
        )
        return self.numbers, not self.prerelease, identifiers

    def __str__(self) -> str:
        prerelease = self.prerelease and f"-{self.prerelease}"
        metadata = self.metadata and f"+{self.metadata}"
        return f"{self.major}.{self.minor}.{self.patch}{prerelease}{metadata}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._order == other._order

    def __lt__(self, other: "Version") -> bool:
        return self._order < other._order

    def __hash__(self) -> int:
        return hash(self._order)


@dataclasses.dataclass(frozen=True)
class _Term:
    operator: str
    bound: Version
    given: int  # how many numbers precede the first wildcard or missing part

    @classmethod
    def parse(cls, operator: str, pattern: str) -> Self:
        numbers, dash, prerelease = pattern.removeprefix("v").partition("+")[0].partition("-")
        parts = [*numbers.split("."), "*"]
        given = next(index for index, part in enumerate(parts) if part in ("x", "X", "*"))
        bound = Version.parse(".".join(parts[:given] or "0") + dash + prerelease)
        return cls(_SYNONYMS.get(operator, operator), bound, given)

    def matches(self, version: Version) -> bool:
        bound, given = self.bound, self.given

        def shares(count: int) -> bool:
            return version.numbers[:count] == bound.numbers[:count]

        match self.operator:
            case "<":
                return version < bound
            case ">=":
                return version >= bound
            case ">" if given in (1, 2):
                return version.numbers[:given] > bound.numbers[:given]
            case ">":
                return version > bound
            case "<=" if given < 3:
                return version.numbers[: given or 2] <= bound.numbers[: given or 2]
            case "<=":
                return version <= bound
            case "!=" if given == 1:
                return not shares(1)
            case "!=" if given == 2:
                return not shares(2) or version.prerelease != bound.prerelease
            case "!=":
                return version != bound
            case "=" if given == 3:
                return version == bound
            case "^":
                fixed = 1 if bound.major else 2 if bound.minor else 3
                return version >= bound and shares(min(fixed, given or 3))
            case _:  # "~", or "=" with a wildcard
                unbounded = given == 3 and bound.numbers == (0, 0, 0)
                return version >= bound and (unbounded or shares(min(given, 2)))


@dataclasses.dataclass(frozen=True)
class Range:
    original: str
    _alternatives: tuple[tuple[_Term, ...], ...] = dataclasses.field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_RANGE_LENGTH:
            raise ValueError(f"version range is longer than {MAX_RANGE_LENGTH} characters")
        alternatives = _HYPHEN_RANGE.sub(r">= \1, <= \2 ", text).split("||")
        if len(alternatives) > MAX_ALTERNATIVES:
            raise ValueError(f"version range has more than {MAX_ALTERNATIVES} alternatives")
        try:
            return cls(text, tuple(_terms(alternative) for alternative in alternatives))
        except ValueError as error:
            raise ValueError(f"invalid version range {text!r}: {error}") from None

    def matches(self, version: Version) -> bool:
        """A prerelease matches only an alternative that itself names some prerelease."""
        return any(
            all(term.matches(version) for term in terms)
            for terms in self._alternatives
            if not version.prerelease or any(term.bound.prerelease for term in terms)
        )

    def __str__(self) -> str:
        return self.original


def parsed(text: str) -> Version | None:
    try:
        return Version.parse(text)
    except ValueError:
        return None


def newest(candidates: Iterable[str], range_text: str) -> str | None:
    """The candidate spelled exactly as the range, or else the highest one within it."""
    wanted = Range.parse(range_text or "*")
    versions = []
    for candidate in candidates:
        with contextlib.suppress(ValueError):
            versions.append(Version.parse(candidate))
    if any(version.original == range_text for version in versions):
        return range_text
    best = max(filter(wanted.matches, versions), default=None)
    return best.original if best else None


def _terms(alternative: str) -> tuple[_Term, ...]:
    rest = alternative.strip(" \t\n\f\r")
    terms = []
    while match := _TERM.match(rest):
        terms.append(_Term.parse(match[1], match[2]))
        if not (rest := rest[match.end() :]):
            return tuple(terms)
        if not (separator := _SEPARATOR.match(rest)):
            raise ValueError(f"unexpected {rest!r} after {match[0]!r}")
        rest = rest[separator.end() :]
    raise ValueError(f"expected a version at {rest!r}" if rest else "a version is missing")
