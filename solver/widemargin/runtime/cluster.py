"""Running tasks on this process's threads or, where joblib's active backend is Dask, on that cluster's workers.

Tasks go straight to the backend's client. `joblib.Parallel` would wait for ever on a task that Dask has given up on,
and would scatter the data, which is then lost with the workers that hold it.
"""

import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

from widemargin.errors import InputError
from widemargin.runtime.forks import cached_property
from widemargin.runtime.threads import parallel_map

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER, _SECONDS_TO_FETCH = 15, 120, 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Within the block, this thread's tasks run on the workers of the Dask scheduler at `address`."""
    from joblib import parallel_config

    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise InputError(
            f"a cluster needs Dask; install widemargin's cluster extra, or run: pip install distributed ({error})"
        ) from None
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"no Dask scheduler can be reached at {address}: {error}") from None
    with client, parallel_config(backend="dask", client=client):
        try:
            client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no worker after {_SECONDS_FOR_A_WORKER} s") from None
        for worker, theirs in client.run(version, "widemargin", on_error="return").items():
            if not isinstance(theirs, OSError) and theirs != (ours := version("widemargin")):  # OSError: it just died.
                raise InputError(f"the Dask worker at {worker} needs widemargin {ours}, but reports: {theirs}")
        yield


def active_client() -> Any:
    """None unless the backend is Dask. Also None within a task, which would hold up a worker by waiting for others."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    from joblib.parallel import get_active_backend

    with suppress(ValueError):
        distributed.get_worker()
        return None
    client = getattr(get_active_backend()[0], "client", None)
    return client if isinstance(client, distributed.Client) else None


class _Shelf[Shared]:
    """Holds the part that was last asked for. It travels as opaque bytes, without anything that it has built."""

    def __init__(self, builders: Sequence[Callable[[], Shared]] | bytes) -> None:
        self._source, self._lock = builders, threading.Lock()
        self._built: dict[int, Shared] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source
        return _Shelf, (source if isinstance(source, bytes) else import_module("cloudpickle").dumps(source),)

    @cached_property
    def _builders(self) -> Sequence[Callable[[], Shared]]:
        return pickle.loads(self._source) if isinstance(self._source, bytes) else self._source

    def __getitem__(self, part: int) -> Shared:
        with self._lock:
            if part not in self._built:
                self._built.clear()
                self._built[part] = self._builders[part]()
            return self._built[part]


def _run[Shared, Item, Result](
    work: Callable[[Shared, Item], Result], part: int, item: Item, shelf: _Shelf[Shared]
) -> Result:
    return work(shelf[part], item)


class Workers[Shared]:
    """Each builder makes one part of what the tasks share, such as a fold. A worker is sent them all, once."""

    def __init__(self, *builders: Callable[[], Shared]) -> None:
        self._shelf, self._client = _Shelf(builders), active_client()

    def map[Item, Result](
        self,
        work: Callable[[Shared, Item], Result],
        items: Sequence[Item],
        threads: int,
        part: int = 0,
        on_result: Callable[[Result], None] = lambda result: None,
    ) -> list[Result]:
        """work(the part, item) for each item, in order. `on_result` is called in this process, from any thread."""
        if self._client is not None:
            return self._map_remotely([partial(_run, work, part, item) for item in items], on_result)
        shared = self._shelf[part]

        def run(item: Item) -> Result:
            on_result(result := work(shared, item))
            return result

        return parallel_map(run, items, threads)

    @cached_property
    def _sent(self) -> Any:
        """The shelf as a task's result, which the scheduler can make again even if every worker dies."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(lambda shelf: shelf, self._shelf, pure=False)

    def _share(self) -> None:
        """Give each worker a copy, since Dask first offers a task only to those that hold its data."""
        client, sent = self._client, self._sent
        workers = client.nthreads().keys()
        # Between maps Dask would drop all copies but one. It keeps one for each waiting task, and these never run.
        self._keepers = client.map(id, [sent] * len(workers), pure=False, resources={"widemargin-never": 1})
        lacking = workers - set(client.who_has([sent]).get(sent.key, ()))
        fetches = [client.submit(id, sent, workers=name, allow_other_workers=True, pure=False) for name in lacking]
        with suppress(TimeoutError):  # A worker that is slow or busy takes tasks from the others later.
            list(sys.modules["distributed"].as_completed(fetches, loop=client.loop, timeout=_SECONDS_TO_FETCH))

    def _map_remotely[Result](
        self, tasks: list[Callable[..., Result]], on_result: Callable[[Result], None]
    ) -> list[Result]:
        distributed, results = sys.modules["distributed"], {}
        try:
            self._share()
            futures = [self._client.submit(task, self._sent, pure=False) for task in tasks]
            try:
                for future in distributed.as_completed(futures, loop=self._client.loop):
                    results[future.key] = future.result()
                    on_result(results[future.key])
            finally:
                for future in futures:
                    future.release()
        except distributed.KilledWorker:
            raise InputError("a task ended every Dask worker that tried it; give the workers more memory") from None
        except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError):
            raise ConnectionError("the Dask scheduler was lost, or it cancelled the job") from None
        return [results[future.key] for future in futures]
