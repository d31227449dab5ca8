"""The prediction routes of every protocol.

Litestar routes them, and runs the application's middleware. Each then reads its body and writes its response in plain
ASGI, since Litestar's request and response objects would cost more than a small model does.
"""

import logging
from functools import partial
from time import perf_counter
from typing import Any

from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, ExceptionHandlersMap

from widemargin_service.http.access import require_key
from widemargin_service.http.bodies import BodyReader
from widemargin_service.http.errors import error_reply
from widemargin_service.inference.request_ids import HEADER
from widemargin_service.inference.service import InferenceService
from widemargin_service.logs import log_request, logger
from widemargin_service.protocols.protocol import Headers, Protocol


class _Handler(HTTPRouteHandler):
    """Litestar would merge every layer's exception handlers again for each request."""

    _exception_handlers: ExceptionHandlersMap | None = None

    def resolve_exception_handlers(self) -> ExceptionHandlersMap:
        self._exception_handlers = self._exception_handlers or super().resolve_exception_handlers()
        return self._exception_handlers


def prediction_handler(
    protocol: Protocol, path: str, service: InferenceService, bodies: BodyReader
) -> HTTPRouteHandler:
    settings, in_flight, logs_requests = service.settings, service.in_flight, logger.isEnabledFor(logging.DEBUG)
    # Litestar matches whole segments, so a verb such as ":predict" arrives as the end of the last parameter.
    template, colon, verb = path.partition(":") if "{" in path else (path, "", "")
    suffix, last_parameter = colon + verb, "version" if "{version}" in path else "name"

    async def predict(scope: Any, receive: Any, send: Any) -> None:
        headers, names = dict(scope["headers"]), scope["path_params"]
        if suffix:
            if not names[last_parameter].endswith(suffix):
                raise NotFoundException(f"a prediction's path ends in {suffix}")
            names = {**names, last_parameter: names[last_parameter].removesuffix(suffix)}
        started, meter, held_bytes = perf_counter(), service.unrouted_meter, 0
        version_headers: Headers = ()
        request_id = service.request_id(headers.get(HEADER))
        in_flight[0] += 1
        try:
            if settings.api_key:
                require_key(settings.api_key, headers)
            predictor = service.predictor(names.get("name"), names.get("version"))
            meter, version = predictor.request_meter, predictor.version
            version_headers = version.headers
            body, held_bytes = await bodies.read(receive, headers)
            decode = partial(protocol.decode, body, headers, version, settings)
            content, content_headers = await service.infer(predictor, len(body), decode, protocol.encode, request_id)
            status = 200
        except Exception as error:
            status, (content, content_headers) = error_reply(error, request_id.decode())
        finally:
            in_flight[0] -= 1
            if held_bytes:
                bodies.release(held_bytes)
        meter.record(status, seconds := perf_counter() - started)
        every_header = [
            *content_headers,
            *version_headers,
            (b"content-length", b"%d" % len(content)),
            (HEADER, request_id),
        ]
        await send({"type": "http.response.start", "status": status, "headers": every_header})
        await send({"type": "http.response.body", "body": content})
        if logs_requests:
            log_request(request_id, scope["path"], status, seconds)

    # An `@asgi` handler can neither take path parameters nor share its path with a GET. The route's own middleware
    # does the same job: it answers before Litestar builds the request object, which is 4 µs of a one-row request.
    @_Handler(
        template.replace("}", ":str}"),
        http_method="POST",
        name=protocol.routes.get(path),
        middleware=[lambda app: predict],
        sync_to_thread=False,
    )
    def handler() -> ASGIApp:
        return predict

    return handler
