"""HelmReleases, handled as a user would, as fixtures."""

import itertools
import secrets

import pytest

from helmrunner.api import meta, resources
from helmrunner.api.resources import HELM_RELEASE, HELM_REPOSITORY
from tests.support import charts
from tests.support.runner import statuses
from tests.support.waiting import eventually


def condition(obj, type_):
    found = [c for c in obj.get("status", {}).get("conditions", []) if c["type"] == type_]
    return found[0] if found else None


def versions(obj):
    return [(each["version"], each["status"]) for each in obj["status"].get("history", [])]


def _describe(obj):
    if obj is None:
        return "there is no such object"
    said = obj["status"].get("conditions", [])
    lines = [f"{c['type']}={c['status']} {c['reason']}: {c['message']}" for c in said]
    return "\n".join([f"history {versions(obj)}", *lines])


class Releases:
    """HelmReleases in the test's namespace, whose charts come from the HelmRepository `charts`."""

    def __init__(self, kube, namespace, repository, directory, helm):
        self.kube = kube
        self.namespace = namespace
        self.labels = {}
        self._repository = repository
        self._directories = (directory / str(n) for n in itertools.count())
        self._helm = helm

    def package(self, templates=None, version="0.1.0", **options):
        directory = next(self._directories)
        return charts.package(directory, version=version, templates=templates, **options)

    async def publish(self, templates=None, version="0.1.0", **options):
        await self.publish_archive(self.package(templates, version, **options))

    async def publish_archive(self, path):
        self._repository.publish(path)
        token = secrets.token_hex(4)
        source = self.manifest(HELM_REPOSITORY, "charts", url=self._repository.url, interval="1h")
        source["metadata"]["annotations"] = {meta.REQUESTED_AT: token}
        await self.kube.apply(HELM_REPOSITORY, source, manager="test")

        async def fetched():
            status = (await self.find("charts", HELM_REPOSITORY)).get("status", {})
            return status.get("lastHandledReconcileAt") == token

        await eventually(fetched)

    def manifest(self, resource, name, **spec):
        return {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": name, "namespace": self.namespace, "labels": self.labels},
            "spec": spec,
        }

    async def apply(
        self, name="web", *, chart="demo", version="*", source="charts", annotations=None, **spec
    ):
        if "chartRef" not in spec:
            reference = {"kind": "HelmRepository", "name": source}
            spec["chart"] = {"spec": {"chart": chart, "version": version, "sourceRef": reference}}
        obj = self.manifest(HELM_RELEASE, name, **({"interval": "1h", "timeout": "30s"} | spec))
        obj["metadata"]["annotations"] = annotations or {}
        return await self.kube.apply(HELM_RELEASE, obj, manager="test")

    async def install(self, name="web", **spec):
        await self.apply(name, **spec)
        return await self.ready(name)

    async def patch(self, name="web", **spec):
        return await self.kube.patch(HELM_RELEASE, self.namespace, name, {"spec": spec})

    async def annotate(self, annotations, name="web"):
        patch = {"metadata": {"annotations": annotations}}
        return await self.kube.patch(HELM_RELEASE, self.namespace, name, patch)

    async def reconcile(self, name="web", *also):
        """Asks for a reconcile, as `flux reconcile` does, and returns the object after it."""
        token = secrets.token_hex(4)
        await self.annotate(dict.fromkeys([meta.REQUESTED_AT, *also], token), name)
        return await self.until(lambda o: o["status"].get("lastHandledReconcileAt") == token, name)

    async def find(self, name="web", resource=HELM_RELEASE):
        return await self.kube.find(resource, self.namespace, name)

    async def data(self, name="web"):
        return (await self.kube.get(resources.CONFIG_MAP, self.namespace, name))["data"]

    async def until(self, check, name="web"):
        async def holds():
            obj = await self.find(name)
            if not (obj and check(obj)):
                raise AssertionError(_describe(obj))
            return obj

        return await eventually(holds)

    async def has(self, type_, status, reason=None, name="web", *, saying=""):
        """Waits for a condition about the current generation, and returns the object."""

        def matches(obj):
            found = condition(obj, type_)
            return (
                found
                and found["observedGeneration"] == obj["metadata"]["generation"]
                and (found["status"], found["reason"]) == (status, reason or found["reason"])
                and saying in found["message"]
            )

        return await self.until(matches, name)

    async def ready(self, name="web", *, revision=None):
        def settled(obj):
            ready = condition(obj, "Ready")
            return (
                obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
                and ready["status"] == "True"
                and not condition(obj, "Reconciling")
                and revision in (None, obj["status"]["history"][0]["version"])
            )

        return await self.until(lambda obj: condition(obj, "Ready") and settled(obj), name)

    async def not_ready(self, reason, name="web", *, saying=""):
        return await self.has("Ready", "False", reason, name, saying=saying)

    async def stalled(self, reason="RetriesExceeded", name="web"):
        return await self.has("Stalled", "True", reason, name)

    async def delete(self, name="web"):
        await self.kube.delete(HELM_RELEASE, self.namespace, name)
        await self.gone(name)

    async def gone(self, name="web", resource=HELM_RELEASE):
        async def is_gone():
            obj = await self.find(name, resource)
            assert obj is None, obj.get("status")

        await eventually(is_gone)

    async def events(self, name="web"):
        selector = f"involvedObject.kind=HelmRelease,involvedObject.name={name}"
        return await self.kube.list(resources.EVENT, self.namespace, fields=selector)

    async def event(self, reason, name="web"):
        async def find():
            return next((e for e in await self.events(name) if e["reason"] == reason), None)

        return await eventually(find)

    def history(self, name="web", *flags):
        return statuses(self._helm, name, *flags)


@pytest.fixture
def _releases(kube, namespace, chart_repository, tmp_path, helm):
    return Releases(kube, namespace, chart_repository, tmp_path, helm)


@pytest.fixture
def releases(_releases, controller):
    """For the controller that all tests share."""
    return _releases


@pytest.fixture
def own_releases(_releases, start_controller):
    """For the controllers that the test starts."""
    _releases.labels = start_controller.labels
    return _releases
