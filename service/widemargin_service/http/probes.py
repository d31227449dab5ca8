"""Health and metrics, which need no API key."""

from typing import Any

import msgspec
from litestar import Request, Response, Router, get
from litestar.openapi import ResponseSpec
from prometheus_client.exposition import choose_encoder

from widemargin_service.context import Context
from widemargin_service.errors import BusyError
from widemargin_service.http.replies import Error
from widemargin_service.metrics.exposition import Collector
from widemargin_service.models.registry import Registry


class Live(msgspec.Struct):
    live: bool


class Ready(msgspec.Struct):
    ready: bool


class ModelReady(Ready):
    name: str


@get("/v2/health/live", summary="Is the server running?", sync_to_thread=False)
def live() -> Live:
    return Live(True)


@get(
    "/v2/health/ready",
    summary="Should the server get traffic?",
    responses={503: ResponseSpec(Error, description="No model is loaded, or the server is shutting down.")},
    sync_to_thread=False,
)
def ready(context: Context) -> Ready:
    if context.draining:
        raise BusyError("the server is shutting down")
    if not context.registry.models:
        raise BusyError("no model is loaded yet")
    return Ready(True)


@get(["/v2/models/{name:str}/ready", "/v2/models/{name:str}/versions/{version:str}/ready"], summary="Is it loaded?")
async def model_ready(name: str, registry: Registry, version: str | None = None) -> ModelReady:
    return ModelReady(True, registry.find(name, version).name)


@get("/metrics", summary="Prometheus metrics", media_type="text/plain", sync_to_thread=True)
def metrics(request: Request[Any, Any, Any], context: Context) -> Response[str]:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    text = encode(Collector(context.pages, context.registry)).decode()
    return Response(text, headers={"content-type": content_type})


router = Router("/", route_handlers=[live, ready, model_ready, metrics], tags=["Probes"], opt={"probe": True})
