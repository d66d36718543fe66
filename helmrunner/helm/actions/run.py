"""The state that the steps of one action share, and the Helm processes that they start."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.helm.chart.values_schema import Argument
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.context import Programs
from helmrunner.helm.gateway.server import Endpoint
from helmrunner.helm.log_capture import ActionLog
from helmrunner.helm.outcome import Notice
from helmrunner.helm.postrender.plugin import PLUGIN_ARGUMENTS, Plugin
from helmrunner.helm.storage import Change, Storage
from helmrunner.helm.wait.diagnosis import Diagnoser, shorten
from helmrunner.masking.masker import Masker
from helmrunner.release.health import Health
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record
from helmrunner.release.values import Values

MAX_CAUSE_CHARACTERS = 4000


@dataclass
class ActionRun:
    action: Action
    programs: Programs
    cluster: Cluster
    helm_release: HelmRelease
    namespace: str
    storage: Storage
    endpoint: Endpoint
    values: Values
    diagnoser: Diagnoser = field(default_factory=Diagnoser)
    log: ActionLog = field(default_factory=ActionLog)
    notices: list[Notice] = field(default_factory=list)
    crds: Sequence[Object] = ()
    edited: dict[int, Record] = field(default_factory=dict)
    """The records that the runner itself has changed, by revision."""
    _masker: tuple[object, Masker] | None = None

    def __post_init__(self) -> None:
        channel = self.endpoint.channel
        self.records, self.wait = channel.records, channel.wait
        self.seen_objects = channel.seen_objects
        self.project_rules = channel.project_check.rules

    @property
    def masker(self) -> Masker:
        """Masks every secret that the action has seen so far. It is rebuilt when there are more."""
        written, read = dict(self.records.stored), list(self.endpoint.channel.secrets_read)
        earlier = list(self.storage.seen.values())
        inputs = list(written), len(earlier), len(read)
        if self._masker is None or self._masker[0] != inputs:
            masker = Masker.of(
                self.helm_release,
                self.values,
                records=itertools.chain(earlier, map(Record.from_secret, written.values())),
                read=(secret for body in read for secret in manifest.secrets_in(body)),
                names={*self.seen_objects.identifiers(), self.storage.name, self.namespace},
            )
            self._masker = inputs, masker
        return self._masker[1]

    async def run_helm(
        self, arguments: Sequence[Argument], *, plugin: Plugin | None = None, quiet: bool = False
    ) -> bytes:
        """Runs Helm through the gateway. A `quiet` run logs nothing, and returns its stdout."""
        flags = [*(PLUGIN_ARGUMENTS if plugin else []), *([] if quiet else ["--debug"])]
        environment = {"KUBECONFIG": str(self.endpoint.kubeconfig)}
        return await self.programs.helm.run(
            [*arguments, *flags, f"--namespace={self.namespace}"],
            self.values.as_file() if "--values=-" in arguments else None,
            environment=environment | (plugin.environment if plugin else {}),
            log=None if quiet else self.log,
            capture_stdout=quiet,
            pass_fds=[plugin.descriptor] if plugin else [],
            rendering=self.is_rendering,
        )

    def is_rendering(self) -> bool:
        return not self.endpoint.channel.has_written

    async def last_record(self) -> Record | None:
        """Reads the newest record, which also lets the gateway list records from a cache."""
        last = await self.storage.last()
        self.records.note_newest(last)
        return last

    async def edit_record(self, stored: Record, change: Change) -> Record:
        edited = self.edited[stored.version] = await self.storage.edit(stored, change)
        self.records.note_edited(edited)
        return edited

    def awaited(self) -> dict[ObjectId, Health]:
        return masked_health(self.wait.awaited(), self.masker)

    async def explain_delay(self) -> str:
        return await self.diagnoser.of_delay(self.wait.awaited(), self.masker.message)

    async def before_deleting(self, live: Object) -> None:
        """Diagnoses an unready object now, as it may be deleted before the action has failed."""
        awaited = self.wait.awaited()
        if ObjectId.of(live) in awaited:
            await self.diagnoser.preserve(awaited)


def masked_health(awaited: dict[ObjectId, Health], masker: Masker) -> dict[ObjectId, Health]:
    return {
        id_: replace(health, message=shorten(masker.message(health.message), MAX_CAUSE_CHARACTERS))
        for id_, health in awaited.items()
    }
