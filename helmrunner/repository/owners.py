"""The objects that one Kustomization or one parent HelmRelease applies."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import Kustomization
from helmrunner.api.resources import Object, ObjectRef
from helmrunner.files import read, substitution
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.postrender import combined
from helmrunner.release import annotations
from helmrunner.release.chart.source import reference_of
from helmrunner.release.objects import manifest
from helmrunner.repository import objects, placeholders
from helmrunner.repository.build import Builder
from helmrunner.repository.cluster import Applied, listed, ref_of
from helmrunner.repository.objects import Checked
from helmrunner.repository.post_build import PostBuild
from helmrunner.repository.reach import Reach
from helmrunner.repository.sources import Sources
from helmrunner.sources.manifests import folder, source_files
from helmrunner.sources.manifests.documents import Document, has_ciphertext
from helmrunner.sources.manifests.errors import ManifestError


@dataclass
class Output:
    objects: list[Checked] = field(default_factory=list)
    digest: str = ""
    skipped: bool = False
    """Whether it was not built, since the change cannot reach it."""
    read: set[str] = field(default_factory=set)
    post_build: PostBuild = field(default_factory=PostBuild)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Owners:
    """Builds for one cluster. Its methods raise ManifestError."""

    builder: Builder
    kustomize: Path
    sources: Sources
    variables: Mapping[str, str]
    copies: Sequence[Object]
    reach: Reach | None
    secrets: set[str] = field(default_factory=set, repr=False)
    used_copies: list[Object] = field(default_factory=list, repr=False)
    unreadable: list[str] = field(default_factory=list)
    """The files that SOPS has encrypted whole."""

    async def of_kustomization(self, kustomization: Kustomization) -> Output:
        spec, tree = kustomization.spec, await self.sources.tree(kustomization.source)
        post_build = await PostBuild.of(kustomization, self.sources.references, self.variables)
        staged = self.builder.stage(tree, spec)
        inputs = staged.digest, spec.dump(), post_build.values, post_build.unlisted
        output = Output(digest=placeholders.digest(inputs), post_build=post_build)
        output.read = {tree.origins[name] for name in staged.files.contents if name in tree.origins}
        common = spec.common_metadata
        if self.reach and not staged.has_remote:
            text = staged.text + (common.model_dump_json() if common else "")
            text += substitution.fill(text, post_build.values, []) if "${" in text else ""
            if not self.reach.includes(kustomization.key, text, staged.files.written):
                return replace(output, skipped=True)
        if names := ", ".join(staged.replaced_images(spec)):
            how = "as Flux 2.8 does; later versions merge the two"
            output.warnings.append(f"replaces the kustomization's entry for image {names}, {how}")
        if links := listed(sorted(tree.links & staged.files.contents.keys())):
            output.warnings.append(
                f"reads links, which Flux's source-controller leaves out: {links}"
            )
        affixes = spec.name_prefix or "", spec.name_suffix or ""
        for built in filter(self.is_readable, await self.builder.build(staged)):
            document, applied = self.decrypted(built, ref_of(kustomization), *affixes)
            try:
                document = post_build.apply(document)
            finally:
                self.secrets |= post_build.used_secrets
            if common and isinstance(document.body, dict):
                marks = {"labels": common.labels, "annotations": common.annotations}
                document = replace(document, body=manifest.with_metadata(document.body, **marks))
            output.objects.append(objects.check(document, replace(applied, body=document.body), ""))
        return output

    async def of_parent(self, parent: HelmRelease) -> Output:
        tree, path = await self.sources.tree(reference_of(parent)), annotations.folder(parent)
        found = await folder.read(tree.root, path or ".", kustomize=self.kustomize)
        places = {manifest.ObjectId.of(each.body): each for each in found}
        try:
            bodies = await combined.chain(self.kustomize, parent.spec, [e.body for e in found])
        except ActionAborted:  # Its message is not masked, and the parent's preview has it too.
            raise ManifestError("its post-renderers fail") from None
        output = Output(read={tree.origins.get(each.file, "") for each in found})
        top = Path(tree.name(str(Path((path or ".").lstrip("/")))))
        output.read |= {name for name in tree.origins.values() if Path(name).is_relative_to(top)}
        for body in bodies:
            origin = places.get(manifest.ObjectId.of(body), found[0])
            document = replace(origin, body=body, file=tree.name(origin.file))
            applied = Applied(body, document.place, ref_of(parent))
            output.objects.append(objects.check(document, applied, parent.target_namespace))
        return output

    def is_readable(self, document: Document) -> bool:
        if has_ciphertext(document.body["kind"]):
            self.unreadable.append(document.file)
            return False
        return source_files.is_for_cluster(document)

    def decrypted(
        self, document: Document, owner: ObjectRef | None, prefix: str = "", suffix: str = ""
    ) -> tuple[Document, Applied]:
        """The document with a decrypted copy, or else placeholders, in place of its ciphertext."""
        body = document.body
        if "sops" not in body and not read.is_encrypted(body):
            return document, Applied(body, document.place, owner)
        entries = read.entries_of(body).items()
        ciphertext = [_encrypted(body), [text for key, text in entries if key[:5] != "sops_"]]
        if copy := placeholders.copy_of(body, self.copies, prefix, suffix):
            body, taken = placeholders.with_copy(body, copy)
            self.secrets |= taken
            self.used_copies.append(copy)
        else:
            body = placeholders.filled(body)
        applied = Applied(body, document.place, owner, placeholders.digest(ciphertext), not copy)
        return replace(document, body=body), applied


def _encrypted(body: Object) -> list[str]:
    return [
        part for part in json.dumps(placeholders.without_sops(body)).split('"') if "ENC[" in part
    ]
