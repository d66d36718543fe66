"""Previews an upload without the content of its SOPS-encrypted Secrets."""

from dataclasses import replace

from helmrunner.api.resources import SECRET, Key, ObjectRef
from helmrunner.files.read import InputFiles, is_encrypted
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import Forbidden
from helmrunner.release.values import compose
from helmrunner.repository import placeholders
from helmrunner.repository.cluster import name_of


async def replaced(given: InputFiles, kube: KubeClient) -> tuple[InputFiles, dict[ObjectRef, str]]:
    """The files with the live Secret or placeholders for each encrypted one, and its warning."""
    objects, warnings = dict(given.by_identity), dict[ObjectRef, str]()
    for release in given.releases:
        for reference in (each for each in release.spec.values_from if each.kind == SECRET.kind):
            ref = ObjectRef(SECRET.kind, Key(release.key.namespace, reference.name))
            if ref not in warnings and ref in given.problems and is_encrypted(objects[ref]):
                if await _may_exist(kube, ref.key):
                    del objects[ref]
                    effect = "the cluster's is used, and a change of the file does not show"
                else:
                    objects[ref] = placeholders.filled(objects[ref])
                    effect = "placeholders stand for its values"
                warnings[ref] = f"{name_of(ref)} is encrypted with SOPS, so {effect}"
            if ref in warnings and ref in objects and not reference.target_path:
                data, key = objects[ref]["stringData"], reference.values_key or compose.DEFAULT_KEY
                data |= {key: placeholders.as_values(data[key])} if key in data else {}
    problems = {ref: each for ref, each in given.problems.items() if ref not in warnings}
    return replace(given, objects=[*objects.values()], problems=problems), warnings


async def _may_exist(kube: KubeClient, key: Key) -> bool:
    try:
        return await kube.find(SECRET, *key, metadata_only=True) is not None
    except Forbidden:  # The limited preview has placeholders of its own.
        return True
