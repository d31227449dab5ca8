"""Several workers on one listening socket.

They are forked after the models are warm, so they share that memory, and a replacement answers at once. For the same
reason the supervisor keeps its own copy of the models current. It runs no threads, which makes forking safe.
"""

import logging
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess

from widemargin_service.inference.metrics.counters import SharedCounters
from widemargin_service.inference.registry import Registry
from widemargin_service.inference.service import InferenceService
from widemargin_service.logs import log
from widemargin_service.process.worker import Worker

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_POLL_SECONDS = 0.1


def stop_on_signals(server: Supervisor | Worker) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, server.handle_exit)


class Supervisor:
    def __init__(
        self,
        registry: Registry,
        reload_seconds: float,
        worker_counters: Sequence[SharedCounters],
        new_service: Callable[[SharedCounters], InferenceService],
        new_worker: type[Worker],
    ) -> None:
        self._registry, self._reload_seconds = registry, reload_seconds
        self._worker_counters, self._new_service, self._new_worker = worker_counters, new_service, new_worker
        self._workers: dict[SharedCounters, BaseProcess] = {}
        self._grpc_address: str | None = None
        self._stopping = False

    def serve_until_stopped(self, listener: socket.socket, grpc_address: str | None) -> None:
        self._grpc_address = grpc_address
        try:
            self._supervise(listener)
        finally:
            listener.close()
            for process in self._workers.values():
                process.terminate()
            for process in self._workers.values():
                process.join()

    def handle_exit(self, number: int, frame: object) -> None:
        self._stopping = True

    def _supervise(self, listener: socket.socket) -> None:
        refreshed = time.monotonic()
        for counters in self._worker_counters:
            self._start(counters, listener)
        while not self._stopping:
            for counters, process in self._workers.items():
                if not process.is_alive() and not self._stopping:
                    log(logging.ERROR, "worker died", worker=process.pid, status=process.exitcode)
                    self._start(counters, listener)
            if 0 < self._reload_seconds <= time.monotonic() - refreshed:
                self._registry.refresh()
                refreshed = time.monotonic()
            time.sleep(min(_POLL_SECONDS, self._reload_seconds or _POLL_SECONDS))

    def _start(self, counters: SharedCounters, listener: socket.socket) -> None:
        process = multiprocessing.get_context("fork").Process(target=self._work, args=(counters, listener, os.getpid()))
        # A signal that came between the fork and the worker's own handler would be lost, so it is held back.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        self._workers[counters] = process
        log(logging.INFO, "worker started", worker=process.pid)

    def _work(self, counters: SharedCounters, listener: socket.socket, supervisor: int) -> None:
        counters.take_over()
        self._registry.counters = None
        worker = self._new_worker(self._new_service(counters), supervisor)
        stop_on_signals(worker)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        worker.serve_until_stopped(listener, self._grpc_address)
