"""Starts a walk: checks the objects that `-f` names, and finds which source is the checkout."""

import os
from dataclasses import replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import Kustomization
from helmrunner.api.resources import EXTERNAL_ARTIFACT, GIT_REPOSITORY, Key, ObjectRef
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository import layout, objects
from helmrunner.repository.artifact_generator import ArtifactGenerator
from helmrunner.repository.cluster import name_of, ref_of
from helmrunner.repository.objects import Checked
from helmrunner.repository.sources import BOOTSTRAP
from helmrunner.repository.start import Start
from helmrunner.repository.walk import Walk
from helmrunner.sources.manifests.errors import ManifestError


async def run(walk: Walk, start: Start, namespace: str) -> None:
    """Raises ManifestError for a mistake in the objects that `-f` names itself."""
    if start.failure:
        raise ManifestError(start.failure)
    given, root = _checked(walk, start, namespace), walk.sources.checkout.root
    walk.warnings += start.warnings
    walk.read |= {str(path.relative_to(root)) for path in start.read if path.is_relative_to(root)}
    for each in given:
        walk.references.earlier.put(each)
    kustomizations = [each.model for each in given if isinstance(each.model, Kustomization)]
    walk.references.partial = bool(kustomizations or start.folder)
    _find_checkout(walk, given, kustomizations)
    own = [each for each in kustomizations if await _builds_itself(walk, start, each)]
    if own:
        # What `-f` names is then its output, which may have been patched or filled in.
        walk.sources.bootstrap |= {each.source for each in own}
        for each in given:
            if each.ref in [ref_of(one) for one in own]:
                walk.add(each)
        await walk.build([*own])
    if (
        not own or walk.errors
    ):  # Otherwise the build has judged the folder, with its source's rules.
        walk.errors += start.errors
        walk.is_complete = not start.errors
    for other in kustomizations if start.folder and not own else ():
        if other.key == (BOOTSTRAP, BOOTSTRAP):
            path = f"applies '{other.spec.path}' and not {start.folder}"
            walk.warnings.append(
                f"{name_of(ref_of(other))} {path}, so it would prune what only that has"
            )
    built = {(each.applied.place, each.id.name) for each in walk.objects.by_id.values()}
    for each in given:
        is_built = each.id in walk.objects.by_id or (each.applied.place, each.id.name) in built
        if not is_built:
            walk.add(each)
            if (
                start.folder
                and isinstance(each.model, HelmRelease)
                and not ObjectId.of(each.origin or {}).namespace
            ):
                problem = f"HelmRelease '{each.id.name}' has no namespace, which Flux requires"
                walk.warnings.append(f"{each.applied.place}: {problem}; '{namespace}' is used")
    await walk.run()


def _checked(walk: Walk, start: Start, namespace: str) -> list[Checked]:
    owners = walk.owners
    # Nothing fills in the objects of a cluster's own folder, unless its Kustomization says so.
    variables = None if start.folder and not owners.variables else owners.variables
    decrypted = [owners.decrypted(e, None) for e in filter(owners.is_readable, start.documents)]
    found: dict[object, Checked] = {}
    for document, applied in decrypted:
        if any(document.body is copy for copy in owners.used_copies):
            continue
        checked = replace(
            objects.check(document, applied, namespace, variables, strict=not start.path),
            origin=document.body,
        )
        first = found.setdefault(checked.id, checked)
        if checked.ref and checked.applied.differs_from(first.applied):
            problem = f"{name_of(checked.ref)} is already defined, differently"
            error = document.error(f"{problem}, at {first.applied.place}")
            if not start.folder:
                raise error
            walk.errors.append(str(error))
    owners.used_copies.clear()
    return list(found.values())


def _find_checkout(walk: Walk, given: list[Checked], kustomizations: list[Kustomization]) -> None:
    """The bootstrap source is called flux-system, or else it is one that the files leave out."""
    used = [each.source for each in kustomizations]
    for each in given:
        used += each.model.sources.values() if isinstance(each.model, ArtifactGenerator) else []
    used = [ref for ref in dict.fromkeys(used) if ref.kind != EXTERNAL_ARTIFACT.kind]
    found = [ref for ref in used if ref.key.name == BOOTSTRAP]
    if not found:
        root = walk.sources.checkout.root
        paths = ((each.source, each.spec.path.lstrip("/")) for each in kustomizations)
        foreign = {ref for ref, path in paths if not layout.is_folder(root / path)}
        unknown = [ref for ref in used if not walk.references.find(ref)]
        found = [ref for ref in unknown if walk.is_whole or ref not in foreign][:1]
        for ref in found:
            walk.warnings.append(f"{name_of(ref)} is taken to be the checkout: -f does not have it")
    if walk.references.partial:
        found.append(ObjectRef(GIT_REPOSITORY.kind, Key(BOOTSTRAP, BOOTSTRAP)))
    walk.sources.bootstrap.update(found)


async def _builds_itself(walk: Walk, start: Start, kustomization: Kustomization) -> bool:
    source, root = kustomization.source, walk.sources.checkout.root
    if source.kind == EXTERNAL_ARTIFACT.kind or kustomization.spec.kube_config:
        return False
    path = Path(os.path.normpath(kustomization.spec.path.lstrip("/")))
    folder = (root if source.kind == GIT_REPOSITORY.kind else start.top) / path
    files = start.defining.get(kustomization.metadata.name, ())
    if not any(file.is_relative_to(folder) for file in files):
        return False
    # Another repository may have a folder such as `deploy` too, but hardly a deeper one.
    return len(path.parts) > 1 or await walk.sources.is_local(source)
