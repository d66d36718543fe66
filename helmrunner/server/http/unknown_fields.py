"""Refuses a request with a query parameter or a field that its route would ignore.

A `dryRun`, a `cascade` or a filter that is misspelt, or sent in the wrong place, must not be lost
silently.
"""

import difflib
from collections.abc import Collection

from fastapi import Request
from pydantic.alias_generators import to_camel

from helmrunner.api.resources import Object
from helmrunner.server.http.errors import HttpError

_JSON = "application/json"
_MAX_NAME_LENGTH = 60


async def check(request: Request) -> None:
    document = request.app.openapi()
    operation = next(
        each
        for methods in document["paths"].values()
        for each in methods.values()
        if each["operationId"] == request.scope["route"].name
    )
    accepted = operation.get("requestBody", {}).get("content", {})
    known = {p["name"]: p["schema"] for p in operation.get("parameters", ()) if p["in"] == "query"}
    fields = _fields(document, accepted.get(_JSON, {}).get("schema", {}))
    for name in request.query_params:
        if name not in known:
            raise HttpError(422, _unknown_parameter(name[:_MAX_NAME_LENGTH], known, fields))
        is_list = any(each.get("type") == "array" for each in _alternatives(known[name]))
        if not is_list and len(set(request.query_params.getlist(name))) > 1:
            problem = f"the query parameter {name!r} is given twice, and takes one value"
            raise HttpError(422, problem)
    if request.method == "GET":
        return
    if not accepted and (await request.body()).strip() not in (b"", b"{}"):
        raise HttpError(422, "this route takes no body")
    is_json = request.headers.get("content-type", "").lower().startswith(_JSON)
    if _JSON in accepted and not is_json and await request.body():
        raise HttpError(415, f"send the body with `Content-Type: {_JSON}`")
    body = await request.json() if fields and await request.body() else None
    for name in body if isinstance(body, dict) else ():
        if to_camel(name) not in fields:
            shown, takes = name[:_MAX_NAME_LENGTH], ", ".join(fields)
            hint = f" (did you mean {meant!r}?)" if (meant := _closest(shown, fields)) else ""
            raise HttpError(422, f"unknown field {shown!r}{hint}; the body takes {takes}")


def _unknown_parameter(name: str, parameters: Collection[str], fields: Collection[str]) -> str:
    hint = ""
    if meant := _closest(name, parameters):
        hint = f" (did you mean {meant!r}?)"
    elif meant := _closest(name, fields):
        hint = f" (send {meant!r} in the JSON body)"
    takes = ", ".join(parameters) or "none"
    return f"unknown query parameter {name!r}{hint}; this route takes {takes}"


def _closest(name: str, known: Collection[str]) -> str:
    folded = {each.casefold(): each for each in known}
    found = difflib.get_close_matches(name.casefold(), folded, n=1)
    return folded[found[0]] if found else ""


def _alternatives(schema: Object) -> list[Object]:
    return list(schema.get("anyOf", [schema]))


def _fields(document: Object, body: Object) -> list[str]:
    models = (each["$ref"].rpartition("/")[2] for each in _alternatives(body) if "$ref" in each)
    return [name for m in models for name in document["components"]["schemas"][m]["properties"]]
