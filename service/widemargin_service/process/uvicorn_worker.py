"""All that extends uvicorn's internals. The application does not need it, and runs under any ASGI server.

It adds limits on a request's head and on a client's time, refusals that are not lost when a connection closes, and a
stop that drops no request.
"""

import asyncio
import socket
import time
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle
from uvicorn.protocols.utils import HEADER_RE, HEADER_VALUE_RE

from widemargin_service.http.errors import error_body
from widemargin_service.inference.request_ids import HEADER
from widemargin_service.process.worker import BACKLOG, KEEP_ALIVE_SECONDS, MOST_HEADER_BYTES, Worker

_REFUSAL = b"%scontent-type: application/json\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%s"
_FRAMING_HEADERS = b"connection", b"transfer-encoding"
_LAST_CALL_SECONDS = 0.5


@lru_cache(256)
def _plain_head(length: int, *headers: tuple[bytes, bytes]) -> bytes | None:
    """The lines of a 200 response's head, or None if uvicorn has to refuse or act on one of its headers."""
    if (b"content-length", b"%d" % length) not in headers:
        return None
    for name, value in headers:
        if HEADER_RE.search(name) or HEADER_VALUE_RE.search(value) or name.lower() in _FRAMING_HEADERS:
            return None
    return b"".join([STATUS_LINE[200], *(b"%s: %s\r\n" % header for header in headers)])


class _Sender:
    """An ASGI `send` that writes a successful prediction's head and body at once, and leaves the rest to uvicorn.

    uvicorn makes two system calls, and checks every header of every response. Without this class, one-row requests
    run at 24,600 a second; with it, at 28,400.
    """

    __slots__ = ("_cycle", "_start")

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._start: Any = None

    async def send(self, message: Any) -> None:
        cycle, start, self._start = self._cycle, self._start, None
        if start is not None:
            if self._write_whole(start.get("headers", ()), message):
                return
            await cycle.send(start)
        elif cycle.waiting_for_100_continue:
            cycle.keep_alive = False  # A client that is refused before "100 Continue" may or may not send its body.
        elif message.get("status") == 200 and cycle.scope["method"] == "POST":
            self._start = message
            return
        await cycle.send(message)

    def _write_whole(self, headers: Any, message: Any) -> bool:
        cycle, body = self._cycle, message.get("body", b"")
        if message.get("more_body") or not cycle.keep_alive or cycle.disconnected or cycle.flow.write_paused:
            return False
        try:
            *usual, (name, request_id) = headers  # The id differs each time, so it stays out of the cache.
            head = _plain_head(len(body), *cycle.default_headers, *usual)
        except TypeError, ValueError:  # ASGI allows no headers, and a header that is a list and so no key.
            return False
        if head is None or name != HEADER or HEADER_VALUE_RE.search(request_id):
            return False
        cycle.transport.write(b"%s%s: %s\r\n\r\n%s" % (head, name, request_id, body))
        cycle.response_started = cycle.response_complete = True
        cycle.message_event.set()
        cycle.on_response()
        return True


class Connection(HttpToolsProtocol):
    """uvicorn makes a new `scope` as each request begins, and a new `cycle` once its headers are complete."""

    _partial_head: tuple[Any, int] = None, 0
    _awaited: tuple[Any, float] | None = None
    _is_lingering = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket, app = transport, self.app
        self.app = lambda scope, receive, send: app(scope, receive, _Sender(send.__self__).send)
        # uvicorn writes and closes through `transport`, and needs nothing else of it.
        self.transport = cast(
            Any, SimpleNamespace(write=self._write, close=self._close, is_closing=transport.is_closing)
        )

    def _write(self, data: bytes) -> None:
        if not self._is_lingering:
            self._socket.write(data)

    def _close(self) -> None:
        if self.cycle is not None and self.cycle.more_body and not self._is_lingering:
            self._linger()
        else:
            self._socket.close()

    def _linger(self) -> None:
        """Close only the sending half, and discard what arrives, until the client closes or its time runs out.

        Closing a socket with unread data resets it, and the client then loses the answer (RFC 9112, section 9.6).
        """
        if not (self._socket.is_closing() or self._is_lingering):
            self._is_lingering, self._awaited = True, None
            self.pipeline.clear()
            if self.cycle is not None and not self.cycle.response_complete:
                self.cycle.disconnected = True
                self.cycle.message_event.set()
            self._socket.write_eof()
            self.flow.resume_reading()

    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_lingering:
            return
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse(HTTPStatus.BAD_REQUEST, "the request is not valid HTTP/1.1")
        if self.cycle is None or self.cycle.scope is not self.scope:
            scope, size = self._partial_head
            # The read in which a later head begins may be mostly the previous request's body, so it is not counted.
            self._partial_head = self.scope, size + len(data) if scope is self.scope or self.cycle is None else 0
            if self._partial_head[1] > MOST_HEADER_BYTES:
                self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"the headers pass {MOST_HEADER_BYTES} bytes")

    def on_message_complete(self) -> None:
        """As uvicorn's, but it also notes the end of a body that was refused before it had all arrived."""
        if not self.parser.should_upgrade():
            self.cycle.more_body = False
            self.cycle.message_event.set()

    def shutdown(self) -> None:
        if self.is_idle:
            self._socket.close()
        else:
            super().shutdown()

    def on_response_complete(self) -> None:
        """As uvicorn's, but with no keep-alive timer: `enforce_deadline` closes idle connections."""
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    def _should_upgrade(self) -> bool:
        """True, so that uvicorn leaves every offer of an upgrade to `_decline_upgrade`."""
        return True

    def _decline_upgrade(self, rest: bytes | memoryview) -> None:
        """Java's client offers HTTP/2 by default, and the parser then skips the body. Parse again without the offer."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self._refuse(HTTPStatus.METHOD_NOT_ALLOWED, "this server is not a proxy")
            return
        lines = [b"%s: %s\r\n" % (name, value) for name, value in self.headers if name != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"".join([b"%s %s HTTP/%s\r\n" % (method, self.url, version), *lines, b"\r\n", rest]))

    @property
    def is_idle(self) -> bool:
        has_answered = self.cycle is not None and self.cycle.scope is self.scope and self.cycle.response_complete
        return self.scope is None or has_answered or self._is_lingering

    def enforce_deadline(self, now: float, seconds: float) -> None:
        """Cut off a client that has kept the server waiting. The application times the bodies that it reads."""
        cycle, unread = self.cycle, self._socket.get_write_buffer_size() > 0
        if not (unread or self._is_lingering or cycle is None or cycle.response_complete):
            self._awaited = None
        elif self._awaited is None or self._awaited[0] is not self.scope:
            self._awaited = self.scope, now
        else:
            is_kept_alive = cycle is not None and self.is_idle and not (unread or self._is_lingering or cycle.more_body)
            if now - self._awaited[1] < (KEEP_ALIVE_SECONDS if is_kept_alive else seconds):
                return
            if unread or self.is_idle:
                self._socket.abort()
            else:
                self._refuse(HTTPStatus.REQUEST_TIMEOUT, f"the request took more than {seconds:g} s to arrive")

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        if not (self._socket.is_closing() or self._is_lingering):
            body = error_body(message)
            self._socket.write(_REFUSAL % (STATUS_LINE[status], len(body), body))
            self._linger()


class ExtendedWorker(Worker):
    protocol = Connection

    @property
    def _connections(self) -> list[Connection]:
        return cast(list[Connection], list(self.server_state.connections))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._sweep()

    def _sweep(self) -> None:
        loop, seconds = asyncio.get_running_loop(), self._service.settings.body_seconds
        loop.call_later(min(1.0, seconds / 8), self._sweep)
        for connection in self._connections:
            connection.enforce_deadline(loop.time(), seconds)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._service.settings.drain_seconds:
            self._retire_connections()
        await super().shutdown(sockets)

    async def _close(self, listeners: list[socket.socket]) -> None:
        for listener in listeners:
            await self._stop_listening(listener)
        # Closing an idle connection races with its next request, so each gets a moment to send one and be told.
        self._retire_connections()
        last_call = time.monotonic() + _LAST_CALL_SECONDS
        await self._until(
            lambda: (
                not self._connections or (time.monotonic() >= last_call and all(c.is_idle for c in self._connections))
            )
        )
        await super()._close([])

    def _retire_connections(self) -> None:
        """Each connection's next answer will say that it is the last."""
        self.server_state.lame_duck = True
        for connection in self._connections:
            connection.retire(within=0)

    async def _stop_listening(self, listener: socket.socket) -> None:
        """Closing a listener resets the connections that the kernel has accepted for it, so those are taken first."""
        queued: list[socket.socket] = []
        with listener.dup() as last:
            last.setblocking(False)
            for server in self.servers:
                server.close()
            listener.close()
            with suppress(OSError):
                while len(queued) < BACKLOG:
                    queued.append(last.accept()[0])
        for client in queued:
            with suppress(OSError):
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: Connection(self.config, self.server_state, {}), client
                )
