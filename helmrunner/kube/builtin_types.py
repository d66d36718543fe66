"""The field types of Kubernetes' own kinds, without asking a cluster."""

import re

from helmrunner.formats.yaml import FieldPath

_CONTAINER = re.compile(r"(?:List\[|Dict\[str, )(.*)\]", re.IGNORECASE)


def takes_text(group: str, version: str, kind: str, path: FieldPath) -> bool | None:
    """Whether the field accepts a string. True for an unknown field, None for an unknown kind."""
    if "." in group and not group.endswith(".k8s.io"):
        return None
    from kubernetes.client import models  # The import is slow, and few charts need it.

    name = f"{version.capitalize()}{kind}"
    prefix = group.partition(".")[0].capitalize() or "Core"
    found = next((each for each in (name, prefix + name) if hasattr(models, each)), None)
    if found is None:
        return None
    for step in path:
        if container := _CONTAINER.fullmatch(found):
            found = container[1]
        elif model := getattr(models, found, None):
            types = {key: model.openapi_types[own] for own, key in model.attribute_map.items()}
            found = types.get(step, "object")
    return found in ("str", "bytes", "datetime", "object")
