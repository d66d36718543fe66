"""Writes a Flux repository with one Kustomization and one HelmRelease for each application."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from helmrunner.api.resources import Object
from helmrunner.formats import yaml

SHAPES = ("overlays", "plain", "plain-crd")
"""A base and a patch; one folder; or one folder, and a chart that asks about another's CRD."""
CLUSTER = "clusters/production"
API_VERSION = "monitoring.example.com/v1"
VERSION = "0.1.0"
NEW_TAG = "2.0.0-changed"
"""The image tag that the checked-out branch gives the first application."""

_CHARTS = ("web", "api", "worker")
_NAMESPACES = 7
_SOURCE_API = "source.toolkit.fluxcd.io/v1"
_MONITOR = f"""\
{{{{- if .Capabilities.APIVersions.Has "{API_VERSION}" }}}}
apiVersion: {API_VERSION}
kind: Monitor
metadata:
  name: {{{{ .Release.Name }}}}
{{{{- end }}}}
"""
_CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: monitors.monitoring.example.com
spec:
  group: monitoring.example.com
  names: {kind: Monitor, plural: monitors}
  scope: Namespaced
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
"""


@dataclass(frozen=True)
class Application:
    name: str
    namespace: str
    chart: str
    path: str


def applications(count: int, shape: str) -> list[Application]:
    charts = [_CHARTS[number % len(_CHARTS)] for number in range(count)]
    if shape == "plain-crd":
        charts[-1] = "operator"
    return [
        Application(f"app-{n}", f"team-{n % _NAMESPACES}", chart, f"apps/production/app-{n}")
        for n, chart in enumerate(charts)
    ]


def charts(folder: Path, shape: str, environment: Mapping[str, str]) -> None:
    """Packs what `helm create` gives into `folder`."""
    sources = folder.with_name("chart-sources")
    sources.mkdir()
    added = {"web": _MONITOR, "operator": _CRD} if shape == "plain-crd" else {}
    for name in {*_CHARTS, *added}:
        _run(sources, environment, "helm", "create", name)
        if name in added:
            (sources / name / "templates/monitoring.yaml").write_text(added[name])
        _run(sources, environment, "helm", "package", name, "--destination", str(folder))


def checkout(
    root: Path, apps: list[Application], shape: str, url: str, environment: Mapping[str, str]
) -> None:
    """Commits the repository to `main`, and a change of one file to the checked-out branch."""
    spec = {"interval": "1h", "url": url}
    own = _object(_SOURCE_API, "GitRepository", "flux-system", spec | {"ref": {"branch": "main"}})
    _write(root / CLUSTER / "flux-system/gotk-sync.yaml", own, _flux("flux-system", CLUSTER))
    _write(root / CLUSTER / "apps.yaml", *(_flux(e.name, e.path, "infrastructure") for e in apps))
    _write(root / CLUSTER / "infrastructure.yaml", _flux("infrastructure", "infrastructure"))
    _kustomization(root / CLUSTER, "flux-system/gotk-sync.yaml", "infrastructure.yaml", "apps.yaml")
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        for name in sorted({each.namespace for each in apps})
    ]
    source = _object(_SOURCE_API, "HelmRepository", "charts", spec)
    _write(root / "infrastructure/resources.yaml", source, *namespaces)
    _kustomization(root / "infrastructure", "resources.yaml")
    for app in apps:
        _application(root, app, shape, "1.0.0")

    def git(*arguments: str) -> None:
        identity = "-c", "user.name=Bench", "-c", "user.email=bench@example.com"
        _run(root, environment, "git", *identity, *arguments)

    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "--message=Add the applications")
    git("switch", "--create", "change")
    _application(root, apps[0], shape, NEW_TAG)
    git("commit", "--all", "--message=Change one image")


def _application(root: Path, app: Application, shape: str, tag: str) -> None:
    paths = [{"path": "/", "pathType": "Prefix"}]
    common = {
        "ingress": {"enabled": True, "hosts": [{"host": f"{app.name}.test", "paths": paths}]},
        "resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "128Mi"}},
        "podLabels": {"team": app.namespace},
    }
    production = {"replicaCount": 2, "image": {"repository": app.name, "tag": tag}}
    source = {"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"}
    chart = {"spec": {"chart": app.chart, "version": VERSION, "sourceRef": source}}

    def release(**spec: object) -> Object:
        return _object("helm.toolkit.fluxcd.io/v2", "HelmRelease", app.name, spec, app.namespace)

    base = root / app.path
    if shape == "overlays":
        base = root / "apps/base" / app.name
        _write(root / app.path / "values.yaml", release(values=production))
        _kustomization(root / app.path, f"../../base/{app.name}", patches=[{"path": "values.yaml"}])
    else:
        common |= production
    _write(base / "release.yaml", release(interval="1h", chart=chart, values=common))
    _kustomization(base, "release.yaml")


def _flux(name: str, path: str, *needs: str) -> Object:
    source = {"kind": "GitRepository", "name": "flux-system"}
    spec = {"interval": "1h", "path": f"./{path}", "prune": True, "sourceRef": source}
    order = {"dependsOn": [{"name": each} for each in needs]} if needs else {}
    return _object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec | order)


def _object(api: str, kind: str, name: str, spec: Object, namespace: str = "flux-system") -> Object:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}


def _kustomization(folder: Path, *resources: str, **others: object) -> None:
    head = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    _write(folder / "kustomization.yaml", head | {"resources": list(resources), **others})


def _write(file: Path, *objects: Object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.dump_all(objects))


def _run(folder: Path, environment: Mapping[str, str], *command: str) -> None:
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
