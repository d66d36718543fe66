"""Reads a chart from a folder as Helm does. These functions block; call them in a thread."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from helmrunner.helm import chart
from helmrunner.helm.chart import ChartError, Files


def within(root: Path, *paths: str) -> Path:
    """Joins paths below `root`, or raises if they leave it. As in Flux, "/" means the root."""
    relative = posixpath.normpath(posixpath.join(*(path.lstrip("/") for path in paths)))
    if relative.partition("/")[0] == ".." or "\0" in relative:
        raise ChartError(f"the path '{paths[-1]}' leads outside the source")
    return root / relative


def read(root: Path, path: Path) -> Files:
    """The chart in a folder or an archive. Messages give paths from `root`."""
    shown = path.relative_to(root).as_posix()
    try:
        if path.is_file():
            return chart.unpack(read_file(path))
        if not path.is_dir():
            raise ChartError(f"there is no folder or file '{shown}'")
        if not (path / "Chart.yaml").is_file():
            raise ChartError(f"the folder '{shown}' has no Chart.yaml")
        return _read_folder(path)
    except OSError as error:
        raise ChartError(f"cannot read the chart at '{shown}': {error.strerror}") from error


def read_file(path: Path) -> bytes:
    _check_size(path.stat().st_size)
    return path.read_bytes()


@dataclass(frozen=True)
class _Rule:
    """A line of .helmignore."""

    segments: tuple[str, ...]
    anchored: bool
    negated: bool
    only_folders: bool

    @classmethod
    def parse(cls, line: str) -> "_Rule":
        if "**" in line:
            raise ChartError(f".helmignore has '{line}', but Helm does not support '**'")
        glob = line.removeprefix("!").removesuffix("/")
        translated = re.sub(r"\\([*?[])|\\(.)", _unescape, glob.replace("[^", "[!"))
        segments = tuple(translated.removeprefix("/").split("/"))
        return cls(segments, "/" in glob, line.startswith("!"), line.endswith("/"))

    def ignores(self, parts: tuple[str, ...], *, is_folder: bool) -> bool:
        """To Helm, `!` means "ignore all else". It never brings a file back."""
        parts = parts if self.anchored else parts[-1:]
        matches = (
            (is_folder or not self.only_folders)
            and len(parts) == len(self.segments)
            and all(map(fnmatch.fnmatchcase, parts, self.segments))
        )
        return matches != self.negated


def _unescape(match: re.Match[str]) -> str:
    return f"[{match[1]}]" if match[1] else match[2]


def ignoring(folder: Path) -> Callable[[tuple[str, ...]], bool]:
    """Tells whether a chart's .helmignore leaves out a file, given the parts of its path."""
    rules = _rules(folder)
    return lambda parts: any(
        rule.ignores(parts[:end], is_folder=end < len(parts))
        for end in range(1, len(parts) + 1)
        for rule in rules
    )


def _rules(folder: Path) -> list[_Rule]:
    listed = folder / ".helmignore"
    text = read_file(listed).decode("utf-8-sig", errors="replace") if listed.is_file() else ""
    lines = [*(line.strip() for line in text.splitlines()), "templates/.?*"]  # Helm's default.
    return [_Rule.parse(line) for line in lines if line and not line.startswith("#")]


def _read_folder(folder: Path) -> Files:
    files: Files = {}
    size = 0
    for name, path in _walk(folder, (), _rules(folder)):
        size += path.stat().st_size
        _check_size(size)
        files[name] = path.read_bytes()
    if "Chart.yaml" not in files:
        raise ChartError(".helmignore leaves out Chart.yaml")
    return files


def _walk(folder: Path, above: tuple[str, ...], rules: list[_Rule]) -> Iterator[tuple[str, Path]]:
    for path in folder.iterdir():
        parts = (*above, path.name)
        is_folder = path.is_dir()
        if path.name == ".git" or any(rule.ignores(parts, is_folder=is_folder) for rule in rules):
            continue
        if is_folder:
            yield from _walk(path, parts, rules)
        elif path.is_file():
            yield "/".join(parts), path


def _check_size(size: int) -> None:
    if size > chart.MAX_UNPACKED_BYTES:
        raise ChartError(f"the chart is larger than {chart.MAX_UNPACKED_BYTES >> 20} MiB")
