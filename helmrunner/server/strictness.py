"""Refusing a change that carries something which its route would ignore.

A `dryRun` or `cascade` that is misspelt, or sent in the wrong place, must not be lost silently.
"""

from fastapi import Request

from helmrunner.server.problems import Problem

_JSON = "application/json"


async def check(request: Request) -> None:
    if request.method == "GET":
        return
    operation = next(
        each
        for methods in request.app.openapi()["paths"].values()
        for each in methods.values()
        if each["operationId"] == request.scope["route"].name
    )
    known = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
    if unknown := [name for name in request.query_params if name not in known]:
        takes = ", ".join(known) or "none"
        raise Problem(422, f"unknown query parameter {unknown[0][:60]!r}; this route takes {takes}")
    accepted = operation.get("requestBody", {}).get("content", {})
    if not accepted and (await request.body()).strip() not in (b"", b"{}"):
        raise Problem(422, "this route takes no body")
    is_json = request.headers.get("content-type", "").lower().startswith(_JSON)
    if _JSON in accepted and not is_json and await request.body():
        raise Problem(415, f"send the body with `Content-Type: {_JSON}`")
