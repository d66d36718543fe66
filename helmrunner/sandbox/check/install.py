"""Applies one state of the files in Flux's order, and tries again what lacked a CRD."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace

from helmrunner.api.resources import CRD, HELM_RELEASE, Key, ObjectRef
from helmrunner.concurrency.tasks import background, cancel_and_wait
from helmrunner.operations.follow import ReleaseOutcome, Step
from helmrunner.release import inventory
from helmrunner.release.chart import from_folder
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import id_of
from helmrunner.sandbox.check import kinds, providers, updates
from helmrunner.sandbox.check.kinds import Kind
from helmrunner.sandbox.check.plain import PlainObjects
from helmrunner.sandbox.check.plan import Need, release_ref
from helmrunner.sandbox.check.releases import Attempt, Releases


class Installer:
    """Installs the releases in `keys`, and applies the objects of every Kustomization."""

    def __init__(
        self,
        releases: Releases,
        plain: PlainObjects,
        keys: Iterable[Key],
        *,
        installed: Collection[Key] = (),
        excuse: Callable[[ObjectId], str] = lambda _: "",
    ) -> None:
        """`excuse` says why a release's failure is only a warning, if it is."""
        self._releases, self._plain, self._excuse = releases, plain, excuse
        self._plan, self._report, self._kube = releases.plan, releases.report, releases.session.kube
        self._waiting = list(self._plan.kustomizations)
        self._chosen = {*self._waiting, *map(release_ref, installed)}
        self._running: dict[asyncio.Future[Attempt], Key] = {}
        self._postponed: dict[Key, Attempt] = {}
        """The failures that another release may still cure."""
        self._ended = {release_ref(key): "" for key in installed}
        """The cause of each failure. It is empty for a success."""
        self._retried: set[tuple[Key, frozenset[Kind]]] = set()
        self._waited_out: dict[Key, int] = {}
        self._searched: set[Kind] = set()
        self.ready: set[Key] = set()
        self.failed: set[Key] = set()
        self._choose(keys)

    async def run(self) -> None:
        await self._plain.apply(None)
        try:
            async with background(self._releases.sources.supply_children()):
                while self._waiting or self._running or self._postponed or self._plain.unserved:
                    if await self._start_next():
                        continue
                    await (self._take_outcomes() if self._running else self._resolve_standstill())
        finally:
            await cancel_and_wait(*self._running)

    def _choose(self, keys: Iterable[Key]) -> None:
        new = sorted(key for key in keys if release_ref(key) not in self._chosen)
        self._chosen.update(map(release_ref, new))
        failures = self._plan.known_failures(new)
        for key in new:
            for warning in self._plan.cluster.release_warnings.get(key, ()):
                self._report(Step(key, "Incomplete", warning, warning=True))
        for key, cause in failures.items():
            self._fail(release_ref(key), cause)
        self._waiting += [release_ref(key) for key in new if key not in failures]

    async def _start_next(self, *, only_strict: bool = False) -> bool:
        """Starts or fails whatever no longer has to wait. Returns whether there was any."""
        before = len(self._waiting)
        for node in list(self._waiting):
            needs = self._plan.needs[node]
            cause = next(filter(None, map(self._cause_in, needs)), "")
            if not cause and any(self._is_open(n) for n in needs if n.strict or not only_strict):
                continue
            self._waiting.remove(node)
            if cause:
                self._fail(node, cause)
            elif node.kind == HELM_RELEASE.kind:
                self._start(node.key, self._releases.install(node.key))
            else:
                await self._plain.apply(node)
                self._ended[node] = ""
        return len(self._waiting) < before

    def _is_open(self, need: Need) -> bool:
        return need.ref in self._chosen and need.ref not in self._ended

    def _cause_in(self, need: Need) -> str:
        """Why the need can never be met."""
        ref, cause = need.ref, self._ended.get(need.ref, "")
        if not need.fatal:
            return ""
        if not need.through:
            if ref.kind == HELM_RELEASE.kind and cause:
                return f"dependency '{ref.key}' has failed"
            return cause
        if self._excuse(id_of(ref)):
            return ""
        if ref.kind == HELM_RELEASE.kind:
            cause = cause and f"HelmRelease '{ref.key}' has failed"
        elif ref in self._plan.cluster.failed:
            cause = f"Kustomization '{ref.key}' cannot be built"
        elif refused := self._plain.failed_in(ref):
            cause = f"{refused} has failed"
        return cause and f"{need.through}: {cause}"

    def _start(self, key: Key, attempt: Awaitable[Attempt]) -> None:
        self._postponed.pop(key, None)
        self._running[asyncio.ensure_future(attempt)] = key

    async def _take_outcomes(self) -> None:
        done, _ = await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            key, attempt = self._running.pop(task), task.result()
            if attempt.failed and (attempt.retrying or self._lacked_by(attempt)):
                self._postponed[key] = attempt
                continue
            self._end(attempt.outcome)
            if attempt.outcome.kind == "ready":
                await self._follow_children(key)
        await self._retry_served()

    async def _follow_children(self, key: Key) -> None:
        """Follows the HelmReleases that a chart has created."""
        live = await self._releases.find(key)
        ids = inventory.objects_in(live.status.inventory) if live else []
        for id_ in filter(from_folder.is_child, ids):
            if (child := release_ref(Key(id_.namespace, id_.name))) not in self._chosen:
                self._chosen.add(child)
                self._start(child.key, self._releases.follow(child.key))

    def _lacked_by(self, attempt: Attempt) -> frozenset[Kind]:
        """The missing kinds that explain the failure, unless it has been retried for them."""
        lacked = kinds.missing_in(attempt.outcome.message)
        return frozenset() if (attempt.outcome.key, lacked) in self._retried else lacked

    async def _retry_served(self) -> bool:
        """Tries again what lacked a kind that is served by now."""
        applied = await self._plain.retry()
        for key, attempt in list(self._postponed.items()):
            lacked = self._lacked_by(attempt)
            if lacked and all([await kinds.is_served(self._kube, kind) for kind in lacked]):
                self._retried.add((key, lacked))
                names = ", ".join(sorted(map(str, lacked)))
                message = f"it needed {names} before that was served; a dependsOn would order them"
                self._report(Step(key, "Retrying", message, warning=True))
                self._start(key, self._releases.retry(key))
        return applied or bool(self._running)

    async def _resolve_standstill(self) -> None:
        """Takes the first step that helps while nothing runs. The last ones give up."""
        lacked = {kind for each in self._postponed.values() for kind in self._lacked_by(each)}
        if lacked or self._plain.unserved:
            await kinds.wait_until_served(self._kube, await self._kube.list(CRD))
            if await self._retry_served():
                return
        if await self._add_providers(lacked) or self._wait_out():
            return
        final = [key for key, attempt in self._postponed.items() if not self._lacked_by(attempt)]
        if not final and await self._start_next(only_strict=True):
            return
        if self._postponed:
            for key in final or list(self._postponed):
                self._end(self._postponed.pop(key).outcome)
        elif self._waiting:
            self._break_cycle()
        else:
            await self._plain.give_up()

    async def _add_providers(self, lacked: set[Kind]) -> bool:
        wanted = (lacked | self._plain.lacked()) - self._searched
        wanted = {kind for kind in wanted if not await kinds.is_served(self._kube, kind)}
        others = [key for key in self._plan.releases if release_ref(key) not in self._chosen]
        self._searched |= wanted
        found: dict[Kind, Key] = {}
        if wanted and others:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._releases.time_left):
                    found = await providers.find(self._plan, wanted, others, self._report)
        for kind, key in found.items():
            self._report(Step(key, "Needed", f"it brings {kind}"))
        self._choose(self._plan.with_needs(map(release_ref, found.values())))
        return bool(found)

    def _wait_out(self) -> bool:
        """Follows the retrying releases once more, and again after another has become ready."""
        for key, attempt in list(self._postponed.items()):
            is_new = self._waited_out.get(key) != len(self.ready)
            if is_new and attempt.retrying and not kinds.missing_in(attempt.outcome.message):
                self._waited_out[key] = len(self.ready)
                self._start(key, self._releases.wait_out(attempt.outcome))
        return bool(self._running)

    def _break_cycle(self) -> None:
        path = [self._waiting[0]]
        while path.count(path[-1]) < 2:
            needs = self._plan.needs[path[-1]]
            path.append(next(need.ref for need in needs if need.strict and self._is_open(need)))
        cycle = path[path.index(path[-1]) :]
        cause = f"dependency cycle {' -> '.join(f'{kind} {key}' for kind, key in cycle)}"
        for node in cycle[1:]:
            self._waiting.remove(node)
            self._fail(node, cause)

    def _fail(self, node: ObjectRef, cause: str) -> None:
        if node.kind == HELM_RELEASE.kind:
            self._end(ReleaseOutcome(node.key, "failed", cause))
        else:
            self._ended[node] = cause
            self._report(updates.warning(id_of(node), "NotApplied", cause))

    def _end(self, outcome: ReleaseOutcome) -> None:
        key, failed = outcome.key, Attempt(outcome).failed
        self._ended[release_ref(key)] = (outcome.message or outcome.kind) if failed else ""
        (self.failed if failed else self.ready).add(key)
        if failed and (excuse := self._excuse(id_of(release_ref(key)))):
            self._report(Step(key, "BaseFails", f"{excuse}: {outcome.message}", warning=True))
        elif failed and (limits := self._plan.cluster.release_warnings.get(key)):
            self._report(replace(outcome, message="\n".join([outcome.message, *limits])))
        else:
            self._report(outcome)
