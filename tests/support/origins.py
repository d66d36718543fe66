"""Charts that change at their origin, while no source is told."""

from helmrunner.api.resources import CONFIG_MAP, GIT_REPOSITORY, HELM_RELEASE
from tests.support import charts

MANUAL = {"helmrunner.io/sync": "manual"}


def templates(text):
    """A ConfigMap whose entry `files` tells one chart from another of the same version."""
    return {"configmap.yaml": f"{charts.CONFIG_MAP}  files: {text}\n"}


def chart_files(version, text):
    return {
        "demo/Chart.yaml": f"apiVersion: v2\nname: demo\nversion: {version}\n",
        "demo/templates/configmap.yaml": templates(text)["configmap.yaml"],
    }


async def from_git(releases, repository, annotations=None):
    """Applies the GitRepository `git`, and the release `web` of its folder `demo`."""
    source = releases.manifest(GIT_REPOSITORY, "git", **repository.spec())
    await releases.kube.apply(GIT_REPOSITORY, source, manager="test")
    await apply(releases, "GitRepository", "git", annotations)


async def apply(releases, kind, name, annotations=None):
    from_source = {"chart": "demo", "sourceRef": {"kind": kind, "name": name}}
    obj = releases.manifest(HELM_RELEASE, "web", interval="1h", chart={"spec": from_source})
    obj["metadata"]["annotations"] = annotations or {}
    await releases.kube.apply(HELM_RELEASE, obj, manager="test")


async def supply(releases, text):
    """Sets `message` in the ConfigMap `values`, which no controller watches."""
    metadata = {"namespace": releases.namespace, "name": "values"}
    obj = {"metadata": metadata, "data": {"values.yaml": f"message: {text}"}}
    await releases.kube.apply(CONFIG_MAP, {"apiVersion": "v1", "kind": "ConfigMap", **obj})
