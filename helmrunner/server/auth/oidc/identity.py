"""Turns a provider's claims into the names that RBAC sees. It does no I/O."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from helmrunner.errors import InputError

Claims = Mapping[str, Any]

_MAX_NAME_LENGTH = 512


class ClaimError(Exception):
    """The claims give no usable identity. The message is shown to the person."""


@dataclass(frozen=True)
class Identity:
    """The provider's names, without the prefixes."""

    name: str
    groups: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    """Why each of the other groups cannot be used."""


@dataclass(frozen=True, kw_only=True)
class ClaimMapping:
    username_claim: str = "email"
    username_prefix: str = "oidc:"
    groups_claim: str = "groups"
    """Empty for no groups."""
    groups_prefix: str = "oidc:"
    only_groups: frozenset[str] = frozenset()
    """Empty for all of them."""

    def __post_init__(self) -> None:
        if not self.username_claim:
            raise InputError("--oidc-username-claim cannot be empty")
        for flag, prefix in (("username", self.username_prefix), ("groups", self.groups_prefix)):
            if why := _why_unusable(prefix, "x"):
                raise InputError(f"with --oidc-{flag}-prefix={prefix!r}, every name {why}")

    def has_name(self, claims: Claims) -> bool:
        return _find(claims, self.username_claim) is not None

    def has_groups(self, claims: Claims) -> bool:
        return not self.groups_claim or _find(claims, self.groups_claim) is not None

    def identity(self, claims: Claims) -> Identity:
        claim = self.username_claim
        if (name := _find(claims, claim)) is None:
            raise ClaimError(
                f"the provider sent no claim {claim!r} to name you by; ask your administrator to "
                "check the scopes and the user's claim"
            )
        if why := _why_unusable(self.username_prefix, name):
            raise ClaimError(f"your claim {claim!r} cannot be a user's name: it {why}")
        # As in the API server, an absent claim counts as verified. Cognito sends a string.
        if claim == "email" and str(claims.get("email_verified", True)).lower() != "true":
            raise ClaimError(f"the provider has not verified your address {name}")
        groups, dropped = [], []
        for group in self._groups(claims):
            if why := _why_unusable(self.groups_prefix, group):
                dropped.append(f"{group!r:.80} {why}")
            elif not self.only_groups or group in self.only_groups:
                groups.append(group)
        return Identity(name, tuple(dict.fromkeys(groups)), tuple(dropped))

    def names(self, identity: Identity) -> tuple[str, tuple[str, ...]]:
        """The user and the groups for RBAC. A cookie may be older than the flags, so it checks."""
        if why := _why_unusable(self.username_prefix, identity.name):
            raise ClaimError(f"your name {why}")
        groups = (
            self.groups_prefix + group
            for group in identity.groups
            if not _why_unusable(self.groups_prefix, group)
            and (not self.only_groups or group in self.only_groups)
        )
        return self.username_prefix + identity.name, tuple(groups)

    def _groups(self, claims: Claims) -> list[Any]:
        found = _find(claims, self.groups_claim) if self.groups_claim else []
        if found is None and _find(claims, f"_claim_names.{self.groups_claim}"):
            raise ClaimError(
                "the provider has left out your groups, as it does if they are too many; ask "
                "your administrator to have it send only those of this application"
            )
        if not isinstance(found, list | str | None):
            raise ClaimError(f"your claim {self.groups_claim!r} is not a list of groups")
        return [found] if isinstance(found, str) else found or []


def _find(claims: object, path: str) -> Any:
    """A claim by its whole name, which may be a URL, or else by a path with dots."""
    if not isinstance(claims, Mapping):
        return None
    first, dot, rest = path.partition(".")
    return _find(claims.get(first), rest) if dot and path not in claims else claims.get(path)


def _why_unusable(prefix: str, claimed: object) -> str:
    if not isinstance(claimed, str):
        return "is not text"
    name = prefix + claimed
    if not claimed:
        return "is empty"
    if len(name) > _MAX_NAME_LENGTH:
        return f"is longer than {_MAX_NAME_LENGTH} characters"
    if not name.isprintable():
        return "has a control or invisible character"
    if name != name.strip():  # A header would lose the space, and so name someone else.
        return "starts or ends with a space"
    if unicodedata.normalize("NFKC", name).casefold().startswith("system:"):
        return "starts with system:, which Kubernetes reserves"
    return ""
