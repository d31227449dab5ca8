import gzip
import json
import resource
import select
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.service.harness import PROGRAM, Server, error_of, slow_batch, slow_model, two_labels, until

PATH = "/v1/models/pets:predict"


def head(length, extra=""):
    return f"POST {PATH} HTTP/1.1\r\nHost: test\r\n{extra}Content-Length: {length}\r\n\r\n".encode()


def answer_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def test_a_large_body_is_refused_before_it_is_sent(server):
    with server.connect() as connection:
        connection.sendall(head(27_000_000, "Expect: 100-continue\r\n"))
        status, body = answer_on(connection)
    assert status == 413 and str(16 << 20) in body["error"]


def test_a_large_body_is_refused_however_it_comes(server):
    spaces = b" " * 17_000_000
    assert "limit" in error_of(server.post(PATH, content=spaces), 413)
    members = gzip.compress(spaces[:1_000_000]) * 17
    assert "limit" in error_of(server.post(PATH, content=members, headers={"Content-Encoding": "gzip"}), 413)
    assert "limit" in error_of(server.post(PATH, content=iter([spaces])), 413)
    assert "limit" in error_of(
        server.post(PATH, content=gzip.compress(spaces), headers={"Content-Encoding": "gzip"}), 413
    )


@pytest.mark.parametrize(
    ("path", "mebibytes", "status"),
    [(PATH, 17, 413), ("/v1/models/ghost:predict", 8, 404), ("/nowhere", 8, 404), ("/v1/models", 8, 405)],
)
def test_an_early_refusal_reaches_a_client_that_sends_everything_first(server, path, mebibytes, status):
    """urllib says `Connection: close`, and reads nothing until it has sent the body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        opener.open(server.url + path, b" " * (mebibytes << 20))
    assert refusal.value.code == status and "error" in json.load(refusal.value)


@pytest.mark.parametrize(("start", "status"), [(b"GET / HTTP/1.1\r\nX: ", 431), (b"hello\r\n", 400)])
def test_so_does_a_refusal_of_its_head(server, start, status):
    with server.connect() as connection:
        connection.sendall(start + b"x" * (8 << 20))
        assert answer_on(connection)[0] == status


def test_rows(server):
    assert len(server.predict("pets", [[0]] * 100_000).json()["predictions"]) == 100_000
    assert "100001 rows" in error_of(server.predict("pets", [[0]] * 100_001), 413)
    assert "100001 rows" in error_of(server.infer_binary("pets", [("x", [100_001], "UINT8", bytes(100_001))]), 413)
    assert "100000 rows" in error_of(server.post(PATH, content='{"instances": [' + "[]," * 2_000_000 + "[]]}"), 413)


@pytest.mark.parametrize(("depth", "status"), [(32, 200), (33, 413), (100_000, 413)])
def test_nesting(server, depth, status):
    nested, brackets_in_text = "[" * (depth - 1) + "]" * (depth - 1), '\\"' + "[" * 50
    body = f'{{"instances": [[0]], "text": "{brackets_in_text}", "extra": {nested}}}'
    assert server.post(PATH, content=body).status_code == status


def test_endless_headers_and_bad_http(server):
    with server.connect() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX: ".ljust(1 + (1 << 16), b"x"))
        assert answer_on(connection)[0] == 431
    with server.connect() as connection:
        connection.sendall(b"hello\r\n\r\n")
        assert answer_on(connection) == (400, {"error": "the request is not valid HTTP/1.1"})


@pytest.mark.parametrize("offer", ["", "Connection: Upgrade\r\nUpgrade: h2c\r\n"])
@pytest.mark.parametrize(("version", "status"), [("1.0", 200), ("1.1", 400)])
def test_only_the_older_http_may_name_no_host(server, version, status, offer):
    with server.connect() as connection:
        connection.sendall(f"GET /v1/models HTTP/{version}\r\n{offer}\r\n".encode())
        assert answer_on(connection)[0] == status


def test_pipelined_requests_are_answered_in_order(server):
    bodies = b'{"instances": [[0]]}', b"{}", b'{"instances": [[1]]}'
    with server.connect() as connection:
        connection.sendall(f"HEAD {PATH} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
        connection.sendall(b"".join(head(len(body)) + body for body in bodies) + head(0, "Connection: close\r\n"))
        answers = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [int(answer[:3]) for answer in answers] == [405, 200, 400, 200, 400]
    assert answers[0].endswith(b"\r\n\r\n") and answers[1].endswith(b'["cat"]}')


def test_slow_clients_are_cut_off(folder):
    with Server(folder / "pets.wm", "--body-seconds", 0.3) as server, ExitStack() as stack:
        silent, *slow = (stack.enter_context(server.connect()) for _ in range(4))
        for connection, start in zip(slow, [b"POST /pre", head(50), head(50) + b'{"inst'], strict=True):
            connection.sendall(start)
        assert [answer_on(connection)[0] for connection in slow] == [408] * 3
        assert silent.recv(1) == b""
        assert server.metric("widemargin_requests_total", model="pets", code="408") == 2
        assert server.metric("widemargin_requests_in_flight") == 0


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    two_labels("cat", "dog").save(folder / "pets.wm")
    slow_model().save(folder / "slow.wm")
    limits = {
        "BODY_SECONDS": "600",
        "MAX_IN_FLIGHT": "3",
        "MAX_BUFFERED_BYTES": "500000",
        "MAX_BACKLOG_SECONDS": "0",
        "MAX_ANSWER_VALUES": "5",
    }
    with Server(folder, env={f"WIDEMARGIN_{name}": value for name, value in limits.items()}) as running:
        yield running


def assert_busy(response):
    assert "try again" in error_of(response, 503) and response.headers["retry-after"] == "1"


def test_requests_in_flight(tmp_path):
    slow_model().save(tmp_path / "slow.wm")
    with Server(tmp_path, "--max-in-flight", 1) as server, ThreadPoolExecutor() as pool:
        rows = slow_batch(1)
        batches = [pool.submit(server.predict, "slow", rows) for _ in range(2)]
        (refused,) = until(lambda: [batch for batch in batches if batch.done()])
        assert_busy(refused.result())
        assert server.get("/v2/health/ready").status_code == 200
        assert sorted(batch.result().status_code for batch in batches) == [200, 503]
        assert server.predict("slow", [[0]]).status_code == 200


def test_clients_that_leave_are_counted_and_too_many_uploads_are_shed(small):
    with ExitStack() as stack:
        connections = [stack.enter_context(small.connect()) for _ in range(4)]
        for connection in connections[:3]:
            connection.sendall(head(50))
        until(lambda: small.metric("widemargin_requests_in_flight") == 3)
        assert small.predict("pets", [[0]]).status_code == 200
        connections[3].sendall(head(50))
        (shed,), _, _ = select.select(connections, [], [], 60)
        assert answer_on(shed)[0] == 503
    until(lambda: small.metric("widemargin_requests_total", code="499") >= 2)
    until(lambda: small.metric("widemargin_requests_in_flight") == 0)


def test_a_thousand_stalled_clients_keep_nobody_out(folder):
    """The server starts with the usual soft limit of 1,024 open files."""
    _, hard = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    lowered = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, {hard}));"
    with Server(folder / "pets.wm", program=[*PROGRAM[:-1], lowered + PROGRAM[-1]]) as server, ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1030):
            stack.enter_context(server.connect()).sendall(head(50) + b'{"inst')
        until(lambda: server.metric("widemargin_requests_in_flight") >= 1024)
        assert {server.predict("pets", [[0]]).status_code for _ in range(20)} == {200}


def test_a_stalled_large_body_gives_way(folder):
    with Server(folder / "pets.wm", "--max-buffered-bytes", 500_000) as server, server.connect() as stalled:
        stalled.sendall(head(900_000) + b" " * 400_000)
        large = '{"instances": [[0]]}' + " " * 400_000
        until(lambda: server.post(PATH, content=large).status_code == 503)
        until(lambda: server.post(PATH, content=large).status_code == 200)
        assert answer_on(stalled) == (408, {"error": "the request stalled while others waited"})


def test_bytes_in_flight(small):
    large = '{"instances": [[0]]}' + " " * 400_000
    with small.connect() as connection:
        connection.sendall(head(900_000) + b" " * 400_000)
        # Each of these takes a turn of the server's loop, in which it also reads more of that body.
        assert {small.predict("pets", [[0]]).status_code for _ in range(50)} == {200}
        assert_busy(small.post(PATH, content=large))
    until(lambda: small.metric("widemargin_requests_in_flight") == 0)
    assert small.post(PATH, content=large).status_code == 200


def test_a_large_batch_sheds_others_but_blocks_no_small_request(small):
    rows = slow_batch(1)
    with ThreadPoolExecutor() as pool:
        batches = [pool.submit(small.predict, "slow", rows) for _ in range(2)]
        (refused,) = until(lambda: [batch for batch in batches if batch.done()])
        assert_busy(refused.result())
        assert small.predict("slow", [[0]] * 30).status_code == small.predict("pets", [[0]]).status_code == 200
        batches.remove(refused)
        assert not batches[0].done()
        assert batches[0].result().status_code == 200


def test_the_size_of_an_answer(small):
    assert small.predict("pets", [[0]] * 5, outputs=["scores"]).status_code == 200
    assert "6 values" in error_of(small.predict("pets", [[0]] * 6, outputs=["scores"]), 413)
