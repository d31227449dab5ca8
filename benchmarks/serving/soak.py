"""Load through model swaps, a million requests and a SIGTERM. Exits with 1 if a request is lost or memory grows."""

import argparse
import http.client
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx

import widemargin
from benchmarks.serving import workloads
from benchmarks.serving.load import CONNECTIONS, Call, Running, free_port, running, widemargin_command
from benchmarks.table import Table, size

_MOST_GROWTH = 2e6
_PATIENCE_SECONDS = 30


def swap(server: Running, versions: list[bytes], count: int, folder: Path) -> None:
    """Publish `count` versions, each once the one before it is being served."""
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        for number in range(2, 2 + count):
            (folder / ".next").write_bytes(versions[number % len(versions)])
            (folder / ".next").replace(folder / f"{number}.wm")
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while client.get(f"/v2/models/small/versions/{number}/ready").is_error:
                if time.monotonic() > deadline:
                    raise RuntimeError(f"version {number} was never served")
                time.sleep(0.01)


def call_until_refused(port: int, call: Call) -> tuple[int, int]:
    """Requests answered and lost. wrk cannot tell a refused connection, which loses nothing, from a dropped request."""
    answered, lost, deadline = 0, 0, time.monotonic() + _PATIENCE_SECONDS
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_SECONDS)) as connection:
        while time.monotonic() < deadline:
            try:
                connection.request("POST", call.path, call.body, dict(call.headers))
                response = connection.getresponse()
                is_whole = response.status == 200 and response.read().endswith(b"]}")
                answered, lost = answered + is_whole, lost + (not is_whole)
            except ConnectionRefusedError:
                return answered, lost
            except (OSError, http.client.HTTPException):
                lost += 1
                connection.close()
    raise RuntimeError("the server did not stop")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--swaps", type=int, default=100)
    arguments = parser.parse_args()
    split, port = workloads.small(), free_port()
    call = workloads.v1("small", split.test_rows[:1])
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(CONNECTIONS) as pool:
        root, folder, versions = Path(scratch), Path(scratch, "small"), []
        folder.mkdir()
        for cost in 1, 10:
            widemargin.SVC(C=cost).fit(split.train_rows, split.train_target).save(folder / "1.wm")
            versions.append((folder / "1.wm").read_bytes())
        with running(widemargin_command(port, root, "--reload-seconds", 0.05), port, call, root) as server:
            table = Table("Phase", "Requests", "Lost", "Memory at the start", "At the end")

            def phase(name: str, is_done: Callable[[int], bool]) -> tuple[int, int]:
                """The requests lost, and the growth in memory."""
                before, answered, lost = server.resident_bytes(), 0, 0
                while not is_done(answered):
                    result = server.load(call, 2, root)
                    answered, lost = answered + result.requests, lost + result.failures
                    if not result.requests:
                        raise RuntimeError("the server has stopped answering")
                after = server.resident_bytes()
                table.row(name, f"{answered:,}", lost, size(before), size(after))
                return lost, after - before

            lost_at_first, _ = phase("Warm-up", lambda answered: answered > 0)
            swaps = pool.submit(swap, server, versions, arguments.swaps, folder)
            lost_in_swaps, _ = phase(f"{arguments.swaps} swaps", lambda _: swaps.done())
            swaps.result()
            lost_when_steady, growth = phase("Steady", lambda answered: answered >= arguments.requests)
            clients = [pool.submit(call_until_refused, port, call) for _ in range(CONNECTIONS)]
            time.sleep(1)
            server.process.terminate()
            answered, lost = map(sum, zip(*(client.result() for client in clients), strict=True))
            table.row("SIGTERM", f"{answered:,}", lost, None, None)
            status = server.process.wait()
    return int(any((status, lost_at_first, lost_in_swaps, lost_when_steady, lost, growth > _MOST_GROWTH)))


if __name__ == "__main__":
    sys.exit(main())
