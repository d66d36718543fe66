"""Fills the `${var}` placeholders, as a Flux Kustomization does after it builds.

With `as_flux`, that is exact. Without it, the files may never meet a Kustomization: `$$` and text
that is no placeholder stay as they are, and a few forms of the shell that Flux rejects work too.
"""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from helmrunner.formats import envsubst, go_yaml, yaml
from helmrunner.release.values import strings_in
from helmrunner.sources.manifests.documents import MAX_FILE_BYTES, Document
from helmrunner.sources.manifests.errors import ManifestError

OPT_OUT = "kustomize.toolkit.fluxcd.io/substitute"
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# An argument may hold one more level of placeholders, as in ${a:=${b}}.
_PLACEHOLDER = re.compile(
    rf"\$\$\{{|\$\{{(#?)({NAME.pattern})([-:=/#%^,](?:\$\{{[^}}\n]*\}}|[^}}\n])*+)?\}}"
)
_SHELL_OPERATIONS = (
    re.compile(r"(\^\^?|,,?|)"),
    re.compile(r"(:)(\d+)(?::(\d+))?"),
    re.compile(r"(/[/#%]?)((?:\\.|[^/])+)/?(.*)"),
    re.compile(r"(##?|%%?)(.*)"),
)


def substitute(
    document: Document, variables: Mapping[str, str], *, as_flux: bool = False
) -> tuple[Document, list[str]]:
    """The document filled in, and the placeholders that had to stay.

    To fill those too, call it again with the original: `$$` must be unescaped only once.
    """
    if is_exempt(document):
        return document, []
    body, unfilled = document.body, list[str]()
    if re.search(r"\$[${]", as_json := json.dumps(body)):
        body = _filled_body(document, variables, unfilled, as_flux=as_flux)
        as_json = json.dumps(body)
    if as_flux and re.search("[0-9]{16}", as_json):
        # Flux reads the result into floats, which rounds a long id.
        body = json.loads(as_json, parse_int=lambda digits: int(Decimal(repr(float(digits)))))
    return replace(document, body=body), list(dict.fromkeys(unfilled))


def is_exempt(document: Document) -> bool:
    metadata = document.body["metadata"]
    return any(
        (metadata.get(k) or {}).get(OPT_OUT) == "disabled" for k in ("labels", "annotations")
    )


def _filled_body(
    document: Document, variables: Mapping[str, str], unfilled: list[str], *, as_flux: bool
) -> object:
    # As in Flux, it is the YAML text that is filled, so a value can become a number or a list.
    body = document.body
    text = go_yaml.encode(body).decode() if as_flux else yaml.dump(body)
    try:
        filled = (
            _fill_as_flux(text, variables, unfilled) if as_flux else fill(text, variables, unfilled)
        )
        body = body if filled == text else yaml.load(filled)
    except OverflowError:
        problem = f"larger than {MAX_FILE_BYTES >> 20} MiB once its variables are filled in"
        raise document.error(problem) from None
    except envsubst.Malformed as error:
        raise document.error(f"{_culprit(document, variables)}: {_rejection(error)}") from None
    except yaml.YAMLError as error:
        # The placeholders that are left may be all that makes it invalid.
        if not (as_flux and unfilled):
            problem = f"invalid YAML once its variables are filled in: {error.problem}"
            raise document.error(problem) from None
    return body


def fill(
    text: str, variables: Mapping[str, str], unfilled: list[str], *, as_flux: bool = False
) -> str:
    """The text filled in. Each placeholder without a value is left, and added to `unfilled`."""
    if as_flux:
        try:
            return _fill_as_flux(text, variables, unfilled)
        except envsubst.Malformed as error:
            raise ManifestError(_rejection(error)) from None
    size = 0

    def one(match: re.Match[str]) -> str:
        nonlocal size
        result = "${" if match[2] is None else _fill_placeholder(match, variables, unfilled)
        if (size := size + len(result)) > MAX_FILE_BYTES:
            raise OverflowError
        return result

    return _PLACEHOLDER.sub(one, text)


def _fill_as_flux(text: str, variables: Mapping[str, str], unfilled: list[str]) -> str:
    filled = envsubst.fill(text, variables, limit=MAX_FILE_BYTES)
    unfilled += [f"${{{name}}}" for name in filled.missing]
    return filled.text


def _fill_placeholder(
    match: re.Match[str], variables: Mapping[str, str], unfilled: list[str]
) -> str:
    length, name, operation = match[1], match[2], match[3] or ""
    value = variables.get(name)
    if default := re.match(r":?[-=]", operation):
        return value or fill(operation[default.end() :], variables, unfilled)
    with contextlib.suppress(envsubst.Malformed):
        return _fill_as_flux(match[0], variables, unfilled)
    if value is None:
        unfilled.append(f"${{{name}}}")
        return match[0]
    written = fill(operation, variables, unfilled)
    for parts in filter(None, (form.fullmatch(written) for form in _SHELL_OPERATIONS)):
        operator, *arguments = (p.replace("\\/", "/") for p in parts.groups() if p is not None)
        with contextlib.suppress(envsubst.Malformed):
            result = envsubst.transformed(value, operator, arguments, limit=MAX_FILE_BYTES)
            return str(len(result)) if length else result
    unfilled.append(f"${{{name}{operation[:2]}...}}")
    return match[0]


def _culprit(document: Document, variables: Mapping[str, str]) -> str:
    """The object, and its first field that Flux would reject."""
    name = f"{document.body['kind']} '{document.body['metadata'].get('name')}'"
    for path, text in strings_in(document.body):
        try:
            _fill_as_flux(text, variables, [])
        except (envsubst.Malformed, OverflowError):
            return f"{name}: {path}"
    return name


def _rejection(error: envsubst.Malformed) -> str:
    return f"Flux cannot substitute variables: {error}; write $${{ for a literal ${{"
