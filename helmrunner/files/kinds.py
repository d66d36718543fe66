"""The kinds that are taken from a user's files, and their older API versions."""

import difflib
import unicodedata

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import CONFIG_MAP, HELM_RELEASE, NAMESPACE, SECRET, Object, Resource
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.formats import yaml
from helmrunner.sources.manifests.documents import Document

MODELS: dict[str, type[KubeObject]] = {**SOURCE_KINDS, HELM_RELEASE.kind: HelmRelease}
RESOURCES: dict[str, Resource] = {
    **{resource.kind: resource for resource in (NAMESPACE, SECRET, CONFIG_MAP)},
    **{kind: model.resource for kind, model in MODELS.items()},
}
"""The kinds that are read, each after the kinds that it can refer to."""

_FLUX_GROUPS = {model.resource.group for model in MODELS.values()}


def resource_of(document: Document) -> Resource | None:
    """The document's resource, or None if it is unrelated. A misspelt kind is an error."""
    kind, api_version = document.body["kind"], document.body["apiVersion"]
    group, _, version = api_version.rpartition("/")
    resource = RESOURCES.get(kind)
    if resource is None:
        if group in _FLUX_GROUPS or api_version == "v1":
            ours = {k.casefold(): k for k, r in RESOURCES.items() if r.group == group}
            plain = unicodedata.normalize("NFKC", kind).casefold()
            for close in difflib.get_close_matches(plain, ours, n=1, cutoff=0.8):
                problem = f"unknown kind '{kind}'; did you mean '{ours[close]}'?"
                raise document.error(problem, "kind")
        if group in _FLUX_GROUPS:
            raise document.error(f"{group} has no kind '{kind}'", "kind")
        return None
    suffixes = ("", "beta1", "beta2") if resource.group else ("",)
    if group == resource.group and version in [resource.version + each for each in suffixes]:
        return resource
    resembles = difflib.get_close_matches(group, [resource.group], cutoff=0.85)
    if not group or resembles or group.endswith("fluxcd.io"):
        problem = f"{kind} has no apiVersion '{api_version}'; use '{resource.api_version}'"
        raise document.error(problem, "apiVersion")
    return None


def converted(obj: Object) -> Object:
    """Converts a validated object to the current API version."""
    resource = RESOURCES[obj["kind"]]
    if obj["apiVersion"] == resource.api_version:
        return obj
    spec = obj.get("spec", {})
    spec.pop("gitImplementation", None)
    template = spec.get("chart", {}).get("spec", {}) if resource == HELM_RELEASE else {}
    for selection in spec, template:
        if file := selection.pop("valuesFile", None):
            selection["valuesFiles"] = [file, *selection.get("valuesFiles", [])]
    for renderer in spec.get("postRenderers", []):
        fold_patches(renderer.get("kustomize", {}))
    return {**obj, "apiVersion": resource.api_version}


def fold_patches(kustomize: Object) -> None:
    """Moves the two older fields into `patches`, in the order in which kustomize applied them."""
    merges = kustomize.pop("patchesStrategicMerge", [])
    operations = kustomize.pop("patchesJson6902", [])
    patches = [{"patch": yaml.dump(patch)} for patch in merges] + kustomize.get("patches", [])
    patches += [{"patch": yaml.dump(e["patch"]), "target": e["target"]} for e in operations]
    if patches:
        kustomize["patches"] = patches
