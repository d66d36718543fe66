"""Checks the programs that the controller starts, and their versions."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from helmrunner.formats.semver import Version
from helmrunner.helm import tested_versions
from helmrunner.operations.doctor.report import EnvironmentCheck, note, ok, problem
from helmrunner.sources.git import program as git
from helmrunner.tools import process

_TIMEOUT_SECONDS = 20
_Checker = Callable[[str], EnvironmentCheck]


async def check(folder: Path) -> list[EnvironmentCheck]:
    """Checks helm and kustomize in `folder`, and the optional programs on PATH."""
    return [
        await _run(folder / "helm", ["version", "--template", "{{ .Version }}"], check_helm),
        await _run(folder / "kustomize", ["version"], check_kustomize),
        await _run_if_found("git", ["version"], check_git, "GitRepositories cannot be fetched"),
        await _run_if_found("ssh", ["-V"], _check_ssh, "ssh:// URLs cannot be fetched"),
        await asyncio.to_thread(_setpriv, folder / "helm"),
    ]


def check_helm(printed: str) -> EnvironmentCheck:
    try:
        version = Version.parse(printed)
    except ValueError as error:
        return problem("helm", f"cannot read its version: {error}")
    if version.major != 4:
        return problem("helm", f"{printed} cannot be used: helmrunner needs Helm 4")
    if not tested_versions.includes(version):
        return note("helm", tested_versions.warning(printed))
    return ok("helm", printed)


def check_kustomize(printed: str) -> EnvironmentCheck:
    if (version := _numbers(printed)) is None:
        return note("kustomize", f"cannot tell whether {printed!r} is 5.0 or newer")
    if version < (5, 0):
        fault = "lacks sortOptions, so every post-renderer fails: helmrunner needs 5.0 or newer"
        return problem("kustomize", "{}.{} {}".format(*version, fault))
    return ok("kustomize", printed)


def check_git(printed: str) -> EnvironmentCheck:
    if (_numbers(printed) or (0, 0)) < git.OLDEST_VERSION:
        needed = "GitRepositories need {}.{} or newer".format(*git.OLDEST_VERSION)
        return note("git", f"{printed} ignores settings in the environment: {needed}")
    return ok("git", printed)


def _check_ssh(printed: str) -> EnvironmentCheck:
    return ok("ssh", printed.partition(",")[0])


def _setpriv(helm: Path) -> EnvironmentCheck:
    if process.with_parent_death_signal(helm) != [helm]:
        return ok("setpriv", "Helm ends when the controller is killed")
    effect = "Helm outlives a killed controller, though without access to the cluster"
    return note("setpriv", f"util-linux's is not on PATH, so {effect}")


def _numbers(printed: str) -> tuple[int, int] | None:
    found = re.search(r"(\d+)\.(\d+)", printed)
    return (int(found[1]), int(found[2])) if found else None


async def _run_if_found(
    name: str, arguments: list[str], check_version: _Checker, without: str
) -> EnvironmentCheck:
    if (found := shutil.which(name)) is None:
        return note(name, f"is not on PATH, so {without}")
    return await _run(Path(found), arguments, check_version)


async def _run(path: Path, arguments: list[str], check_version: _Checker) -> EnvironmentCheck:
    environment = {"PATH": os.environ.get("PATH", os.defpath)}
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            finished = await process.run([path, *arguments], environment=environment)
    except (process.ProcessError, TimeoutError) as error:
        return problem(path.name, str(error) or f"{path} does not answer")
    if finished.returncode:
        stderr = finished.stderr.decode(errors="replace").strip()
        return problem(path.name, f"{path} exits with {finished.returncode}: {stderr}")
    return check_version((finished.stdout or finished.stderr).decode(errors="replace").strip())
