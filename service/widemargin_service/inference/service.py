"""The one path from a request to its response, whatever the protocol or the transport."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np

from widemargin.model.outputs import Prediction
from widemargin_service.errors import BusyError
from widemargin_service.inference.batching import MOST_BATCHED_ROWS
from widemargin_service.inference.executors import LOOP_SECONDS, Executors
from widemargin_service.inference.metrics.counters import SharedCounters
from widemargin_service.inference.metrics.drift import DriftMeter
from widemargin_service.inference.metrics.exposition import ServiceCollector
from widemargin_service.inference.metrics.meters import NO_MODEL, ModelRun, RequestMeter
from widemargin_service.inference.prediction_log import PredictionLog
from widemargin_service.inference.predictor import Predictor
from widemargin_service.inference.registry import Registry
from widemargin_service.inference.request import InferenceRequest
from widemargin_service.inference.request_ids import RequestIds
from widemargin_service.inference.version import Version
from widemargin_service.logs import logger
from widemargin_service.settings import Settings

type Encode[T] = Callable[[Prediction, InferenceRequest, Version], T]

SMALL_BYTES = 1 << 18
"""A message up to this size is decoded on the event loop."""
_DECODE_SECONDS_PER_BYTE = 5e-9
_CONVERT_SECONDS_PER_BYTE = 1e-8  # From Python objects to an array.


class InferenceService:
    """What one process's requests share. It belongs to one event loop."""

    def __init__(
        self,
        registry: Registry,
        settings: Settings,
        counters: SharedCounters,
        all_counters: Sequence[SharedCounters],
        threads: int,
    ) -> None:
        """`counters` and `threads` are this process's own. A scrape adds up `all_counters`."""
        self.registry, self.settings = registry, settings
        self.collector = ServiceCollector(all_counters, registry)
        self.executors = Executors(settings.max_backlog_seconds)
        self.in_flight = counters.in_flight
        self.unrouted_meter = RequestMeter(counters, NO_MODEL)
        self.request_id = RequestIds().echoed_or_made
        self.is_draining = False
        folder = settings.prediction_log
        self._log = PredictionLog(Path(folder), settings.prediction_log_bytes) if folder else None
        self._counters, self._threads, self._admitted = counters, threads, 0
        self._models: Mapping[str, tuple[Version, ...]] = {}
        self._predictors: dict[Version, Predictor] = {}
        self._by_name: dict[tuple[str | None, str | None], Predictor] = {}
        """Only a name that finds a version gets in, so callers cannot make this grow."""
        self._follow_registry()

    def require_ready(self) -> None:
        if self.is_draining:
            raise BusyError("the server is shutting down")
        if not self.registry.models:
            raise BusyError("no model is loaded yet")

    def predictor(self, name: str | None, version: str | None = None) -> Predictor:
        """With no name, the only model's; with no version, the highest."""
        if self._models is not self.registry.models:
            self._follow_registry()
        if (predictor := self._by_name.get((name, version))) is None:
            found = self.registry.find(self.registry.only_name() if name is None else name, version)
            predictor = self._by_name[name, version] = self._predictor_of(found)
        return predictor

    async def infer[T](
        self,
        predictor: Predictor,
        size: int,
        decode: Callable[[], InferenceRequest],
        encode: Encode[T],
        request_id: bytes,
    ) -> T:
        """Answer a message of `size` bytes. Each step runs on the event loop if it is short, and on a thread if not."""
        if self._admitted >= self.settings.max_in_flight:
            raise BusyError("too many requests are in flight; try again shortly")
        self._admitted += 1
        try:
            is_small = size <= SMALL_BYTES
            request = decode() if is_small else await self.executors.run(size * _DECODE_SECONDS_PER_BYTE, decode)
            request.id, request.size = request_id, size
            seconds = predictor.admission.admit(request)
            if not isinstance(request.instances, np.ndarray):
                seconds += size * _CONVERT_SECONDS_PER_BYTE
            if seconds > LOOP_SECONDS:
                response: T
                run, response = await self.executors.run(seconds, self._run_and_encode, predictor, request, encode)
                predictor.record(run, [request])
                return response
            if request.row_count <= MOST_BATCHED_ROWS:
                prediction = await predictor.batcher.submit(request)
            else:
                prediction = predictor.predict(request.instances, [request])
            return encode(prediction, request, predictor.version)
        finally:
            self._admitted -= 1

    def _run_and_encode[T](
        self, predictor: Predictor, request: InferenceRequest, encode: Encode[T]
    ) -> tuple[ModelRun, T]:
        run = predictor.run(request.instances, request.outputs, self._threads)
        return run, encode(run.prediction, request, predictor.version)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Reload models and write the prediction log until the block ends, and then let go of the threads."""
        stopped = threading.Event()
        if self.settings.reload_seconds:
            # A daemon, so that a volume that hangs cannot keep the process from exiting.
            arguments = asyncio.get_running_loop(), stopped
            threading.Thread(target=self._reload_until, args=arguments, name="reload", daemon=True).start()
        try:
            with self._log.writing() if self._log else nullcontext():
                yield
        finally:
            self.is_draining = True
            stopped.set()
            self.executors.shut_down()

    def _reload_until(self, loop: asyncio.AbstractEventLoop, stopped: threading.Event) -> None:
        while not stopped.wait(self.settings.reload_seconds):
            try:
                self.registry.refresh()
            except Exception:
                logger.exception("reload failed")
            if self._models is not self.registry.models:
                with suppress(RuntimeError):  # The loop may have closed meanwhile.
                    loop.call_soon_threadsafe(self._follow_registry)

    def _follow_registry(self) -> None:
        """Let go of versions that are unloaded, and give new ones their metrics, at zero."""
        self._models, self._by_name = self.registry.models, {}
        for predictor in self._predictors.values():
            predictor.drift_meter = None
        self._predictors = {version: self._predictor_of(version) for each in self._models.values() for version in each}
        for *_, default in self._models.values():
            if (histograms := default.model.inputs.histograms) is not None:
                self._predictors[default].drift_meter = DriftMeter(self._counters, default, histograms)

    def _predictor_of(self, version: Version) -> Predictor:
        return self._predictors.get(version) or Predictor(version, self._counters, self.settings, self._log)
