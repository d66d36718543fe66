"""The CustomResourceDefinitions, generated from the models."""

from helmrunner.api import openapi, sources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import KubeObject
from helmrunner.api.project import ReleaseProject
from helmrunner.api.resources import CRD, Object
from helmrunner.formats import yaml

_AGE = {"Age": ".metadata.creationTimestamp"}
_READY = {
    "Ready": '.status.conditions[?(@.type=="Ready")].status',
    "Status": '.status.conditions[?(@.type=="Ready")].message',
}
_SOURCE = {"Source": ".spec.sourceRef.name"}
_URL = {"URL": ".spec.url"}
_CHART = {
    "Chart": ".spec.chart",
    "Version": ".spec.version",
    "Source Kind": ".spec.sourceRef.kind",
    "Source Name": ".spec.sourceRef.name",
}
_PROJECT = {"Namespaces": ".spec.namespaces", "Description": ".spec.description"}


def definitions() -> list[Object]:
    return [*flux_definitions(), project_definition()]


def project_definition() -> Object:
    """The ReleaseProject CRD, which a cluster with Flux's CRDs lacks."""
    return _definition(ReleaseProject, _PROJECT | _AGE, category="")


def flux_definitions() -> list[Object]:
    # Columns come in Flux's order, because scripts pick them from `kubectl get` by position.
    return [
        _definition(HelmRelease, _AGE | _READY, short_name="hr", category="fluxcd-appliers"),
        _definition(sources.Bucket, {"Endpoint": ".spec.endpoint"} | _AGE | _READY),
        _definition(sources.ExternalArtifact, _AGE | _READY | _SOURCE, short_name="ea"),
        _definition(sources.GitRepository, _URL | _AGE | _READY, short_name="gitrepo"),
        _definition(sources.HelmChart, _CHART | _AGE | _READY, short_name="hc"),
        _definition(sources.HelmRepository, _URL | _AGE | _READY, short_name="helmrepo"),
        _definition(sources.OCIRepository, _URL | _READY | _AGE, short_name="ocirepo"),
    ]


def as_yaml() -> str:
    """All definitions, ready for `kubectl apply`."""
    return yaml.dump_all(definitions())


def files() -> dict[str, str]:
    """The contents of the repository's crds/ folder, by file name."""
    header = "# Generated from helmrunner/api by hack/generate-crds. Do not edit.\n---\n"
    return {f"{crd['metadata']['name']}.yaml": header + yaml.dump(crd) for crd in definitions()}


def _definition(
    kind: type[KubeObject], columns: Object, short_name: str = "", category: str = "fluxcd-sources"
) -> Object:
    resource = kind.resource
    names: Object = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    if category:
        names["categories"] = ["all", "fluxcd", category]
    if short_name:
        names["shortNames"] = [short_name]
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if "status" in kind.model_fields else {}),
        "additionalPrinterColumns": [
            {"name": name, "type": "date" if name in _AGE else "string", "jsonPath": path}
            for name, path in columns.items()
        ],
        "schema": {"openAPIV3Schema": openapi.schema(kind)},
    }
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.kind,
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": names,
            "versions": [version],
        },
    }
