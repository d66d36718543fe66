"""Renders a chart as an upgrade, where there is no Helm record and no answer to `lookup`.

A copy of the chart gets the answers written into its templates. It shows which generated values
an upgrade keeps, and what only an upgrade renders.
"""

import asyncio
import base64
import contextlib
import json
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.resources import Object
from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Chart
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests, api_versions_of, kinds_of
from helmrunner.preview import hooks, random_values
from helmrunner.preview.random_values import Generated
from helmrunner.release.objects import secret_data
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sources.files import temp_dirs

_STRING = r'"(?:[^"\\\n]|\\.)*+"|`[^`]*+`'
_ACTION = re.compile(rf"\{{\{{(?:-\s+)?/\*.*?\*/|\{{\{{(?:{_STRING}|[^\"`{{])*?\}}\}}", re.DOTALL)
_TOKEN = re.compile(
    rf"{_STRING}|/\*.*|(?<![\w.$])lookup\b|(?<![\w.$)])[\w.$]*\.Release\.Is(?:Install|Upgrade)\b"
    r"|[()|]|\s-\}\}|\}\}",
    re.DOTALL,
)
_KEEPS = re.compile(rb"\blookup\s|\.Is(?:Install|Upgrade)\b")
_ASKS_IF_UPGRADE = re.compile(rb"\.Is(?:Install|Upgrade)\b")
_LOOKS_UP = re.compile(rb"\blookup\s")
_STAND_IN = "kept-by-lookup"
"""The answers hold this in place of the data, so that no secret is written to a file."""


@dataclass(frozen=True, repr=False)
class UpgradeOnly:
    """How the manifests of an upgrade differ from those of an install."""

    objects: list[Object] = field(default_factory=list)
    hooks: list[Object] = field(default_factory=list)
    absent: list[Object] = field(default_factory=list)
    """The objects and hooks that only an install has."""


async def only_in_upgrade(
    dry_run: DryRun, rendered: RenderedManifests, existing: Sequence[Object]
) -> UpgradeOnly:
    """`rendered` is the install. Raises `ActionAborted`, unmasked."""
    if not await asyncio.to_thread(_has, dry_run.chart, _ASKS_IF_UPGRADE):
        return UpgradeOnly()
    async with _upgrading(dry_run, rendered, existing) as copy:
        upgrade = await copy.render() if copy else rendered

    def compare() -> UpgradeOnly:
        sides = (rendered.objects, upgrade.objects), (rendered.hooks, upgrade.hooks)
        paired = [hooks.pairs(*each) for each in sides]
        objects, own_hooks = ([now for was, now in each if now and not was] for each in paired)
        absent = [was for each in paired for was, now in each if was and not now]
        return UpgradeOnly(objects, own_hooks, absent)

    return await asyncio.to_thread(compare)


def looks_up(chart: Chart) -> bool:
    """Blocks."""
    return _has(chart, _LOOKS_UP)


def _has(chart: Chart, pattern: re.Pattern[bytes]) -> bool:
    files = chart.files().items()
    return any(pattern.search(t) for n, t in files if charts.own_path(n).startswith("templates/"))


async def generated_in_upgrade(
    dry_run: DryRun, rendered: RenderedManifests, existing: Sequence[Object]
) -> Generated | None:
    """What is still generated if `lookup` finds the Secrets and ConfigMaps among `existing`.

    None if the chart cannot tell an upgrade from an install. Raises `ActionAborted`, unmasked.
    """
    async with _upgrading(dry_run, rendered, existing) as copy:
        return await generated_by(copy) if copy else None


@contextlib.asynccontextmanager
async def _upgrading(
    dry_run: DryRun, rendered: RenderedManifests, existing: Sequence[Object]
) -> AsyncIterator[DryRun | None]:
    answers = _answers(existing, dry_run.release.target_namespace)
    served = dry_run.api_versions | api_versions_of(k for c in rendered.crds for k in kinds_of(c))
    async with temp_dirs.folder() as work:
        copy = await asyncio.to_thread(_answering, dry_run.chart, answers, work / "chart.tgz")
        yield replace(dry_run, chart=copy, api_versions=served) if copy else None


async def generated_by(dry_run: DryRun) -> Generated:
    one, other = await dry_run.render(), await dry_run.render()
    sides = one.objects + one.hooks, other.objects + other.hooks
    return await asyncio.to_thread(random_values.paths, *sides)


def as_upgrade(template: str, answers: Object) -> str:
    """The template with each `lookup` reading `answers`, and with the release being upgraded."""
    start = f'default (dict) (get (fromJson {json.dumps(json.dumps(answers))}) (join "/" (list'

    def rewrite_action(action: re.Match[str]) -> str:
        is_open = [False]  # For each level of parentheses, whether a `lookup` has yet to end.

        def rewrite(token: re.Match[str]) -> str:
            text = token[0]
            if text == "lookup":
                is_open[-1] = True
                return start
            if text == "(":
                is_open.append(False)
            elif text.strip() in (")", "|", "}}", "-}}"):
                end, is_open[-1] = ")))" * is_open[-1], False
                if text == ")" and len(is_open) > 1:
                    is_open.pop()
                return end + text
            elif text.endswith((".IsInstall", ".IsUpgrade")):
                return json.dumps(text.endswith("Upgrade"))
            return text

        return _TOKEN.sub(rewrite, action[0])

    return _ACTION.sub(rewrite_action, template)


def _answers(existing: Sequence[Object], namespace: str) -> Object:
    answers: Object = {}
    for obj in existing:
        id_, text = ObjectId.of(obj), _STAND_IN
        if secret_data.is_secret(obj):
            text = base64.b64encode(text.encode()).decode()
        metadata = {"name": id_.name, "namespace": id_.namespace or namespace}
        answer = {"apiVersion": id_.api_version, "kind": id_.kind, "metadata": metadata}
        answer["data"] = dict.fromkeys(map(str, secret_data.keys(obj)), text)
        collection = f"{id_.api_version}/{id_.kind}/{metadata['namespace']}/"
        answers[collection + id_.name] = answer
        answers.setdefault(collection, {"items": []})["items"].append(answer)
    return answers


def _answering(chart: Chart, answers: Object, destination: Path) -> Chart | None:
    files = charts.flatten(charts.unpack(chart.path.read_bytes()))
    files = {name: content for name, content in files.items() if not charts.is_crd_file(name)}
    rewritten = {
        name: as_upgrade(content.decode("latin-1"), answers).encode("latin-1")
        for name, content in files.items()
        if charts.own_path(name).startswith("templates/") and _KEEPS.search(content)
    }
    if all(files[name] == content for name, content in rewritten.items()):
        return None
    destination.write_bytes(charts.pack(chart.name, files | rewritten, level=0))
    return replace(chart, path=destination, has_crds=False)
