"""Chooses which files of a large source to write to disk, from their names alone. No I/O."""

import bisect
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field

from helmrunner.sources.files import ignore

MAX_ENTRIES = 1_000_000
MAX_NAME_BYTES = 128 * 2**20
_MAX_LINK_HOPS = 40


@dataclass
class FileList:
    sizes: dict[str, int] = field(default_factory=dict)
    """The size of each file and link, by path."""
    links: dict[str, str] = field(default_factory=dict)
    """Each link's target, relative to its folder."""

    def rule_files(self) -> set[str]:
        """What must be on disk for `ignore.for_tree` to find all the rules."""
        return self._with_targets(p for p in self.sizes if posixpath.basename(p) == ignore.FILE)

    def kept(self, rules: ignore.Rules) -> tuple[set[str], list[str]]:
        """The paths that packing needs, and the excluded ones that deserve a warning."""
        paths = (p for p in self.sizes if not rules(p) and not (p in self.links and rules(f"{p}/")))
        needed = self._with_targets(paths) | self.rule_files()
        return needed, [p for p in self.sizes if p not in needed and rules.warns_about(p)]

    def _with_targets(self, paths: Iterable[str]) -> set[str]:
        """Adds the targets of links, even ignored ones, because a link is packed as a copy."""
        found, opened = set(paths), set()
        pending = [path for path in found if path in self.links]
        ordered = sorted(self.sizes) if pending else []
        while pending:
            link = pending.pop()
            target, reached = self._resolve(link)
            # Packing leaves out a link to a folder above itself.
            if target and target not in opened and not link.startswith(f"{target}/"):
                opened.add(target)
                start, end = (bisect.bisect_left(ordered, target + after) for after in "/0")
                reached += ordered[start:end] + ([target] if target in self.sizes else [])
            pending += [path for path in reached if path in self.links and path not in found]
            found.update(reached)
        return found

    def _resolve(self, link: str) -> tuple[str, list[str]]:
        """Where a link leads, or nothing if not into the source, and the links on the way."""
        ahead, place = link.split("/")[::-1], list[str]()
        passed: list[str] = []
        while ahead:
            part = ahead.pop()
            if part == "..":
                if not place:
                    return "", passed
                place.pop()
            elif (path := "/".join([*place, part])) in self.links:
                passed.append(path)
                if len(passed) > _MAX_LINK_HOPS or self.links[path].startswith("/"):
                    return "", passed
                ahead += self.links[path].split("/")[::-1]
            elif part not in ("", "."):
                place.append(part)
        return "/".join(place), passed
