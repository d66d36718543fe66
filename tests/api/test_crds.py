import subprocess
from pathlib import Path

import pytest

from helmrunner.api import crds
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE
from helmrunner.formats import yaml
from helmrunner.kube import errors

OURS = {crd["spec"]["names"]["kind"]: crd for crd in crds.flux_definitions()}

# Where the newest Flux API accepts more than the pinned release of Flux: what it has instead.
RELAXED = {
    "HelmRelease.spec.healthCheckExprs[]": {"required": {"apiVersion", "current"}},
    "GitRepository.spec.provider": {"enum": {"generic", "aws", "azure", "github"}},
    "GitRepository.spec": {
        "x-kubernetes-validations": {
            "!has(self.serviceAccountName) || "
            "(has(self.provider) && (self.provider == 'azure' || self.provider == 'aws'))"
        }
    },
}


@pytest.fixture(scope="module")
def flux_crds(tools):
    command = [tools / "flux", "install", "--export"]
    command.append("--components=source-controller,helm-controller")
    exported = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {
        obj["spec"]["names"]["kind"]: obj
        for obj in yaml.load_all(exported)
        if obj["kind"] == "CustomResourceDefinition"
    }


def nodes(schema, path):
    yield path, schema
    for name, child in schema.get("properties", {}).items():
        yield from nodes(child, f"{path}.{name}")
    for keyword, suffix in (("items", "[]"), ("additionalProperties", "{}")):
        if keyword in schema:
            yield from nodes(schema[keyword], path + suffix)


def constraints(node):
    """Every keyword of one node that decides what is accepted, without our or their wording."""
    skipped = ("description", "properties", "items", "additionalProperties")
    found = {keyword: value for keyword, value in node.items() if keyword not in skipped}
    for keyword in found.keys() & {"required", "enum"}:
        found[keyword] = set(found[keyword])
    if rules := found.get("x-kubernetes-validations"):
        found["x-kubernetes-validations"] = {rule["rule"] for rule in rules}
    return found


def schema_nodes(crd):
    (version,) = crd["spec"]["versions"]
    return dict(nodes(version["schema"]["openAPIV3Schema"], crd["spec"]["names"]["kind"]))


def test_kinds_are_those_of_flux(flux_crds):
    assert OURS.keys() == flux_crds.keys()


@pytest.mark.parametrize("kind", OURS)
def test_schema_has_every_field_and_constraint_of_flux(kind, flux_crds):
    ours, theirs = schema_nodes(OURS[kind]), schema_nodes(flux_crds[kind])

    assert theirs.keys() <= ours.keys()
    for path, node in theirs.items():
        assert constraints(ours[path]) == constraints(node) | RELAXED.get(path, {}), path


def test_relaxed_lists_accept_more_than_flux(flux_crds):
    for path, relaxed in RELAXED.items():
        theirs = constraints(schema_nodes(flux_crds[path.partition(".")[0]])[path])
        assert theirs | relaxed != theirs, f"{path} needs no exception any more"
        assert relaxed.get("required", set()) <= theirs.get("required", set())
        assert relaxed.get("enum", set()) >= theirs.get("enum", set())


@pytest.mark.parametrize("kind", OURS)
def test_kubectl_finds_and_prints_it_as_with_flux(kind, flux_crds):
    ours, theirs = OURS[kind]["spec"], flux_crds[kind]["spec"]

    assert OURS[kind]["metadata"]["name"] == flux_crds[kind]["metadata"]["name"]
    assert (ours["group"], ours["scope"]) == (theirs["group"], theirs["scope"])
    assert ours["names"] | theirs["names"] == ours["names"]
    (our_version,), (their_version,) = ours["versions"], theirs["versions"]
    assert our_version | {"schema": None} == their_version | {"schema": None}


@pytest.mark.parametrize("kind", OURS)
def test_every_field_is_described(kind):
    undescribed = [
        path
        for path, node in schema_nodes(OURS[kind]).items()
        if not node.get("description") and not path.endswith(("[]", "{}"))
    ]
    # The API server allows no description there.
    assert undescribed == [f"{kind}.metadata"]


def test_yaml_holds_every_definition():
    assert yaml.load_all(crds.as_yaml()) == crds.definitions()


def test_crds_folder_is_current():
    folder = Path(__file__).parents[2] / "crds"
    on_disk = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.yaml")}
    assert on_disk == crds.files(), "run hack/generate-crds"


async def test_api_server_enforces_rules_and_fills_defaults(kube, namespace):
    def manifest(name, spec):
        return HelmRelease().dump() | {
            "metadata": {"namespace": namespace, "name": name},
            "spec": spec,
        }

    with pytest.raises(errors.ApiError, match="set exactly one of chart and chartRef"):
        await kube.create(HELM_RELEASE, manifest("no-chart", spec={"interval": "1m"}))

    chart = {"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "local"}}}
    spec = {"interval": "1m", "suspend": True, "chart": chart, "values": {"gone": None}}
    stored = await kube.create(HELM_RELEASE, manifest("web", spec=spec))
    assert stored["spec"]["chart"]["spec"]["version"] == "*"
    assert stored["status"] == {"observedGeneration": -1}
    assert HelmRelease.parse(stored).spec.dump() == stored["spec"]

    odd = await kube.create(HELM_RELEASE, manifest("odd", spec=spec | {"values": ["a"]}))
    assert HelmRelease.parse(odd).spec.values == ["a"]
