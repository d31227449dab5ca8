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
from dataclasses import replace
from multiprocessing.process import BaseProcess

from widemargin_service.context import Context
from widemargin_service.logs import log
from widemargin_service.metrics.ledger import Page
from widemargin_service.worker import Worker

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_POLL_SECONDS = 0.1


def stop_on_signals(server: "Supervisor | Worker") -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, server.handle_exit)


class Supervisor:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._workers: dict[Page, BaseProcess] = {}
        self._stopping = False

    def serve_until_stopped(self, listener: socket.socket) -> None:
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
        context, looked = self._context, time.monotonic()
        for page in context.pages:
            if page is not context.page:
                self._start(page, listener)
        while not self._stopping:
            for page, process in self._workers.items():
                if not process.is_alive() and not self._stopping:
                    log(logging.ERROR, "worker died", worker=process.pid, status=process.exitcode)
                    self._start(page, listener)
            if 0 < context.settings.reload_seconds <= time.monotonic() - looked:
                context.registry.refresh()
                looked = time.monotonic()
            time.sleep(min(_POLL_SECONDS, context.settings.reload_seconds or _POLL_SECONDS))

    def _start(self, page: Page, listener: socket.socket) -> None:
        process = multiprocessing.get_context("fork").Process(target=self._work, args=(page, listener, os.getpid()))
        # A signal that came between the fork and the worker's own handler would be lost, so it is held back.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        self._workers[page] = process
        log(logging.INFO, "worker started", worker=process.pid)

    def _work(self, page: Page, listener: socket.socket, supervisor: int) -> None:
        page.take_over(os.getpid())
        self._context.registry.page = None
        worker = Worker(replace(self._context, page=page), supervisor)
        stop_on_signals(worker)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        worker.serve_until_stopped(listener)
