"""Tells which of a source's Secrets the user cannot see, although the release may have them."""

from dataclasses import dataclass, field
from typing import TypeVar, cast

from helmrunner.api.resources import SECRET, Key, Resource
from helmrunner.api.sources import HelmRepository, OCIRepository
from helmrunner.kube.errors import Forbidden, KubeError
from helmrunner.sources.logins import UserLogins
from helmrunner.sources.lookup import Lookup

S = TypeVar("S", bound=HelmRepository | OCIRepository)


@dataclass
class Hidden:
    """Without `logins` nothing is hidden, so a Secret that cannot be read fails its source."""

    lookup: Lookup
    namespace: str
    logins: UserLogins | None
    notes: list[str] = field(default_factory=list)

    async def has(self, name: str, resource: Resource = SECRET) -> bool:
        if self.logins is None:
            return False
        key = Key(self.namespace, name)
        try:
            if await self.lookup.config(resource, key) or self.logins.has_cluster:
                return False
            self.notes.append(f"{resource.kind} '{key}' was not found")
        except Forbidden:
            self.notes.append(f"you may not read {resource.kind} '{key}'")
        except KubeError:
            return False
        return True

    async def without(self, source: S, *fields: str) -> S:
        """A copy whose spec lacks those of the fields that name a hidden Secret."""
        for name in fields:
            if (reference := getattr(source.spec, name, None)) and await self.has(reference.name):
                source = cast(S, source.replace(spec=source.spec.replace(**{name: None})))
        return source
