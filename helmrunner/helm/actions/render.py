"""Running the Helm actions that render a chart."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

import orjson

from helmrunner.helm import storage
from helmrunner.helm.chart.values_schema import Argument
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.outcome import Notice
from helmrunner.helm.postrender import combined, documents, plugin, yaml_reading
from helmrunner.helm.postrender.documents import Document
from helmrunner.kube import errors
from helmrunner.release import record
from helmrunner.release.record import Record

if TYPE_CHECKING:
    from helmrunner.helm.actions.attempt import Attempt

_NEWLINES_UNCHECKED = Notice(
    "NewlinesUnchecked",
    "plain Helm cannot install the chart as it is rendered, so a block scalar at the end of "
    "a document may have lost its last newline; Helm 4.2.4 and later do not have this fault",
)
_HELM_CANNOT_POST_RENDER = "error merging manifests"


async def run(attempt: "Attempt", arguments: Sequence[Argument]) -> None:
    """An install or an upgrade, with the values and the post-renderers."""
    arguments = [*arguments, *(f"--set={each}" for each in attempt.values.integers)]
    await _Rendering(attempt, arguments).run()


class _Rendering:
    """Helm runs without the plugin if it can, as that costs time and Helm then parses again."""

    def __init__(self, attempt: "Attempt", arguments: Sequence[Argument]) -> None:
        self._attempt = attempt
        self._arguments = arguments
        self._spec = attempt.helm_release.spec
        self._records = attempt.opening.channel.records
        self._reader = yaml_reading.ManifestReader(
            attempt.programs.kustomize, self._spec, attempt.crds, attempt.cluster
        )
        self._refused: yaml_reading.ReadResult | None = None
        """Flux's reading of the record that Helm was not allowed to store."""
        self._error: Exception | None = None

    async def run(self) -> None:
        if combined.is_needed(self._spec):
            return await self._with_plugin()
        if await self._plainly():
            return None
        try:
            return await self._with_plugin()
        except HelmFailed as error:
            if _HELM_CANNOT_POST_RENDER not in str(error):
                raise
        self._note_helms_reading("Helm cannot pass it to a post-renderer")
        self._attempt.log.forget_error()
        return await self._attempt.run_helm(self._arguments)

    async def _plainly(self) -> bool:
        """False, with nothing applied, if Helm read the chart otherwise than Flux does."""
        other, last = self._records.veto_new_record, self._attempt.store.newest

        async def objection(secret: bytes) -> str:
            return (await other(secret) if other else "") or await self._objection(secret)

        self._records.veto_new_record = objection
        try:
            await self._attempt.run_helm(self._arguments)
        except HelmFailed as error:
            if self._error:
                await self._restore(last)
                raise self._error from None
            if self._refused is None and (
                self._attempt.opening.channel.has_written or not yaml_reading.is_undecodable(error)
            ):
                raise
        else:
            return True
        finally:
            self._records.veto_new_record = other
        await self._restore(last)
        self._attempt.opening.channel.forget_writes()
        self._attempt.log.forget_error()
        self._attempt.log.add("rendering again, to read unquoted YAML scalars as Flux does")
        return False

    async def _objection(self, secret: bytes) -> str:
        """Helm stores a revision, with all its objects and hooks, before it applies any."""

        def ambiguous(pending: Record) -> list[Document] | None:
            rendered = documents.of_release(pending.body)
            return rendered if self._reader.is_ambiguous(rendered) else None

        try:
            pending = await self._records.read_new(secret)
            if not (rendered := await asyncio.to_thread(ambiguous, pending)):
                return ""
            if (result := await self._read(rendered)).unlike_helm:
                self._refused = result
        except (ActionAborted, StorageError, errors.KubeError) as error:
            self._error = error
        return "the chart must be rendered again" if self._refused or self._error else ""

    async def _restore(self, last: Record | None) -> None:
        """`install --replace` supersedes an uninstalled revision first, and would not reuse it."""
        stored = self._records.stored
        if last and (written := stored.pop(record.secret_name(last.name, last.version), None)):
            info = last.info
            restored = await self._attempt.store.edit(
                await storage.read(written), lambda body: body.update(info=info)
            )
            self._attempt.store.newest = restored
            self._records.newest_record = restored.resource_version

    async def _with_plugin(self) -> None:
        async def transform(stream: bytes) -> bytes:
            # The record has the text as rendered. Helm rewrites it for a plugin, with losses.
            result = self._refused or await self._read(await self._documents(stream))
            return await asyncio.to_thread(documents.as_stream, result.objects)

        async with plugin.serve(transform) as served:
            await self._attempt.helm(
                [*self._arguments, *plugin.PLUGIN_ARGUMENTS, "--debug"],
                log=self._attempt.log,
                capture_stdout=False,
                plugin=served,
            )

    async def _documents(self, stream: bytes) -> list[Document]:
        attempt = self._attempt
        if plugin.may_have_lost_newlines(await attempt.programs.helm.known_version(), stream):
            try:
                printed = await attempt.helm(
                    [*self._arguments, "--dry-run=server", "--output=json"]
                )
            except HelmFailed:
                attempt.notices.append(_NEWLINES_UNCHECKED)
            else:
                return await asyncio.to_thread(lambda: documents.of_release(orjson.loads(printed)))
        return await asyncio.to_thread(documents.of_stream, stream)

    async def _read(self, rendered: list[Document]) -> yaml_reading.ReadResult:
        result = await self._reader.read(rendered)
        if result.flux_refuses:
            self._note_helms_reading(result.flux_refuses)
        return result

    def _note_helms_reading(self, why: str) -> None:
        message = (
            f"Flux could not install this chart ({why}), so all of it is "
            "read as plain Helm reads it: unquoted y, n, yes, no, on and off are booleans, even "
            "as keys. Write true or false for a boolean, and quote what is meant as text"
        )
        self._attempt.notices.append(Notice("AmbiguousYAML", message))
