"""Gives a person whom the API server does not know a client with only their own rights."""

import contextlib
import functools
from collections.abc import AsyncIterator
from typing import Any

from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube import access_review
from helmrunner.kube.client import Exchange, KubeClient, Principal
from helmrunner.server.auth.refusal import Refusal

_ACCOUNT = "system:serviceaccount:"


class Impersonator:
    def __init__(self, kube: KubeClient, *, seconds: float) -> None:
        self._kube = kube
        self._answers = AsyncTTLCache[bool](seconds)

    def client(self, user: str, groups: tuple[str, ...]) -> KubeClient:
        """It can go on to act as a release's ServiceAccount only if the person may do that."""
        guard = functools.partial(self._guard, user, groups)
        return self._kube.on_behalf_of(
            Principal(user, groups, lambda other: functools.partial(guard, other))
        )

    @contextlib.asynccontextmanager
    async def _guard(
        self,
        user: str,
        groups: tuple[str, ...],
        other: str,
        _method: str,
        _target: str,
        exchange: Exchange,
    ) -> AsyncIterator[Any]:
        wanted = {"verb": "impersonate", "resource": "users", "name": other}
        scope = "at the cluster scope"
        if other.startswith(_ACCOUNT):
            namespace, _, name = other.removeprefix(_ACCOUNT).partition(":")
            wanted |= {"resource": "serviceaccounts", "namespace": namespace, "name": name}
            scope = f'in the namespace "{namespace}"'
        subject = {"user": user, "groups": groups}
        ask = functools.partial(access_review.allows, self._kube, wanted, subject)
        if await self._answers.get((user, groups, other), ask):
            async with exchange as response:
                yield response
            return
        # These are the API server's words, from which a preview reads the missing right.
        resource = wanted["resource"]
        yield Refusal.forbidden(
            f'{resource} "{wanted["name"]}" is forbidden: User "{user}" cannot impersonate '
            f'resource "{resource}" in API group "" {scope}'
        )
