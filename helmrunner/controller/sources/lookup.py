"""Finding sources in the controller's stores."""

from helmrunner.api.resources import Key
from helmrunner.controller.context import Context
from helmrunner.sources.lookup import ClusterLookup, S


class StoreLookup(ClusterLookup):
    def __init__(self, context: Context) -> None:
        super().__init__(context.kube)
        self._context = context

    async def source(self, model: type[S], key: Key) -> S | None:
        # The store may be a moment behind, and leaves out other shards' objects.
        return self._context.store(model).get(key) or await super().source(model, key)
