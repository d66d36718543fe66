"""Changes and packages a chart's files. These functions block; call them in a thread."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from helmrunner.formats import yaml
from helmrunner.formats.semver import Version
from helmrunner.helm import chart
from helmrunner.helm.chart import ChartError, Files
from helmrunner.release.values import compose
from helmrunner.sources import errors
from helmrunner.sources.files import archive
from helmrunner.tools import tar

CHART_PACKAGE_ERROR = "ChartPackageError"
DEPENDENCY_BUILD_ERROR = "DependencyBuildError"
VALUES_FILES_ERROR = "ValuesFilesError"
_PERMANENT = (errors.INVALID_CHART_REFERENCE, VALUES_FILES_ERROR)


@contextlib.contextmanager
def failing_as(reason: str, action: str) -> Iterator[None]:
    try:
        yield
    except (ChartError, yaml.YAMLError, ValueError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        retryable = reason not in _PERMANENT
        raise errors.SourceError(reason, f"{action}: {cause}", retryable=retryable) from None


def identity(files: Files, *, build_metadata: str = "") -> tuple[str, str]:
    """The chart's name, and its version with any `build_metadata` in place of its own."""
    metadata = chart.metadata_of(files)
    name, version = str(metadata["name"]), str(metadata["version"])
    if "/" in name or "\\" in name or name in (".", ".."):
        raise ChartError(f"{name!r} is not a valid chart name")
    parsed = Version.parse(version)
    return name, str(parsed.with_metadata(build_metadata)) if build_metadata else version


def set_version(files: Files, version: str) -> None:
    metadata = chart.metadata_of(files)
    if metadata["version"] != version:
        files["Chart.yaml"] = _document(metadata | {"version": version})


def replace_values(
    files: Files, paths: Sequence[str], read: Callable[[str], bytes | None], *, optional: bool
) -> list[str]:
    """Puts the merged files in place of values.yaml, and returns the paths of those that exist."""
    merged: dict[str, Any] = {}
    used = []
    for path in paths:
        with failing_as(VALUES_FILES_ERROR, f"cannot use the values file '{path}'"):
            content = read(path)
            if content is None:
                if optional:
                    continue
                raise ChartError("it does not exist")
            values = yaml.load(content)
            if not isinstance(values, dict | None):
                raise ChartError("it is not a mapping")
            merged = compose.merge(merged, values or {})
            used.append(path)
    if paths:
        with failing_as(VALUES_FILES_ERROR, "cannot merge the values files"):
            files["values.yaml"] = _document(merged)
    return used


def write(name: str, files: Files, destination: Path) -> None:
    """Packages the files, to the same bytes on every machine."""
    with failing_as(CHART_PACKAGE_ERROR, f"cannot package the chart '{name}'"):
        chart.flatten(files)  # Refuses what is too large, and subcharts that do not unpack.
        paths = sorted(files, key=lambda path: (path != "Chart.yaml", path))
        with destination.open("wb") as output, archive.StoredGzip(output) as stream:
            tar.write(stream, ((f"{name}/{path}", files[path]) for path in paths))


def _document(value: dict[str, Any]) -> bytes:
    # Write JSON, because a YAML library's line breaks and quotes may change with its version.
    return yaml.as_json(value).encode(errors="replace") + b"\n"
