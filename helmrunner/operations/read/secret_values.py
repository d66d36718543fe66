"""Finds the strings in a release's values that came from Secrets, and so must be masked."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.api.resources import CONFIG_MAP, SECRET, Object
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.masking import origins, passwords
from helmrunner.release.record import Record
from helmrunner.release.values import Values, ValuesError, compose, set_path
from helmrunner.sources import values
from helmrunner.sources.values import Referenced


@dataclass(frozen=True)
class SecretValues:
    strings: frozenset[str] = field(default=frozenset(), repr=False)
    unread: tuple[str, ...] = ()
    """The names of the `valuesFrom` Secrets whose content is not known."""
    values: Values | None = field(default=None, repr=False)
    """The current values, as far as they can be read."""
    objects: Referenced = field(default_factory=dict, repr=False, compare=False)
    """The objects of `valuesFrom`, from which all this was found."""
    refused: frozenset[tuple[str, str]] = frozenset()
    """The kind and name of each that the reader may not get."""

    @property
    def notes(self) -> list[str]:
        return [
            f"Secret '{name}' cannot be read, so every value that may have come from it is masked"
            for name in self.unread
        ]


async def of(kube: KubeClient, release: HelmRelease, records: Sequence[Record]) -> SecretValues:
    if not release.spec.values_from:
        return SecretValues()
    objects: Referenced = {}
    refused = set()
    for kind, name in {(each.kind, each.name) for each in release.spec.values_from}:
        resource = SECRET if kind == SECRET.kind else CONFIG_MAP
        try:
            objects[kind, name] = await kube.find(resource, release.metadata.namespace, name)
        except errors.ApiError as error:
            if error.code not in (400, 403):  # 400 is the answer to an invalid name.
                raise
            objects[kind, name] = None
            refused.add((kind, name))
    stored = [each.values for each in records]
    found = await asyncio.to_thread(from_objects, release, objects, stored)
    return replace(found, objects=objects, refused=frozenset(refused))


def from_objects(
    release: HelmRelease, objects: Referenced, stored: Iterable[Object]
) -> SecretValues:
    """`stored` has the values of each revision."""
    plain: Object = {}
    supplied: Object = {}
    strings: set[str] = set()
    unread: dict[str, None] = {}
    anywhere = False
    for reference in release.spec.values_from:
        own = values_of(release, reference, objects)
        if reference.kind != SECRET.kind:
            plain = compose.merge(plain, own.data if own else {})
        elif own:
            supplied = compose.merge(supplied, own.data)
            strings |= own.secrets
        else:
            unread[reference.name] = None
            path = target_of(reference.target_path)
            supplied, anywhere = compose.merge(supplied, path), anywhere or not path
    with contextlib.suppress(ValueError):
        plain = compose.merge(plain, release.spec.inline_values)
    current = Values(compose.merge(supplied, plain), frozenset(strings))
    if any(reference.kind == SECRET.kind for reference in release.spec.values_from):
        paths = origins.ANY_PATH if anywhere else supplied
        for data in stored:
            strings.update(origins.from_secrets(data, plain, paths))
    return SecretValues(frozenset(strings), tuple(unread), current)


def data_of(objects: Iterable[Object]) -> Iterator[str]:
    """The data of the Secrets among the objects, which a container might print."""
    return (text for text, _ in passwords.data_of(objects))


def values_of(
    release: HelmRelease, reference: ValuesReference, objects: Referenced
) -> Values | None:
    """What one reference gives by itself. None if it cannot be read."""
    spec = release.spec.replace(values=None, values_from=[reference.replace(optional=False)])
    try:
        return values.assemble(release.replace(spec=spec), objects)
    except ValuesError:
        return None


def target_of(target_path: str) -> Object:
    """Values that have only this path."""
    path: Object = {}
    if target_path:
        with contextlib.suppress(ValuesError):
            set_path.assign(path, target_path, "")
    return path
