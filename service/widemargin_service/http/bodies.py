"""Reading a request's body within the limits on its size, and on all bodies held at once."""

import zlib
from typing import Any

from litestar.types import Receive, Scope

from widemargin.errors import InputError
from widemargin_service.errors import BusyError, ClientGoneError, TooLargeError, TooSlowError, UnknownEncodingError
from widemargin_service.http.connection import TIMED_OUT
from widemargin_service.settings import Settings

SMALL_BYTES = 1 << 18
"""A body up to this size is decoded on the event loop, and is never refused for want of memory."""

_WINDOW_BITS = {b"gzip": 16 + zlib.MAX_WBITS, b"x-gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}


class Bodies:
    """One worker's request bodies."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held = 0

    def check_size(self, size: int) -> None:
        if size > self._settings.max_body_bytes:
            raise TooLargeError(
                f"the body is over the limit of {self._settings.max_body_bytes} bytes; split the request"
            )

    def hold(self, size: int, already: int = 0) -> int:
        """Raise a request's share of the budget from `already` to `size`, and return its share."""
        if size <= max(SMALL_BYTES, already):
            return already
        others = self._held - already
        if others and others + size > self._settings.max_buffered_bytes:
            raise BusyError("the server is holding too many large requests; try again shortly")
        self._held = others + size
        return size

    def release(self, share: int) -> None:
        self._held -= share

    async def read_rest(self, message: Any, scope: Scope, receive: Receive) -> bytes:
        """The whole of a body that begins with `message`."""
        parts, size, share = [], 0, 0
        try:
            while message["type"] == "http.request":
                parts.append(message["body"])
                size += len(message["body"])
                self.check_size(size)
                share = self.hold(size, share)
                if not message["more_body"]:
                    return b"".join(parts)
                message = await receive()
        finally:
            self.release(share)
        raise TooSlowError if TIMED_OUT in scope else ClientGoneError


def inflate(body: bytes, encoding: bytes, most: int) -> bytes:
    """The decompressed body or, if it is longer than `most`, its first `most` + 1 bytes."""
    bits = _WINDOW_BITS.get(encoding.lower())
    if bits is None:
        raise UnknownEncodingError("the Content-Encoding should be gzip or deflate")
    inflater = zlib.decompressobj(bits)
    try:
        result = inflater.decompress(body, most + 1)
    except zlib.error as error:
        raise InputError(f"the body is not valid {encoding.decode()}: {error}") from None
    if len(result) <= most and (not inflater.eof or inflater.unused_data):
        raise InputError(f"the body is not one whole {encoding.decode()} stream")
    return result
