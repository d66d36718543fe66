"""Runs the Helm process of an install or an upgrade, with the post-renderers if needed."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from helmrunner.helm import error_texts, storage
from helmrunner.helm.actions import arguments, prechecks
from helmrunner.helm.actions.base import HelmAction
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.chart import Chart
from helmrunner.helm.chart.values_schema import Argument
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.outcome import Notice
from helmrunner.helm.postrender import combined, documents, plugin, yaml_reading
from helmrunner.helm.postrender.documents import Document
from helmrunner.helm.storage import record_size
from helmrunner.kube import errors
from helmrunner.release import record
from helmrunner.release.record import Record

_NEWLINES_UNCHECKED = Notice(
    "NewlinesUnchecked",
    "plain Helm cannot install the chart as it is rendered, so a block scalar at the end of "
    "a document may have lost its last newline; Helm 4.2.4 and later do not have this fault",
)


@dataclass
class RenderingAction(HelmAction):
    """The part that an install and an upgrade share."""

    chart: Chart
    _rendering: "Rendering | None" = None

    async def render(self, flags: list[str]) -> None:
        """Runs Helm on the chart, with the values and the post-renderers."""
        release, options, context = self.release, self.release.options, self.release.context
        prechecks.check_values(self.values)
        command: list[Argument] = [self.name, release.target.name, self.chart, *flags]
        command.append(arguments.source_revision(options.source_revision, pinned=options.pinned))
        command.append(arguments.chart_content(self.chart.content))
        command += arguments.rendering(self.values, allow_dns_lookups=context.allow_dns_lookups)
        self._rendering = Rendering(self.run, command)
        await self._rendering.run()

    async def veto_new_record(self, body: bytes) -> str:
        too_large = await record_size.why_too_large(self.chart, body)
        return too_large or (await self._rendering.veto(body) if self._rendering else "")


class Rendering:
    """Runs Helm without the post-renderer plugin if it can, as the plugin costs a second parse."""

    def __init__(self, run: ActionRun, command: Sequence[Argument]) -> None:
        self._run = run
        self._command = command
        self._reader = yaml_reading.ManifestReader(
            run.programs.kustomize, run.helm_release.spec, run.crds, run.cluster
        )
        self._checking = False
        self._vetoed: yaml_reading.ReadResult | None = None
        """The objects of a vetoed record, as Flux reads them."""
        self._error: Exception | None = None

    async def run(self) -> None:
        if combined.is_needed(self._run.helm_release.spec):
            await self._with_plugin()
        elif not await self._without_plugin():
            try:
                await self._with_plugin()
            except HelmFailed as error:
                if error_texts.CANNOT_POST_RENDER not in str(error):
                    raise
                self._warn_of_ambiguous_yaml("Helm cannot pass it to a post-renderer")
                self._run.log.forget_error()
                await self._run.run_helm(self._command)

    async def _without_plugin(self) -> bool:
        """Returns False, with nothing applied, if Helm reads the YAML differently from Flux."""
        last, self._checking = self._run.storage.newest, True
        try:
            await self._run.run_helm(self._command)
            return True
        except HelmFailed as error:
            if self._error:
                await self._restore(last)
                raise self._error from None
            undecodable = self._run.is_rendering() and yaml_reading.is_undecodable(error)
            if self._vetoed is None and not undecodable:
                raise
        finally:
            self._checking = False
        await self._restore(last)
        self._run.endpoint.channel.forget_writes()
        self._run.log.forget_error()
        self._run.log.add("rendering again, to read unquoted YAML scalars as Flux does")
        return False

    async def veto(self, body: bytes) -> str:
        """Refuses a new record that Flux would read differently. Helm has applied nothing yet."""
        if not self._checking:
            return ""

        def ambiguous(pending: Record) -> list[Document] | None:
            rendered = documents.of_release(pending.body)
            return rendered if self._reader.is_ambiguous(rendered) else None

        try:
            pending = await self._run.records.read_new(body)
            if not (rendered := await asyncio.to_thread(ambiguous, pending)):
                return ""
            if (result := await self._read(rendered)).unlike_helm:
                self._vetoed = result
        except (ActionAborted, StorageError, errors.KubeError) as error:
            self._error = error
        return "the chart must be rendered again" if self._vetoed or self._error else ""

    async def _restore(self, last: Record | None) -> None:
        """Undoes `install --replace` superseding `last`, or the next run would not replace it."""
        run, stored = self._run, self._run.records.stored
        if last and (written := stored.pop(record.secret_name(last.name, last.version), None)):
            superseded, info = await storage.read(written), last.info
            run.storage.newest = await run.storage.edit(superseded, lambda b: b.update(info=info))
            run.records.note_newest(run.storage.newest)

    async def _with_plugin(self) -> None:
        async def transform(stream: bytes) -> bytes:
            # Prefer the vetoed record: Helm reformats what it sends to a plugin, with losses.
            result = self._vetoed or await self._read(await self._documents(stream))
            return await asyncio.to_thread(documents.as_stream, result.objects)

        async with plugin.serve(transform) as served:
            await self._run.run_helm(self._command, plugin=served)

    async def _documents(self, stream: bytes) -> list[Document]:
        run = self._run
        if plugin.may_have_lost_newlines(await run.programs.helm.known_version(), stream):
            dry_run = [*self._command, "--dry-run=server", "--output=json"]
            try:
                printed = await run.run_helm(dry_run, quiet=True)
            except HelmFailed:
                run.notices.append(_NEWLINES_UNCHECKED)
            else:
                return await asyncio.to_thread(lambda: documents.of_release(orjson.loads(printed)))
        return await asyncio.to_thread(documents.of_stream, stream)

    async def _read(self, rendered: list[Document]) -> yaml_reading.ReadResult:
        result = await self._reader.read(rendered)
        if result.flux_refuses:
            self._warn_of_ambiguous_yaml(result.flux_refuses)
        return result

    def _warn_of_ambiguous_yaml(self, why: str) -> None:
        message = (
            f"Flux could not install this chart ({why}), so all of it is "
            "read as plain Helm reads it: unquoted y, n, yes, no, on and off are booleans, even "
            "as keys. Write true or false for a boolean, and quote what is meant as text"
        )
        self._run.notices.append(Notice("AmbiguousYAML", message))
