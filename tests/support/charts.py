"""Small charts, built in Python.

The templates below read their values defensively, so none needs any to be set.
"""

import gzip
import io
import tarfile
from pathlib import Path

import yaml

CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  message: {{ .Values.message | default "hello" | quote }}
  version: {{ .Chart.Version | quote }}
"""
"""A ConfigMap named as the release. Values: `message`."""

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      annotations:
        sandbox.helmrunner.io/outcome: {{ .Values.outcome | default "" | quote }}
        sandbox.helmrunner.io/delay: {{ .Values.delay | default "" | quote }}
    spec:
      containers:
        - name: app
          image: {{ .Values.image | default "example.invalid/app:1" }}
"""
"""A Deployment named as the release. Values: `outcome`, `delay`, `replicas`, `image`."""

TEST_POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
    sandbox.helmrunner.io/outcome: {{ .Values.testOutcome | default "" | quote }}
    sandbox.helmrunner.io/log: {{ .Values.testLog | default "" | quote }}
spec:
  restartPolicy: Never
  containers:
    - name: test
      image: example.invalid/test:1
"""
"""A test hook named RELEASE-test. Values: `testOutcome`, `testLog`."""

_JOB_HOOK = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-NAME
  annotations:
    helm.sh/hook: EVENTS
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox.helmrunner.io/outcome: {{ .Values.NAMEOutcome | default "" | quote }}
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: example.invalid/hook:1
"""


def job_hook(events="pre-install,pre-upgrade", name="hook"):
    """A Job named RELEASE-`name`. Values: `name` + `Outcome`, by default `hookOutcome`."""
    return _JOB_HOOK.replace("NAME", name).replace("EVENTS", events)


JOB_HOOK = job_hook()


def package(
    directory,
    name="demo",
    version="0.1.0",
    *,
    templates=None,
    values=None,
    files=None,
    metadata=None,
):
    """Writes NAME-VERSION.tgz, with the same bytes for the same input, and returns its path.

    `templates` (by default one ConfigMap) and `files` map paths to text or bytes. `files` are
    relative to the chart's root, and `metadata` adds to Chart.yaml.
    """
    if templates is None:
        templates = {"configmap.yaml": CONFIG_MAP}
    chart = {"apiVersion": "v2", "name": name, "version": version} | (metadata or {})
    contents = {
        "Chart.yaml": yaml.safe_dump(chart),
        "values.yaml": values if isinstance(values, str) else yaml.safe_dump(values or {}),
        **{f"templates/{path}": text for path, text in templates.items()},
        **(files or {}),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    target = Path(directory) / f"{name}-{version}.tgz"
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(gzip.compress(buffer.getvalue(), mtime=0))
    return target


def crd(group, fields, *, kind="Gizmo", versions=("v1",)):
    """A namespaced CRD whose spec has these string fields. The first version is the stored one."""
    spec = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": spec, "status": status}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [
                {
                    "name": name,
                    "served": True,
                    "storage": name == versions[0],
                    "schema": {"openAPIV3Schema": schema},
                }
                for name in versions
            ],
        },
    }
