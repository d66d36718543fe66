"""A Kustomization's `postBuild`: its variables, and the objects once they are filled in."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from helmrunner.api.kustomization import Kustomization
from helmrunner.api.resources import HELM_RELEASE, SECRET, Key, Object, ObjectRef
from helmrunner.files import substitution
from helmrunner.files.read import entries_of
from helmrunner.release.values import leaves
from helmrunner.repository import placeholders
from helmrunner.repository.cluster import listed, name_of
from helmrunner.repository.references import References
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError

_EXPRESSION = re.compile(rf"(?<!\$)(\$\{{({substitution.NAME.pattern})([^{{}}]*)\}})")


@dataclass
class PostBuild:
    values: dict[str, str] = field(default_factory=dict, repr=False)
    active: bool = False
    """Flux fills in nothing, not even defaults, unless there is a variable."""
    secret_names: set[str] = field(default_factory=set)
    unlisted: tuple[str, Object | None] | None = field(default=None, repr=False)
    """A holder of variables whose names are unknown, and what an operator makes it from."""
    errors: list[str] = field(default_factory=list)
    used_secrets: set[str] = field(default_factory=set, repr=False)
    unset: set[str] = field(default_factory=set)
    defaulted: set[str] = field(default_factory=set)
    """The variables that got their default, although `unlisted` may have them."""
    left: set[str] = field(default_factory=set)
    """The variables that stay as text in a HelmRelease, since nothing is filled in."""
    guesses: dict[str, str] = field(default_factory=dict)
    """For each placeholder, why it is one."""

    @classmethod
    async def of(
        cls, kustomization: Kustomization, references: References, given: Mapping[str, str]
    ) -> "PostBuild":
        """`given` are the variables of the command line, which win."""
        found, spec = cls(), kustomization.spec.post_build
        if spec is None:
            return found
        for ref, optional in holders(kustomization):
            await found._add(ref, references, optional=optional, is_replaced=bool(given))
        for values in spec.substitute, given:
            found.values |= {name: text.replace("\n", "") for name, text in values.items()}
            found.secret_names -= values.keys()
        found.active = bool(found.values or found.unlisted) or spec.substitute_strategy == "Always"
        for name in found.values:
            if not substitution.NAME.fullmatch(name):
                problem = "is no name of a variable, which has only letters, digits and '_'"
                raise ManifestError(f"postBuild: '{name}' {problem}")
        return found

    async def _add(
        self, ref: ObjectRef, references: References, *, optional: bool, is_replaced: bool
    ) -> None:
        name, why = name_of(ref), references.why_hidden(ref)
        in_files, maker = references.find(ref), references.maker(ref)
        if in_files and in_files.problems:
            raise ManifestError(f"postBuild cannot use {name}: {in_files.problems[0]}")
        if real := await references.content(ref):
            entries = entries_of(real)
        elif in_files:
            entries = entries_of(in_files.applied.body)
            self.guesses |= dict.fromkeys(placeholders.among(entries), f"{name} {why}")
        else:
            if maker or not optional:
                self.unlisted = f"{name} {why or 'does not exist'}", maker
            if not (why or optional or is_replaced):
                hint = "if it is made in another way, give its variables with --vars-from"
                self.errors.append(f"postBuild needs {name}, which was not found; {hint}")
            return
        self.values |= {key: text.replace("\n", "") for key, text in entries.items()}
        self.secret_names -= entries.keys()
        if ref.kind == SECRET.kind:
            self.secret_names |= {k for k, text in entries.items() if text not in self.guesses}

    def apply(self, document: Document) -> Document:
        text = json.dumps(document.body, ensure_ascii=False)
        found = [] if substitution.is_exempt(document) else _EXPRESSION.findall(text)
        if not self.active:
            is_release = document.body["kind"] == HELM_RELEASE.kind
            self.left |= {name for _, name, _ in found if is_release and name.isupper()}
            return document
        self.used_secrets |= {self.values[name] for name in self.secret_names if name in text}
        # Helm prints a long number in its own way.
        numbers = (int(each) for each in self.used_secrets if re.fullmatch("[0-9]{6,18}", each))
        self.used_secrets |= set(leaves(list(numbers)))
        for expression, name, operation in found:
            if name in self.secret_names:  # A part of a secret, or its upper case, is one too.
                self.used_secrets.add(substitution.fill(expression, self.values, []))
            elif self.unlisted and name not in self.values and re.match(":?[-=]", operation):
                self.defaulted.add(name)
        values = dict(self.values)
        while True:
            filled, unfilled = substitution.substitute(document, values, as_flux=True)
            names = {each[2:-1] for each in unfilled}
            if not names - values.keys():
                return filled
            values |= {name: self._without_value(name) for name in names}

    @property
    def warnings(self) -> Iterator[str]:
        """Each goes on from the Kustomization's name."""
        if self.unset:
            effect = "Flux 2.8 leaves these empty, as is shown, and Flux 2.9 applies nothing"
            yield f"has no value for {_named(self.unset)}; {effect}"
        if self.defaulted and self.unlisted:
            yield f"shows the default of {_named(self.defaulted)}, since {self.unlisted[0]}"
        if self.left:
            yield f"has no postBuild variables, so a HelmRelease keeps {_named(self.left)} as text"

    def _without_value(self, name: str) -> str:
        # No variable can have a name such as the 1 in `${1}`, so Flux empties it.
        if self.unlisted is None or not substitution.NAME.fullmatch(name):
            self.unset.add(name)
            return ""
        why, maker = self.unlisted
        placeholder = placeholders.of(name, placeholders.recipe(maker, name))
        self.guesses[placeholder] = why
        return placeholder


def _named(names: set[str]) -> str:
    return listed([f"${{{name}}}" for name in sorted(names)])


def holders(kustomization: Kustomization) -> list[tuple[ObjectRef, bool]]:
    """The ConfigMaps and Secrets of `substituteFrom`, each with whether it is optional."""
    spec, namespace = kustomization.spec.post_build, kustomization.metadata.namespace
    found = spec.substitute_from if spec else []
    return [(ObjectRef(each.kind, Key(namespace, each.name)), each.optional) for each in found]
