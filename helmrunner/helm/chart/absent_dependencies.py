"""Makes Helm's command line accept a chart that lacks a declared dependency. No I/O.

Only the command line checks that. Flux uses Helm's library, which renders the chart without it.
The check goes by name alone, so each absent chart gets a placeholder of that name. The declared
range does not select the placeholder; an added dependency does, which is always disabled. Helm
drops both before it renders or stores anything.
"""

import re
from collections.abc import Mapping
from typing import Any

from helmrunner.formats import semver, yaml

_REQUIREMENTS = "requirements.yaml"
_SUBCHART = re.compile(r"charts/[^_./][^/]*/Chart\.yaml")
_VERSION = "0.0.0-0"


def find(files: Mapping[str, bytes], metadata: Mapping[str, Any]) -> list[str]:
    """The names of the absent dependencies, given flattened `files`. Subcharts are not checked."""
    _, _, declared = declaration(files, metadata)
    if not declared:
        return []
    subcharts = (mapping(data) for path, data in files.items() if _SUBCHART.fullmatch(path))
    present = {str(each.get("name")) for each in subcharts}
    return sorted({_name(each) for each in declared} - present - {""})


def placeholders(files: Mapping[str, bytes], metadata: Mapping[str, Any]) -> dict[str, bytes]:
    """The files to add and to replace."""
    absent = find(files, metadata)
    path, document, declared = declaration(files, metadata)
    dependencies = [_narrowed(each) if _name(each) in absent else each for each in declared]
    added: dict[str, Any] = {}
    for index, name in enumerate(absent):
        alias = f"helmrunner-absent-{index}"
        chart = {"name": name, "version": _VERSION}
        added[f"charts/{alias}/Chart.yaml"] = {"apiVersion": "v2", **chart}
        added[f"charts/{alias}/values.yaml"] = {"enabled": False}
        dependencies.append({**chart, "alias": alias, "condition": f"{alias}.enabled"})
    if added:
        added[path] = {**document, "dependencies": dependencies}
    return {name: yaml.dump(content).encode() for name, content in added.items()}


def declaration(
    files: Mapping[str, bytes], metadata: Mapping[str, Any]
) -> tuple[str, Mapping[str, Any], list[Any]]:
    """The file whose list of dependencies counts, its content, and that list."""
    requirements = mapping(files.get(_REQUIREMENTS, b""))
    is_old = "dependencies" in requirements
    path, document = (_REQUIREMENTS, requirements) if is_old else ("Chart.yaml", metadata)
    declared = document.get("dependencies")
    return path, document, declared if isinstance(declared, list) else []


def _narrowed(dependency: dict[str, Any]) -> dict[str, Any]:
    """Narrows a range such as `>=0.0.0-0`, which would select the placeholder."""
    try:
        wanted = semver.Range.parse(str(dependency.get("version")))
    except ValueError:
        return dependency
    selects = wanted.matches(semver.Version.parse(_VERSION))
    return dependency | {"version": f">{_VERSION}"} if selects else dependency


def _name(dependency: Any) -> str:
    return str(dependency.get("name") or "") if isinstance(dependency, dict) else ""


def mapping(content: bytes) -> dict[str, Any]:
    """Parses a YAML map. A broken file counts as empty, since Helm reports it."""
    try:
        document = yaml.load(content)
    except yaml.YAMLError:
        return {}
    return document if isinstance(document, dict) else {}
