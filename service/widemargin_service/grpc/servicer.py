"""The protocol's methods, on the inference service that HTTP uses."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter
from typing import Any

import msgspec
from grpc import StatusCode
from grpc.aio import EOF

from widemargin_service.errors import (
    BusyError,
    ClientGoneError,
    NotFoundError,
    TooSlowError,
    status_and_message,
)
from widemargin_service.grpc import codec
from widemargin_service.grpc.messages import MESSAGES
from widemargin_service.http.access import require_key
from widemargin_service.inference.request_ids import HEADER
from widemargin_service.inference.service import SMALL_BYTES, InferenceService
from widemargin_service.logs import log_request, logger
from widemargin_service.protocols import metadata

type Method = Callable[[Any, Any], Awaitable[bytes]]
"""Takes a stream of requests and gRPC's context. The wire is the same as for one request, and this way the key and the
deadline apply before the message has arrived."""

_CODES = {
    400: StatusCode.INVALID_ARGUMENT,
    401: StatusCode.UNAUTHENTICATED,
    404: StatusCode.NOT_FOUND,
    408: StatusCode.DEADLINE_EXCEEDED,
    413: StatusCode.RESOURCE_EXHAUSTED,
    499: StatusCode.CANCELLED,
    500: StatusCode.INTERNAL,
    503: StatusCode.UNAVAILABLE,
}
_LONGEST_DETAILS = 2000  # Clients drop a status whose text, once escaped, passes 8 KiB.


class Servicer:
    def __init__(self, service: InferenceService) -> None:
        self._service, self._settings, self._held_bytes = service, service.settings, 0
        self._logs_requests = logger.isEnabledFor(logging.DEBUG)

    def methods(self) -> dict[str, Method]:
        registry = self._service.registry
        return {
            "ModelInfer": self._infer,
            "ServerLive": self._probe("Empty", lambda _: None),
            "ServerReady": self._probe("Empty", lambda _: self._service.require_ready()),
            "ModelReady": self._probe("ModelName", lambda model: registry.find(model.name, model.version or None)),
            "ServerMetadata": self._query("Empty", "ServerMetadata", lambda _: metadata.server_metadata()),
            "ModelMetadata": self._query(
                "ModelName",
                "ModelMetadata",
                lambda model: metadata.model_metadata(registry, model.name, model.version or None),
            ),
            "ModelConfig": self._query(
                "ModelName",
                "ModelConfigResponse",
                lambda model: {"config": metadata.model_config(registry, model.name, model.version or None)},
            ),
            "RepositoryIndex": self._query(
                "Empty", "RepositoryIndex", lambda _: {"models": metadata.repository_index(registry)}
            ),
        }

    async def _infer(self, _: Any, context: Any) -> bytes:
        service = self._service
        started, meter, held_bytes, status = perf_counter(), service.unrouted_meter, 0, ClientGoneError.status
        headers = _headers(context)
        request_id = service.request_id(headers.get(HEADER))
        context.set_trailing_metadata(identified := ((HEADER.decode(), request_id.decode()),))
        service.in_flight[0] += 1
        try:
            require_key(self._settings.api_key, headers)
            model = codec.parse("ModelName", data := await self._read(context))
            predictor = service.predictor(model.name, model.version or None)
            meter, version = predictor.request_meter, predictor.version
            context.set_trailing_metadata(
                (*identified, *((name.decode(), value.decode()) for name, value in version.headers))
            )
            held_bytes = self._hold(len(data))
            decode = partial(codec.decode, data, version, self._settings)
            response, status = await service.infer(predictor, len(data), decode, codec.encode, request_id), 200
        except Exception as error:
            response, status = b"", _refuse(context, error, request_id.decode())
        finally:
            service.in_flight[0] -= 1
            self._held_bytes -= held_bytes
            meter.record(status, seconds := perf_counter() - started)
        if self._logs_requests:
            log_request(request_id, "ModelInfer", status, seconds)
        return response

    def _probe(self, request: str, check: Callable[[Any], object]) -> Method:
        def answer(message: Any) -> dict[str, bool]:
            try:
                check(message)
            except BusyError, NotFoundError:
                return {"yes": False}
            return {"yes": True}

        return self._query(request, "Answer", answer, needs_key=False)

    def _query(self, request: str, response: str, answer: Callable[[Any], Any], needs_key: bool = True) -> Method:
        async def method(_: Any, context: Any) -> bytes:
            try:
                if needs_key:
                    require_key(self._settings.api_key, _headers(context))
                fields = msgspec.to_builtins(answer(codec.parse(request, await self._read(context))))
                return bytes(MESSAGES[response](**fields).SerializeToString())
            except Exception as error:
                self._service.unrouted_meter.count(_refuse(context, error))
                return b""

        return method

    async def _read(self, context: Any) -> bytes:
        try:
            async with asyncio.timeout(self._settings.body_seconds):
                data = await context.read()
        except TimeoutError:
            raise TooSlowError(f"the request took more than {self._settings.body_seconds:g} s to arrive") from None
        if data is EOF:  # Also after gRPC itself has refused a message that is too large.
            raise ClientGoneError("the request has no message")
        return bytes(data)

    def _hold(self, size: int) -> int:
        """The bytes that a message takes of the budget for large ones."""
        if size <= SMALL_BYTES:
            return 0
        if self._held_bytes and self._held_bytes + size > self._settings.max_buffered_bytes:
            raise BusyError("the server is holding too many large requests; try again shortly")
        self._held_bytes += size
        return size


def _headers(context: Any) -> dict[bytes, bytes]:
    return {name.encode(): value.encode() for name, value in context.invocation_metadata() if isinstance(value, str)}


def _refuse(context: Any, error: Exception, request_id: str | None = None) -> int:
    """Set the call's status. Returns HTTP's number for it, by which the metrics count."""
    status, message = status_and_message(error, request_id)
    context.set_code(_CODES[status])
    context.set_details(message.encode(errors="replace")[:_LONGEST_DETAILS].decode(errors="ignore"))
    return status
