"""Running the small requests that arrive in one turn of the event loop as a single batch.

For a few rows, nearly all of the model's time is fixed cost. There is no timer, so a lone request waits for nothing,
and a row's result does not depend on its batch.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.model.outputs import Prediction
from widemargin_service.inference.request import InferenceRequest, Instances

MOST_BATCHED_ROWS = 16
"""A larger request gains too little from sharing to pay for being copied."""

type _Waiting = list[tuple[InferenceRequest, asyncio.Future[Prediction]]]


class Batcher:
    def __init__(self, predict: Callable[[Instances, list[InferenceRequest]], Prediction]) -> None:
        """`predict` takes the rows of some requests, joined, and those requests."""
        self._predict = predict
        self._batches: dict[object, _Waiting] = {}

    def submit(self, request: InferenceRequest) -> asyncio.Future[Prediction]:
        instances = request.instances
        if not self._batches:
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._flush)
        if isinstance(instances, list):
            layout: object = type(instances[0])
        else:
            layout = id(request) if isinstance(instances, dict) else (instances.dtype, instances.shape[1:])
        future: asyncio.Future[Prediction] = self._loop.create_future()
        self._batches.setdefault((layout, request.outputs), []).append((request, future))
        return future

    def _flush(self) -> None:
        batches, self._batches = self._batches, {}
        for batch in batches.values():
            if len(batch) > 1 and self._run_together(batch):
                continue
            for request, future in batch:
                try:
                    future.set_result(self._predict(request.instances, [request]))
                except Exception as error:
                    if not future.done():
                        future.set_exception(error)

    def _run_together(self, batch: _Waiting) -> bool:
        """False if any request fails. Each then runs alone, so that an error reaches only the caller who caused it."""
        parts: list[Any] = [request.instances for request, _ in batch]
        instances = [row for part in parts for row in part] if isinstance(parts[0], list) else np.concatenate(parts)
        try:
            prediction = self._predict(instances, [request for request, _ in batch])
        except Exception:
            return False
        start = 0
        for request, future in batch:
            rows = slice(start, start := start + request.row_count)
            if not future.done():
                future.set_result(prediction.part(rows))
        return True
