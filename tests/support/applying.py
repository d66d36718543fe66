"""Upgrades whose effect on each object is checked against what `diff` predicted."""

from helmrunner.api.resources import CRD, Resource
from helmrunner.compare import unified
from helmrunner.compare.comparer import Comparer
from helmrunner.compare.comparison import ComparisonState
from helmrunner.helm import objects
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.storage import Storage, revisions
from helmrunner.kube import errors
from helmrunner.preview.changes import ObjectChanges
from helmrunner.preview.render import RenderPlan
from helmrunner.release.objects import manifest
from helmrunner.release.values import Values
from tests.support.waiting import eventually

_BY_CONTROLLERS = "deployment.kubernetes.io/revision"


class Applying:
    """A release of one template without template actions, which no action waits for."""

    def __init__(self, bench, *, server_side, force=False):
        self.bench = bench
        self.server_side = server_side
        self.spec = {
            "install": {"serverSideApply": server_side, "disableWait": True},
            "upgrade": {"disableWait": True, "force": force},
            "rollback": {"disableWait": True},
        }
        self._storage = Storage(bench.kube, bench.namespace, "web")

    async def install(self, text):
        return await self.bench.install(self._chart(text), **self.spec)

    async def upgrade(self, text):
        return await self.bench.upgrade(self._chart(text), **self.spec)

    async def rollback(self, version):
        return await self.bench.rollback(version, **self.spec)

    async def diff(self, text):
        bench, last = self.bench, await self._storage.last()
        release = bench.helm_release(**self.spec)
        preview = DryRun(
            bench.runner.context, release, self._chart(text), Values(), bench.cluster, last, ""
        )
        records = tuple(await revisions.since_good(self._storage, last))
        changes = ObjectChanges(bench.cluster, RenderPlan(preview, records), frozenset())
        await changes.compare(manifest.parse(text), manifest.parse(last.manifest))
        return changes

    async def upgrade_as_predicted(self, text):
        changes, before = await self.diff(text), await self.live(text)
        objections = [each for each in changes.warnings if "take it over" not in each]
        assert not objections + changes.errors, objections + changes.errors
        outcome = await self.upgrade(text)
        after = await self.live(text)
        happened = [unified.of(before[name], after[name], changes.masker) for name in after]
        predicted, done = _edits(changes.diffs), _edits(filter(None, happened))
        assert predicted == done, f"predicted {predicted}, but {done} happened"
        return outcome

    async def live(self, text):
        """The objects of a manifest by name, without what only the cluster writes."""
        found = {}
        for each in await self._located(text):
            obj = await self.bench.find(each.id.name, each.resource)
            kept = ("name", "namespace", "labels", "annotations")
            obj["metadata"] = {k: v for k, v in obj["metadata"].items() if k in kept}
            obj.pop("status", None)
            found[each.id.name] = obj
        return found

    async def drift(self, text):
        """Each object that is not as the manifest says, with its comparison."""
        release = self.bench.helm_release(**self.spec)
        comparer = Comparer(self.bench.cluster, release, server_side=self.server_side)
        compared = await comparer.compare_all(await self._located(text))
        return [found for found in compared if found.state is not ComparisonState.UNCHANGED]

    async def _located(self, text):
        return await objects.locate(self.bench.cluster, manifest.parse(text), self.bench.namespace)

    def _chart(self, text):
        return self.bench.chart({"all.yaml": text})


async def define(bench, definition):
    """Returns the CRD's resource, once the server stores objects of it."""
    await bench.kube.create(CRD, definition)
    spec = definition["spec"]
    resource = Resource(spec["group"], "v1", spec["names"]["plural"], spec["names"]["kind"])

    async def is_served():
        bench.cluster.discovery.invalidate()
        try:
            await bench.cluster.discovery.resource(bench.kube, resource.api_version, resource.kind)
            await bench.kube.list(resource, bench.namespace)
        except errors.KubeError:
            return False
        return True

    await eventually(is_served)
    return resource


def _edits(diffs):
    edits = {
        diff.id.name: [e for e in diff.lines if e[0] in "+-" and _BY_CONTROLLERS not in e]
        for diff in diffs
    }
    return {name: lines for name, lines in edits.items() if lines}
