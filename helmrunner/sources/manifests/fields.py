"""The fields through which kustomize reads a file. Their keys are in lower case."""

import enum
from typing import TypeAlias


class Role(enum.Enum):
    RESOURCE = "a file of objects, or a folder with a kustomization"
    YAML = "any other YAML or JSON file"
    PATCH = "a patch, or its file"
    INLINE = "a patch"
    ENV = "a dotenv file"
    DATA = "a file of any content, as [key=]path"
    PLUGIN = "a generator's or transformer's configuration, or its file"


Shape: TypeAlias = Role | dict[str, "Shape"]
"""A list has the shape of its items."""

_GENERATOR: Shape = {"files": Role.DATA, "envs": Role.ENV, "env": Role.ENV}
_PATCH: Shape = {"path": Role.YAML, "patch": Role.INLINE, "jsonop": Role.INLINE}
_PATH: Shape = {"path": Role.YAML}

KUSTOMIZATION: Shape = {
    "resources": Role.RESOURCE,
    "bases": Role.RESOURCE,
    "components": Role.RESOURCE,
    "crds": Role.YAML,
    "configurations": Role.YAML,
    "openapi": _PATH,
    "replacements": _PATH,
    "patches": _PATCH,
    "patchesjson6902": _PATCH,
    "patchesstrategicmerge": Role.PATCH,
    "configmapgenerator": _GENERATOR,
    "secretgenerator": _GENERATOR,
    "generators": Role.PLUGIN,
    "transformers": Role.PLUGIN,
    "validators": Role.PLUGIN,
}

# kustomize's built-in plugins, except the generator that runs Helm.
BUILTINS: dict[str, Shape] = {
    "AnnotationsTransformer": {},
    "ConfigMapGenerator": _GENERATOR,
    "HashTransformer": {},
    "ImageTagTransformer": {},
    "LabelTransformer": {},
    "NamespaceTransformer": {},
    "PatchJson6902Transformer": _PATCH,
    "PatchStrategicMergeTransformer": {"paths": Role.PATCH, "patches": Role.INLINE},
    "PatchTransformer": _PATCH,
    "PrefixSuffixTransformer": {},
    "PrefixTransformer": {},
    "ReplacementTransformer": {"replacements": _PATH},
    "ReplicaCountTransformer": {},
    "SecretGenerator": _GENERATOR,
    "SuffixTransformer": {},
    "ValueAddTransformer": {"targetfilepath": Role.YAML},
}

HELM = ("helmcharts", "helmglobals", "helmchartinflationgenerator")

# A field that a later kustomize adds might name a file, so unlisted fields are refused.
KNOWN = (
    *("apiVersion", "kind", "metadata", "buildMetadata", "sortOptions", "openapi"),
    *("resources", "bases", "components", "crds", "configurations"),
    *("namespace", "namePrefix", "nameSuffix", "labels", "commonLabels", "commonAnnotations"),
    *("patches", "patchesJson6902", "patchesStrategicMerge"),
    *("images", "imageTags", "replicas", "replacements", "vars"),
    *("configMapGenerator", "secretGenerator", "generatorOptions"),
    *("generators", "transformers", "validators"),
)
