"""Applies the plain objects of one state of the files, and judges the API server's refusals."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from helmrunner.api.resources import CONFIG_MAP, CRD, NAMESPACE, SECRET, ObjectRef
from helmrunner.errors import InputError
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.release.objects import rejection
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository import placeholders, pruning
from helmrunner.sandbox.check import kinds, objects, updates
from helmrunner.sandbox.check.kinds import Kind
from helmrunner.sandbox.check.objects import Objects
from helmrunner.sandbox.check.plan import Plan

_ALWAYS_JUDGED = {resource.kind for resource in (NAMESPACE, SECRET, CONFIG_MAP, CRD)}


@dataclass
class PlainObjects:
    objects: Objects
    plan: Plan
    report: updates.Report
    wanted: Collection[ObjectId]
    """The objects that the check is about. The others are there for the releases' sake."""
    existing: Collection[ObjectId] = ()
    """The objects that the base has applied."""
    excuse: Callable[[ObjectId], str] = lambda _: ""
    """Why an object's refusal is only a warning, if it is."""
    may_wait: Callable[[ObjectId], bool] = lambda _: False
    """Whether a release may yet upgrade the CRD that refuses an object. Flux would retry it."""
    accepted: set[ObjectId] = field(default_factory=set)
    unserved: list[ObjectId] = field(default_factory=list)
    """The objects that wait for a CRD."""
    _failed: dict[ObjectRef | None, ObjectId] = field(default_factory=dict)
    _waiting: list[ObjectId] = field(default_factory=list)

    async def apply(self, owner: ObjectRef | None) -> None:
        for id_ in objects.in_order(self.plan.plain_of(owner)):
            await self._apply(id_)

    async def retry(self) -> bool:
        """Applies the objects whose kind is served by now. Returns whether there were any."""
        lacked = set(map(self._kind_of, self.unserved))
        served = {kind for kind in lacked if await kinds.is_served(self.objects.kube, kind)}
        before, self.unserved = self.unserved, []
        for id_ in before:
            if self._kind_of(id_) in served:
                await self._apply(id_)
            else:
                self.unserved.append(id_)
        return len(self.unserved) < len(before)

    async def apply_again(self, changed: Collection[tuple[str, str]]) -> None:
        """Judges by the final CRDs what has waited, and the objects of these groups and kinds."""
        again = [id_ for id_ in self.accepted if (id_.group, id_.kind) in changed]
        self.may_wait = lambda _: False
        for id_ in sorted([*self._waiting, *again], key=str):
            await self._apply(id_)
        await self.give_up()

    def lacked(self) -> set[Kind]:
        return {self._kind_of(id_) for id_ in self.unserved if id_ in self.wanted}

    def failed_in(self, owner: ObjectRef) -> ObjectId | None:
        return self._failed.get(owner)

    async def give_up(self) -> None:
        """Reports the objects whose kind never came. The cluster may have a CRD from elsewhere."""
        by_kind: dict[Kind, list[ObjectId]] = {}
        for id_ in self.unserved:
            by_kind.setdefault(self._kind_of(id_), []).append(id_)
        self.unserved = []
        for kind, ids in by_kind.items():
            others = await kinds.served_versions(self.objects.kube, kind)
            unchecked = [id_ for id_ in ids if not others and id_ not in self.existing]
            for id_ in (id_ for id_ in ids if id_ not in unchecked):
                instead = f", only in {', '.join(others)}" if others else " any more"
                self._refuse(id_, f"{kind} is not served{instead}")
            if named := [id_ for id_ in unchecked if id_ in self.wanted]:
                more = f", nor are {len(named) - 1} more" if named[1:] else ""
                message = f"no CRD for {kind} was found, so it is not checked{more}"
                self.report(updates.warning(named[0], "NotChecked", message))

    def _kind_of(self, id_: ObjectId) -> Kind:
        return Kind.of(self.plan.plain[id_].body)

    async def _apply(self, id_: ObjectId) -> None:
        applied = self.plan.plain[id_]
        owner = self.plan.cluster.kustomizations.get(applied.owner.key) if applied.owner else None
        if pruning.why_not_applied(applied.body, exists=False):
            return
        try:
            await self.objects.apply(applied.body, owner)
            self.accepted.add(id_)
        except errors.UnknownKind:
            self.unserved.append(id_)
        except InputError as error:
            self._refuse(id_, str(error))
        except errors.ApiError as error:
            if self.may_wait(id_):
                self._waiting.append(id_)
                return
            text = rejection.message(error.status) or str(error)
            secrets = self.plan.cluster.files.secrets
            cause = Masker.of(None, None, objects=[applied.body], secrets=secrets).message(text)
            guessed = applied.guessed or placeholders.PATTERN.search(text)
            self._refuse(id_, cause, "it has a placeholder for a secret" if guessed else "")

    def _refuse(self, id_: ObjectId, cause: str, excuse: str = "") -> None:
        applied = self.plan.plain[id_]
        # A folder that no Kustomization names may hold anything, such as patches or examples.
        judged = applied.owner or id_.kind in _ALWAYS_JUDGED or id_ in self.existing
        excuse = self.excuse(id_) or excuse or ("" if judged else "no Kustomization applies it")
        cause = f"{applied.place}: {cause}" if applied.place else cause
        if not excuse:
            self._failed.setdefault(applied.owner, id_)
            self.report(updates.failure(id_, cause))
        elif id_ in self.wanted:
            self.report(updates.warning(id_, "NotChecked", f"{excuse}: {cause}"))
