"""A Flux repository in a Git checkout, and the commands run on it, as a fixture."""

import base64
import json
import os
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from helmrunner.api.resources import CRD
from helmrunner.cli import main
from helmrunner.errors import ExpectedError
from tests.support import charts
from tests.support.programs import Program

VALUES = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
data:
  {{- range $key, $value := .Values }}
  {{ $key }}: {{ $value | toString | quote }}
  {{- end }}
"""
BOOTSTRAP = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}


def obj(api_version, kind, name, namespace=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def kustomization(name, path, namespace="flux-system", **spec):
    spec = {"interval": "1h", "prune": True, "path": path, "sourceRef": BOOTSTRAP} | spec
    return obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, namespace, spec=spec)


def release(name, namespace=None, *, chart="demo", source=None, annotations=None, **spec):
    source = source or {"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"}
    spec = {"interval": "1h", "chart": {"spec": {"chart": chart, "sourceRef": source}}} | spec
    return obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, namespace, annotations, spec=spec)


def source(kind, name, namespace="flux-system", **spec):
    return obj("source.toolkit.fluxcd.io/v1", kind, name, namespace, spec={"interval": "1h"} | spec)


def config_map(name, namespace=None, annotations=None, **data):
    return obj("v1", "ConfigMap", name, namespace, annotations, data=data)


def secret(name, namespace=None, **data):
    return obj("v1", "Secret", name, namespace, stringData=data)


def ciphertext(seed):
    data = base64.b64encode(seed.encode()).decode()
    return f"ENC[AES256_GCM,data:{data},iv:aXY=,tag:dGFn,type:str]"


def encrypted(name, namespace=None, **seeds):
    data = {key: ciphertext(seed) for key, seed in seeds.items()}
    return secret(name, namespace, **data) | {"sops": {"mac": ciphertext(repr(seeds))}}


async def serve_kustomizations(kube, flux, kubectl):
    """Applies Flux's own CRD, which stays in the shared cluster. Nothing reconciles its objects."""
    exported = yaml.safe_load_all(flux("install", "--export", "--components=kustomize-controller"))
    (definition,) = [o for o in exported if o["kind"] == CRD.kind]
    await kube.apply(CRD, definition)
    kubectl("wait", "crd", definition["metadata"]["name"], "--for=condition=Established")


class Fleet:
    """It starts with the cluster `main`, whose Kustomization `apps` puts ./apps in `shop`."""

    def __init__(self, root, repository):
        self.root, self.repository = root, repository
        root.mkdir()
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
        self.git = Program(["git", "-C", str(root)], environment)
        self.git("init", "--initial-branch=main")
        self.publish()
        self.apps()
        self.write({"clusters/main/charts.yaml": self.charts, "apps/web.yaml": release("web")})

    @property
    def charts(self):
        return source("HelmRepository", "charts", url=self.repository.url)

    def publish(self, name="demo", version="0.1.0", templates=None, **options):
        templates = {"values.yaml": VALUES} if templates is None else templates
        folder = self.root.parent / "packages"
        self.repository.publish(
            charts.package(folder, name, version, templates=templates, **options)
        )

    def apps(self, **spec):
        spec = {"targetNamespace": "shop"} | spec
        self.write({"clusters/main/apps.yaml": kustomization("apps", "./apps", **spec)})

    def write(self, files):
        """Writes text, an object or a list of objects by path. None removes the file."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            documents = content if isinstance(content, list) else [content]
            path.write_text(content if isinstance(content, str) else yaml.safe_dump_all(documents))

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        who = "-c", "user.name=Test Author", "-c", "user.email=author@example.test"
        self.git(*who, "commit", "--allow-empty", "--message=Change files")

    def run(self, *arguments, code=0):
        result = CliRunner().invoke(main._application(), list(map(str, arguments)))
        failure, actual, err = result.exception, result.exit_code, result.stderr
        if isinstance(failure, ExpectedError):
            actual, err = 2, f"{err}{failure}"
        elif failure and not isinstance(failure, SystemExit):
            raise failure
        assert actual == code, result.stdout + err
        return SimpleNamespace(out=result.stdout, err=err)

    def render(self, *arguments, path="clusters/main", code=0):
        """`data` has that of each rendered object, by its namespace and name."""
        result = self.run("render", "--offline", "-f", path, *arguments, code=code)
        found = ((each["metadata"], each.get("data")) for each in yaml.safe_load_all(result.out))
        result.data = {f"{m.get('namespace')}/{m['name']}": data or {} for m, data in found}
        return result

    def diff(self, *arguments, path="clusters/main", base="HEAD", code=1):
        """`releases` has each by name, and `actions` that of each object by its kind and name."""
        against = ["--base", base] if base else []
        result = self.run("diff", "-f", path, *against, "-o", "json", *arguments, code=code)
        result.report = report = json.loads(result.out)
        result.releases = {each["name"]: each for each in report["releases"]}
        groups = (*report["releases"], *report.get("kustomizations", ()))
        result.objects = {f"{e['kind']}/{e['name']}": e for g in groups for e in g["objects"]}
        result.actions = {name: each["action"] for name, each in result.objects.items()}
        result.warnings = "\n".join(w for e in (report, *groups) for w in e.get("warnings", ()))
        return result


@pytest.fixture
def fleet(tmp_path, tools, chart_repository, monkeypatch):
    monkeypatch.setattr("helmrunner.tools.pinned.ensure", lambda _: tools)
    monkeypatch.setattr("helmrunner.tools.pinned.cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    made = Fleet(tmp_path / "fleet", chart_repository)
    monkeypatch.chdir(made.root)
    return made
