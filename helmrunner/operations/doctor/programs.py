"""The programs that the controller starts, and what is known to be wrong with some versions."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from helmrunner.api.versions import Version
from helmrunner.helm import process, tested
from helmrunner.operations.doctor.report import Check
from helmrunner.sources.git import program as git

_SECONDS = 20


async def check(folder: Path) -> list[Check]:
    """`folder` holds helm and kustomize. The others come from PATH, and may be done without."""
    return [
        await _ask(folder / "helm", ["version", "--template", "{{ .Version }}"], judge_helm),
        await _ask(folder / "kustomize", ["version"], judge_kustomize),
        await _ask_if_found("git", ["version"], judge_git, "GitRepositories cannot be fetched"),
        await _ask_if_found("ssh", ["-V"], _judge_ssh, "ssh:// URLs cannot be fetched"),
        await asyncio.to_thread(_setpriv, folder / "helm"),
    ]


def judge_helm(printed: str) -> Check:
    try:
        version = Version.parse(printed)
    except ValueError as error:
        return Check("helm", "problem", f"cannot read its version: {error}")
    if version.major != 4:
        return Check("helm", "problem", f"{printed} cannot be used: helmrunner needs Helm 4")
    if not tested.includes(version):
        return Check("helm", "note", tested.warning(printed))
    return Check("helm", "ok", printed)


def judge_kustomize(printed: str) -> Check:
    if (version := _numbers(printed)) is None:
        return Check("kustomize", "note", f"cannot tell whether {printed!r} is 5.0 or newer")
    if version < (5, 0):
        fault = "lacks sortOptions, so every post-renderer fails: helmrunner needs 5.0 or newer"
        return Check("kustomize", "problem", "{}.{} {}".format(*version, fault))
    return Check("kustomize", "ok", printed)


def judge_git(printed: str) -> Check:
    if (_numbers(printed) or (0, 0)) < git.OLDEST_VERSION:
        needed = "GitRepositories need {}.{} or newer".format(*git.OLDEST_VERSION)
        return Check("git", "note", f"{printed} ignores settings in the environment: {needed}")
    return Check("git", "ok", printed)


def _judge_ssh(printed: str) -> Check:
    return Check("ssh", "ok", printed.partition(",")[0])


def _setpriv(helm: Path) -> Check:
    if process.dying_with_us(helm) != [helm]:
        return Check("setpriv", "ok", "Helm ends when the controller is killed")
    effect = "Helm outlives a killed controller, though without access to the cluster"
    return Check("setpriv", "note", f"util-linux's is not on PATH, so {effect}")


def _numbers(printed: str) -> tuple[int, int] | None:
    found = re.search(r"(\d+)\.(\d+)", printed)
    return (int(found[1]), int(found[2])) if found else None


async def _ask_if_found(
    name: str, arguments: list[str], judge: Callable[[str], Check], without: str
) -> Check:
    if (found := shutil.which(name)) is None:
        return Check(name, "note", f"is not on PATH, so {without}")
    return await _ask(Path(found), arguments, judge)


async def _ask(path: Path, arguments: list[str], judge: Callable[[str], Check]) -> Check:
    environment = {"PATH": os.environ.get("PATH", os.defpath)}
    try:
        async with asyncio.timeout(_SECONDS):
            finished = await process.run([path, *arguments], environment=environment)
    except (process.ProcessError, TimeoutError) as error:
        return Check(path.name, "problem", str(error) or f"{path} does not answer")
    printed = (finished.stdout or finished.stderr).decode(errors="replace").strip()
    if finished.returncode:
        said = finished.stderr.decode(errors="replace").strip()
        return Check(path.name, "problem", f"{path} exits with {finished.returncode}: {said}")
    return judge(printed)
