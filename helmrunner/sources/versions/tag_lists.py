"""The tags that fetches have listed, kept so that `outdated` need not ask for them again."""

import re
import time
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from helmrunner.api.sources import GitRepository, HelmRepository, OCIRepository
from helmrunner.concurrency.lru import LRU
from helmrunner.sources import credentials

Tagged = GitRepository | HelmRepository | OCIRepository

_MEMORY_BYTES = 8 * 2**20
_ENTRY_BYTES = 500
_HAS_VERSION = re.compile(r"[0-9]\.[0-9]+\.[0-9]")


class TagList(NamedTuple):
    text: str
    """One tag a line, which takes a sixth of the memory of a list."""
    listed_at: float

    @classmethod
    def of(cls, tags: Iterable[str]) -> "TagList":
        """Keeps only tags with a version. Most of a registry's others are signatures."""
        return cls("\n".join(filter(_HAS_VERSION.search, tags)), time.monotonic())

    @property
    def age(self) -> float:
        return time.monotonic() - self.listed_at


class TagLists:
    def __init__(self) -> None:
        self._lists: LRU[TagList] = LRU(_MEMORY_BYTES)

    def get(self, source: Tagged, chart: str = "") -> TagList | None:
        return self._lists.get(key_of(source, chart))

    def put(self, source: Tagged, chart: str, tags: Iterable[str]) -> None:
        found = TagList.of(tags)
        self._lists.put(key_of(source, chart), found, weight=len(found.text) + _ENTRY_BYTES)


def key_of(source: Tagged, chart: str = "") -> Hashable:
    """Equal for sources that may share an answer: those of one URL without credentials.

    `chart` counts only in a HelmRepository of type oci, where each has a repository of its own.
    """
    spec, url = source.spec, source.spec.url.rstrip("/")
    names = ("secret_ref", "cert_secret_ref", "proxy_secret_ref", "service_account_name")
    secrets = [getattr(each, "name", each) for each in (getattr(spec, n, None) for n in names)]
    is_registry = isinstance(source, HelmRepository) and source.spec.type == "oci"
    where = f"{url}/{chart}" if is_registry else url
    owner = repr(credentials.owner_of(source, secrets))
    return isinstance(source, GitRepository), where, getattr(spec, "insecure", False), owner
