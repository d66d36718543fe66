"""Follows a chart's values through its templates, taking every branch. It blocks.

The result is an estimate. It chooses what to probe, and tells a value that no template reads from
one whose feature is off.
"""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

from helmrunner.helm.chart.templates import repeatable, syntax
from helmrunner.helm.chart.templates.reads import ANY, Access, Keys, Reads
from helmrunner.helm.chart.templates.syntax import Block, Constant, Field, Function, Node, Pipeline
from helmrunner.helm.chart.tree import ChartTree
from helmrunner.release.values import paths, strings_in


class _Other(Enum):
    UNKNOWN = auto()
    CLUSTER = auto()
    """What `lookup` finds, or whether the action is an upgrade."""


_Data = frozenset[tuple[Keys, Keys | str | _Other]]
"""What an expression may hold at each place within it: a value's path, a constant or another."""
_Variables = ChainMap[str, _Data]

NOTES = "templates/NOTES.txt"
_UNKNOWN: _Data = frozenset({((), _Other.UNKNOWN)})
_CLUSTER: _Data = frozenset({((), _Other.CLUSTER)})
_MAX_STEPS = 1_000_000
_MAX_ITEMS = 400
_MAX_CONSTANT = 500
_VERB = re.compile(r"%[sv]")
_NOT_TEMPLATES = re.compile(r"values\.yaml|values\.schema\.json|.*\.md(\.gotmpl)?", re.DOTALL)

_METHODS = {"AsMap", "Table", "PathValue", "YAML"}
"""Those of `.Values`."""
_HASHES = {"sha1sum", "sha256sum", "sha512sum", "adler32sum"}
_MERGES = {"merge", "mergeOverwrite"}
_PASSES = {
    *("default", "coalesce", "and", "or", "deepCopy", "omit", "unset", "values", "compact", "uniq"),
    *("toYaml", "toYamlPretty", "toJson", "toPrettyJson", "toRawJson", "indent", "nindent", "trim"),
    *("fromYaml", "fromJson", "fromYamlArray", "fromJsonArray", "concat", "without", *_MERGES),
}
_INSPECTS = {"not", "empty", "len", "kindIs", "kindOf", "typeIs", "typeOf", "all", "any", "fail"}
_COMPARES = {"eq", "ne", "lt", "le", "gt", "ge", "has", "contains", "hasPrefix", "hasSuffix"}
_PARSES = {
    *("semver", "semverCompare", "regexMatch", "urlParse", "b64dec"),
    *("until", "untilStep", "seq", "repeat", "split", "splitList"),
}


class _TooComplex(Exception):
    pass


def reads_of(tree: ChartTree, values: Sequence[Any], *, notes: bool) -> Reads:
    """`values` are the defaults and the user's, whose strings may be given to `tpl`."""
    reads = Reads({each.prefix for each in tree.walk()})
    try:
        _Flow(reads).follow(tree, values, notes=notes)
    except (_TooComplex, RecursionError):
        reads.add((), Access.WHOLE)
    for chart in tree.walk():
        for dependency in chart.dependencies:
            for condition in str(dependency.get("condition") or "").split(","):
                reads.add((*chart.prefix, *filter(None, condition.strip().split("."))))
            for tag in tags if isinstance(tags := dependency.get("tags"), list) else ():
                reads.add(("tags", str(tag)))
    return reads


class _Flow:
    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self._templates: dict[str, list[syntax.Template]] = {}
        self._results: dict[tuple[str, _Data, bool], _Data] = {}
        self._running: list[str] = []
        self._needs_cluster = False
        self._steps = 0

    def follow(self, tree: ChartTree, values: Sequence[Any], *, notes: bool) -> None:
        entries: list[tuple[str, _Data]] = []
        for chart in tree.walk():
            folder = "/charts/".join((tree.name, *chart.prefix))
            context = _context(chart, folder)
            for path, text in _texts(chart, values, notes=notes):
                self._step(len(text) // 20 + text.count("{{"))
                main, defined = syntax.parse(text)
                for name, template in {f"{folder}/{path}": main, **defined}.items():
                    self._templates.setdefault(name, []).append(template)
                if not (path.startswith("templates/") and path.rpartition("/")[2][0] == "_"):
                    entries.append((f"{folder}/{path}", context))
        for name, context in entries:
            self._note(self._include(name, context), Access.WHOLE)

    def _step(self, count: int) -> None:
        self._steps += count
        if self._steps > _MAX_STEPS:
            raise _TooComplex

    def _include(self, name: str, dot: _Data) -> _Data:
        key = name, dot, self._needs_cluster
        if key in self._results:
            return self._results[key]
        if name not in self._templates:
            return _UNKNOWN  # Helm would fail, so this branch is never taken.
        if self._running.count(name) > 1:
            return self._note(dot, Access.WHOLE)
        self._running.append(name)
        result = _UNKNOWN
        for template in self._templates[name]:
            printed = self._run(template.body, ChainMap({".": dot, "$": dot}))
            # Amid other text a value has another place, so `fromYaml` cannot be followed.
            result |= self._note(printed, Access.WHOLE) if template.has_text else printed
        self._running.pop()
        self._results[key] = result
        return result

    def _run(self, nodes: list[Node], outer: _Variables) -> _Data:
        """Returns what the nodes print."""
        variables, printed = outer.new_child(), []
        for node in nodes:
            if isinstance(node, Block):
                printed.append(self._block(node, variables.new_child()))
            elif node.variables:
                self._pipeline(node, variables)
            else:
                printed.append(self._pipeline(node, variables))
        return _union(printed)

    def _block(self, block: Block, variables: _Variables) -> _Data:
        subject, inner = self._pipeline(block.pipeline, variables), variables.new_child()
        before = self._needs_cluster
        self._needs_cluster |= _is_from_cluster(subject)
        if block.keyword == "range":
            subject = self._field(subject, ANY)
            inner.update(zip(block.pipeline.variables[::-1], (subject, _UNKNOWN), strict=False))
        if block.keyword != "if":
            inner["."] = subject
        printed = self._run(block.body, inner) | self._run(block.otherwise, variables)
        printed |= _CLUSTER if self._needs_cluster and not before else _UNKNOWN
        self._needs_cluster = before
        return printed

    def _pipeline(self, pipeline: Pipeline, variables: _Variables) -> _Data:
        piped: list[_Data] = []
        for first, *rest in filter(None, pipeline.commands):
            arguments = [*(self._term(each, variables) for each in rest), *piped]
            if not isinstance(first, Function):
                result = self._term(first, variables)
                if arguments:  # A method, such as `.Files.Get`.
                    result |= self._note(_union(arguments), Access.WHOLE, Access.TESTED)
            else:
                name = first.name.removeprefix("must")
                name = name[:1].lower() + name[1:]
                result = self._call(name, arguments)
                if rest and (name == "set" or name in _MERGES):
                    self._change(rest[0], result, arguments[1:], variables)
            self._step(1 + len(result) // 4)
            piped = [result if len(result) <= _MAX_ITEMS else self._escape(result)]
        result = piped[0] if piped else _UNKNOWN
        for name in pipeline.variables:
            if pipeline.declares:
                variables[name] = result
            else:
                self._assign(name, result, variables)
        return result

    def _assign(self, name: str, data: _Data, variables: _Variables) -> None:
        """Adds to the variable, since the assignment's branch may not be taken."""
        self._note(data)
        for scope in variables.maps:
            if name in scope:
                scope[name] |= data
                return

    def _change(
        self, target: syntax.Term, result: _Data, added: list[_Data], variables: _Variables
    ) -> None:
        """`set` and `merge` also change their first argument."""
        if isinstance(target, Field) and isinstance(target.base, str):
            if target.keys or target.base in (".", "$"):
                self._note(_union(added), Access.WHOLE)
            else:
                self._assign(target.base, result, variables)

    def _term(self, term: syntax.Term, variables: _Variables) -> _Data:
        if isinstance(term, Constant):
            return frozenset({((), term.text)})
        if isinstance(term, Function):
            return _UNKNOWN
        if isinstance(term.base, str):
            data = variables.get(term.base, _UNKNOWN)
        else:
            data = self._pipeline(term.base, variables)
        for key in term.keys:
            if key in _METHODS:
                data = data if key == "AsMap" else self._escape(data)
            else:
                data = self._field(data, key)
        return self._note(data) if self._needs_cluster and term.keys else data

    def _field(self, data: _Data, key: str) -> _Data:
        self._step(len(data) // 4)
        found: set[tuple[Keys, Keys | str | _Other]] = set()
        for place, held in data:
            if place:
                if key == ANY or place[0] in (key, ANY):
                    found.add((place[1:], held))
            elif isinstance(held, tuple):
                self._reads.add((*held, key))
                found.add(((), (*held, key)))
            elif isinstance(held, _Other):
                found.add(((), held))
        return frozenset(found) or _UNKNOWN

    def _index(self, data: _Data, keys: Iterable[_Data]) -> _Data:
        for key in keys:
            self._note(key, Access.TESTED)
            data = _union(self._field(data, each) for each in _constants(key) or [ANY])
        return data

    def _call(self, name: str, arguments: list[_Data]) -> _Data:
        every = _union(arguments)
        if name in _PARSES or name in _COMPARES:
            self._note(every, Access.TESTED)
        if name in repeatable.CERTIFICATES or name == "lookup":
            self._note(every, Access.HIDDEN)
        match name, arguments:
            case (("include" | "template"), [called, dot]) if names := _constants(called):
                return _union(self._include(each, dot) for each in names)
            case "tpl", [text, dot]:
                # What the text reads from a chart's own context is followed with the values.
                self._note(frozenset(e for e in dot if e[0][-1:] != ("Values",)), Access.WHOLE)
                return text
            case (("index" | "get"), [data, *keys]):
                return self._index(data, keys)
            case "dig", [*keys, default, data]:
                return self._index(data, keys) | default
            case "hasKey", [data, key]:
                return _verdict(self._index(data, [key]))
            case "pick", [data, *keys]:
                return _union(_within(key, self._index(data, [key])) for key in keys)
            case "pluck", [key, *maps]:
                return _within(_UNKNOWN, self._index(_union(maps), [key]))
            case (("first" | "last"), [data]):
                return self._field(data, ANY)
            case "keys", _:
                return _verdict(self._field(every, ANY))
            case "dict", _:
                return _union(map(_within, arguments[::2], arguments[1::2])) or _UNKNOWN
            case (("list" | "tuple"), _):
                return frozenset(((str(n), *p), h) for n, a in enumerate(arguments) for p, h in a)
            case "set", [data, key, item]:
                return data | _within(key, item)
            case (("append" | "prepend"), [data, item]):
                return data | _within(_UNKNOWN, item)
            case "required", [_, data]:
                return data
            case "ternary", [one, other, condition]:
                return one | other | _verdict(condition)
            case "lookup", _:
                return _CLUSTER
            case (("print" | "printf"), _) if text_ := _printed(name, arguments):
                return frozenset({((), text_)})
        if name in _HASHES:  # A checksum of all values gives none of them a meaning.
            every = frozenset(each for each in every if each[1] not in self._reads.prefixes)
        if name in _PASSES:
            return every or _UNKNOWN
        if name in _INSPECTS or name in _COMPARES:
            return _verdict(every)
        return self._escape(every)

    def _escape(self, data: _Data) -> _Data:
        """The result of what cannot be followed, which may use all of its input."""
        self._note(data, Access.WHOLE)
        kept = [e for e in data if not e[0] and isinstance(e[1], tuple)]
        return _verdict(data).union(kept if len(kept) < _MAX_ITEMS else ())

    def _note(self, data: _Data, *accesses: Access) -> _Data:
        self._step(len(data) // 4)
        for _, held in data:
            if isinstance(held, tuple):
                for access in accesses + (Access.HIDDEN,) * self._needs_cluster:
                    self._reads.add(held, access)
        return data


def _texts(chart: ChartTree, values: Sequence[Any], *, notes: bool) -> Iterator[tuple[str, str]]:
    """The chart's templates, and the files and values that they may give to `tpl`."""
    for path, content in chart.files.items():
        if path.startswith("templates/"):
            is_template = notes or path != NOTES
        else:
            is_template = b"{{" in content and not _NOT_TEMPLATES.fullmatch(path)
        if is_template:
            yield path, content.decode(errors="replace")
    for each in values:
        for _, text in strings_in([paths.get(each, chart.prefix), each.get("global")]):
            if "{{" in text:
                yield "values.yaml", text


def _context(chart: ChartTree, folder: str) -> _Data:
    own: _Data = frozenset(
        {
            (("Values",), chart.prefix),
            (("Template", "BasePath"), f"{folder}/templates"),
            (("Chart", "Name"), chart.name),
            *((("Release", key), _Other.CLUSTER) for key in ("IsInstall", "IsUpgrade", "Revision")),
        }
    )
    return own.union((("Subcharts", each.name, "Values"), each.prefix) for each in chart.subcharts)


def _union(several: Iterable[_Data]) -> _Data:
    return frozenset().union(*several)


def _within(key: _Data, data: _Data) -> _Data:
    keys = _constants(key) or [ANY]
    name = keys[0] if len(keys) == 1 else ANY
    return frozenset(((name, *place), held) for place, held in data)


def _constants(data: _Data) -> list[str]:
    """All that it may be. Empty if that is not known."""
    found = [held for place, held in data if not place and isinstance(held, str)]
    return found if len(found) == len(data) else []


def _printed(name: str, arguments: list[_Data]) -> str:
    """The text that constants give, as the names of templates are made."""
    texts = [each[0] for each in map(_constants, arguments) if len(each) == 1]
    if not texts or len(texts) < len(arguments) or sum(map(len, texts)) > _MAX_CONSTANT:
        return ""
    rest = iter(texts[1:])
    text = "".join(texts) if name == "print" else _VERB.sub(lambda _: next(rest, ""), texts[0])
    return "" if "%" in text else text


def _is_from_cluster(data: _Data) -> bool:
    return ((), _Other.CLUSTER) in data


def _verdict(data: _Data) -> _Data:
    """What depends on the data, but holds none of it."""
    return _CLUSTER if _is_from_cluster(data) else _UNKNOWN
