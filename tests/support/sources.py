"""Source objects, as the API server would hold them."""

from helmrunner.api.sources import HelmChart, HelmRepository, OCIRepository


def manifest(kind, spec, *, name, namespace="team"):
    return {
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"interval": "1h", **spec},
    }


def repository(url, *, name="repo", namespace="team", **spec):
    return manifest(HelmRepository.__name__, {"url": url, **spec}, name=name, namespace=namespace)


def chart(*, name="app", namespace="team", source="repo", **spec):
    spec = {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": source}, **spec}
    return manifest(HelmChart.__name__, spec, name=name, namespace=namespace)


def secret(data, *, name="login", namespace="team"):
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}


def oci_repository(front, *, namespace="team", **spec):
    spec = {"url": f"{front.url}/app", "insecure": True, **spec}
    return OCIRepository.parse(manifest("OCIRepository", spec, name="app", namespace=namespace))
