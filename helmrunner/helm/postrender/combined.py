"""The post-renderer chain, like Flux's `postrender.Combined`. The order is:

1. each `spec.postRenderers[].kustomize` (kustomize.py);
2. `spec.commonMetadata`;
3. the origin labels, which the gateway adds to each write, so that most charts need no plugin.
"""

from pathlib import Path

from helmrunner.api.helmrelease import HelmReleaseSpec
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.postrender import kustomize
from helmrunner.release.objects import manifest


def is_needed(spec: HelmReleaseSpec) -> bool:
    common = spec.common_metadata
    has_patches = any(entry.kustomize for entry in spec.post_renderers or [])
    return has_patches or bool(common and (common.labels or common.annotations))


async def chain(program: Path, spec: HelmReleaseSpec, objects: list[Object]) -> list[Object]:
    """The objects after the post-renderers. `program` is kustomize."""
    untouched: list[Object] = []
    if spec.post_render_strategy == "nohooks":
        untouched = [obj for obj in objects if manifest.is_hook(obj)]
        objects = [obj for obj in objects if not manifest.is_hook(obj)]
    for index, entry in enumerate(spec.post_renderers or []):
        if entry.kustomize:
            try:
                objects = await kustomize.apply(program, entry.kustomize, objects)
            except (ActionAborted, yaml.YAMLError) as error:
                raise ActionAborted(f"postRenderers[{index}].kustomize failed: {error}") from None
    if common := spec.common_metadata:
        labels, marks = common.labels, common.annotations
        objects = [manifest.with_metadata(obj, labels=labels, annotations=marks) for obj in objects]
    return objects + untouched
