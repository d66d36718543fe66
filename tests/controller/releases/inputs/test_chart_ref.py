"""Sources that another controller serves: the test writes their status, as it would."""

import hashlib

from helmrunner.api.resources import EXTERNAL_ARTIFACT, HELM_CHART, OCI_REPOSITORY
from tests.support.reported_sources import create, failed, source

OCI = {"url": "oci://127.0.0.1:1/demo", "interval": "1h"}


async def offer(releases, repository, resource, spec, revision, archive):
    repository.publish(archive)
    obj = await releases.kube.apply(resource, releases.manifest(resource, "source", **spec))
    artifact = {
        "url": f"{repository.url}/{archive.name}",
        "path": archive.name,
        "revision": revision,
        "digest": "sha256:" + hashlib.sha256(archive.read_bytes()).hexdigest(),
        "lastUpdateTime": "2031-01-01T00:00:00Z",
    }
    status = {"artifact": artifact, "observedGeneration": obj["metadata"]["generation"]}
    await releases.kube.patch(
        resource, releases.namespace, "source", {"status": status}, subresource="status"
    )


async def test_each_kind_of_reference(own_releases, start_controller, chart_repository):
    releases, archive = own_releases, own_releases.package()
    start_controller("--sources=external", "--feature-gates=ExternalArtifact=true")
    await releases.apply(chartRef={"kind": "OCIRepository", "name": "source"})
    await releases.not_ready("ArtifactFailed", saying="not found")
    address = chart_repository.url.removeprefix("http://")
    url = f"oci://me:hunter2@{address}"
    status = failed(f"cannot get '{url}?sig=hunter2': hunter2 is wrong")
    refused = source("OCIRepository", "refused", status, namespace=releases.namespace, url=url)
    refused["metadata"]["labels"] = releases.labels
    await create(releases.kube, refused)
    await releases.apply("other", chartRef={"kind": "OCIRepository", "name": "refused"})
    await releases.not_ready("SourceNotReady", "other", saying=f"'oci://{address}': <secret> is")

    for revision, fill in enumerate("ab", start=1):
        digest = "sha256:" + fill * 64
        await offer(releases, chart_repository, OCI_REPOSITORY, OCI, f"0.1.0@{digest}", archive)
        obj = await releases.ready(revision=revision)
        assert (await releases.data())["version"] == "0.1.0+" + fill * 12
        assert obj["status"]["history"][0]["ociDigest"] == digest
    await releases.reconcile()
    assert len(releases.history()) == 2

    await offer(
        releases, chart_repository, OCI_REPOSITORY, OCI, "0.9.0@sha256:" + "c" * 64, archive
    )
    await releases.not_ready("ChartMutateError", saying="0.9.0 does not match chart version 0.1.0")

    await offer(releases, chart_repository, EXTERNAL_ARTIFACT, {}, "v1", archive)
    await releases.install(chartRef={"kind": "ExternalArtifact", "name": "source"})
    assert (await releases.data())["version"] == "0.1.0"

    spec = {"chart": "demo", "interval": "1h", "sourceRef": {"kind": "HelmRepository", "name": "x"}}
    newer = releases.package(version="0.2.0")
    await offer(releases, chart_repository, HELM_CHART, spec, "0.2.0", newer)
    await releases.install(chartRef={"kind": "HelmChart", "name": "source"})
    assert (await releases.data())["version"] == "0.2.0"
    await releases.delete()
    assert await releases.find("source", HELM_CHART), "a referenced chart is not ours to delete"


async def test_external_artifact_needs_its_gate(releases):
    await releases.apply(chartRef={"kind": "ExternalArtifact", "name": "source"})
    await releases.stalled("AccessDenied")
