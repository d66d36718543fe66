"""Which files of a source stay out of its artifact, by Flux's rules."""

import contextlib
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pathspec
import re2

from helmrunner.sources import errors

FILE = ".sourceignore"
MAX_RULES_BYTES = 2**20

_VERSION_CONTROL = ".git/ .gitignore .gitmodules .gitattributes"
_MEDIA = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip"
_TOOLING = (
    ".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml "
    "codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml"
)
_MEDIA_SUFFIXES = tuple(pattern.removeprefix("*") for pattern in _MEDIA.split())


class Rules:
    """Call it with a file's path below the root. The last pattern that matches decides.

    Unlike in Git, `!` can bring a file back from a folder that is left out.
    """

    def __init__(self, texts: Iterable[tuple[str, str]], *, are_defaults: bool = False) -> None:
        """`texts` pairs a folder ("" or "a/b/") with the patterns that apply below it."""
        self._specs = [(folder, _compile(text)) for folder, text in texts][::-1]
        self._are_defaults = are_defaults

    def __call__(self, path: str) -> bool:
        for folder, spec in self._specs:
            if path.startswith(folder):
                below = os.fsencode(path.removeprefix(folder)).decode(errors="replace")
                # Match the parents too: `/*` matches only the folder "a", but excludes "a/b".
                parts = below.split("/")
                names = {below, *("/".join(parts[:end]) for end in range(1, len(parts)))}
                hits = [hit for hit in spec.check_files(names) if hit.index is not None]
                if hits:
                    return bool(max(hits, key=lambda hit: hit.index or 0).include)
        return False

    def warns_about(self, path: str) -> bool:
        """Whether an ignored path is an image or archive that only the defaults leave out."""
        return self._are_defaults and path.endswith(_MEDIA_SUFFIXES)


def for_tree(directory: Path, spec_ignore: str | None) -> Rules:
    """The rules of a Git checkout or an unpacked OCI artifact. It blocks; call it in a thread.

    Any pattern of the user's turns the default exclusions off, except for Git's own files.
    """
    own = [*_ignore_files(directory), ("", spec_ignore or "")]
    if any(_patterns(text) for _, text in own):
        return Rules([("", _VERSION_CONTROL.replace(" ", "\n")), *own])
    return defaults()


@cache
def defaults() -> Rules:
    patterns = f"{_VERSION_CONTROL} {_MEDIA} {_TOOLING}".replace(" ", "\n")
    return Rules([("", patterns)], are_defaults=True)


def for_bucket(ignore_file: str, spec_ignore: str | None) -> Rules:
    """A bucket has no default exclusions, and only the ignore file at its root counts."""
    return Rules([("", ignore_file), ("", spec_ignore or "")])


def _ignore_files(directory: Path) -> list[tuple[str, str]]:
    found, size = [], 0
    for parent, folders, files in os.walk(directory):
        folders[:] = sorted(name for name in folders if name != ".git")
        path = Path(parent, FILE)
        # A link that leads outside is not read here, and is refused when the tree is packed.
        if FILE in files and path.is_file() and path.resolve().is_relative_to(directory.resolve()):
            size += path.stat().st_size
            if size > MAX_RULES_BYTES:
                message = f"the {FILE} files exceed the limit of {MAX_RULES_BYTES >> 20} MiB"
                raise errors.failed(message)
            folder = path.relative_to(directory).as_posix().removesuffix(FILE)
            found.append((folder, path.read_text("utf-8-sig", errors="replace")))
    return found


def _patterns(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def _compile(text: str) -> "pathspec.PathSpec[pathspec.Pattern]":
    parse = pathspec.lookup_pattern("gitignore")
    patterns = []
    for line in _patterns(text):
        with contextlib.suppress(ValueError, re.error):  # As in Git, it then matches nothing.
            patterns.append(parse(line))
    with contextlib.suppress(re2.error):
        return pathspec.PathSpec(patterns)
    return pathspec.PathSpec(filter(_is_usable, patterns))


def _is_usable(pattern: pathspec.Pattern) -> bool:
    """RE2 refuses some patterns that pathspec accepts, such as `[[:alpha:]]`."""
    try:
        pathspec.PathSpec([pattern])
    except re2.error:
        return False
    return True
