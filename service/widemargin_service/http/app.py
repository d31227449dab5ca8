"""The application: Litestar for everything but predictions, behind the gateway that answers those."""

from functools import cache
from importlib.metadata import version
from typing import Any

from litestar import Litestar, Request, Response, get
from litestar.connection import ASGIConnection
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler
from litestar.openapi import OpenAPIConfig

from widemargin_service.context import Context
from widemargin_service.http import probes, v1, v2
from widemargin_service.http.access import require_key
from widemargin_service.http.console import console
from widemargin_service.http.gateway import Gateway
from widemargin_service.http.openapi import document
from widemargin_service.http.replies import failure
from widemargin_service.metrics.meters import NO_MODEL, RequestMeter


def create_app(context: Context) -> Gateway:
    unrouted = RequestMeter(context.page, NO_MODEL)

    async def guard(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
        if not handler.opt.get("probe"):
            require_key(context.settings.api_key, dict(connection.scope["headers"]))

    def respond(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
        status, (body, headers) = failure(error)
        if status != 503:  # Here that is only a readiness probe's "no".
            unrouted.count(status)
        return Response(body, status_code=status, headers={name.decode(): value.decode() for name, value in headers})

    routers = [v1.router, v2.router, probes.router]
    dependencies = {
        "context": Provide(lambda: context, sync_to_thread=False),
        "registry": Provide(lambda: context.registry, sync_to_thread=False),
    }

    @cache
    def describe() -> dict[str, Any]:
        """Only this twin has Litestar's own OpenAPI pages, which load outside scripts, and it is never served."""
        config = OpenAPIConfig("widemargin", version("widemargin"))
        twin = Litestar(routers, dependencies=dependencies, logging_config=None, openapi_config=config)
        return document(twin, has_key=context.settings.api_key is not None)

    @get("/openapi.json", sync_to_thread=True)
    def openapi() -> dict[str, Any]:
        return describe()

    app = Litestar(
        [*routers, console, openapi],
        dependencies=dependencies,
        guards=[guard],
        exception_handlers={Exception: respond},
        logging_config=None,
        openapi_config=None,
    )
    return Gateway(app, context)
