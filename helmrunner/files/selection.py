"""Which of a folder's files are uploaded. Blocks.

The server asks the same of the release's source, to learn which files were deleted.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pathspec

from helmrunner.errors import InputError
from helmrunner.helm.chart import ChartError
from helmrunner.sources.chart_build.folder import ignoring
from helmrunner.sources.files import archive, ignore
from helmrunner.sources.manifests.source_files import KUSTOMIZATION_NAMES

_SUFFIXES = (".yaml", ".yml", ".json", ".tpl")
_HIDDEN_BUT_USED = (".helmignore", ignore.FILE)


class FileSelection:
    """Selects files by .gitignore patterns. If all start with `!`, they narrow the default."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        try:
            lines = [re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in patterns]
            self._spec = pathspec.PathSpec.from_lines("gitignore", lines)
        except Exception as error:  # Each of pathspec's regex engines has errors of its own.
            raise InputError(f"--include: {error}") from None
        self._has_default = all(pattern.startswith("!") for pattern in patterns)
        self._ignoring: dict[Path, Callable[[tuple[str, ...]], bool]] = {}

    def takes(self, root: Path, name: str) -> bool:
        included = self._spec.check_file(name).include
        if included is not None or not self._has_default:
            return bool(included)
        path = Path(name)
        return (
            path.suffix.lower() in _SUFFIXES
            or path.name in (*KUSTOMIZATION_NAMES, *_HIDDEN_BUT_USED)
            or "templates" in path.parts[:-1]
            or self._is_packaged(root, name)
        )

    def _is_packaged(self, root: Path, name: str) -> bool:
        if (chart := chart_of(root, name)) is None:
            return False
        if chart not in self._ignoring:
            try:
                self._ignoring[chart] = ignoring(chart)
            except ChartError:  # Building the chart reports it.
                return True
        return not self._ignoring[chart]((root / name).relative_to(chart).parts)

    def refuses(self, name: str) -> bool:
        return self._spec.check_file(name).include is False


def entries(root: Path, folder: str) -> Iterator[str]:
    """The files below a folder, and its empty folders with a final "/". Links are followed."""

    def walk(directory: Path, above: tuple[Path, ...]) -> Iterator[str]:
        real = Path(os.path.realpath(directory))
        if real in above or len(above) > archive.MAX_DEPTH:
            return
        children = sorted(directory.iterdir())
        if not children:
            yield f"{directory.relative_to(root).as_posix()}/"
        for child in children:
            if child.name.startswith(".") and not _is_hidden_but_used(root, child):
                continue
            if child.is_dir() and is_below(root, child):
                yield from walk(child, (*above, real))
            elif child.is_file() or child.is_dir():
                yield child.relative_to(root).as_posix()

    if (root / folder).is_dir():
        yield from walk(root / folder, ())


def is_below(root: Path, path: Path) -> bool:
    """Whether `path` is inside `root` once links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def chart_of(root: Path, name: str) -> Path | None:
    folders = (root / folder for folder in Path(name).parents)
    return next((folder for folder in folders if (folder / "Chart.yaml").is_file()), None)


def _is_hidden_but_used(root: Path, path: Path) -> bool:
    """Whether a hidden file is needed: a chart's files/.htaccess is, and its top .env is not."""
    chart = chart_of(root, str(path.relative_to(root)))
    deep_in_chart = path.name != ".git" and chart not in (None, path.parent)
    return path.name in _HIDDEN_BUT_USED or deep_in_chart


def checkout_of(path: Path) -> Path | None:
    return next((up for up in (path, *path.parents) if (up / ".git").exists()), None)
