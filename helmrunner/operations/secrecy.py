"""Which strings of a release's revisions must not be shown.

A record does not say where its values came from, and a Secret may have changed since. So a stored
value counts as secret unless only `spec.values` or a ConfigMap supplies its path today.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.api.resources import CONFIG_MAP, SECRET, Object
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import compose, set_path
from helmrunner.release.masker import passwords
from helmrunner.release.record import Record
from helmrunner.release.values import Values, ValuesError, leaves
from helmrunner.sources import values

_ABSENT, _ANY_PATH = object(), object()


@dataclass(frozen=True)
class Secrecy:
    strings: frozenset[str] = field(default=frozenset(), repr=False)
    unread: tuple[str, ...] = ()
    """The names of the `valuesFrom` Secrets whose content is not known."""
    values: Values | None = field(default=None, repr=False)
    """Today's values, as far as they can be read."""

    @property
    def notes(self) -> list[str]:
        return [
            f"Secret '{name}' cannot be read, so every value that may have come from it is masked"
            for name in self.unread
        ]


async def of(kube: KubeClient, release: HelmRelease, records: Sequence[Record]) -> Secrecy:
    if not release.spec.values_from:
        return Secrecy()
    objects: values.Referenced = {}
    for kind, name in {(each.kind, each.name) for each in release.spec.values_from}:
        resource = SECRET if kind == SECRET.kind else CONFIG_MAP
        try:
            objects[kind, name] = await kube.find(resource, release.metadata.namespace, name)
        except errors.ApiError as error:
            if error.code not in (400, 403):  # The first is a name that no object can have.
                raise
            objects[kind, name] = None
    return await asyncio.to_thread(judge, release, objects, [each.values for each in records])


def judge(release: HelmRelease, objects: values.Referenced, stored: Iterable[Object]) -> Secrecy:
    """`stored` has the values of each revision."""
    plain: Object = {}
    supplied: Object = {}
    strings: set[str] = set()
    unread: dict[str, None] = {}
    anywhere = False
    for reference in release.spec.values_from:
        alone = _alone(release, reference, objects)
        if reference.kind != SECRET.kind:
            plain = compose.merge(plain, alone.data if alone else {})
        elif alone:
            supplied = compose.merge(supplied, alone.data)
            strings |= alone.secrets
        else:
            unread[reference.name] = None
            path = _target(reference)
            supplied, anywhere = compose.merge(supplied, path), anywhere or not path
    with contextlib.suppress(ValueError):
        plain = compose.merge(plain, release.spec.inline_values)
    today = Values(compose.merge(supplied, plain), frozenset(strings))
    if any(reference.kind == SECRET.kind for reference in release.spec.values_from):
        for data in stored:
            strings.update(_doubtful(data, plain, _ANY_PATH if anywhere else supplied))
    return Secrecy(frozenset(strings), tuple(unread), today)


def data_of(objects: Iterable[Object]) -> Iterator[str]:
    """What the Secrets among the objects hold, which a container may well print."""
    return (text for text, _ in passwords.data_of(objects))


def _alone(
    release: HelmRelease, reference: ValuesReference, objects: values.Referenced
) -> Values | None:
    spec = release.spec.replace(values=None, values_from=[reference.replace(optional=False)])
    try:
        return values.assemble(release.replace(spec=spec), objects)
    except ValuesError:
        return None


def _target(reference: ValuesReference) -> Object:
    path: Object = {}
    if reference.target_path:
        with contextlib.suppress(ValuesError):
            set_path.assign(path, reference.target_path, "")
    return path


def _doubtful(stored: Any, plain: Any, supplied: Any) -> Iterator[str]:
    if isinstance(stored, dict):
        for name, value in stored.items():
            inner_plain = plain.get(name, _ABSENT) if isinstance(plain, dict) else _ABSENT
            inner = supplied.get(name, _ABSENT) if isinstance(supplied, dict) else supplied
            yield from _doubtful(value, inner_plain, inner)
    elif stored != plain and (supplied is not _ABSENT or plain is _ABSENT):
        yield from set(leaves(stored)) - set(leaves(plain))
