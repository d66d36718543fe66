"""A Helm release in memory whose actions end as a script says, for table tests of the loop."""

import contextlib
from types import SimpleNamespace

from helmrunner.api.resources import Key
from helmrunner.compare import stored_release
from helmrunner.controller.releases.scope import Scope
from helmrunner.helm.errors import ActionError
from helmrunner.helm.outcome import Outcome
from helmrunner.release.record import Record
from helmrunner.release.target import Target

OWNER = Key("apps", "web")
DEPLOYED_AT = "2031-01-01T00:00:00Z"


class MemoryStorage:
    newest = None

    def __init__(self):
        self.records = {}
        self._writes = 0

    def add(self, status, values, owner=OWNER):
        body = {
            "name": "web",
            "namespace": "apps",
            "version": max(self.records, default=0) + 1,
            "chart": {"metadata": {"name": "web", "version": "1.0.0"}},
            "config": values,
            "info": {"status": status, "last_deployed": DEPLOYED_AT},
        }
        return self._put(body, owner)

    def change(self, stored, status, **fields):
        info = stored.info | {"status": status}
        return self._put(stored.body | {"info": info} | fields, stored.owner)

    def _put(self, body, owner):
        self._writes += 1
        stored = self.records[body["version"]] = Record(body, str(self._writes), owner)
        return stored

    async def revisions(self, known=""):
        return [self.records[version] for version in sorted(self.records, reverse=True)]

    async def open_newest(self, revisions):
        return revisions[0] if revisions else None

    async def last(self):
        return await self.open_newest(await self.revisions())

    async def get(self, version):
        return self.records.get(version)


class ScriptedHelm:
    """Each action takes the next entry of `script`, and succeeds once that is empty.

    An entry is None for success, an exception to raise, or the arguments of an `ActionError`.
    Among those, `stores=False` fails before a revision is stored.
    """

    target = Target("web", "apps", "apps")
    cluster = None

    def __init__(self, trace):
        self.storage = MemoryStorage()
        self.script = []
        self._trace = trace

    async def install(self, chart, values):
        return self._release("install", values.data)

    async def upgrade(self, chart, values):
        return self._release("upgrade", values.data)

    async def rollback(self, version, values):
        return self._release("rollback", self.storage.records[version].values)

    async def test(self, values):
        failure = self._begin("test")
        run = {"phase": "Succeeded" if failure is None else "Failed", "started_at": DEPLOYED_AT}
        hooks = [{"name": "ping", "events": ["test"], "last_run": run}]
        tested = self.storage.change(await self.storage.last(), "deployed", hooks=hooks)
        return self._end("test", failure, tested)

    async def uninstall(self, values):
        failure = self._begin("uninstall")
        status = "uninstalled" if failure is None else "uninstalling"
        last = self.storage.change(await self.storage.last(), status)
        if failure is None:
            self.storage.records.clear()
        return self._end("uninstall", failure, last)

    async def unlock(self, pending):
        self._begin("unlock")
        return self.storage.change(pending, "failed")

    def _release(self, action, values):
        failure, storage = self._begin(action), self.storage
        if failure is not None:
            return self._end(action, failure, storage.add("failed", values))
        deployed = [each for each in storage.records.values() if each.status == "deployed"]
        superseded = [storage.change(each, "superseded") for each in deployed]
        return Outcome((storage.add("deployed", values), *superseded))

    def _begin(self, action):
        self._trace.append(action)
        failure = self.script.pop(0) if self.script else None
        if isinstance(failure, BaseException):
            raise failure
        if failure and not failure.get("stores", True):
            self._end(action, failure)
        return failure

    def _end(self, action, failure, *records):
        if failure is None:
            return Outcome(records)
        flags = {k: v for k, v in failure.items() if k not in ("stores", "violations")}
        error = ActionError(action, "it broke", log="", outcome=Outcome(records), **flags)
        error.violations = failure.get("violations", ())
        raise error


class RecordingScope(Scope):
    def __init__(self, services, may_start_action, release, trace):
        super().__init__(services, may_start_action, release, release)
        self.writes, self.events = [], []
        self._trace = trace

    async def write_status(self, release):
        self._trace.append("write")
        self.writes.append(release)

    def emit_event(self, reason, message, *, warning=False, about=None):
        self.events.append(reason)


class MemoryServices:
    """What the loop needs of `Services`, for a release that has no rival and no drift."""

    def __init__(self, settings):
        async def no_drift(release, *_):
            return release

        async def allow(*_, **__):
            return True

        self.settings = settings
        self.charts = SimpleNamespace(open=lambda *_: contextlib.nullcontext())
        self.drift = SimpleNamespace(check=no_drift, forget=lambda key: None)
        self.project_checks = SimpleNamespace(
            check_change=allow, check_stored=allow, check_rollback=allow
        )

    async def observe(self, release, helm):
        return await stored_release.observe(release, helm.storage, "sha256")

    observe_own = observe

    def stop_watching(self, key):
        pass
