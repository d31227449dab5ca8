"""An object in a process of its own, so that it can be stopped in mid-call and can crash alone."""

import multiprocessing
import os
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

_SETTLING_SECONDS = 0.02  # Thread pools spin for a moment after their work, which would slow the next worker.


class TooSlow(Exception):
    """A call passed its limit, and its worker was stopped."""


class Failed(Exception):
    """A call raised an error, or its worker died."""


def prepare_environment() -> None:
    """Call before the first worker starts. OpenBLAS is left to choose its own kernels."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    multiprocessing.set_forkserver_preload(["sklearn.svm", "sklearn.datasets", "sklearnex.svm"])


def _serve(connection: Connection, factory: Callable[[], Any], environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    os.dup2(2, 1)  # What a peer prints stays out of the tables.
    subject = factory()
    while True:
        method, arguments = connection.recv()
        try:
            connection.send(getattr(subject, method)(*arguments))
        except Exception as error:
            connection.send(Failed(f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"))


class Worker:
    def __init__(self, factory: Callable[[], Any], environment: Mapping[str, str]) -> None:
        context = multiprocessing.get_context("forkserver")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, factory, environment), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, method: str, *arguments: Any, limit: float | None = None) -> Any:
        time.sleep(_SETTLING_SECONDS)
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(limit):
                self.close()
                raise TooSlow(f"stopped after {limit:.3g} s")
            result = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            raise Failed(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(result, Failed):
            raise result
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
