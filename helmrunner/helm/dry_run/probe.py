"""Renders a chart many times with other values, quickly and always alike."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from helmrunner.formats import yaml
from helmrunner.helm import chart as charts
from helmrunner.helm.actions import arguments
from helmrunner.helm.chart import Chart, Files
from helmrunner.helm.chart.templates import flow, repeatable
from helmrunner.helm.chart.values_schema import Argument
from helmrunner.helm.dry_run.render import DryRun, RenderedManifests, api_versions_of, kinds_of
from helmrunner.release.values import Values

# A dry run reads the objects of a manifest from the cluster, but not its hooks.
_CAPABILITIES = b"""\
apiVersion: v1
kind: ConfigMap
metadata: {name: capabilities, annotations: {helm.sh/hook: test}}
data:
  version: {{ .Capabilities.KubeVersion.Version | quote }}
  apis: {{ join " " .Capabilities.APIVersions | quote }}
"""


@dataclass(frozen=True)
class Probe:
    """A copy of a chart without schemas, checks, random values or post-renderers."""

    dry_run: DryRun

    @classmethod
    async def of(cls, dry_run: DryRun, files: Files, archive: Path) -> "Probe":
        """Takes flattened files, and writes `archive`. Raises ChartError."""
        chart = await asyncio.to_thread(_write, files, archive)
        return cls(replace(_without_post_renderers(dry_run), chart=chart))

    async def render(self, values: Values) -> str:
        """The objects and hooks of an install. Raises ActionAborted, unmasked."""
        run = self.dry_run
        if run.cluster:
            found = await replace(run, values=values).render()
            return await asyncio.to_thread(yaml.dump_all, found.objects + found.hooks)
        command: list[Argument] = ["template", "--values=-"]
        command += arguments.rendering(values, allow_dns_lookups=False)
        command += [f"--api-versions={each}" for each in sorted(run.api_versions)]
        command += [f"--kube-version={run.kube_version}"] if run.kube_version else []
        command += [f"--namespace={run.release.target_namespace}", "--"]
        command += [run.release.release_name, run.chart]
        stdin = await asyncio.to_thread(values.as_file)
        async with run.context.capacity.slot(run.may_start_action):
            return (await run.context.programs.helm.run(command, stdin)).decode(errors="replace")


async def without_cluster(dry_run: DryRun, rendered: RenderedManifests, archive: Path) -> DryRun:
    """A dry run whose templates see the same Capabilities, but that asks the cluster nothing."""
    crds = () if rendered.crd_policy == "Skip" else rendered.crds
    apis = dry_run.api_versions | api_versions_of(kind for crd in crds for kind in kinds_of(crd))
    if dry_run.cluster is None:
        return replace(dry_run, api_versions=apis)
    metadata = yaml.dump({"apiVersion": "v2", "name": "capabilities", "version": "1.0.0"})
    files = {"Chart.yaml": metadata.encode(), "templates/hook.yaml": _CAPABILITIES}
    asking = (await Probe.of(dry_run, files, archive)).dry_run
    (answer,) = (await replace(asking, values=Values(), last=None).render()).hooks
    version, served = answer["data"]["version"], answer["data"]["apis"].split()
    return replace(dry_run, cluster=None, kube_version=version, api_versions=apis.union(served))


def repeatable_values(value: Any) -> Any:
    """The values with each template among them rewritten as the chart's own are."""
    if isinstance(value, dict):
        return {key: repeatable_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(repeatable_values, value))
    return repeatable.rewritten(value) if isinstance(value, str) else value


def _without_post_renderers(dry_run: DryRun) -> DryRun:
    spec = dry_run.release.spec.replace(post_renderers=[], common_metadata=None)
    return replace(dry_run, release=dry_run.release.replace(spec=spec))


def _write(files: Files, archive: Path) -> Chart:
    own = {name: charts.own_path(name) for name in files}
    templates = [files[name] for name, path in own.items() if path.startswith("templates/")]
    reads_crds = any(b"crds/" in each for each in templates)
    kept: Files = {}
    for name, content in files.items():
        path = own[name]
        if path in (flow.NOTES, "values.schema.json") or (
            charts.is_crd_file(name) and not reads_crds
        ):
            continue
        kept[name] = _repeatable(path, content) if b"{{" in content else content
    metadata = {k: v for k, v in charts.metadata_of(files).items() if k != "kubeVersion"}
    kept["Chart.yaml"] = yaml.dump(metadata).encode()
    archive.write_bytes(charts.pack("chart", charts.with_placeholders(kept), level=0))
    return Chart(archive, metadata, has_crds=False, has_schema=False)


def _repeatable(path: str, content: bytes) -> bytes:
    text = content.decode(errors="surrogateescape")
    if (rewritten := repeatable.rewritten(text)) == text:
        return content
    if path != "values.yaml":
        return rewritten.encode(errors="surrogateescape")
    try:
        return yaml.dump(repeatable_values(yaml.load(content))).encode()
    except yaml.YAMLError:
        return content
