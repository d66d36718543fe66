"""Adds the dependencies that a chart declares but does not contain."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from helmrunner.api.sources import HelmRepository
from helmrunner.api.sources.helmrepository import HelmRepositoryStatus
from helmrunner.formats import yaml
from helmrunner.formats.semver import Range, Version
from helmrunner.helm import chart
from helmrunner.helm.chart import ChartError, Files
from helmrunner.sources import errors, urls
from helmrunner.sources.chart_build import folder, packaging
from helmrunner.sources.helm_repository.repositories import HelmRepositories

ListRepositories = Callable[[str], Awaitable[list[HelmRepository]]]
"""Lists the HelmRepositories of a namespace."""
PermitDependency = Callable[[str, str], Awaitable[None]]
"""Raises SourceError if a namespace may not use a URL that none of its HelmRepositories has."""
Pin = tuple[str, str]
"""The version and the digest that a remote dependency resolved to."""
_building = functools.partial(packaging.failing_as, packaging.DEPENDENCY_BUILD_ERROR)


@dataclass(frozen=True)
class Dependency:
    name: str
    version: str
    repository: str
    alias: str

    @property
    def is_local(self) -> bool:
        return not self.repository or self.repository.startswith("file://")

    def accepts(self, version: str) -> bool:
        return not self.version or Range.parse(self.version).matches(Version.parse(version))


def add_local(files: Files, root: Path, path: str) -> list[Dependency]:
    """Adds the dependencies below `root`, and returns those to be downloaded. It blocks."""
    with _building("cannot read the chart's dependencies"):
        missing, locked = _missing(files), _locked(files)
    remote = []
    for dependency in missing:
        with _building(_adding(dependency)):
            if not dependency.is_local:
                remote.append(_lock(dependency, locked))
                continue
            relative = dependency.repository.removeprefix("file://") or f"charts/{dependency.name}"
            if relative.startswith("/"):
                raise ChartError(f"the path '{relative}' leads outside the source")
            _add(files, dependency, folder.read(root, folder.within(root, path, relative)))
    return remote


def from_repositories(files: Files) -> list[Dependency]:
    """The dependencies that the chart or its lock takes from repositories, vendored or not."""
    with _building("cannot read the chart's dependencies"):
        return [each for each in (*_wanted(files), *_locked(files)) if not each.is_local]


@dataclass(eq=False)
class RemoteDependencies:
    repositories: HelmRepositories
    listing: ListRepositories | None
    permit: PermitDependency | None

    async def add(
        self, files: Files, wanted: Sequence[Dependency], namespace: str, pins: Sequence[Pin] = ()
    ) -> list[Pin]:
        """Adds the dependencies and returns their pins, which select the same charts again."""
        known = await self.listing(namespace) if wanted and self.listing else []
        taken = []
        for position, dependency in enumerate(wanted):
            with _building(_adding(dependency)):
                try:
                    repository = _known(dependency.repository, known)
                    repository = repository or await self._anonymous(dependency, namespace)
                    pinned = pins[position] if position < len(pins) else None
                    pin = pinned or await self._resolve(repository, dependency)
                    opening = self.repositories.open_chart(repository, dependency.name, *pin)
                    async with opening as path:
                        await asyncio.to_thread(_add_archive, files, dependency, path)
                except errors.SourceError as error:
                    raise ChartError(str(error)) from error
            taken.append(pin)
        return taken

    async def _anonymous(self, dependency: Dependency, namespace: str) -> HelmRepository:
        url = dependency.repository
        if not url.startswith(("http://", "https://", "oci://")):
            shown = url[:100] if url.startswith("@") else urls.redact(url)
            raise ChartError(f"the repository '{shown}' is not an HTTP, OCI or file:// URL")
        if self.permit:
            await self.permit(namespace, url.rstrip("/"))
        spec = {"url": url, "type": "oci" if url.startswith("oci://") else "default"}
        metadata = {"namespace": namespace, "name": "dependency"}
        return HelmRepository.parse({"metadata": metadata, "spec": spec})

    async def _resolve(self, repository: HelmRepository, dependency: Dependency) -> Pin:
        if repository.spec.type != "oci":
            await self.repositories.fetch_index(repository)  # The cached index may be too old.
        pulled = await self.repositories.pull(repository, dependency.name, dependency.version)
        return pulled.version, pulled.file.digest


def _known(url: str, known: list[HelmRepository]) -> HelmRepository | None:
    """The namespace's HelmRepository with this URL, which may have credentials."""
    for repository in sorted(known, key=lambda each: each.key):
        if repository.spec.url.rstrip("/") == url.rstrip("/"):
            return repository.replace(status=HelmRepositoryStatus())
    return None


def _wanted(files: Files) -> list[Dependency]:
    return _listed(_document(files, "requirements.yaml")) or _listed(chart.metadata_of(files))


def _locked(files: Files) -> list[Dependency]:
    return _listed(_document(files, "Chart.lock") or _document(files, "requirements.lock"))


def _missing(files: Files) -> list[Dependency]:
    wanted = _wanted(files)
    present = [chart.metadata_of(subchart) for subchart in _subcharts(files)] if wanted else []
    names = [dependency.name for dependency in wanted]

    def satisfies(metadata: dict[str, Any], dependency: Dependency) -> bool:
        return metadata["name"] == dependency.name and (
            names.count(dependency.name) == 1 or dependency.accepts(str(metadata["version"]))
        )

    return [each for each in wanted if not any(satisfies(found, each) for found in present)]


def _subcharts(files: Files) -> list[Files]:
    found = []
    for name, content in files.items():
        match name.split("/"):
            case ["charts", entry, *_] if entry.startswith(("_", ".")):
                pass
            case ["charts", entry] if entry.endswith(".tgz"):
                found.append({"Chart.yaml": chart.unpack(content).get("Chart.yaml", b"")})
            case ["charts", _, "Chart.yaml"]:
                found.append({"Chart.yaml": content})
    return found


def _document(files: Files, name: str) -> dict[str, Any]:
    document = yaml.load(files.get(name, b"")) or {}
    if not isinstance(document, dict):
        raise ChartError(f"{name} is not a mapping")
    return document


def _listed(document: dict[str, Any]) -> list[Dependency]:
    entries = document.get("dependencies") or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and entry.get("name") for entry in entries
    ):
        raise ChartError("dependencies must be a list of entries that each have a name")
    fields = ("name", "version", "repository", "alias")
    return [Dependency(*(_text(entry.get(field)) for field in fields)) for entry in entries]


def _text(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value or "")


def _lock(dependency: Dependency, locked: list[Dependency]) -> Dependency:
    """Applies the lock. As in Flux, it wins even if Chart.yaml has changed since."""
    entries = [each for each in locked if each.name == dependency.name and not each.is_local]
    if not entries:
        return dependency
    fitting = [each for each in entries if dependency.accepts(each.version)]
    if dependency.alias and not fitting:
        # Helm would release it under its own name, without the alias's values.
        raise ChartError("Chart.lock is out of date; run `helm dependency update`")
    best = min(fitting or entries, key=lambda each: each.repository != dependency.repository)
    return replace(dependency, version=best.version, repository=best.repository)


def _add_archive(files: Files, dependency: Dependency, path: Path) -> None:
    # The repository has chosen the version already.
    _add(files, replace(dependency, version=""), chart.unpack(path.read_bytes()))


def _add(files: Files, dependency: Dependency, subchart: Files) -> None:
    name, version = packaging.identity(subchart)
    if name != dependency.name:
        raise ChartError(f"the chart there is named '{name}'")
    if not dependency.accepts(version):
        raise ChartError(f"its version is {version}, but '{dependency.version}' is required")
    prefix = f"charts/{name}-{version}/"
    present = {k.removeprefix(prefix): v for k, v in files.items() if k.startswith(prefix)}
    if present and present != subchart:
        raise ChartError(f"another dependency is a different chart '{name}' of version {version}")
    files |= {prefix + path: content for path, content in subchart.items()}
    if sum(map(len, files.values())) > chart.MAX_UNPACKED_BYTES:
        raise ChartError(f"the chart grows larger than {chart.MAX_UNPACKED_BYTES >> 20} MiB")


def _adding(dependency: Dependency) -> str:
    return f"cannot add the dependency '{dependency.name}'"
