"""The releases, and the changes that their owners make."""

import asyncio
import collections
import itertools
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from source import VERSIONS
from world import NAMESPACE, World

from helmrunner.api.resources import HELM_RELEASE, PERSISTENT_VOLUME_CLAIM, Object
from helmrunner.kube import errors

T = TypeVar("T")

_PRE_HOOK = "pre-install,pre-upgrade"
_REMEDIES = (
    {},  # No retries, so that a fault which is blamed on the release stalls it for good.
    {"upgrade": {"remediation": {"retries": 1}}},
    {action: {"strategy": {"name": "RetryOnFailure"}} for action in ("install", "upgrade")},
)
_EXTRAS = (
    {},
    {"driftDetection": {"mode": "enabled"}},
    {
        "postRenderers": [
            {"kustomize": {"images": [{"name": "example.invalid/app", "newTag": "2"}]}}
        ]
    },
    {"test": {"enable": True}},
    {"install": {"serverSideApply": False}},
)


@dataclass
class Desired:
    number: int
    round: int = 0
    version: str = VERSIONS[0]
    defect: str = ""

    @property
    def name(self) -> str:
        return f"app-{self.number}"


class Fleet:
    def __init__(self, world: World, marker: str, chance: random.Random) -> None:
        self.marker = marker
        self.wishes: list[Desired] = []
        self.retired: dict[str, tuple[int, int]] = {}
        """How many programs had run, and how many writes been sent, before each deletion."""
        self.changes = 0
        self.defective: set[tuple[str, int]] = set()
        """The name and generation of each spec that cannot be released."""
        self.claims: dict[str, set[str]] = collections.defaultdict(set)
        """Each UID that a claim of that name was seen with."""
        self._world = world
        self._kube = world.kube
        self._chance = chance
        self._numbers = itertools.count()

    async def create(self, count: int) -> None:
        for number in itertools.islice(self._numbers, count):
            self.wishes.append(Desired(number))
            await self._apply(self.wishes[-1])

    async def change(self) -> None:
        """Changes two releases, or now and then replaces one. A defect is mended next time."""
        chance = self._chance
        for desired in chance.sample(self.wishes, min(2, len(self.wishes))):
            self.changes += 1
            if desired.number and chance.random() < 0.05:
                await self.retire(desired)
                await self.create(1)
                continue
            desired.round += 1
            desired.version = chance.choice([desired.version, *VERSIONS])
            # Others depend on the first, so it is never left broken.
            sound = desired.defect or not desired.number or chance.random() < 0.75
            desired.defect = (
                "" if sound else chance.choice(["template", "refused", "crash", "hook"])
            )
            await self._apply(desired)

    async def mend(self) -> None:
        """Touches only what is defective: the others must converge unaided."""
        for desired in self.wishes:
            if desired.defect:
                desired.defect = ""
                await self._apply(desired)

    async def retire(self, desired: Desired) -> None:
        self.wishes.remove(desired)
        self.retired[desired.name] = len(self._world.programs.runs()), len(self._world.proxy.writes)
        await patiently(lambda: self._kube.delete(HELM_RELEASE, NAMESPACE, desired.name))

    async def note_claims(self) -> None:
        for claim in await patiently(lambda: self._kube.list(PERSISTENT_VOLUME_CLAIM, NAMESPACE)):
            self.claims[claim["metadata"]["name"]].add(claim["metadata"]["uid"])

    async def _apply(self, desired: Desired) -> None:
        manifest = self._manifest(desired)
        stored = await patiently(lambda: self._kube.apply(HELM_RELEASE, manifest, manager="chaos"))
        if desired.defect:
            self.defective.add((desired.name, stored["metadata"]["generation"]))

    def _manifest(self, desired: Desired) -> Object:
        hooks = ["test", _PRE_HOOK] if desired.number % 2 or desired.defect == "hook" else ["test"]
        values = {"round": desired.round, "defect": desired.defect, "hooks": hooks}
        source = {"kind": "HelmRepository", "name": "app"}
        reference = {"kind": "Secret", "name": "app", "valuesKey": "password"}
        spec = {
            "interval": "1h",
            "chart": {"spec": {"chart": "app", "version": desired.version, "sourceRef": source}},
            "values": values | {"token": f"{self.marker}-inline"},
            "valuesFrom": [reference | {"targetPath": "password"}],
            "dependsOn": [{"name": "app-0"}] if desired.number % 7 == 6 else [],
            **_EXTRAS[desired.number % len(_EXTRAS)],
            **_REMEDIES[desired.number % len(_REMEDIES)],
        }
        return {
            "apiVersion": HELM_RELEASE.api_version,
            "kind": HELM_RELEASE.kind,
            "metadata": {"name": desired.name, "namespace": NAMESPACE},
            "spec": spec,
        }


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """For our own requests, while the API server is coming back."""
    async with asyncio.timeout(120):
        while True:
            try:
                return await call()
            except errors.KubeError as error:
                if not error.transient:
                    raise
            await asyncio.sleep(0.2)
