"""YAML as Helm reads it, to and from JSON-compatible data.

Errors never quote the input, which may come from a Secret.
"""

import base64
import contextlib
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, cast

import yaml

from helmrunner.formats import yaml_scalars

# The limit suits every recursive consumer: deepcopy, JSON encoders, pydantic.
MAX_DEPTH = 200
# Nodes that aliases may add to one input; 64 characters of text count as a node.
MAX_ALIAS_NODES = 1_000_000

TAG = "tag:yaml.org,2002:"
_TAG_TYPES = {"bool": bool, "int": int, "float": float, "null": type(None)}
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_DATE = r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt \t]+[0-9]{1,2}:.*)?"
# Strings that some other parser takes for a number, a time or a special key.
_AMBIGUOUS = re.compile(
    rf"{_DATE}|<<|=|[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?"
    r"|[-+]?(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9_]*)(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?0[xXoObB][-+]?[0-9a-fA-F_]+"
)
_ESCAPED_APOSTROPHE = re.compile(r"(?<!\\)((?:\\\\)*)\\'")
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_ODD_BREAK = re.compile("[\r\x85\u2028\u2029]")

FieldPath = tuple[str | int, ...]

_OPEN = object()  # the value of an anchor whose collection has not ended yet
_NO_KEY = object()
_MERGE = object()


class YAMLError(ValueError):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem if line is None else f"line {line}: {problem}")
        self.problem = problem
        self.line = line


def load(text: str | bytes) -> Any:
    """The first document, or None if there is none."""
    return next(Reader(text).documents(), None)


def load_all(text: str | bytes) -> list[Any]:
    """Every document that is not empty."""
    return [document for document in Reader(text).documents() if document is not None]


def load_each(text: str | bytes) -> list[Any]:
    """Every document, with None for an empty one."""
    return list(Reader(text).documents())


def outline(text: str | bytes, *, depth: int = MAX_DEPTH) -> Iterator[tuple[FieldPath, int]]:
    """The path and line of each document, key and item as written, in text that loads.

    A path starts with the number of its document. A repeated key gives its path twice.
    """
    return Reader(text).outline(depth)


def resolve_plain(text: str) -> Any:
    """The value of an unquoted, untagged scalar. As in Helm, `.inf` and `.nan` are errors."""
    value = yaml_scalars.resolve(text)
    return _json_number(value) if type(value) is float else value


def dump(value: Any, *, blocks: bool = True) -> str:
    """One document, keys in their order. Without `blocks`, multi-line strings are quoted."""
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add_events(value, events, blocks=blocks, depth=0)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    stream = io.StringIO()
    try:
        yaml.emit(events, stream, Dumper=yaml.CSafeDumper, width=-1, allow_unicode=True)
    except UnicodeError:
        raise YAMLError("a string is not valid Unicode") from None
    # libyaml ends the document explicitly after a block that keeps its blank lines.
    text = stream.getvalue()
    return text[:-4] if text.endswith("\n...\n") else text


def dump_all(values: Iterable[Any], *, blocks: bool = True) -> str:
    return "---\n".join(dump(value, blocks=blocks) for value in values)


def as_json(value: Any) -> str:
    """JSON that is YAML too, which forbids or folds some characters even inside quotes."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class Reader:
    """Builds data straight from libyaml's events, several times quicker than PyYAML's nodes."""

    def __init__(self, text: str | bytes) -> None:
        self._source = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        if b"\\'" in self._source:
            self._source = _unescape_apostrophes(self._source)
        self._parser: Any = yaml.CBaseLoader(self._source)
        self._anchors: dict[str, list[Any]] = {}
        self._alias_nodes = 0

    def documents(self) -> Iterator[Any]:
        try:
            while event := self._parser.get_event():
                if type(event) is yaml.DocumentStartEvent:
                    self._anchors.clear()
                    yield self._document()
            return
        except yaml.MarkedYAMLError as error:
            # libyaml's own messages are fixed sentences, unlike those of PyYAML's Python parser.
            problem = " ".join(filter(None, (error.problem, error.context)))
            mark = error.problem_mark
            if error.context == "while scanning a simple key":
                mark = error.context_mark
            line = mark.line + 1 if mark else None
        except yaml.reader.ReaderError as error:
            problem, line = error.reason, self._source.count(b"\n", 0, error.position) + 1
        except UnicodeError:
            problem, line = "a tag is not valid UTF-8", None
        raise YAMLError(problem, line)

    def outline(self, depth: int) -> Iterator[tuple[FieldPath, int]]:
        # Per open collection: whether it is a mapping, and how many nodes it has had.
        mappings, counts = [False], [0]
        path: list[str | int] = [0]
        while event := self._parser.get_event():
            if isinstance(event, yaml.CollectionEndEvent):
                del mappings[-1], counts[-1], path[-1]
            elif isinstance(event, yaml.NodeEvent):
                if len(path) <= depth + 1 and not (mappings[-1] and counts[-1] % 2):
                    alias = f"*{event.anchor}"
                    path[-1] = getattr(event, "value", alias) if mappings[-1] else counts[-1]
                    yield tuple(path), event.start_mark.line + 1 if event.start_mark else 1
                counts[-1] += 1
                if isinstance(event, yaml.CollectionStartEvent):
                    mappings.append(isinstance(event, yaml.MappingStartEvent))
                    counts.append(0)
                    path.append(0)

    def _events(self) -> Callable[[], Any]:
        """A function that returns the next event of the document that has just started."""
        return cast(Callable[[], Any], self._parser.get_event)

    def _key(self, value: Any, event: Any) -> object:
        if value == "<<":
            is_scalar = type(event) is yaml.ScalarEvent
            merges = is_scalar and (event.implicit[0] or event.tag == TAG + "merge")
            return _MERGE if merges else value
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, float):
            return yaml_scalars.format_float32(value)
        if isinstance(value, int) and value in yaml_scalars.INT64:
            return str(value)
        raise YAMLError("a key must be a string, a boolean or a 64-bit number")

    def _merge(self, mapping: dict[str, Any], sources: list[dict[str, Any]]) -> None:
        # Unlike the YAML specification, go-yaml v2 lets a merge override the keys above it.
        for source in reversed(sources):
            mapping.update(source)

    def _document(self) -> Any:
        next_event = self._events()
        root: list[Any] = []
        parent: Any = root
        key: Any = _NO_KEY
        stack: list[tuple[Any, Any, list[Any]]] = []
        try:
            while (kind := type(event := next_event())) is not yaml.DocumentEndEvent:
                if kind is yaml.ScalarEvent:
                    value: Any = event.value
                    if event.tag is not None:
                        value = _tagged(event.tag, value)
                    elif not event.style:
                        value = yaml_scalars.resolve(value)
                    if event.anchor is not None:
                        self._anchors[event.anchor] = [value]
                elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                    if len(stack) >= MAX_DEPTH:
                        raise YAMLError(_TOO_DEEP)
                    cell = [_OPEN]
                    if event.anchor is not None:
                        self._anchors[event.anchor] = cell
                    stack.append((parent, key, cell))
                    parent, key = {} if kind is yaml.MappingStartEvent else [], _NO_KEY
                    continue
                elif kind is yaml.AliasEvent:
                    value = self._expand(event.anchor, len(stack))
                else:
                    value = parent
                    parent, key, cell = stack.pop()
                    cell[0] = value

                if key is _NO_KEY and type(parent) is dict:
                    key = value if type(value) is str and value != "<<" else self._key(value, event)
                    continue
                if type(value) is float:
                    value = _json_number(value)
                if key is _NO_KEY:
                    parent.append(value)
                elif key is _MERGE:
                    self._merge(parent, _merge_sources(value))
                else:
                    parent[key] = value
                key = _NO_KEY
        except YAMLError as error:
            raise YAMLError(error.problem, event.start_mark.line + 1) from None
        return root[0]

    def _expand(self, anchor: str, depth: int) -> Any:
        if anchor not in self._anchors:
            raise YAMLError("an alias names no anchor (quote a string that starts with '*')")
        (value,) = self._anchors[anchor]
        if value is _OPEN:
            raise YAMLError("an anchor contains an alias to itself")
        return self._copy(value, depth)

    def _copy(self, value: Any, depth: int) -> Any:
        self._alias_nodes += 1 + (len(value) // 64 if type(value) is str else 0)
        if self._alias_nodes > MAX_ALIAS_NODES:
            raise YAMLError("aliases expand to too much data")
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_DEPTH:
            raise YAMLError(_TOO_DEEP)
        if isinstance(value, list):
            return [self._copy(item, depth + 1) for item in value]
        return {self._copy(key, depth): self._copy(item, depth + 1) for key, item in value.items()}


def _unescape_apostrophes(source: bytes) -> bytes:
    """Drop the backslash from "it\\'s": go-yaml knows that escape and libyaml does not."""
    try:
        text = source.decode("utf-8-sig")
    except UnicodeError:
        return source
    # A placeholder of equal length lets libyaml say where the double-quoted scalars are.
    parser: Any = yaml.CBaseLoader(_ESCAPED_APOSTROPHE.sub(r"\1_'", text))
    parts, done, depth = [], 0, 0
    with contextlib.suppress(yaml.YAMLError, UnicodeError):  # Parsing reports the error.
        while depth <= MAX_DEPTH and (event := parser.get_event()):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if getattr(event, "style", None) == '"':
                start, end = event.start_mark.index, event.end_mark.index
                parts += [text[done:start], _ESCAPED_APOSTROPHE.sub(r"\1'", text[start:end])]
                done = end
    return "".join([*parts, text[done:]]).encode()


def _json_number(number: float) -> int | float:
    """Helm passes YAML through JSON, where 1.0 and 1e3 become integers."""
    if not math.isfinite(number):
        raise YAMLError("infinity and NaN have no JSON form")
    if number.is_integer() and abs(number) < 2**63:
        return int(Decimal(repr(number)))
    return number


def _tagged(tag: str, text: str) -> yaml_scalars.Scalar:
    name = tag.removeprefix(TAG) if tag.startswith(TAG) else ""
    if name == "binary":
        try:
            data = base64.b64decode(re.sub("[\r\n]", "", text), validate=True)
        except ValueError:
            raise YAMLError("a !!binary value is not valid base64") from None
        # Go replaces each stray byte, Python each run of them.
        escaped = data.decode(errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", "\ufffd", escaped)
    if name == "timestamp" and not re.fullmatch(_DATE, text):
        raise YAMLError("a value does not fit its !!timestamp tag")
    if name not in _TAG_TYPES:
        return text
    value = yaml_scalars.resolve(text)
    if name == "float" and type(value) is int and value in yaml_scalars.INT64:
        return float(value)
    if type(value) is not _TAG_TYPES[name]:
        raise YAMLError(f"a value does not fit its !!{name} tag")
    return value


def _merge_sources(value: Any) -> list[dict[str, Any]]:
    sources = value if isinstance(value, list) else [value]
    if not all(isinstance(source, dict) for source in sources):
        raise YAMLError("a merge key (<<) needs a map or a list of maps")
    return sources


def _add_events(value: Any, events: list[yaml.Event], *, blocks: bool, depth: int) -> None:
    if isinstance(value, str):
        events.append(_string_event(value, blocks=blocks))
    elif value is None or isinstance(value, int | float):
        events.append(yaml.ScalarEvent(None, None, (True, True), _plain(value)))
    elif depth >= MAX_DEPTH:
        raise YAMLError(_TOO_DEEP)
    elif isinstance(value, Mapping):
        events.append(yaml.MappingStartEvent(None, None, True))
        for key, item in value.items():
            _add_events(key, events, blocks=False, depth=depth + 1)
            _add_events(item, events, blocks=blocks, depth=depth + 1)
        events.append(yaml.MappingEndEvent())
    elif isinstance(value, list | tuple):
        events.append(yaml.SequenceStartEvent(None, None, True))
        for item in value:
            _add_events(item, events, blocks=blocks, depth=depth + 1)
        events.append(yaml.SequenceEndEvent())
    else:
        raise YAMLError(f"a {type(value).__name__} has no YAML form")


def _string_event(text: str, *, blocks: bool) -> yaml.Event:
    text = str.__str__(text)  # libyaml's binding refuses subclasses, such as enums
    style = None
    if _ODD_BREAK.search(text) or _AMBIGUOUS.fullmatch(text) or yaml_scalars.resolve(text) != text:
        style = '"'
    elif "\n" in text:
        style = "|" if blocks else '"'
    return yaml.ScalarEvent(None, None, (True, True), text, style=style)


def _plain(value: int | float | None) -> str:
    if value is None or isinstance(value, int):
        return "null" if value is None else str(value).lower()
    _json_number(value)
    text = repr(value)
    # YAML 1.1 takes an exponent without a point for a string.
    return text if "." in text else text.replace("e", ".0e")
