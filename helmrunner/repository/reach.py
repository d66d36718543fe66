"""Which Kustomizations a diff with a base has to build.

One whose inputs are the same on both sides is built only if its text could give an object that
the change needs or affects. Any doubt means that it is built.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.repository import placeholders
from helmrunner.repository.cluster import ClusterFiles, ref_of

_LEADS_ON = re.compile(
    r"kustomize\.toolkit\.fluxcd\.io/v\d|ArtifactGenerator|helmrunner\.io/(?:manifests|path)"
    # These make names that the text does not have, or use files that kustomize does not read.
    r"|name(?i:Prefix|Suffix)|fixTransformer|Replacement|replacements|\bvars\W*:|valuesFile"
    # These stand between a release and what it is made from.
    r"|\bHelmChart\b|ExternalArtifact|\binclude\W*:\s*-\s*(?:repository|fromPath|toPath)"
)
_CHART_SOURCES = ("GitRepository", "Bucket")


@dataclass
class Reach:
    keys: set[Key] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    wanted: set[tuple[str, str]] = field(default_factory=set)
    """The kinds and names of what a changed release lacks."""
    _words_of: dict[str, set[str] | None] = field(default_factory=dict, repr=False)

    def includes(self, key: Key, text: str, written: Iterable[tuple[str, str]]) -> bool:
        if key in self.keys or not self.wanted.isdisjoint(written):
            return True
        if text not in self._words_of:
            leads_on = _LEADS_ON.search(text)
            self._words_of[text] = None if leads_on else set(re.findall(r"[\w.-]+", text))
        return (words := self._words_of[text]) is None or not self.words.isdisjoint(words)

    def add_charts(self) -> bool:
        """Adds whatever may use a chart of the checkout. Returns whether that is new."""
        is_new = not self.words.issuperset(_CHART_SOURCES)
        self.words.update(_CHART_SOURCES)
        return is_new

    def extend(self, before: ClusterFiles, after: ClusterFiles, changed: frozenset[Key]) -> bool:
        """Adds what the two sides show to be needed. Returns whether that is anything new."""
        size = len(self.keys), len(self.words), len(self.wanted)
        lacking = set[tuple[str, str]]()
        self.keys |= {key for key, _ in before.digests.items() ^ after.digests.items()}
        names = {*before.missing, *after.missing}
        for side, other in (before, after), (after, before):
            for id_, applied in side.applied.items():
                if applied.differs_from(other.applied.get(id_)) and id_.kind != HELM_RELEASE.kind:
                    secret = placeholders.made_by(applied.body)
                    is_used = (id_.kind, (id_.namespace, id_.name)) in side.files.by_identity
                    names |= {id_.name} if is_used and id_.namespace else set()
                    names |= {secret.name} if secret else set()
            for release in side.files.releases:
                if release.key in changed or not other.defines(ref_of(release)):
                    needed = side.files.needed_by(release)[1:]
                    lacking |= {(ref.kind, ref.key.name) for ref in needed if not side.defines(ref)}
        # Every user of a shared source has its name, so the files that define it are tried first.
        names |= {name for _, name in lacking & self.wanted}
        self.wanted |= lacking
        # An object that one Kustomization drops may still be defined by another.
        names |= {id_.name for id_ in before.applied.keys() - after.applied.keys()}
        self.words |= names | {placeholders.GENERATOR_SUFFIX.sub("", name) for name in names}
        return size != (len(self.keys), len(self.words), len(self.wanted))
