"""YAML as it comes out of kustomize, through which Flux sends every rendered manifest.

kustomize reads with go-yaml v3, and Helm with v2. They agree on numbers and nulls. They differ on
y, n, yes, no, on and off, on dates, on merge keys, and on an empty value between braces.
"""

import datetime
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import re2
import yaml as libyaml

from helmrunner.formats import yaml, yaml_scalars

_YES = ["y", "Y", "yes", "Yes", "YES", "on", "On", "ON"]
_WORDS = [*_YES, "n", "N", "no", "No", "NO", "off", "Off", "OFF"]
_KEY_TAGS = (None, "!", f"{yaml.TAG}str", f"{yaml.TAG}merge")
_TIME = re.compile(
    r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})"
    r"(?:([Tt]| +)([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2})(?:[.,]([0-9]+))?"
    r"(Z|[-+](?:[01][0-9]|2[0-3]):[0-5][0-9])?)?"
)
_BREAK = r"\r\n\x{85}\x{2028}\x{2029}"
_BEFORE = rf"(?:^|[-?:,\[{{{_BREAK}]|[&!]\S*[ \t])[ \t]*"
_AFTER = rf"[ \t]*(?:$|[#:,\]}}{_BREAK}])"
_BARE_KEY = r'(?:"[^"]*"|(?:[^\s,{}"]*[^\s,{}":] *)+)'
_SUSPECT = (
    rf"{_BEFORE}(?:(?:{'|'.join(_WORDS)}|<<){_AFTER}|[0-9]{{4}}-[0-9]{{1,2}}-[0-9])|!!timestamp"
    # These two find a key without a value between braces, with a colon or without.
    r"|:\s*(?:&[\w-]+\s*)?(?:\s#.*\s*)*[,}\]]"
    rf"|(?:^|[-:,\[{_BREAK}]|[&!]\S*[ \t])[ \t]*\{{(?:[^{{}}]*,)?\s*{_BARE_KEY}\s*[,}}]"
)


def may_differ(text: str) -> bool:
    """Whether Helm and kustomize may read the text differently. This is quicker than parsing."""
    return _suspect().search(text.encode(errors="replace")) is not None


@functools.cache
def _suspect() -> Any:
    # RE2 takes linear time, and lets other threads run meanwhile.
    return re2.compile(_SUSPECT.encode())


@dataclass
class _Collection:
    flow: bool
    keys: set[str] | None
    """The mapping's keys so far, or None for a sequence."""
    path: tuple[str, ...]
    key: str | None = None
    """The key whose value comes next."""


@dataclass
class Reading:
    documents: list[Any] = field(default_factory=list)
    changed: dict[str, Any] = field(default_factory=dict)
    """What Helm makes of each scalar that became this text."""


def read(text: str, *, built: bool = False) -> Reading:
    """Reads the text as kustomize does. Raises YAMLError for what kustomize refuses.

    `built` is for a whole `kustomize build`, which also keeps each annotation as it is spelled.
    """
    reader = _Reader(text, built=built)
    return Reading([each for each in reader.documents() if each is not None], reader.changed)


def load_each_with_text_keys(text: str) -> list[Any]:
    """As `yaml.load_each`, but a key such as `y` or `no` stays text, as it does in kustomize."""
    return list(_TextKeys(text).documents())


class _TextKeys(yaml.Reader):
    def _key(self, value: Any, event: Any) -> object:
        is_word = getattr(event, "value", None) in _WORDS and event.tag is None
        return event.value if is_word else super()._key(value, event)


class _Reader(yaml.Reader):
    """Quotes the scalars that are text to kustomize, and leaves the rest to Helm's reader."""

    def __init__(self, text: str, *, built: bool) -> None:
        super().__init__(text)
        self._built = built
        self.changed: dict[str, Any] = {}

    def _merge(self, mapping: dict[str, Any], sources: list[dict[str, Any]]) -> None:
        for source in sources:
            for key, value in source.items():
                mapping.setdefault(key, value)

    def _events(self) -> Callable[[], Any]:
        return self._translated(super()._events()).__next__

    def _translated(self, next_event: Callable[[], Any]) -> Iterator[Any]:
        stack = [_Collection(False, None, ())]
        while True:
            event, parent = next_event(), stack[-1]
            if isinstance(event, libyaml.CollectionEndEvent):
                stack.pop()
            elif isinstance(event, libyaml.NodeEvent):
                path = (*parent.path[-1:], parent.key or "")
                if parent.keys is not None and parent.key is None:
                    parent.key = _key(event, parent.keys, flow=parent.flow)
                else:
                    is_metadata = (len(stack), parent.key) == (2, "metadata")
                    if is_metadata and isinstance(event, libyaml.AliasEvent):
                        raise _refused("metadata is an alias", event)
                    parent.key = None
                    if isinstance(event, libyaml.ScalarEvent):
                        self._value(event, parent, depth=len(stack) - 1)
                if isinstance(event, libyaml.CollectionStartEvent):
                    keys: Any = set() if isinstance(event, libyaml.MappingStartEvent) else None
                    stack.append(_Collection(bool(event.flow_style), keys, path))
            yield event

    def _value(self, event: Any, parent: _Collection, *, depth: int) -> None:
        text = written = event.value
        plain = event.tag is None and not event.style
        if event.tag == f"{yaml.TAG}bool" and text in _WORDS:
            raise _refused("a !!bool must be true or false", event)
        if not plain and event.tag != f"{yaml.TAG}timestamp":
            return
        if self._built and depth == 3 and parent.path == ("metadata", "annotations"):
            pass
        elif plain and parent.flow and ":" in text:
            return  # Helm quotes it on the way to kustomize.
        elif time := _time(text):
            text = time
        elif not plain or not (text in _WORDS or (parent.flow and not text)):
            return
        if (helms := yaml_scalars.resolve(written)) != text:
            self.changed[text] = helms
        event.value, event.style, event.tag = text, '"', None


def _key(event: Any, seen: set[str], *, flow: bool) -> str:
    if not isinstance(event, libyaml.ScalarEvent):
        return ""
    text: str = event.value
    if text in seen:
        raise _refused("a key is given twice", event)
    seen.add(text)
    plain = event.tag is None and not event.style and not (flow and ":" in text)
    if plain and text in _WORDS:
        event.style = '"'
    elif event.tag not in _KEY_TAGS or (
        plain and (yaml_scalars.resolve(text) != text or _time(text))
    ):
        raise _refused("a key is not text", event)
    return text


def _time(text: str) -> str | None:
    """The time as Go writes it in JSON, or None if go-yaml does not take the text for a time."""
    if not (match := _TIME.fullmatch(text)):
        return None
    separator, fraction, zone = match.group(4, 8, 9)
    if (separator in ("T", "t")) != bool(zone):
        return None
    year, month, day, hour, minute, second = (int(n or 0) for n in match.group(1, 2, 3, 5, 6, 7))
    try:
        moment = datetime.datetime(year or 400, month, day, hour, minute, second)
    except ValueError:
        return None
    fraction = f".{(fraction or '')[:9]}".rstrip("0").rstrip(".")
    zone = "Z" if zone in (None, "+00:00", "-00:00") else zone
    return f"{year:04d}-{moment:%m-%dT%H:%M:%S}{fraction}{zone}"


def _refused(problem: str, event: Any) -> yaml.YAMLError:
    return yaml.YAMLError(problem, event.start_mark.line + 1)
