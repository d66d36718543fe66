"""Parses Go templates, as far as is needed to follow their data.

It accepts more than Go does, and leaves it to Helm to report a broken template.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|`[^`]*+`|'(?:[^'\\\n]|\\.)*+'"""
_CONTENT = _QUOTED + r"""|[^}"`'-]++|-(?!\}\})|\}(?!\})"""
_ACTION = re.compile(rf"\{{\{{(?:-\s)?(?:\s*+/\*.*?\*/\s*+|((?:{_CONTENT})*+))-?\}}\}}", re.DOTALL)
TOKEN = re.compile(rf"{_QUOTED}|\)(?:\.\w+)*+|:=|[(|=,]|\$\w*+(?:\.\w+)*+|(?:\.\w+)++|[-+\w.]++")


@dataclass(frozen=True, slots=True)
class Field:
    """`.a.b`, `$x.a.b` or `(pipeline).a.b`."""

    base: "str | Pipeline"
    keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Constant:
    text: str


@dataclass(frozen=True, slots=True)
class Function:
    name: str


Term = Field | Constant | Function


@dataclass(slots=True)
class Pipeline:
    commands: list[list[Term]]
    variables: tuple[str, ...] = ()
    declares: bool = True
    """Whether the variables are new (`:=`), rather than assigned (`=`)."""


@dataclass(slots=True)
class Block:
    """An `if`, a `with` or a `range`."""

    keyword: str
    pipeline: Pipeline
    body: "list[Node]" = field(default_factory=list)
    otherwise: "list[Node]" = field(default_factory=list)


Node = Pipeline | Block


@dataclass(slots=True)
class Template:
    body: list[Node] = field(default_factory=list)
    has_text: bool = False
    """Whether it has more than white space outside its actions."""


def actions(text: str) -> Iterator[re.Match[str]]:
    """Each `{{ }}` up to the first broken one. Group 1 is its content, or None for a comment."""
    position = 0
    while (start := text.find("{{", position)) >= 0 and (match := _ACTION.match(text, start)):
        yield match
        position = match.end()


def parse(text: str) -> tuple[Template, dict[str, Template]]:
    """The file's own template, and those that it defines."""
    main, defined, position = Template(), {}, 0
    template, nodes = main, main.body
    enclosing: list[tuple[Template, list[Node], Block | None]] = []
    for match in actions(text):
        template.has_text = template.has_text or bool(text[position : match.start()].strip())
        position = match.end()
        keyword, *rest = TOKEN.findall(match[1] or "") or ["break"]
        if keyword in ("if", "with", "range"):
            nodes.append(block := Block(keyword, _pipeline(rest)))
            enclosing.append((template, nodes, block))
            nodes = block.body
        elif keyword == "else" and enclosing and (opened := enclosing[-1][2]):
            nodes = opened.otherwise
            if rest:
                nodes.append(block := Block(rest[0], _pipeline(rest[1:])))
                enclosing[-1], nodes = (*enclosing[-1][:2], block), block.body
        elif keyword == "end" and enclosing:
            template, nodes, _ = enclosing.pop()
        elif keyword in ("define", "block", "template") and rest:
            if keyword != "define":
                nodes.append(_pipeline(["template", rest[0], "(", *rest[1:], ")"]))
            if keyword != "template":
                enclosing.append((template, nodes, None))
                template = defined[rest[0][1:-1]] = Template()
                nodes = template.body
        elif keyword not in ("break", "continue"):
            nodes.append(_pipeline([keyword, *rest]))
    main.has_text = main.has_text or bool(text[position:].strip())
    return main, defined


def _pipeline(tokens: list[str]) -> Pipeline:
    enclosing, current = [], Pipeline([[]])
    for token in tokens:
        command = current.commands[-1]
        if token == "(":
            enclosing.append(current)
            current = Pipeline([[]])
        elif token[0] == ")" and enclosing:
            inner, current = current, enclosing.pop()
            current.commands[-1].append(Field(inner, tuple(token.split(".")[1:])))
        elif token == "|":
            current.commands.append([])
        elif token in (":=", "="):
            current.variables = tuple(str(t.base) for t in command if isinstance(t, Field))
            current.declares = token == ":="
            command.clear()
        elif token != ",":
            command.append(_term(token))
    return current


def _term(token: str) -> Term:
    if token[0] in "\"`'":
        return Constant(token[1:-1])
    if token[0] in "$.":
        base, *keys = token.split(".")
        return Field(base or ".", tuple(filter(None, keys)))
    return Function(token) if token[0].isalpha() else Constant(token)
