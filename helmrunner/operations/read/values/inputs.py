"""Today's inputs of a release's values, and which of them gives each. It blocks."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.operations.read import secret_values
from helmrunner.operations.read.secret_values import SecretValues
from helmrunner.operations.read.values import ValueOrigin
from helmrunner.release.values import Values, ValuesError, compose, paths
from helmrunner.release.values.paths import ValuePath
from helmrunner.sources import values as referenced

_INLINE = ValueOrigin("Inline")
_MARK = "\0inline"


@dataclass(frozen=True)
class Input:
    origin: ValueOrigin
    data: dict[str, Any] = field(repr=False)

    @property
    def is_secret(self) -> bool:
        return self.origin.kind == "Secret"

    @property
    def target(self) -> dict[str, Any]:
        """The keys that the reference names itself."""
        return secret_values.target_of(self.origin.target_path)


@dataclass(frozen=True)
class Supply:
    """The inputs that set one path."""

    value: Any = field(repr=False)
    winner: Input
    others: list[Input]
    edits_list: bool = False

    @property
    def parts(self) -> list[Input]:
        """Those that the value may have something of."""
        return [self.winner, *(self.others if self.edits_list else ())]

    @property
    def is_secret(self) -> bool:
        return any(each.is_secret for each in self.parts)


class Inputs:
    def __init__(self, release: HelmRelease, read: SecretValues) -> None:
        self._objects = read.objects
        self.inline: dict[str, Any] = {}
        self.all: list[Input] = []
        """The strongest first."""
        self.error = ""
        """Why the controller cannot compose the values."""
        self.refused = sorted(read.refused)
        allowed = [r for r in release.spec.values_from if (r.kind, r.name) not in read.refused]
        readable = []
        for reference in allowed:
            if (own := secret_values.values_of(release, reference, read.objects)) is not None:
                readable.append(reference)
                self.all.insert(0, Input(_origin(reference), own.data))
        with contextlib.suppress(ValueError):
            self.inline = release.spec.inline_values
        self.all.insert(0, Input(_INLINE, self.inline))
        self.values = self._composed(release, readable, self.inline)
        """Those of `all`. A value that no input accounts for might be a Secret's."""
        try:
            whole = referenced.assemble(_with(release, values_from=allowed), self._objects)
            if not paths.is_same(whole.data, self.values.data):
                self.error = "a targetPath is valid only together with the other values"
        except ValuesError as error:
            self.error = str(error)
        # A targetPath overrides some inline values. The composer itself says which.
        self._marked = None
        if any(each.target_path for each in readable):
            self._marked = self._composed(release, readable, _marked(self.inline)).data

    @property
    def is_complete(self) -> bool:
        return not (self.error or self.refused)

    def at(self, path: ValuePath) -> Supply | None:
        value = paths.get(self.values.data, path)
        having = [each for each in self.all if paths.get(each.data, path) is not paths.ABSENT]
        if value is paths.ABSENT or not having:
            return None
        giving = [each for each in having if paths.has(each.data, path, value)]
        if self._marked and _marked(value) == _MARK and not paths.has(self._marked, path, _MARK):
            giving = [each for each in giving if each.origin != _INLINE] or giving
        editing = [each for each in having if each.origin.target_path]
        winner = (giving or editing or having)[0]
        return Supply(value, winner, [each for each in having if each is not winner], not giving)

    def _composed(
        self, release: HelmRelease, references: list[ValuesReference], inline: dict[str, Any]
    ) -> Values:
        try:
            changed = _with(release, values_from=references, values=inline)
            return referenced.assemble(changed, self._objects)
        except ValuesError:
            return Values()


def _with(release: HelmRelease, **spec: Any) -> HelmRelease:
    return release.replace(spec=release.spec.replace(**spec))


def _origin(reference: ValuesReference) -> ValueOrigin:
    key = reference.values_key or compose.DEFAULT_KEY
    if reference.kind == "Secret":
        return ValueOrigin("Secret", reference.name, key, reference.target_path)
    return ValueOrigin("ConfigMap", reference.name, key, reference.target_path)


def _marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _marked(item) for name, item in value.items()}
    return value if isinstance(value, list) else _MARK
