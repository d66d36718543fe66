"""What builtin sources mean for Flux's other controllers."""

import json
from pathlib import Path

from aiohttp import web

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import CRD, DEPLOYMENT, HELM_REPOSITORY, OCI_REPOSITORY
from helmrunner.cli.commands.doctor import read_flags
from helmrunner.controller.settings import Settings
from helmrunner.controller.sources import readers
from helmrunner.operations.doctor.run import examine
from tests.support import charts, http_server, takeover
from tests.support.controller import DEDICATED
from tests.support.fleet import kustomization, serve_kustomizations
from tests.support.waiting import eventually


async def test_a_kustomization_that_would_get_no_artifact_is_named(
    own_releases, start_controller, kube, namespace, flux, kubectl
):
    async def warnings(client=kube, **fields):
        settings = Settings(cache_dir=Path(), tools=Path(), runtime_namespace=namespace, **fields)
        return await readers.warnings(client, settings)

    async def problems(*assumed):
        report = await examine(kube, read_flags, namespace=namespace, assumed=assumed)
        return [e.message for e in report.checks if (e.subject, e.level) == ("sources", "problem")]

    await serve_kustomizations(kube, flux, kubectl)
    spec = {"url": "oci://127.0.0.1:1/fleet", "interval": "1h", "suspend": True}
    await kube.create(OCI_REPOSITORY, own_releases.manifest(OCI_REPOSITORY, "fleet", **spec))
    try:
        for name, kind in ("apps", "OCIRepository"), ("generated", "ExternalArtifact"):
            reader = kustomization(name, ".", namespace, sourceRef={"kind": kind, "name": "fleet"})
            await kube.create(KUSTOMIZATION, reader)
        (warning,) = await warnings()
        assert f"Kustomization {namespace}/apps cannot download" in warning
        assert "--sources=external" in warning
        assert await warnings(watch_label_selector=f"!{DEDICATED}") == []
        assert await problems() == [warning]
        assert await problems("--sources=external") == []
        controller = start_controller("--sources=builtin")
        await eventually(lambda: warning in controller.log)

        confined = kube.impersonating("confined")
        (unknown,) = await warnings(confined)
        assert "cannot tell whether a Kustomization" in unknown
        assert "forbidden" in unknown
        kubectl("create", "role", "all", "--verb=list", "--resource=kustomizations,ocirepositories")
        kubectl("create", "rolebinding", "all", "--role=all", "--user=confined")

        async def found_in_its_namespace():
            return await warnings(confined, watch_all_namespaces=False) == [warning]

        await eventually(found_in_its_namespace)
    finally:
        await kube.request("DELETE", KUSTOMIZATION.path(namespace))


async def test_the_other_readers_are_named_for_the_shard_with_builtin_sources(
    own_releases, kube, namespace, kubectl
):
    _, generator, terraform = readers.READERS
    spec = {"url": "oci://127.0.0.1:1/fleet", "interval": "1h", "suspend": True}
    await kube.create(OCI_REPOSITORY, own_releases.manifest(OCI_REPOSITORY, "fleet", **spec))
    source = {"kind": "OCIRepository", "name": "fleet"}
    specs = {
        generator: {"sources": [source | {"name": "other"}, source]},
        terraform: {"sourceRef": source | {"namespace": namespace}},
    }
    shards = {"a": (f"!{DEDICATED}", "external"), "b": (DEDICATED, "builtin")}
    try:
        for reader, spec in specs.items():
            definition = charts.crd(reader.group, [], kind=reader.kind, versions=[reader.version])
            schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
            await kube.create(CRD, definition)
            kubectl("wait", "crd", definition["metadata"]["name"], "--for=condition=Established")
            await kube.create(reader, own_releases.manifest(reader, "reader", **spec))
        for name, (selector, sources) in shards.items():
            flags = f"--watch-label-selector={selector}", f"--sources={sources}"
            shard = takeover.deployment(namespace, *flags)
            shard["metadata"]["name"] = name
            await kube.create(DEPLOYMENT, shard)

        async def both_are_named():
            report = await examine(kube, read_flags, namespace=namespace)
            problems = " ".join(each.message for each in report.checks if each.level == "problem")
            return all(f"{each.kind} {namespace}/reader cannot" in problems for each in specs)

        await eventually(both_are_named)
    finally:
        await kube.request("DELETE", DEPLOYMENT.path(namespace))
        kubectl("delete", "crd", "--ignore-not-found", *(f"{r.plural}.{r.group}" for r in specs))


async def test_events_of_sources_are_posted_as_source_controllers(
    own_releases, start_controller, kube
):
    releases, posted = own_releases, {}

    async def receive(request):
        event = await request.json()
        posted[event["involvedObject"]["kind"], event["reason"]] = event
        return web.Response(status=202)

    async with http_server.serve() as server:
        server.files["/events"] = receive
        start_controller(f"--events-addr={server.url}/events")
        await releases.publish()
        await releases.install()
        url = server.url.replace("://", "://user:not-a-real-password@")
        await kube.create(HELM_REPOSITORY, releases.manifest(HELM_REPOSITORY, "broken", url=url))
        await eventually(lambda: len(posted) >= 4)

    assert {key: (e["severity"], e["reportingController"]) for key, e in posted.items()} == {
        ("HelmRepository", "NewArtifact"): ("info", "source-controller"),
        ("HelmRepository", "Failed"): ("error", "source-controller"),
        ("HelmChart", "ChartPullSucceeded"): ("info", "source-controller"),
        ("HelmRelease", "InstallSucceeded"): ("info", "helm-controller"),
    }
    artifact = (await releases.find("charts", HELM_REPOSITORY))["status"]["artifact"]
    assert posted["HelmRepository", "NewArtifact"]["metadata"] == {
        f"source.toolkit.fluxcd.io/{name}": artifact[name] for name in ("revision", "digest")
    }
    assert "not-a-real-password" not in json.dumps([*posted.values()])
    await releases.delete()
