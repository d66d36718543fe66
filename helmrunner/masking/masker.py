"""One release's masker, for every message, event, log and diff.

It hides what came from a Secret, the passwords in the chart's own Secrets, and the other values
whose key or look suggests a credential. It is built on first use, which can take long, and
masking takes time linear in the text. So both belong in a thread.
"""

import contextlib
import itertools
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.masking import origins, passwords, search
from helmrunner.masking.search import MIN_SECRET_LENGTH, MIN_VALUE_LENGTH, Strings
from helmrunner.release.objects import manifest
from helmrunner.release.record import Record
from helmrunner.release.values import Values, strings_in

MASK = "<secret>"

_VALUE_OF = "<value of {}>"
_WORD = re.compile(r"[A-Za-z]{,11}|.{,3}")
# Helm quotes a whole client-side patch when the server refuses it.
_QUOTED_PATCH = re.compile(r'patch: Invalid value: "(?:[^"\\]|\\.)*+"')
# The server quotes a field of the wrong type.
_MISTYPED_FIELD = re.compile(r"&?value\.valueUnstructured\{Value:(?:.*\}|.*)")


@dataclass
class Sensitive:
    """The strings that a masker hides, and the names that it leaves readable."""

    secrets: set[str] = field(default_factory=set, repr=False)
    """Strings that came from a Secret. They are masked even inside a word or a name."""
    credentials: dict[str, str] = field(default_factory=dict, repr=False)
    """Values that look like credentials, with their masks. Plain words count only as words."""
    possible: dict[str, str] = field(default_factory=dict, repr=False)
    """Possible secrets, masked only in messages: a manifest would be unreadable without them."""
    names: set[str] = field(default_factory=set)
    """Names that are never masked, unless they contain one of `secrets`."""

    def add_values(self, values: Values) -> None:
        self.secrets |= values.secrets
        for path, text in passwords.in_values(values.data):
            self.credentials[text] = MASK if text in values.secrets else _VALUE_OF.format(path)

    def add_of_unknown_origin(self, stored: Any, path: str = "") -> None:
        """Adds every string as a possible secret, since any may have come from a Secret."""
        for inner, text in strings_in(stored, path):
            if len(text.strip()) >= MIN_VALUE_LENGTH:
                self.possible[text] = _VALUE_OF.format(inner)
            elif len(text) >= MIN_SECRET_LENGTH:
                self.possible |= {f"{q}{text}{q}": _VALUE_OF.format(inner) for q in "'\""}

    def add_stored(self, stored: Object, now: Values, *, supplied: Any = None) -> None:
        """Adds a revision's values. `supplied` is what Secrets supply today, if any are used."""
        self.add_values(Values(stored, now.secrets))
        if supplied is not None:
            self.secrets.update(origins.from_secrets(stored, now.data, supplied))
        else:
            for path, value in origins.dropped(stored, now.data):
                self.add_of_unknown_origin(value, path)

    def add_objects(self, objects: Sequence[Object], read: Sequence[Object] = ()) -> None:
        """Adds the data of the Secrets among `objects`, and of those that the chart `read`."""
        self.secrets |= passwords.of(objects, read)
        data = list(passwords.data_of([*objects, *read]))
        others = (text.strip() for text, is_name in data if not is_name)
        for text in passwords.without_public(others, objects):
            if len(text) >= MIN_SECRET_LENGTH:
                self.possible[text] = MASK
        self.possible |= {form: MASK for text, _ in data for form in search.encoded(text) if form}
        kept = passwords.without_public(self.credentials, objects)
        for text in self.credentials.keys() - kept:
            self.possible[text] = self.credentials.pop(text)
        for id_ in map(manifest.ObjectId.of, objects):
            self.names |= {id_.name, id_.namespace, id_.kind}


class Masker:
    def __init__(self, collect: Callable[[], Sensitive] = Sensitive) -> None:
        self._collect = collect
        self._lock = threading.Lock()
        self._built: _Index | None = None

    @classmethod
    def of(
        cls,
        release: HelmRelease | None,
        values: Values | None,
        *,
        records: Iterable[Record] = (),
        objects: Iterable[Object] = (),
        read: Iterable[Object] = (),
        secrets: Iterable[str] = (),
        names: Iterable[str] = (),
    ) -> "Masker":
        """A release's masker. Without today's `values`, only inline ones count as public.

        `records` are the revisions that a text may be about, `objects` those that were rendered
        and not stored, and `read` the Secrets that the chart looked up or that are live.
        """

        def collect() -> Sensitive:
            now = values or Values(_inline(release))
            sensitive = Sensitive(set(secrets), names=set(names))
            sensitive.add_values(now)
            bodies = list(objects)
            references = release.spec.values_from if release else ()
            supplied = None
            if now.secrets or any(each.kind == "Secret" for each in references):
                supplied = origins.supplied_in(values) if values else origins.ANY_PATH
            for stored in records:
                sensitive.add_stored(stored.values, now, supplied=supplied)
                sensitive.secrets.update(origins.labelled(stored, now.data))
                bodies += _objects_of(stored)
            sensitive.add_objects(bodies, list(read))
            if release:
                sensitive.names |= {release.release_name, release.target_namespace}
            return sensitive

        return cls(collect)

    @classmethod
    def given(cls, secrets: "Masker | Collection[str]") -> "Masker":
        """The masker itself, or one for exactly these strings."""
        return secrets if isinstance(secrets, Masker) else cls(lambda: Sensitive(set(secrets)))

    def message(self, text: str, names: Iterable[str] = ()) -> str:
        """Masks an error, an event or a log. Call it before the text is cut or joined."""
        text = _QUOTED_PATCH.sub("patch: Invalid value", text)
        text = _MISTYPED_FIELD.sub("a value of another type", text)
        return self._index.mask(text, frozenset(names), in_message=True)

    def field(self, text: str) -> str:
        """Masks a key or a value of an object."""
        return self._index.mask(text, frozenset(), in_message=False)

    def fields(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self.field, texts))

    def hides(self, number: str) -> bool:
        """Whether a numeric field with exactly this value is a secret."""
        rule = self._index.rules.get(number)
        return rule is not None and not rule.only_in_messages and len(number) >= MIN_SECRET_LENGTH

    @property
    def _index(self) -> "_Index":
        with self._lock:
            if self._built is None:
                self._built, self._collect = _Index(self._collect()), Sensitive
            return self._built


@dataclass(frozen=True, slots=True)
class _Rule:
    mask: str
    secret: bool = False
    whole_word: bool = False
    only_in_messages: bool = False


class _Index:
    def __init__(self, sensitive: Sensitive) -> None:
        self.rules: dict[str, _Rule] = {}
        for texts, possible in (sensitive.possible, True), (sensitive.credentials, False):
            for text, mask in texts.items():
                for form in search.spellings(text, shortest=2):
                    word = bool(_WORD.fullmatch(form))
                    self.rules[form] = _Rule(mask, whole_word=word, only_in_messages=possible)
        for text in sensitive.secrets:
            self.rules |= dict.fromkeys(search.spellings(text), _Rule(MASK, secret=True))
        self._strings = Strings(self.rules)
        self._names = Strings(sensitive.names if self.rules else ())
        self._stored_values = Strings(sensitive.possible)
        every = (*sensitive.secrets, *sensitive.credentials, *sensitive.possible)
        self._escapable = any(map(search.is_escapable, every))

    def mask(self, text: str, names: frozenset[str], *, in_message: bool) -> str:
        if not self.rules:
            return text
        spans = list(self._spans(text, in_message=in_message))
        if any(not rule.secret for _, _, rule in spans):
            spans = self._outside_names(text, spans, names)
        spans += self._in_encodings(text, in_message=in_message)
        parts, done = [], 0
        for start, end, rule in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:  # Otherwise it overlaps the one before, and shares its mask.
                parts += [text[done:start], rule.mask]
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def _in_encodings(self, text: str, *, in_message: bool) -> Iterator[tuple[int, int, _Rule]]:
        """Runs of base64 or bytes that hold a secret. Decoding shortens, so recursion ends."""
        for start, end, content in search.decoded(text):
            inner = itertools.chain(
                self._spans(content, in_message=in_message),
                self._in_encodings(content, in_message=in_message),
            )
            if rule := next((r for first, last, r in inner if last - first > 3), None):
                yield start, end, rule

    def _spans(self, text: str, *, in_message: bool) -> Iterator[tuple[int, int, _Rule]]:
        yield from self._as_written(text, in_message=in_message)
        for plain in search.unescaped(text) if self._escapable else ():
            for start, end, rule in self._as_written(plain.text, in_message=in_message):
                yield plain.origin(start), plain.origin(end), rule

    def _as_written(self, text: str, *, in_message: bool) -> Iterator[tuple[int, int, _Rule]]:
        covered = 0
        for start, end, form in self._strings.find(text):
            rule = self.rules[form]
            if end <= covered or (rule.only_in_messages and not in_message):
                continue
            if not rule.whole_word or search.is_word(text, start, end):
                covered = end if rule.secret else covered
                yield start, end, rule

    def _outside_names(
        self, text: str, spans: list[tuple[int, int, _Rule]], names: frozenset[str]
    ) -> list[tuple[int, int, _Rule]]:
        """Drops spans inside names: `web-frontend` stays readable though `frontend` is masked."""
        # A name that contains a possible secret, such as an earlier revision's image, is masked.
        extra = Strings(name for name in names if not any(self._stored_values.find(name)))
        inside = bytearray(len(text))
        for strings in self._names, extra:
            for start, end, _ in strings.find(text):
                if search.is_word(text, start, end):
                    inside[start:end] = b"\1" * (end - start)
        return [span for span in spans if span[2].secret or 0 in inside[span[0] : span[1]]]


def _inline(release: HelmRelease | None) -> Object:
    with contextlib.suppress(ValueError):
        return release.spec.inline_values if release else {}
    return {}


def _objects_of(stored: Record) -> Iterator[Object]:
    for text in stored.manifest, *(hook.get("manifest", "") for hook in stored.hooks):
        with contextlib.suppress(yaml.YAMLError):
            yield from manifest.parse(text)
