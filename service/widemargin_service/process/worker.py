"""One process that answers, on uvicorn's own protocol. `uvicorn_worker.py` extends it where it knows the version."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn

from widemargin_service.http.app import app_for
from widemargin_service.inference.service import InferenceService
from widemargin_service.logs import log

BACKLOG = 2048
MOST_HEADER_BYTES = 1 << 16
# Longer than the 60 s of common load balancers, which must be the ones to close an idle connection.
KEEP_ALIVE_SECONDS = 75

_EXTENDED_VERSION = "0.59"
_GRPC_GRACE_SECONDS = 3600  # As over HTTP, calls in flight may finish; whoever sent the signal sets the deadline.
_POLL_SECONDS = 0.02
# The event loop waits this long for the GIL each time, while a large batch runs Python on another thread.
_SWITCH_SECONDS = 2e-4


class Worker(uvicorn.Server):
    protocol: Any = "h11"
    """Of uvicorn's two, the one that limits a request's head."""

    def __init__(self, service: InferenceService, supervisor: int | None = None) -> None:
        """`supervisor` is the process that this one must not outlive."""
        self._service, self._supervisor = service, supervisor
        self._grpc_address: str | None = None
        self._grpc: Any = None
        config = uvicorn.Config(
            app_for(service),
            interface="asgi3",
            http=self.protocol,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            h11_max_incomplete_event_size=MOST_HEADER_BYTES,
        )
        super().__init__(config)

    def serve_until_stopped(self, listener: socket.socket, grpc_address: str | None) -> None:
        self._grpc_address = grpc_address
        sys.setswitchinterval(_SWITCH_SECONDS)
        # Once it has freed a block this large, glibc keeps smaller ones, and a batch's buffers cause no page faults.
        bytes(1 << 23)
        self.run([listener])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again afterwards, so a clean stop has status 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._service.is_draining = True

    async def on_tick(self, counter: int) -> bool:
        if self._supervisor is not None and self._supervisor != os.getppid():
            self.handle_exit(signal.SIGTERM, None)
        return await super().on_tick(counter)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if self._grpc_address:  # First, so that a worker that answers a probe also answers gRPC.
            from widemargin_service.grpc.server import start_server

            self._grpc = await start_server(self._service, self._grpc_address)
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Go on answering, probes too, until the requests in flight are done. Then stop listening, and close."""
        in_flight, drained = set(self.server_state.tasks), time.monotonic() + self._service.settings.drain_seconds
        await self._until(lambda: time.monotonic() >= drained and all(task.done() for task in in_flight))
        if self._grpc:
            stopping = asyncio.create_task(self._grpc.stop(_GRPC_GRACE_SECONDS))
            await self._until(stopping.done)
            await self._grpc.stop(None)  # After a second Ctrl-C, calls are still in flight.
        await self._close(sockets or [])

    async def _close(self, listeners: list[socket.socket]) -> None:
        await super().shutdown(listeners)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not self.force_exit:
            await asyncio.sleep(_POLL_SECONDS)
            if condition():
                return


def worker_class() -> type[Worker]:
    if not uvicorn.__version__.startswith(f"{_EXTENDED_VERSION}."):
        effect = f"answers are slower, and a request's head has no time limit; install uvicorn {_EXTENDED_VERSION}"
        log(logging.WARNING, "uvicorn is not extended", version=uvicorn.__version__, effect=effect)
        return Worker
    from widemargin_service.process.uvicorn_worker import ExtendedWorker

    return ExtendedWorker
