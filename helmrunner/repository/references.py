"""Finds the Secrets, ConfigMaps and sources that objects refer to, in the files or the cluster."""

import contextlib
import copy
from dataclasses import dataclass, field

from helmrunner.api.resources import SECRET, Key, Object, ObjectRef
from helmrunner.files.kinds import RESOURCES
from helmrunner.kube.errors import KubeError
from helmrunner.release.objects.manifest import ObjectId, as_map
from helmrunner.repository.objects import Checked, Objects
from helmrunner.sources.lookup import Lookup


@dataclass
class References:
    objects: Objects
    live: Lookup | None
    earlier: Objects = field(default_factory=Objects)
    """Objects that the cluster has before any Kustomization is built."""
    partial: bool = False
    """Whether a Secret that nothing in the files mentions may still exist."""

    def __post_init__(self) -> None:
        self._live: dict[ObjectRef, Object | None] = {}

    def find(self, ref: ObjectRef) -> Checked | None:
        return self.objects.by_ref.get(ref) or self.earlier.by_ref.get(ref)

    def maker(self, ref: ObjectRef) -> Object | None:
        found = self.objects.makers.get(ref.key) or self.earlier.makers.get(ref.key)
        return found if ref.kind == SECRET.kind else None

    async def content(self, ref: ObjectRef) -> Object | None:
        """The real object: that of the files, or else the live one. None for a placeholder."""
        found = self.find(ref)
        if found and not found.applied.guessed:
            return None if found.problems else found.applied.body
        if self.live and ref not in self._live:
            live = None
            with contextlib.suppress(KubeError):  # A reader without the right gets a placeholder.
                live = await self.live.config(RESOURCES[ref.kind], ref.key)
            self._live[ref] = live and live | {"kind": ref.kind}
        return self._live.get(ref)

    def why_hidden(self, ref: ObjectRef) -> str:
        """Why a Secret exists although the files do not show it. Empty if it does not exist."""
        if found := self.find(ref):
            place = found.applied.place
            return f"is encrypted with SOPS ({place})" if found.applied.guessed else ""
        if maker := self.maker(ref):
            return f"is made from {ObjectId.of(maker)}"
        may_exist = ref.kind == SECRET.kind and self.partial and not self.live
        may_exist = may_exist and ref not in self.earlier.deleted
        return "is not among the files" if may_exist else ""

    async def anonymous(self, source: Object) -> tuple[Object, list[str]]:
        """The source without the Secrets that are hidden, and a warning for each.

        A placeholder is never sent as a credential, and many sources are public anyway.
        """
        source, warnings, key = copy.deepcopy(source), [], Key.of(source)
        spec = as_map(source.get("spec"))
        chart = as_map(as_map(spec.get("chart")).get("spec"))
        fields = [(spec, n, spec[n]) for n in spec if n.lower().endswith("secretref")]
        for each in (spec, chart):
            verify = as_map(each.get("verify"))
            trusted = verify.get("secretRef") or verify.get("trustedRootSecretRef")
            fields.append((each, "verify", trusted))
        for holder, name, reference in fields:
            ref = ObjectRef(SECRET.kind, Key(key.namespace, as_map(reference).get("name", "")))
            if ref.key.name and (why := self.why_hidden(ref)) and not await self.content(ref):
                del holder[name]
                if name == "secretRef" and spec.get("provider") == "github":
                    del spec["provider"]  # It is nothing without its Secret.
                effect = "is not verified" if name == "verify" else "is read without it"
                warnings.append(f"Secret '{ref.key}' {why}, so {source['kind']} '{key}' {effect}")
        return source, warnings
