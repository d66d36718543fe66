"""Builds the folder of a Kustomization with the kustomization that Flux would generate."""

import asyncio
import hashlib
import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from helmrunner.api.kustomization import KustomizationSpec
from helmrunner.api.resources import Object
from helmrunner.release.objects.manifest import as_map, metadata_of
from helmrunner.repository import schema
from helmrunner.repository.tree import Tree
from helmrunner.sources.manifests import folder as folders
from helmrunner.sources.manifests import overlay, staging
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import KUSTOMIZATION_NAMES, SourceFiles
from helmrunner.tools.kustomize import spawn_kustomize

_TYPE = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}


class _TreeFiles(SourceFiles):
    """Notes what is read, and has the generated kustomization in place of the folder's own."""

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree.root, confined=True, keep_ciphertext=True)
        self.remote_bases = True
        self.tree = tree
        self.contents: dict[str, bytes] = {}
        self.generated: dict[Path, Document] = {}
        self.own_images: list[object] = []
        """The `images` of the kustomization that was replaced."""
        self.written = defaultdict[tuple[str, str], list[Document]](list)
        """The documents that were parsed, by kind and name."""

    def name(self, path: Path) -> str:
        return self.tree.name(super().name(path))

    def resolve(self, path: Path) -> Path | None:
        plain = os.path.normpath(path)  # A tree has no links.
        return Path(plain) if f"{plain}/".startswith(f"{self.root}/") else None

    def content(self, path: Path) -> bytes:
        content = self.contents[os.path.relpath(path, self.root)] = super().content(path)
        return content

    def read(self, path: Path, *, text_keys: bool = False) -> list[Document]:
        return [self.generated[path]] if path in self.generated else super().read(path)

    def parse(self, text: str, name: str, *, text_keys: bool = False) -> list[Document]:
        found = super().parse(text, name)
        for each in found if name in map(self.tree.name, self.contents) else ():
            body = as_map(each.body)
            self.written[str(body.get("kind")), str(metadata_of(body).get("name"))].append(each)
        return found


@dataclass(eq=False)
class Staged:
    """A copy that is ready for kustomize. Trees that have the same files share it."""

    files: _TreeFiles
    file: Path
    folder: Path
    has_remote: bool
    copies: dict[Path, bytes] = field(repr=False)
    """They are written only for a build, which a diff can often do without."""
    built: list[Document] | ManifestError | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @cached_property
    def text(self) -> str:
        """All that kustomize reads, in one text."""
        contents, generated = self.files.contents.values(), self.files.generated[self.file].body
        texts = (each.decode(json.detect_encoding(each), errors="replace") for each in contents)
        return "\n".join([json.dumps(generated), *texts])

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.text, self.files.contents)).encode()).hexdigest()

    def replaced_images(self, spec: KustomizationSpec) -> list[str]:
        """The images of which the spec drops something that the folder's kustomization says."""
        own = {str(each.get("name")): each for each in map(as_map, self.files.own_images)}
        return [
            image.name
            for image in spec.images
            if ("newName" in (entry := own.get(image.name, {})) and not image.new_name)
            or (entry.keys() & {"newTag", "digest"} and not (image.new_tag or image.digest))
        ]

    def is_in(self, tree: Tree) -> bool:
        paths = ((tree.root / name, content) for name, content in self.files.contents.items())
        return all(path.is_file() and path.read_bytes() == content for path, content in paths)


class Builder:
    """Runs kustomize once for each set of inputs. Its methods raise ManifestError."""

    def __init__(self, kustomize: Path, work: Path) -> None:
        self._kustomize, self._work = kustomize, work
        self._places = (work / f"staged-{number}" for number in itertools.count())
        self._by_tree: dict[tuple[Tree, str], Staged] = {}
        self._by_kustomization = defaultdict[str, list[Staged]](list)

    def stage(self, tree: Tree, spec: KustomizationSpec) -> Staged:
        key = tree, spec.model_dump_json()
        if key not in self._by_tree:
            self._by_tree[key] = self._stage(tree, spec)
        return self._by_tree[key]

    async def build(self, staged: Staged) -> list[Document]:
        """The objects, each placed in the file that defines it if that is certain."""
        async with staged.lock:
            if staged.built is None:
                try:
                    staged.built = await self._run(staged)
                except ManifestError as error:
                    staged.built = error
        if isinstance(staged.built, ManifestError):
            raise staged.built
        return staged.built

    def _stage(self, tree: Tree, spec: KustomizationSpec) -> Staged:
        files = _TreeFiles(tree)
        file, document = _generate(files, spec)
        files.generated[file] = document
        alike = self._by_kustomization[json.dumps([files.name(file), document.body])]
        if found := next((each for each in alike if each.is_in(tree)), None):
            return found
        copies: dict[Path, bytes] = {}
        area = staging.StagingArea(files, next(self._places), copies.__setitem__)
        alike.append(Staged(files, file, area.add(file), area.has_remote, copies))
        return alike[-1]

    async def _run(self, staged: Staged) -> list[Document]:
        files, file = staged.files, staged.file
        for path, content in staged.copies.items():
            staging.write(path, content)
        written = (each for documents in files.written.values() for each in documents)
        if not (staged.has_remote or schema.is_needed(staged.text, written)):
            schema.leave_out(staged.folder / file.name, self._work)
        async with folders.time_limit(files.name(file)):
            found = await overlay.run(
                files, file, staged.folder, kustomize=self._kustomize, runner=spawn_kustomize
            )

        def placed(built: Document) -> Document:
            written = files.written.get((built.body["kind"], built.body["metadata"]["name"]))
            # An overlay lists its bases before its patches, and a patch has the same name.
            same = written and len({metadata_of(e.body).get("namespace") for e in written}) == 1
            origin = written[0] if written and same else files.generated[file]
            return replace(origin, body=built.body)

        return [placed(each) for each in found]


def _generate(files: _TreeFiles, spec: KustomizationSpec) -> tuple[Path, Document]:
    folder = files.resolve(files.root / spec.path.lstrip("/"))
    if folder is None or not spec.path.isprintable():
        raise ManifestError(f"spec.path {spec.path!r} leads outside the source")
    if not folder.is_dir():
        state = "is not a folder" if folder.exists() else "does not exist"
        where = files.tree.label or "the checkout (a .sourceignore and .gitignore apply)"
        raise ManifestError(f"spec.path '{spec.path}' {state} in {where}")
    if file := files.kustomization(folder):
        document, *others = files.read(file) or [Document({}, files.name(file), 1)]
        if others or not isinstance(document.body, dict):
            raise ManifestError(f"{document.place}: a kustomization must be exactly one mapping")
        body = dict(document.body)
        if not body.get("resources"):  # Flux adds this, since kustomize refuses an empty file.
            body["buildMetadata"] = ["originAnnotations"]
    else:
        file, document = folder / KUSTOMIZATION_NAMES[0], Document({}, files.name(folder), 1)
        resources = [f"./{path.relative_to(folder)}" for path in manifests_below(files, folder)]
        body = {"resources": resources} if resources else {"namespace": "_placeholder"}
    for name in ("patches", "components", "images"):
        if not isinstance(body.get(name) or [], list):
            raise document.error(f"{name} must be a list", name)
    files.own_images = body.get("images") or []
    return file, replace(document, body=body | _TYPE | _from_spec(body, spec, folder))


def manifests_below(files: SourceFiles, folder: Path) -> Iterator[Path]:
    """The resources of the kustomization that Flux generates for a folder without one."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink():
            yield from [path] if files.kustomization(path) else manifests_below(files, path)
        elif path.suffix in (".yaml", ".yml"):
            yield path


def _from_spec(body: Object, spec: KustomizationSpec, folder: Path) -> Object:
    """The fields that the spec replaces or extends."""
    for name in spec.components:
        if "://" in name or name.startswith(("/", "git@", "git::", "gh:", "github.com")):
            raise ManifestError("spec.components must have relative paths of the same source")
    optional = spec.ignore_missing_components
    components = [name for name in spec.components if not optional or (folder / name).exists()]
    patches = [each.dump() for each in spec.patches]
    entries = [*(body.get("images") or []), *(each.dump() for each in spec.images)]
    images = list({str(as_map(each).get("name")): each for each in entries}.values())
    fields = {
        "namespace": spec.target_namespace,
        "namePrefix": spec.name_prefix,
        "nameSuffix": spec.name_suffix,
        "buildMetadata": spec.build_metadata or None,
        "patches": [*(body.get("patches") or []), *patches] if patches else None,
        "components": [*(body.get("components") or []), *components] if components else None,
        "images": images if spec.images else None,
    }
    return {name: value for name, value in fields.items() if value is not None}
