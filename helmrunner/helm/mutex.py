"""The per-release mutex.

It guards a Helm release's records, and the objects that they name, from two actions at once. Helm
checks only for a `pending-*` record, which it writes after rendering, and `unlock` would fail the
record of an action that is still running. Two HelmReleases can name one Helm release, so the work
queue is not enough. The mutex covers one process; leader election keeps other controllers out.
"""

import asyncio
from weakref import WeakValueDictionary

from helmrunner.helm.cluster import Cluster
from helmrunner.release.target import Target


class ReleaseMutexes:
    """One lock for each API server, storage namespace and release name, while it is in use."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[tuple[str, str, str], asyncio.Lock] = WeakValueDictionary()

    def of(self, cluster: Cluster, target: Target) -> asyncio.Lock:
        key = cluster.kube.config.server, target.storage_namespace, target.name
        return self._locks.setdefault(key, asyncio.Lock())
