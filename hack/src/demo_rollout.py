"""The demo's staged rollout: a chart with a good and a bad version, and three releases of it."""

import shutil
from pathlib import Path

import yaml

from helmrunner.api import resources
from helmrunner.api.resources import HELM_RELEASE, Object
from helmrunner.kube.client import KubeClient
from helmrunner.release.annotations import FOLLOWS, SOAK, VERIFY_FOR
from helmrunner.sandbox import outcomes

NAME, GOOD, BAD = "shop", "1.0.0", "1.1.0"
STAGES = {
    "canary": {VERIFY_FOR: "5m"},
    "staging": {FOLLOWS: f"canary/{NAME}", SOAK: "5m"},
    "production": {FOLLOWS: f"staging/{NAME}", SOAK: "1h"},
}
"""The annotations of the release in each namespace."""

_POD_ANNOTATIONS = {GOOD: {}, BAD: {outcomes.OUTCOME: "crash-later", outcomes.DELAY: "3s"}}


def write_charts(original: Path, folder: Path) -> None:
    for version, annotations in _POD_ANNOTATIONS.items():
        chart = shutil.copytree(original, folder / f"{NAME}-{version}")
        _update(chart / "Chart.yaml", name=NAME, version=version)
        _update(chart / "values.yaml", podAnnotations=annotations)


async def apply(kube: KubeClient, version: str) -> list[Object]:
    """Asks for the version in all stages at once, as one commit would."""
    source = {"kind": "HelmRepository", "name": "local", "namespace": "default"}
    spec = {
        "interval": "5m",
        "chart": {"spec": {"chart": NAME, "version": version, "sourceRef": source}},
        "upgrade": {"timeout": "30s", "remediation": {"remediateLastFailure": True}},
    }
    applied = []
    for stage, annotations in STAGES.items():
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": stage}}
        await kube.apply(resources.NAMESPACE, namespace, manager="demo")
        release = {"apiVersion": HELM_RELEASE.api_version, "kind": HELM_RELEASE.kind, "spec": spec}
        release["metadata"] = {"namespace": stage, "name": NAME, "annotations": annotations}
        applied.append(await kube.apply(HELM_RELEASE, release, manager="demo"))
    return applied


def is_stopped(conditions: dict[str, Object]) -> bool:
    """Whether a follower has heard of its leader's failure."""
    return "it failed on" in conditions.get("Synced", {}).get("message", "")


def _update(path: Path, **fields: object) -> None:
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | fields))
