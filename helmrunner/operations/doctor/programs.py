"""The programs that the controller starts, and what is known to be wrong with some versions."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from helmrunner.formats.semver import Version
from helmrunner.helm import tested_versions
from helmrunner.operations.doctor.report import EnvironmentCheck
from helmrunner.sources.git import program as git
from helmrunner.tools import process

_SECONDS = 20


async def check(folder: Path) -> list[EnvironmentCheck]:
    """`folder` holds helm and kustomize. The others come from PATH, and may be done without."""
    return [
        await _ask(folder / "helm", ["version", "--template", "{{ .Version }}"], check_helm),
        await _ask(folder / "kustomize", ["version"], check_kustomize),
        await _ask_if_found("git", ["version"], check_git, "GitRepositories cannot be fetched"),
        await _ask_if_found("ssh", ["-V"], _judge_ssh, "ssh:// URLs cannot be fetched"),
        await asyncio.to_thread(_setpriv, folder / "helm"),
    ]


def check_helm(printed: str) -> EnvironmentCheck:
    try:
        version = Version.parse(printed)
    except ValueError as error:
        return EnvironmentCheck("helm", "problem", f"cannot read its version: {error}")
    if version.major != 4:
        return EnvironmentCheck(
            "helm", "problem", f"{printed} cannot be used: helmrunner needs Helm 4"
        )
    if not tested_versions.includes(version):
        return EnvironmentCheck("helm", "note", tested_versions.warning(printed))
    return EnvironmentCheck("helm", "ok", printed)


def check_kustomize(printed: str) -> EnvironmentCheck:
    if (version := _numbers(printed)) is None:
        return EnvironmentCheck(
            "kustomize", "note", f"cannot tell whether {printed!r} is 5.0 or newer"
        )
    if version < (5, 0):
        fault = "lacks sortOptions, so every post-renderer fails: helmrunner needs 5.0 or newer"
        return EnvironmentCheck("kustomize", "problem", "{}.{} {}".format(*version, fault))
    return EnvironmentCheck("kustomize", "ok", printed)


def check_git(printed: str) -> EnvironmentCheck:
    if (_numbers(printed) or (0, 0)) < git.OLDEST_VERSION:
        needed = "GitRepositories need {}.{} or newer".format(*git.OLDEST_VERSION)
        return EnvironmentCheck(
            "git", "note", f"{printed} ignores settings in the environment: {needed}"
        )
    return EnvironmentCheck("git", "ok", printed)


def _judge_ssh(printed: str) -> EnvironmentCheck:
    return EnvironmentCheck("ssh", "ok", printed.partition(",")[0])


def _setpriv(helm: Path) -> EnvironmentCheck:
    if process.with_parent_death_signal(helm) != [helm]:
        return EnvironmentCheck("setpriv", "ok", "Helm ends when the controller is killed")
    effect = "Helm outlives a killed controller, though without access to the cluster"
    return EnvironmentCheck("setpriv", "note", f"util-linux's is not on PATH, so {effect}")


def _numbers(printed: str) -> tuple[int, int] | None:
    found = re.search(r"(\d+)\.(\d+)", printed)
    return (int(found[1]), int(found[2])) if found else None


async def _ask_if_found(
    name: str, arguments: list[str], judge: Callable[[str], EnvironmentCheck], without: str
) -> EnvironmentCheck:
    if (found := shutil.which(name)) is None:
        return EnvironmentCheck(name, "note", f"is not on PATH, so {without}")
    return await _ask(Path(found), arguments, judge)


async def _ask(
    path: Path, arguments: list[str], judge: Callable[[str], EnvironmentCheck]
) -> EnvironmentCheck:
    environment = {"PATH": os.environ.get("PATH", os.defpath)}
    try:
        async with asyncio.timeout(_SECONDS):
            finished = await process.run([path, *arguments], environment=environment)
    except (process.ProcessError, TimeoutError) as error:
        return EnvironmentCheck(path.name, "problem", str(error) or f"{path} does not answer")
    printed = (finished.stdout or finished.stderr).decode(errors="replace").strip()
    if finished.returncode:
        said = finished.stderr.decode(errors="replace").strip()
        return EnvironmentCheck(
            path.name, "problem", f"{path} exits with {finished.returncode}: {said}"
        )
    return judge(printed)
