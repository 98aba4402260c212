"""Slow clients, clients that leave, and the memory that requests may hold."""

import contextlib
import socket

import harness
import numpy as np
import pytest
from harness import Client, Server, board, wait_until

pytestmark = pytest.mark.threads


def start_request(server, length, sent):
    link = socket.create_connection(("127.0.0.1", server.port))
    link.sendall(f"POST /evaluate HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n".encode() + sent)
    return link


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"POST /evalu",
        b"POST /evaluate HTTP/1.1\r\nX: ",
        b"POST /evaluate HTTP/1.1\r\nContent-Length: 9999\r\n\r\n",
    ],
)
def test_a_trickle_is_cut_off(small, start):
    with Server(small, "--client-timeout=0.3") as server, socket.create_connection(("127.0.0.1", server.port)) as link:
        link.sendall(start)
        link.settimeout(0.05)

        def is_cut_off():
            try:
                link.sendall(b"a" if start else b"")
                return link.recv(1) == b""
            except TimeoutError:
                return False
            except ConnectionError:
                return True

        wait_until(is_cut_off)


def test_the_clock_stops_while_the_server_computes(slow):
    with Server(slow, "--backend=reference", "--threads=1", "--client-timeout=0.5", "--cache-mb=0") as server:
        count = {"build-tsan": 30, "build-asan": 100}.get(harness.BINARY.parent.name, 300)  # over a second on each
        server.send("POST", "/evaluate", {"positions": [{"input": harness.packed("bits", board(0))}] * count})
        assert server.receive()[0] == 200


def test_unfinished_requests_share_a_budget_that_spares_small_ones(small):
    with Server(small, "--max-pending-mb=8") as server:
        # A small request fills the last of the share. A large one would be refused if a scrape's reply were in flight.
        last = 32 << 10
        with contextlib.ExitStack() as unfinished:
            unfinished.enter_context(start_request(server, 7 << 20, b" " * ((6 << 20) - last)))
            wait_until(lambda: server.metrics()["pending_bytes"] == (6 << 20) - last)
            unfinished.enter_context(start_request(server, 2 * last, b" " * last))
            wait_until(lambda: server.metrics()["pending_bytes"] == 6 << 20)
            status, reply = server.request("POST", "/evaluate", b" " * (1 << 20) + harness.encode({"input": board(0)}))
            assert (status, reply["error"]["code"], server.headers["Retry-After"]) == (503, "no_memory", "1")
            assert server.evaluate(input=board(0))
        wait_until(lambda: server.metrics()["pending_bytes"] == 0)
        assert server.request("POST", "/evaluate", b" " * (1 << 20) + harness.encode({"input": board(0)}))[0] == 200
        status, reply = server.request("POST", "/evaluate", b" " * (7 << 20))
        assert status == 413 and "--max-pending-mb" in reply["error"]["message"]


def test_a_short_body_that_would_unpack_past_the_budget_is_refused(tmp_path):
    path = harness.echo_network(20000).save(tmp_path / "echo.onnx")
    position = {"input": harness.packed("bits", np.zeros(20000))}
    with Server(path, "--max-pending-mb=8") as server:
        assert server.request("POST", "/evaluate", {"positions": [position] * 100})[0] == 413
        assert server.evaluate(positions=[position] * 5) and server.metrics()["pending_bytes"] == 0


def test_clients_that_leave_at_any_point_leave_nothing(small):
    body = harness.encode({"positions": [{"input": board(seed)} for seed in range(20)]})
    with Server(small, "--cache-mb=0") as server:
        for sent in [0, 100, len(body) - 1, len(body)] * 25:
            start_request(server, len(body), body[:sent]).close()
        wait_until(
            lambda: (
                [server.metrics()[name] for name in ("connections", "pending_bytes", "queued_positions")] == [1, 0, 0]
            )
        )


def test_connections_past_the_limit_wait_their_turn(small):
    with Server(small, "--max-connections=8", "--threads=1") as server, contextlib.ExitStack() as stack:
        assert server.get("/health")["limits"]["max_connections"] == 8
        links = [stack.enter_context(start_request(server, 10, b"")) for _ in range(7)]
        wait_until(lambda: server.metrics()["connections"] == 8)
        late = Client(server.port)
        late.send("GET", "/health/live")
        assert server.metrics()["connections"] == 8
        links[0].close()
        assert late.receive()[0] == 200


def test_deep_nesting_and_compression_are_refused(small):
    with Server(small) as server:
        for body in (b'{"a":' * 100000, b'{"input":' + b"[" * 100000 + b"1" + b"]" * 100000 + b"}"):
            assert server.request("POST", "/evaluate", body)[0] == 400
        assert (
            "compressed"
            in server.request("POST", "/evaluate", b"x", {"Content-Encoding": "gzip"})[1]["error"]["message"]
        )


def test_a_request_that_is_half_sent_at_shutdown_gets_an_answer(small):
    body = harness.encode({"input": board(0)})
    with Server(small) as server, start_request(server, len(body), body[:50]) as link:
        wait_until(lambda: server.metrics()["pending_bytes"] == 50)
        server.ask_to_stop()
        wait_until(lambda: Client(server.port).request("GET", "/health/ready")[0] == 503)
        link.sendall(body[50:])
        answer = link.makefile("rb").read()
    assert answer.startswith((b"HTTP/1.1 503", b"HTTP/1.1 200")) and b"Connection: close" in answer
