"""Carries out one plan in a namespace of its own, and checks the cluster after each step."""

import asyncio
import collections
import contextlib
import json
import secrets
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from hack.src.lifecycle import designs, interference, promises
from hack.src.lifecycle.designs import Object
from hack.src.lifecycle.plans import Desired, Plan, Step
from hack.src.lifecycle.promises import Broken, Revision, Snapshot, condition, holds, keep
from hack.src.lifecycle.stage import Feed, Stage
from helmrunner.api.resources import HELM_RELEASE, HELM_REPOSITORY, NAMESPACE, SECRET, Resource
from helmrunner.kube import errors
from helmrunner.sandbox.charts import Archive, index
from tests.support import charts, webhooks

_NAME = "app"
_REQUEST, _HOLD = "helmrunner.io/request", "helmrunner.io/hold"
_LOOKS = ("", "/tree", "/history", "/events", "/manifests?hooks=true", "/diff")


class Life:
    def __init__(self, stage: Stage, plan: Plan, folder: Path, patience: float) -> None:
        self.plan = plan
        self.namespace = f"life-{plan.number}"
        self.story: list[str] = []
        self.breaches: dict[str, str] = {}
        """The first breach of each promise."""
        self.counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._stage = stage
        self._kube = stage.kube
        self._folder = folder
        self._patience = patience
        self._policy = interference.Policy()
        self._traffic = interference.Traffic()
        self._feed = Feed(lambda request: self._traffic.decide(request))
        self._log_marks = stage.log_marks()
        self._now = Snapshot()
        self._written: Object = {}
        """The HelmRelease as this life last wrote it."""
        self._diff: Object | None = None
        self._allowed = 0
        """The revisions that this step may make, if nothing interrupts it."""
        self._restarts = 0

    async def run(self) -> None:
        self._stage.feeds[self.namespace] = self._feed
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._stage.feeds.pop, self.namespace)
            await self._prepare(stack)
            try:
                for step in self.plan.steps:
                    await self._take(step)
            except Exception as error:
                if isinstance(error, Broken):
                    self._record(error.promise, [str(error)])
                else:
                    self._record(promises.PROGRESS, [traceback.format_exc()])
                self.story.append(f"left as: {self._describe()}")
                with contextlib.suppress(errors.NotFound):
                    await self._patch({"spec": {"suspend": True}})

    async def _prepare(self, stack: contextlib.AsyncExitStack) -> None:
        plan, files = self.plan, self._stage.repository.files
        await self._kube.create(NAMESPACE, {"metadata": {"name": self.namespace}})
        archives = []
        for number, design in enumerate(plan.charts):
            templates = designs.templates(design, plan.own_password)
            path = charts.package(self._folder, _NAME, f"1.0.{number}", templates=templates)
            archives.append(archive := Archive.of(path.read_bytes()))
            files[f"/{self.namespace}/{archive.file_name}"] = archive.content
        files[f"/{self.namespace}/index.yaml"] = index(archives)
        url = f"{self._stage.repository.url}/{self.namespace}"
        await self._create(HELM_REPOSITORY, "charts", spec={"url": url, "interval": "1h"})
        values = {f"v{number}": json.dumps(each) for number, each in enumerate(plan.secrets)}
        await self._create(SECRET, "values", stringData=values)
        if any(step.kind.startswith("deny") for step in plan.steps):
            no_records = {"key": "owner", "operator": "NotIn", "values": ["helm"]}
            await stack.enter_async_context(
                webhooks.admitting(
                    self._kube,
                    self.namespace,
                    self._policy,
                    plurals=[each.plural for each in interference.RESOURCES.values()],
                    objectSelector={"matchExpressions": [no_records]},
                    timeoutSeconds=30,
                )
            )

    async def _take(self, step: Step) -> None:
        self.story.append(f"{time.strftime('%T')} {step}")
        self._traffic, self._diff = interference.Traffic(step.fault), None
        self._restarts, self._policy.denials = self._stage.restarts, 0
        sound = self.plan.is_sound(step.desired.version)
        # Each attempt may be followed by a rollback.
        self._allowed = 1 if sound else 2 * (self.plan.options.retries + 1)
        try:
            await getattr(self, f"_{step.kind.replace(' ', '_')}", self._release)(step)
            await self._check(step)
        finally:
            self._note(*(f"{each} failed" for each in self._traffic.failed))
            self._note(*["the controller was killed"] * (self._stage.restarts - self._restarts))
        self.counts.update([("steps", step.kind), *(("changes", how) for how, _ in step.details)])
        self.counts["applying", "server-side" if step.desired.server_side else "client-side"] += 1
        self.counts["faults", "denials"] += self._policy.denials
        self.counts["revisions", "made"] += self._traffic.revisions
        if step.fault:
            self.counts["faults", f"{step.fault.code}s"] += len(self._traffic.failed)

    # The steps. One that has no method of its own only releases what is desired.

    async def _release(self, step: Step) -> None:
        if self._written and (self.plan.is_sound(step.desired.version) or step.pick % 4 == 0):
            await self._desired(step.desired, suspend=True)
            if step.edit:
                await self._meddle(step, builtin=True)
            self._diff = await self._get("/diff")
        await self._desired(step.desired)
        await self._outcome(step.desired)

    async def _overtake(self, step: Step) -> None:
        assert step.first
        self._allowed = 2
        await self._hang(step.first)
        await self._desired(step.desired)
        await self._outcome(step.desired)

    async def _terminate(self, step: Step) -> None:
        await self._hang(step.desired)
        # It is refused while a controller that was killed has not taken the action up again.
        await self._poll("the termination to be taken", lambda: self._ask("terminate"))

    async def _deny(self, step: Step) -> None:
        self._allowed = 2 * (self.plan.options.retries + 2)
        with self._denying("writes", step):
            await self._desired(step.desired)
            await self._settle()
        # Any later reconcile repeats a rollback that failed, so it belongs to this step.
        if condition(self._release_now, "Remediated").get("status") == "False":
            await self._reconcile()
            await self._settle()

    async def _deny_dry_runs(self, step: Step) -> None:
        self._allowed = 0
        with self._denying("dry runs", step, after=0):
            await interference.edit(self._kube, self._now.live["settings"], "round", step.pick)
            await self._reconcile()
            await self._get("/diff")
        await self._sync(step)
        await self._corrected()

    async def _edit(self, step: Step) -> None:
        self._allowed = 0
        await self._meddle(step)
        if self.plan.options.drift != "enabled":
            await self._sync(step)
        await self._corrected()

    async def _rollback(self, step: Step) -> None:
        self._allowed = 1
        targets = [
            each.number
            for each in self._now.revisions[:-1]
            if each.status in ("deployed", "superseded") and self.plan.is_sound(each.version)
        ]
        target = targets[step.pick % len(targets)] if targets else None
        answer = target and await self._ask("rollback", revision=target)
        self._note(f"to revision {target}" if answer else "there is nothing to roll back to")
        self.counts["rollbacks", answer["outcome"].lower() if answer else "without a target"] += 1
        if answer and answer["outcome"] != "Succeeded" and not self._disturbed:
            raise Broken(promises.PROGRESS, f"the rollback failed: {answer['message']}")

    async def _sync(self, step: Step) -> None:
        await self._poll("the sync to be taken", lambda: self._ask("sync"))
        await self._outcome(step.desired)

    async def _restore(self, step: Step) -> None:
        """As from a backup: the spec and the annotations, with a new UID and no status."""
        backup = await self._kube.get(HELM_RELEASE, self.namespace, _NAME)
        self._allowed = 2 * (self.plan.options.retries + 1)
        await self._patch({"metadata": {"annotations": {"helmrunner.io/cascade": "false"}}})
        await self._delete()
        annotations = backup["metadata"].get("annotations", {})
        self._written = await self._create(HELM_RELEASE, _NAME, annotations, spec=backup["spec"])
        if _HOLD in annotations:
            await self._reconcile()
        else:
            await self._outcome(step.desired)

    async def _restart(self, step: Step) -> None:
        await self._desired(step.desired)
        while self._traffic.requests < step.pick % 25 and not self._is_settled():
            await asyncio.sleep(0.005)
        await self._stage.restart()
        await self._outcome(step.desired)

    async def _look(self, step: Step) -> None:
        self._allowed = 0
        numbers = [each.number for each in self._now.revisions]
        between = [f"/history/diff?from={numbers[0]}&to={numbers[-1]}"] if numbers else []
        for path in (*_LOOKS, *between):
            await self._call("GET", path)

    async def _uninstall(self, step: Step) -> None:
        self._allowed = 0
        await self._delete()

    # The checks.

    async def _check(self, step: Step) -> None:
        before, now, release = self._now, await self._snapshot(), self._feed.release
        self._now = now
        self._check_feed()
        logs = self._stage.logs_since(self._log_marks)
        self._record(promises.SECRET, promises.leaks("a log", logs, self.plan.planted))
        if len(now.revisions) > self.plan.options.history + 1:
            raise Broken(promises.BOUNDED, f"{len(now.revisions)} revisions are stored")
        if release and holds(release, "Ready"):
            keep(promises.READY, promises.unhealthy(now))
            assert now.deployed
            found = now.deployed.version, now.deployed.record["config"]
            wanted = step.desired.version, self.plan.values(step.desired)
            if found != wanted and _HOLD not in release["metadata"].get("annotations", {}):
                raise Broken(promises.READY, f"the deployed revision is {found}, not {wanted}")
        if now.deployed:
            keep(promises.OBJECTS, [*promises.leftovers(now), *promises.departures(now)])
        if not release and now.revisions:
            raise Broken(promises.UNINSTALL, "Helm's records are left")
        if not now.revisions:
            keep(promises.UNINSTALL, promises.leftovers(now))
        hooks = {name for each in self.plan.charts for name, part in each.items() if part.hook}
        keep(promises.KEPT, promises.lost(before, now, spared=hooks))
        if self._diff and self.plan.is_sound(step.desired.version):
            self.counts["diffs", "compared with the result"] += 1
            self._record(promises.DIFF, promises.mispredictions(self._diff, before, now))

    def _check_feed(self) -> None:
        """Checks what came in since the last call, so that a transient state counts too."""
        seen, self._feed.unjudged = self._feed.unjudged, []
        for obj in seen:
            self._record(
                promises.SECRET, promises.leaks(obj["kind"], json.dumps(obj), self.plan.planted)
            )
            if obj["kind"] == HELM_RELEASE.kind and holds(obj, "Ready"):
                version = obj["status"]["history"][0]["chartVersion"]
                if not self.plan.is_sound(version):
                    raise Broken(promises.READY, f"it was Ready with chart {version}")
        # A fault that recurs in every action gets no allowance, or it could make them without end.
        fault = self._traffic.fault
        cuts = len(self._traffic.failed) if fault and fault.times else 0
        allowed = self._allowed + 2 * (cuts + self._stage.restarts - self._restarts)
        if self._traffic.revisions > allowed:
            raise Broken(promises.BOUNDED, f"{self._traffic.revisions} were made, not {allowed}")

    def _record(self, promise: str, breaches: Iterable[str]) -> None:
        """Unlike `keep`, lets the life go on: for a breach that leaves the cluster as planned."""
        if promise not in self.breaches and (found := "; ".join(breaches)):
            self.breaches[promise] = found
            self._note(f"BROKEN here: {promise}")

    @property
    def _disturbed(self) -> bool:
        return bool(self._traffic.failed) or self._stage.restarts > self._restarts

    async def _snapshot(self) -> Snapshot:
        lists = [self._kube.list(each, self.namespace) for each in interference.RESOURCES.values()]
        live, revisions = {}, []
        for kind, objects in zip(interference.RESOURCES, await asyncio.gather(*lists), strict=True):
            for obj in objects:
                if designs.LABEL in obj["metadata"].get("labels", {}):
                    live[obj["metadata"]["name"]] = obj | {"kind": kind}
                elif obj.get("type") == "helm.sh/release.v1":
                    revisions.append(Revision(obj))
        return Snapshot(live, sorted(revisions, key=lambda each: each.number))

    # Acting as a user.

    async def _create(
        self, resource: Resource, name: str, annotations: Object | None = None, **content: Object
    ) -> Object:
        metadata = {"namespace": self.namespace, "name": name, "annotations": annotations or {}}
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return await self._kube.create(resource, {**kind, "metadata": metadata, **content})

    async def _patch(self, patch: Object) -> None:
        self._written = await self._kube.patch(
            HELM_RELEASE, self.namespace, _NAME, patch, manager="user"
        )

    async def _desired(self, desired: Desired, *, suspend: bool = False) -> None:
        spec = self.plan.spec(desired) | {"suspend": suspend}
        if self._written:
            await self._patch({"spec": spec})
        else:
            self._written = await self._create(HELM_RELEASE, _NAME, spec=spec)

    async def _delete(self) -> None:
        await self._kube.delete(HELM_RELEASE, self.namespace, _NAME)
        await self._until("the deletion", lambda: self._feed.release is None)

    async def _reconcile(self) -> None:
        token = secrets.token_hex(4)
        await self._patch({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": token}}})
        await self._until(
            "a reconcile",
            lambda: self._release_now.get("status", {}).get("lastHandledReconcileAt") == token,
        )

    async def _meddle(self, step: Step, *, builtin: bool = False) -> None:
        """`builtin` spares custom resources, whose live state client-side apply does not read."""
        assert self._now.deployed
        live = [self._now.live[name] for name in sorted(self._now.deployed.objects)]
        live = [obj for obj in live if not (builtin and obj["kind"] == "Gizmo")]
        obj = self._now.live["settings"] if step.edit == "round" else live[step.pick % len(live)]
        self._note(f"{obj['metadata']['name']} is edited")
        await interference.edit(self._kube, obj, step.edit, step.pick // len(live))
        self._now = await self._snapshot()

    @contextlib.contextmanager
    def _denying(self, what: str, step: Step, *, after: int | None = None):
        self._policy.denies, self._policy.code = what, (400, 403, 422)[step.pick % 3]
        self._policy.after = step.pick % 4 if after is None else after
        yield
        self._policy.denies = ""

    async def _call(self, method: str, path: str, **options: Object):
        url = f"/releases/{self.namespace}/{_NAME}{path}"
        answer = await self._stage.api.call(method, url, **options)
        self._record(
            promises.SECRET, promises.leaks(f"{method} {url}", answer.text, self.plan.planted)
        )
        if answer.status >= 500:
            raise Broken(promises.PROGRESS, f"{method} {url} gave {answer.text}")
        return answer

    async def _get(self, path: str) -> Object:
        return (await self._call("GET", path)).expect(200)

    async def _ask(self, operation: str, **options: object) -> Object | None:
        """The controller's answer, or None if the request was refused."""
        answer = await self._call("POST", f"/{operation}", json=options or None)
        if answer.status == 409:
            return None
        id_ = answer.expect(202)["request"]["id"]

        def request() -> Object:
            annotations = self._release_now.get("metadata", {}).get("annotations", {})
            return json.loads(annotations.get(_REQUEST, "{}"))

        await self._until(
            f"an answer to the {operation}",
            lambda: request().get("id") == id_ and request().get("outcome"),
        )
        return request()

    # Waiting.

    @property
    def _release_now(self) -> Object:
        """Empty until the watch has caught up with this life's last write."""
        release = self._feed.release
        versions = [int(o["metadata"]["resourceVersion"]) for o in (release, self._written) if o]
        return release if release and versions[0] >= versions[1] else {}

    def _is_settled(self) -> bool:
        if not (release := self._release_now):
            return False
        return not holds(release, "Reconciling") and any(
            holds(release, type_)
            and condition(release, type_)["observedGeneration"] == release["metadata"]["generation"]
            for type_ in ("Ready", "Stalled")
        )

    async def _settle(self) -> None:
        await self._until("Ready or Stalled", self._is_settled)

    async def _outcome(self, desired: Desired) -> None:
        await self._settle()
        if self.plan.is_sound(desired.version) and not holds(self._release_now, "Ready"):
            raise Broken(promises.PROGRESS, "a sound chart was not released")

    async def _hang(self, desired: Desired) -> None:
        """Returns once Helm has stored a revision that will never turn healthy."""
        await self._desired(desired)
        await self._until("the action to begin", lambda: self._traffic.revisions)
        design = self.plan.design(desired.version)
        (name,) = [name for name, part in design.items() if part.trouble]
        resource = interference.RESOURCES[design[name].kind]

        async def applied() -> bool:
            found = await self._kube.find(resource, self.namespace, name)
            return f'"{design[name].trouble}"' in json.dumps(found)

        await self._poll(f"{name} to be applied", applied)

    async def _corrected(self) -> None:
        wrong = []

        async def agrees() -> bool:
            now = await self._snapshot()
            wrong[:] = [*promises.departures(now), *promises.unhealthy(now)]
            return not wrong

        try:
            await self._poll("the correction", agrees)
        except Broken as broken:
            if broken.promise == promises.PROGRESS:
                keep(promises.OBJECTS, wrong)
            raise

    async def _until(self, what: str, check: Callable[[], object]) -> None:
        async def checked() -> object:
            return check()

        await self._poll(what, checked)

    async def _poll(self, what: str, check: Callable) -> None:
        """Checks at each piece of news, and otherwise twice a second."""
        deadline = time.monotonic() + self._patience
        while True:
            self._feed.news.clear()
            self._check_feed()
            if await check():
                return
            if time.monotonic() > deadline:
                raise Broken(promises.PROGRESS, f"waited {self._patience:g} s for {what}")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._feed.news.wait(), 0.5)

    def _note(self, *notes: str) -> None:
        self.story += [f"           {note}" for note in notes]

    def _describe(self) -> str:
        conditions = (self._feed.release or {}).get("status", {}).get("conditions", [])
        lines = [
            f"{c['type']}={c['status']} {c['reason']}: {c['message']:.600}" for c in conditions
        ]
        stored = ", ".join(f"{r.number} {r.status} ({r.version})" for r in self._now.revisions)
        return "\n           ".join([f"revisions last seen: {stored or 'none'}", *lines])
