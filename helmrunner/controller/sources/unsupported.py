"""Saying so on the kinds of source that helmrunner cannot fetch."""

from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.reconciler import S, SourceReconciler
from helmrunner.sources import errors


class UnsupportedReconciler(SourceReconciler[S]):
    async def fetch(self, source: S) -> None:
        if not outcome.is_usable(source):  # Otherwise another controller serves it.
            raise errors.unsupported(f"{source.kind} sources")
