"""Builds the FastAPI application: every route, behind the security middleware."""

from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import PlainTextResponse

from helmrunner.server import page
from helmrunner.server.auth.oidc.settings import CALLBACK
from helmrunner.server.context import Server, Services
from helmrunner.server.http import cookies, errors, middleware, unknown_fields
from helmrunner.server.models import Error
from helmrunner.server.routes import (
    edit,
    inspect,
    listing,
    manifests,
    operate,
    pods,
    rollout,
    session,
    sources,
    values,
)
from helmrunner.server.uploads import routes, sync

_ROUTES = (
    *(session, listing, rollout, sources),
    *(inspect, edit, manifests, values, pods, operate, routes, sync),
)
_probes = APIRouter(include_in_schema=False)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"token": []}]}


def create(services: Services) -> FastAPI:
    app = _Application(
        title="helmrunner",
        version=session.VERSION,
        openapi_url=f"{cookies.API}/openapi.json",
        # FastAPI's documentation pages are off, since they load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = services
    errors.install(app)
    app.add_middleware(middleware.SecurityMiddleware, services.settings, services.authenticator)
    failure = {"model": Error, "description": "An error, with its cause"}
    api = APIRouter(responses={"default": failure}, dependencies=[Depends(unknown_fields.check)])
    for module in _ROUTES:
        api.include_router(module.router)
    app.include_router(api, prefix=cookies.API)
    app.include_router(_probes)
    app.include_router(page.router)
    app.add_api_route(CALLBACK, page.shell, include_in_schema=False)
    return app


@_probes.get("/healthz")
async def _healthz() -> PlainTextResponse:
    return PlainTextResponse("ok")


@_probes.get("/readyz")
async def _readyz(server: Server) -> PlainTextResponse:
    why = "stopping" if server.stopping.is_set() else server.releases.why_not_ready
    return PlainTextResponse(why or "ok", 503 if why else 200)
