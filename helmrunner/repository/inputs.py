"""Turns a cluster's objects into the inputs of its releases, with placeholders where needed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease, ValuesReference
from helmrunner.api.resources import SECRET, Key, Object, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.files.kinds import MODELS, RESOURCES
from helmrunner.files.read import InputFiles, entries_of
from helmrunner.release.values import compose
from helmrunner.repository import placeholders
from helmrunner.repository.cluster import name_of
from helmrunner.repository.objects import Checked
from helmrunner.repository.references import References
from helmrunner.repository.sources import why_unreachable


@dataclass
class Inputs:
    references: References
    guesses: Mapping[str, str]
    """Why each placeholder among the variables is one."""
    hidden: dict[ObjectRef, str] = field(default_factory=dict)
    warnings: dict[Key, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._objects: dict[ObjectRef, Object] = {}
        self._notes: dict[ObjectRef, list[str]] = {}

    async def files(self, secrets: frozenset[str], kept: Iterable[Checked]) -> InputFiles:
        """`kept` are the sources and values that have left the files, but not the cluster."""
        every, problems, releases, others = self.references.objects, {}, [], []
        for checked in (*every.by_id.values(), *kept):
            ref, body = checked.ref, checked.applied.body
            if ref is None or ref.kind not in RESOURCES:
                others.append(body)
                continue
            self._objects[ref] = body
            if checked.applied.ciphertext:
                self.hidden[ref] = checked.applied.ciphertext
            if checked.problems:
                problems[ref] = checked.problems
            elif ref.kind in SOURCE_KINDS and (why := why_unreachable(body)):
                problems[ref] = [f"{checked.applied.place}: {name_of(ref)} {why}"]
            else:
                await self._adapt(ref, guessed=checked.applied.guessed)
            if isinstance(model := checked.model, HelmRelease):
                is_same = self._objects[ref] == body
                releases.append(model if is_same else HelmRelease.parse(self._objects[ref]))
        for release in releases:
            for reference in release.spec.values_from:
                await self._stand_in(release.key.namespace, reference)
        files = InputFiles([*self._objects.values()], releases, problems, others, secrets)
        self.warnings = {release.key: self._warnings(files, release) for release in releases}
        return files

    async def _adapt(self, ref: ObjectRef, *, guessed: bool) -> None:
        references, notes = self.references, self._notes.setdefault(ref, [])
        if ref.kind in MODELS:
            self._objects[ref], found = await references.anonymous(self._objects[ref])
            notes += found
        if guessed and ref.kind not in MODELS and await references.content(ref):
            del self._objects[ref]  # The lookup then takes the live one.
            effect = "its live content is used, and a change of the file does not show"
            notes.append(f"{name_of(ref)} {references.why_hidden(ref)}, so {effect}")
        elif guessed:
            notes.append(_placeholders(f"{name_of(ref)} {references.why_hidden(ref)}"))

    async def _stand_in(self, namespace: str, reference: ValuesReference) -> None:
        """Gives a hidden Secret the key that the release reads, with a value that can be merged."""
        ref, references = ObjectRef(reference.kind, Key(namespace, reference.name)), self.references
        why, maker = references.why_hidden(ref), references.maker(ref)
        in_files = references.find(ref)
        if not why or (reference.optional and not (maker or in_files)):
            return
        if maker:
            self.hidden[ref] = placeholders.digest(placeholders.recipe(maker))
        if await references.content(ref):
            return
        key = reference.values_key or compose.DEFAULT_KEY
        blank = {"apiVersion": "v1", "kind": SECRET.kind, "metadata": ref.key._asdict()}
        obj = self._objects.get(ref, blank)
        text = entries_of(obj).get(key)
        if text is None and in_files:  # SOPS shows the keys, so this one is really missing.
            return
        text = placeholders.of(key, placeholders.recipe(maker, key)) if text is None else text
        text = text if reference.target_path else placeholders.as_values(text)
        data = "stringData" if ref.kind == SECRET.kind else "data"
        self._objects[ref] = obj | {data: obj.get(data, {}) | {key: text}}
        self._notes[ref] = [_placeholders(f"{name_of(ref)} {why}")]

    def _warnings(self, files: InputFiles, release: HelmRelease) -> tuple[str, ...]:
        notes = []
        for ref in files.needed_by(release, credentials=False):
            notes += self._notes.get(ref, [])
            found = placeholders.among(self._objects.get(ref)) if self.guesses else []
            notes += [_placeholders(self.guesses[each]) for each in found if each in self.guesses]
        return tuple(dict.fromkeys(notes))


def _placeholders(why: str) -> str:
    return f"{why}, so placeholders stand for its values"
