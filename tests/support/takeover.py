"""The releases that hack/try-takeover has Flux make, and what it recorded of them."""

import copy
import json
import re
from pathlib import Path

from tests.support import charts

NAMESPACE, TARGET, STORAGE = "takeover", "takeover-target", "takeover-storage"
RECORDING = Path(__file__).with_name("made_by_flux.jsonl")
"""Objects as helm-controller 1.6.2 left them, from `hack/try-takeover --record`."""

EXPORT = ["install", "--export", "--components=source-controller,helm-controller"]
FAILING = {"hookOutcome": "fail"}

_FIELDS = "{{- range .Values.fields }}\n    {{ . }}: present\n{{- end }}\n"
_CONFIG_MAP = charts.CONFIG_MAP + _FIELDS.replace("    ", "  ")
_DEPLOYMENT = charts.DEPLOYMENT.replace(
    "      annotations:\n", "      annotations:\n" + _FIELDS.replace("    ", " " * 8)
)
_AWKWARD = {
    "strings": ["", "y", "No", "on", "~", "null", "1.0", "1e3", "0755", "0o17", "0x1F", "1_000"],
    "syntax": ["a: b", "*x", "- x", "#x", "x #y", " x", "x ", "it's", '"', "<a&b>", "---", "<<"],
    "times": ["1:30", "2024-01-02", "2024-01-02T03:04:05Z"],
    "lines": ["a\nb", "a\nb\n", "a\n\n", " a\nb", "a \nb", "a\tb", "a\r\nb", "\n"],
    "unicode": ["é", "日本", "\U0001f600", "a\u2028b", "a\xa0b", "\x1b[0m"],
    "long": ["word " * 40 + "end", "x" * 200, "a: " + "word " * 40, "tab\t" + "word " * 40],
    "numbers": [0, -1, 0.5, 1e-05, 1234567.5, 1000000, 2**53, 2**53 + 1, 1e21, 1e100],
    "empty": {"map": {}, "list": [], "null": None, "nested": [[], [{}], [[1]]]},
    "keys": {"a10": 1, "a2": 2, "B": 3, "_": 4, "10": 5, "9": 6, "y": 7, "": 8, "k" * 140: 9},
}
_PATCH = "- op: add\n  path: /data/patched\n  value: <a&b>\n"
_ROLL_BACK = {"remediation": {"remediateLastFailure": True}}

VOLATILE = {
    "secret.yaml": """\
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ randAlphaNum 20 | b64enc }}
""",
    "configmap.yaml": charts.CONFIG_MAP
    + """\
  time: {{ now | quote }}
  seconds: {{ now | unixEpoch | quote }}
  day: built on {{ now | date "2006-01-02" }}
  revision: revision {{ .Release.Revision }} of {{ .Release.Name }}
  checksum: {{ .Release.Revision | toString | sha256sum }}
  {{- if .Release.IsInstall }}
  first: "true"
  {{- end }}
""",
    "numbered.yaml": charts.CONFIG_MAP.replace(".Name }}", ".Name }}-{{ .Release.Revision }}"),
    "later.yaml": "{{ if .Release.IsUpgrade }}\n"
    + charts.CONFIG_MAP.replace(".Name }}", ".Name }}-later")
    + "{{ end }}",
    "hook.yaml": charts.JOB_HOOK.replace("-hook", "-{{ randAlpha 8 | lower }}"),
}
"""Templates that render differently at every upgrade, under any controller."""

SPECS = {
    "plain": {"values": {"workload": True}},
    "awkward": {"values": _AWKWARD},
    "referring": {
        "valuesFrom": [
            {"kind": "ConfigMap", "name": "settings"},
            {"kind": "ConfigMap", "name": "settings", "valuesKey": "n", "targetPath": "a.count"},
            {"kind": "ConfigMap", "name": "settings", "valuesKey": "n", "targetPath": "a.two"},
            {"kind": "Secret", "name": "settings", "valuesKey": "word", "targetPath": "b.c[1]"},
            {"kind": "Secret", "name": "absent", "optional": True},
        ],
        "values": {"a": {"count": 1, "two": 2}},
    },
    "tested": {"test": {"enable": True}, "values": {"hooked": True}},
    "rendered": {
        "postRenderers": [
            {
                "kustomize": {
                    "patches": [
                        {"patch": _PATCH, "target": {"version": "v1", "kind": "ConfigMap"}}
                    ],
                    "images": [{"name": "example.invalid/app", "newTag": "2"}],
                }
            }
        ],
        "commonMetadata": {"labels": {"team": "a"}, "annotations": {"note": "<é>"}},
        "values": {"workload": True},
    },
    "elsewhere": {"targetNamespace": TARGET, "storageNamespace": STORAGE},
    "client-side": {"install": {"serverSideApply": False}, "values": {"workload": True}},
    "values-files": {"chart": {"spec": {"valuesFiles": ["values.yaml", "other.yaml"]}}},
    "stalled": {"upgrade": _ROLL_BACK},
    "stalled-later": {"upgrade": _ROLL_BACK},
    "guarded": {"driftDetection": {"mode": "enabled"}, "values": {"workload": True}},
    "family": {"chart": {"spec": {"chart": "family"}}, "values": {"off": {"enabled": False}}},
    "oci": {"chartRef": {"kind": "OCIRepository", "name": "demo"}},
}

SETTINGS = [
    {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": NAMESPACE, "name": "settings"},
        "data": {"values.yaml": "message: yes\noctal: 010\nday: 2024-01-02\n", "n": "1000000"},
    },
    {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": NAMESPACE, "name": "settings"},
        "stringData": {"word": "not-a-real-password"},
    },
]


def package(directory):
    """Writes the charts `demo` and `family`, and returns their paths."""
    templates = {
        "configmap.yaml": _CONFIG_MAP,
        "deployment.yaml": _only_if(".Values.workload", _DEPLOYMENT),
        "hook.yaml": _only_if("or .Values.hooked .Values.hookOutcome", charts.JOB_HOOK),
        "test.yaml": _only_if(".Values.hooked", charts.TEST_POD),
        "NOTES.txt": "Installed <{{ .Release.Name }}> & more\n",
    }
    demo = charts.package(directory, templates=templates, files={"other.yaml": "message: other\n"})
    child = {
        "charts/child/Chart.yaml": "apiVersion: v2\nname: child\nversion: 1.0.0\n",
        "charts/child/values.yaml": "exports:\n  shared:\n    message: imported\n",
        "charts/child/templates/configmap.yaml": charts.CONFIG_MAP.replace(
            "{{ .Release.Name }}", "{{ .Release.Name }}-{{ .Chart.Name }}"
        ),
    }
    dependency = {"name": "child", "version": "1.x"}
    metadata = {
        "appVersion": "1.0",
        "keywords": ["a"],
        "maintainers": [{"name": "Team", "email": "team@example.invalid"}],
        "annotations": {"b": "<", "a": "é"},
        "dependencies": [
            dependency | {"tags": ["t"], "import-values": ["shared"]},
            dependency | {"alias": "off", "condition": "off.enabled"},
        ],
    }
    family = charts.package(
        directory, "family", templates=templates, files=child, metadata=metadata
    )
    return [demo, family]


def release(name, spec, **values):
    """The HelmRelease for an entry of SPECS, with more values."""
    spec = {"interval": "1h", "timeout": "2m"} | copy.deepcopy(spec)
    if "chartRef" not in spec:
        source = {"chart": "demo", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
        spec["chart"] = {"spec": source | spec.get("chart", {}).get("spec", {})}
    spec["values"] = spec.get("values", {}) | values
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": spec,
    }


def deployment(namespace, *args):
    """A Deployment of helm-controller with these flags, scaled to zero."""
    container = {"name": "manager", "image": "fluxcd/helm-controller:v1.6.2", "args": list(args)}
    pod = {"metadata": {"labels": {"app": "flux"}}, "spec": {"containers": [container]}}
    return {
        "metadata": {"namespace": namespace, "name": "helm-controller"},
        "spec": {"replicas": 0, "selector": {"matchLabels": {"app": "flux"}}, "template": pod},
    }


def fields(letters):
    """For the value `fields`: keys that the charts add to their objects."""
    return [f"trial-field-{letter}" for letter in letters]


def fields_in(obj):
    """The letters of those keys that an object has."""
    visible = obj | {"metadata": obj["metadata"] | {"managedFields": None}}
    return "".join(sorted(set(re.findall(r"trial-field-(\w)", json.dumps(visible)))))


def recorded(*kinds):
    objects = map(json.loads, RECORDING.read_text(encoding="ascii").splitlines())
    return [obj for obj in objects if obj["kind"] in kinds]


def flux_crds(exported):
    """The CRDs in the output of `flux install --export`, as YAML."""
    documents = exported.split("\n---\n")
    return "\n---\n".join(d for d in documents if "\nkind: CustomResourceDefinition\n" in d)


def _only_if(condition, template):
    return f"{{{{- if {condition} }}}}\n{template}{{{{- end }}}}\n"
