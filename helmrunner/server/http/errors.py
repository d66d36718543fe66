"""Converts exceptions to the JSON error body that every route returns."""

import asyncio
import contextlib
import difflib
import http
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from helmrunner.errors import InputError
from helmrunner.helm.clusters import AccessError
from helmrunner.helm.errors import StorageError
from helmrunner.kube import errors
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.write.requests import OperationRefused
from helmrunner.preview.render import PreviewError
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.server.models import Error

_log = logging.getLogger(__name__)

_CODES: dict[type[Exception], int] = {
    LookupFailed: 404,
    OperationRefused: 409,
    InputError: 422,
    PreviewError: 422,
    AccessError: 502,
    StorageError: 502,
    ProjectsUnreadable: 503,
    errors.Unreachable: 503,
    errors.KubeError: 502,
}
_REVIEW_SECONDS = 15.0
"""Every request waits for a review, so an API server that stays silent would hang them all."""
_MAX_PATH_LENGTH = 600
_FORWARDED_CODES = (400, 403, 404, 409, 413, 422, 429)
_REASONS = {413: "TooLarge", 422: "Invalid"}


class HttpError(HTTPException):
    """Ends a request with this status. The message is shown to the caller.

    It is an HTTPException, since FastAPI hides any other that is raised while it reads a body.
    """

    def __init__(
        self, code: int, message: str, headers: dict[str, str] | None = None, *, reason: str = ""
    ) -> None:
        super().__init__(code, message, headers)
        self.reason = reason
        """Replaces the status' own name, where a client must tell causes apart."""


class SessionEnded(HttpError):
    """Refuses a session that was once good. That is not a failed sign-in."""

    def __init__(self, message: str, *, reason: str = "SessionEnded") -> None:
        super().__init__(401, message, reason=reason)


@contextlib.asynccontextmanager
async def reviewing(subject: str) -> AsyncIterator[None]:
    """Raises 503 if a review gets no answer in time. An outage must not read as a refusal."""
    try:
        try:
            async with asyncio.timeout(_REVIEW_SECONDS):
                yield
        except TimeoutError:
            raise errors.Unreachable(f"it has not answered in {_REVIEW_SECONDS:g}s") from None
    except errors.KubeError as error:
        why = f"the server itself cannot ask the cluster about {subject}"
        if error.transient:
            why = "the cluster's API server is not available"
        raise HttpError(503, f"{why}: {error}") from error


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        # Add detail to the router's own errors, which have only a status.
        if type(error) is HTTPException and error.status_code in (404, 405):
            error = _no_route(request)
        return response(error)

    for kind in (HTTPException, RequestValidationError, *_CODES):
        app.add_exception_handler(kind, handle)


def response(error: Exception) -> JSONResponse:
    body = describe(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if body.code == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse(body.model_dump(), body.code, headers)


def describe(error: Exception) -> Error:
    code, message = _explain(error)
    reason = _REASONS.get(code) or http.HTTPStatus(code).phrase.replace(" ", "")
    if isinstance(error, HttpError):
        reason = error.reason or reason
    return Error(code=code, reason=reason, message=message)


def _no_route(request: Request) -> HttpError:
    segments = request.scope["path"][:_MAX_PATH_LENGTH].split("/")
    routes: dict[str, list[str]] = {}
    for template, methods in request.app.openapi()["paths"].items():
        parts = template.split("/")
        filled = (
            given if given and part.startswith("{") else part
            for part, given in zip(parts, segments + [""] * len(parts), strict=False)
        )
        routes["/".join(filled)] = [method.upper() for method in methods]
    path = "/".join(segments)
    if path in routes:
        allowed = ", ".join(routes[path])
        return HttpError(405, f"{path} takes {allowed}, not {request.method}", {"Allow": allowed})
    close = difflib.get_close_matches(path, routes, n=1, cutoff=0.8)
    hint = f"did you mean {close[0]}?" if close else f"see {request.app.openapi_url}"
    return HttpError(404, f"Not Found: there is no route {request.method} {path}; {hint}")


def _validation_message(detail: Mapping[str, Any]) -> str:
    if detail["type"] == "json_invalid":
        return f"the body is not valid JSON, at character {detail['loc'][-1]}"
    return f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}"


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        # Leave out the input, which may be a token or a release's values.
        return 422, "; ".join(map(_validation_message, error.errors()))[:2000]
    if isinstance(error, errors.ApiError) and error.code in _FORWARDED_CODES:
        return error.code, str(error)
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return code, str(error)
    _log.error("a request failed", exc_info=error)
    return 500, f"the server failed with {type(error).__name__}; its log says more"
