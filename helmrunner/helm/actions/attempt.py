"""One run of one action: its channel, its log, and what came of it."""

import asyncio
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.helm import objects, storage
from helmrunner.helm.actions import render, transient
from helmrunner.helm.chart.values_schema import Argument
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.command import HelmFailed, HelmKilled
from helmrunner.helm.context import Programs
from helmrunner.helm.errors import ActionAborted, ActionError, Terminated
from helmrunner.helm.gateway.messages import Collection
from helmrunner.helm.gateway.server import Endpoint
from helmrunner.helm.log_capture import ActionLog
from helmrunner.helm.outcome import Notice, Outcome
from helmrunner.helm.postrender.plugin import Plugin
from helmrunner.helm.wait.diagnosis import Diagnoser, shorten
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.release import record
from helmrunner.release.health import Health
from helmrunner.release.objects import immutability, manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record
from helmrunner.release.values import Values

MAX_CAUSE_CHARACTERS = 4000
MAX_LOG_LINE_CHARACTERS = 400
_DESCRIPTION_CHARACTERS = 500


@dataclass
class Attempt:
    action: str
    programs: Programs
    cluster: Cluster
    helm_release: HelmRelease
    namespace: str
    store: storage.Storage
    opening: Endpoint
    values: Values
    inquiry: Diagnoser = field(default_factory=Diagnoser)
    log: ActionLog = field(default_factory=ActionLog)
    notices: list[Notice] = field(default_factory=list)
    crds: Sequence[Object] = ()
    edited: dict[int, Record] = field(default_factory=dict)
    _earlier: list[Record] = field(default_factory=list)
    _masker: tuple[object, Masker] | None = None

    @property
    def masker(self) -> Masker:
        """It is made anew only if the action has come across more to hide."""
        channel = self.opening.channel
        written, read = dict(channel.records.stored), list(channel.secrets_read)
        earlier = [*self._earlier, *self.store.seen.values()]
        known = list(written), len(earlier), len(read)
        if self._masker is None or self._masker[0] != known:
            masker = Masker.of(
                self.helm_release,
                self.values,
                records=itertools.chain(earlier, map(Record.from_secret, written.values())),
                read=(secret for body in read for secret in manifest.secrets_in(body)),
                names={*channel.seen_objects.identifiers(), self.store.name, self.namespace},
            )
            self._masker = known, masker
        return self._masker[1]

    def also_mask(self, stored: dict[str, Any]) -> None:
        """For the values of a revision that was not read through `store`."""
        self._earlier.append(Record({"config": stored}))

    async def run_helm(self, arguments: Sequence[Argument]) -> None:
        await self.helm([*arguments, "--debug"], log=self.log, capture_stdout=False)

    async def run_rendering_helm(self, arguments: Sequence[Argument]) -> None:
        """An install or an upgrade, with the values and the post-renderers."""
        await render.run(self, arguments)

    def awaited(self) -> dict[ObjectId, Health]:
        return _masked(self.opening.channel.wait.awaited(), self.masker)

    async def explain_delay(self) -> str:
        return await self.inquiry.of_delay(self.opening.channel.wait.awaited(), self.masker.message)

    async def before_deleting(self, live: Object) -> None:
        """Helm removes a failed hook, or what a failed upgrade made, before it reports failure."""
        awaited = self.opening.channel.wait.awaited()
        if ObjectId.of(live) in awaited:
            await self.inquiry.preserve(awaited)

    async def conclude(self, failure: Exception | None) -> Outcome:
        """Looks at what was written once Helm has gone, and raises if the action failed."""
        channel = self.opening.channel
        await channel.close()
        interrupted = False
        fault = (
            await transient.transient_cause(failure, channel, self.cluster.kube) if failure else ""
        )
        if isinstance(failure, HelmFailed):
            interrupted = bool(channel.wait.early_end and channel.wait.early_end.interrupted)
            failure = type(failure)(channel.wait.explain(str(failure)))
        written = [await channel.records.read(secret) for secret in channel.records.stored.values()]
        written.sort(key=lambda each: each.version, reverse=True)
        if written and record.is_pending(written[0].status):
            fault = fault if failure else channel.retrier.transient_cause("", timed_out=False)
            failure = failure or ActionAborted("Helm could not store the release's final state")
            written[0] = await self._unlock(written[0], failure)
        # An uninstall may have deleted what it wrote.
        self.store.newest = written[0] if written and self.action != "uninstall" else None
        inventory = None
        if written and self.action in ("install", "upgrade", "rollback"):
            inventory = await self._take_stock(written[0], label=failure is None)
        edited = [r for v, r in self.edited.items() if all(v != w.version for w in written)]
        notices = [
            replace(each, message=await self._shown(each.message))
            for each in (*self.notices, *channel.recreation.notices)
        ]
        outcome = Outcome(tuple(written), inventory, tuple(notices), tuple(edited))
        if failure is None:
            return outcome
        cause = await self._shown(str(failure))
        if fault not in str(failure):
            cause += f"; the API server was failing: {await self._shown(fault)}"
        refused = [] if fault or interrupted else list(channel.recreation.refused.values())
        if refused:
            what = immutability.describe(refused)
            denials = [each for each in dict.fromkeys(channel.retrier.denials) if each not in what]
            what = await self._shown("; ".join([what, *denials]))
            cause = f"{what}. {immutability.advice(refused)}"
        elif isinstance(failure, HelmFailed) and not interrupted and not fault:
            cause = await self.inquiry.of_failure(
                cause, channel.wait.awaited(), self.masker.message
            )
        if written and _says_only_that_time_ran_out(written[0]):
            outcome = replace(
                outcome, records=(await self._describe(written[0], cause), *written[1:])
            )
        log = await asyncio.to_thread(self.masker.message, "\n".join(self.log.lines()))
        raise ActionError(
            self.action,
            cause,
            log="\n".join(shorten(line, MAX_LOG_LINE_CHARACTERS) for line in log.splitlines()),
            outcome=outcome,
            transient=bool(fault),
            killed=isinstance(failure, HelmKilled),
            interrupted=interrupted or isinstance(failure, Terminated),
            immutable=bool(refused),
            unready=await asyncio.to_thread(_masked, channel.wait.awaited(), self.masker),
        ) from None

    async def helm(
        self,
        arguments: Sequence[Argument],
        *,
        log: ActionLog | None = None,
        capture_stdout: bool = True,
        plugin: Plugin | None = None,
    ) -> bytes:
        environment = {"KUBECONFIG": str(self.opening.kubeconfig)}
        return await self.programs.helm.run(
            [*arguments, f"--namespace={self.namespace}"],
            self.values.as_file() if "--values=-" in arguments else None,
            environment=environment | (plugin.environment if plugin else {}),
            log=log,
            capture_stdout=capture_stdout,
            pass_fds=[plugin.descriptor] if plugin else [],
            rendering=lambda: not self.opening.channel.has_written,
        )

    async def _unlock(self, pending: Record, failure: Exception) -> Record:
        """Our own Helm has ended, so nothing will ever finish the record that it left."""
        description = f"{self.action.capitalize()} failed: {await self._shown(str(failure))}"
        try:
            return await self.store.mark_failed(pending, description)
        except errors.KubeError as error:
            self.log.add(f"warn: the release stays locked for now: {error}")
            return pending

    async def _describe(self, failed: Record, cause: str) -> Record:
        """So that the release's history names the cause too."""
        description = (
            f"{self.action.capitalize()} failed: {shorten(cause, _DESCRIPTION_CHARACTERS)}"
        )
        try:
            return await self.store.mark_failed(failed, description)
        except errors.KubeError:
            return failed

    async def _take_stock(self, newest: Record, *, label: bool) -> tuple[ObjectId, ...] | None:
        try:
            located = await objects.of_record(self.cluster, newest, self.store.parsed)
        except (errors.KubeError, yaml.YAMLError) as error:
            self.notices.append(Notice("InventoryBuildFailed", f"cannot list the objects: {error}"))
            return None
        for each in located if label else ():
            await self._label(each)
        return (*(each.id for each in located), *map(ObjectId.of, self.crds))

    async def _label(self, located: objects.Located) -> None:
        """Client-side apply sends nothing for an unchanged object, so none was stamped."""
        resource, id_ = located.resource, located.id
        if resource is None:
            return
        collection = Collection(resource.group, resource.plural, id_.namespace)
        seen = self.opening.channel.seen_objects.last_seen(collection, id_.name)
        if seen and seen.exists and not seen.labelled:
            patch = {"metadata": {"labels": self.helm_release.origin_labels}}
            try:
                await self.cluster.kube.patch(resource, id_.namespace, id_.name, patch)
            except errors.KubeError as error:
                self.notices.append(Notice("LabelFailed", f"cannot label {id_}: {error}"))

    async def _shown(self, text: str) -> str:
        text = text.replace(self.opening.url, self.cluster.kube.config.server)
        return shorten(await asyncio.to_thread(self.masker.message, text), MAX_CAUSE_CHARACTERS)

    def redact(self, text: str, names: Iterable[str] = ()) -> str:
        """It blocks. Causes and notices need none, since `conclude` masks them."""
        return self.masker.message(text, names)


def _masked(awaited: dict[ObjectId, Health], masker: Masker) -> dict[ObjectId, Health]:
    return {
        id_: replace(found, message=shorten(masker.message(found.message), MAX_CAUSE_CHARACTERS))
        for id_, found in awaited.items()
    }


def _says_only_that_time_ran_out(written: Record) -> bool:
    description = written.info.get("description", "")
    vague = "context deadline exceeded" in description or "context canceled" in description
    return written.status == record.FAILED and vague
