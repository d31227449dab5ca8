"""uvicorn's connection, with limits on the size of headers and on a client's time, and less work for each request."""

from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from widemargin_service.http.replies import JSON, Headers, error_body

TIMED_OUT = "widemargin.timed_out"
"""Put in the scope of a request that was cut off for being slow."""

_MOST_HEADER_BYTES = 1 << 16
# Longer than the 60 s of common load balancers, which must be the ones to close an idle connection.
_KEEP_ALIVE_SECONDS = 75
_CLOSE: Headers = ((b"connection", b"close"),)


def _head(status: int, headers: Headers, length: int) -> bytes:
    lines = b"".join(map(b"%s: %s\r\n".__mod__, headers))
    return b"%s%scontent-length: %d\r\n\r\n" % (STATUS_LINE[status], lines, length)


async def send_whole(send: Any, status: int, headers: Headers, body: bytes) -> None:
    """Answer in one write. Through `send`, head and body are a packet each, and sending is most of a request's cost.

    The headers are not checked, so they must hold nothing from the caller.
    """
    cycle: RequestResponseCycle = send.__self__
    if cycle.flow.write_paused and not cycle.disconnected:
        await cycle.flow.drain()
    if cycle.transport.is_closing():
        cycle.disconnected = True
        return
    # A client that was refused while it waited for "100 Continue" may or may not send its body.
    is_last = not cycle.keep_alive or cycle.waiting_for_100_continue
    head = _head(status, (*cycle.default_headers, *headers, *(_CLOSE if is_last else ())), len(body))
    cycle.transport.write(head if cycle.scope["method"] == "HEAD" else head + body)
    cycle.response_started = cycle.response_complete = True
    if is_last:
        cycle.transport.close()
    cycle.on_response()


class Connection(HttpToolsProtocol):
    """uvicorn makes a new `scope` as each request begins, and a new `cycle` once its headers are complete."""

    _partial_head: tuple[Any, int] = None, 0
    _awaited: tuple[Any, float] | None = None

    def data_received(self, data: bytes) -> None:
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
            if self._partial_head[1] > _MOST_HEADER_BYTES:
                self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"the headers pass {_MOST_HEADER_BYTES} bytes")

    def on_response_complete(self) -> None:
        """As uvicorn's, but with no keep-alive timer: `enforce_deadline` closes idle connections."""
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    def _should_upgrade(self) -> bool:
        """True, so that uvicorn leaves every offer of an upgrade to `_decline_upgrade`."""
        return True

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and the parser then skips the body. Parse again without the offer."""
        method = self.parser.get_method()
        if method == b"CONNECT":
            self._refuse(HTTPStatus.METHOD_NOT_ALLOWED, "this server is not a proxy")
            return
        lines = [b"%s: %s\r\n" % (name, value) for name, value in self.headers if name != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"".join([b"%s %s HTTP/1.1\r\n" % (method, self.url), *lines, b"\r\n", rest]))

    @property
    def is_idle(self) -> bool:
        return self.scope is None or (
            self.cycle is not None and self.cycle.scope is self.scope and self.cycle.response_complete
        )

    def enforce_deadline(self, now: float, seconds: float) -> None:
        """Cut off a client that has kept the server waiting. Sweeping connections costs requests nothing; timers do."""
        cycle, unread = self.cycle, self.transport.get_write_buffer_size() > 0
        has_head = cycle is not None and cycle.scope is self.scope
        unsent = (cycle.more_body and not self.pipeline) if has_head else (cycle is None or cycle.response_complete)
        if not (unsent or unread or self.is_idle):
            self._awaited = None
        elif self._awaited is None or self._awaited[0] is not self.scope:
            self._awaited = self.scope, now
        elif now - self._awaited[1] >= (seconds if unsent or unread else _KEEP_ALIVE_SECONDS):
            if unread or self.is_idle:
                self.transport.abort()
            else:
                self.scope[TIMED_OUT] = True
                self._refuse(HTTPStatus.REQUEST_TIMEOUT, f"the request took more than {seconds:g} s to arrive")

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        if not self.transport.is_closing():
            body = error_body(message)
            self.transport.write(_head(status, JSON + _CLOSE, len(body)) + body)
            self.transport.close()
