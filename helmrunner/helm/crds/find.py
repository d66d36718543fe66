"""Finds the CRDs in the `crds/` folders of a chart and its subcharts."""

import asyncio
import re
from dataclasses import dataclass

from helmrunner.api.resources import CRD, Object
from helmrunner.formats import yaml
from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Chart, Files, skeleton
from helmrunner.helm.command import HelmCommand
from helmrunner.helm.errors import ActionAborted
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values import Values

_MARKER = re.compile(rb"^# CRD file (\d+)$", re.MULTILINE)


class InvalidCRDFile(ActionAborted):
    """A file under `crds/` cannot be applied."""


@dataclass(frozen=True)
class ChartCRDs:
    definitions: tuple[Object, ...] = ()
    strays: tuple[str, ...] = ()
    """Other objects under `crds/`, which are never applied."""


async def find(helm: HelmCommand, chart: Chart, values: Values) -> ChartCRDs:
    """The CRDs of the chart and of the subcharts that the values enable."""
    if not chart.has_crds:
        return ChartCRDs(chart.crds_ahead)
    files = await asyncio.to_thread(chart.files)
    names = sorted(filter(charts.is_crd_file, files))
    if any(name.startswith("charts/") for name in names):
        names = await _enabled(helm, chart, files, names, values)
    return await asyncio.to_thread(_parse, {name: files[name] for name in names})


async def _enabled(
    helm: HelmCommand, chart: Chart, files: Files, names: list[str], values: Values
) -> list[str]:
    """The CRD files that conditions and tags enable. Helm decides, on a copy with no templates."""
    markers = {name: b"# CRD file %d\n" % index for index, name in enumerate(names)}
    async with skeleton.packed(chart, files, markers) as archive:
        flags = ["--include-crds", "--values=-"]
        printed = await helm.run(["template", "crds", archive, *flags], values.as_file())
    return [names[index] for index in sorted({int(n) for n in _MARKER.findall(printed)})]


def _parse(files: Files) -> ChartCRDs:
    definitions: dict[str, Object] = {}
    strays = []
    for name, content in files.items():
        try:
            documents = yaml.load_all(content)
        except yaml.YAMLError as error:
            raise InvalidCRDFile(f"CRD file {name} is not valid YAML: {error}") from None
        if not all(isinstance(d, dict) and (not d or d.get("kind")) for d in documents):
            raise InvalidCRDFile(f"CRD file {name} holds something that is no Kubernetes object")
        for obj in manifest.flatten(documents):
            id_ = ObjectId.of(obj)
            if (id_.group, id_.kind) != (CRD.group, CRD.kind):
                strays.append(f"{id_} in {name}")
            elif id_.version != CRD.version:
                raise InvalidCRDFile(f"CRD file {name} uses {id_.api_version}, which is removed")
            elif not id_.name or not isinstance(obj.get("spec"), dict):
                raise InvalidCRDFile(f"CRD file {name} holds a CRD without a name or a spec")
            else:
                definitions.setdefault(id_.name, obj)
    return ChartCRDs(tuple(definitions.values()), tuple(strays))
