"""Finds sources in the controller's stores."""

from helmrunner.api.resources import Key
from helmrunner.controller.context import Context
from helmrunner.sources.lookup import ClusterLookup, S


class StoreLookup(ClusterLookup):
    def __init__(self, context: Context) -> None:
        super().__init__(context.kube)
        self._context = context

    async def source(self, model: type[S], key: Key) -> S | None:
        store = self._context.stores.get(model)
        # The store may be a moment behind, and not every kind is watched.
        return (store.get(key) if store else None) or await super().source(model, key)
