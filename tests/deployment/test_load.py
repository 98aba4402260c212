"""Overload, idle connections and long runs. Times are printed, and only counts, shares and memory are asserted."""

import contextlib
import gzip
import http.client
import json
import re
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
import pytest
from harness import Client, Server, wait_until


@contextlib.contextmanager
def wrk(server, body, connections, seconds, delay_ms=0):
    """Its report is in the list afterwards. Each connection pauses `delay_ms` between requests."""
    report = []
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = [==[{harness.encode(body).decode()}]==]\n')
        script.write(f"function delay() return math.random(0, {2 * delay_ms}) end\n" if delay_ms else "")
        script.flush()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", "--latency", "-s", script.name]
        with subprocess.Popen(
            [*command, f"http://127.0.0.1:{server.port}/evaluate"], stdout=subprocess.PIPE, text=True
        ) as load:
            yield report
            report.append(load.stdout.read())
    assert "Socket errors" not in report[0], report[0]


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def median_ms(action, count):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
        time.sleep(0.02)
    return statistics.median(times), max(times)


def thread_count(server):
    return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))


class Trial(NamedTuple):
    """Counts over some seconds of a steady load."""

    seconds: float
    served: float
    refused: float
    computed: float
    busy_share: float
    longest_queue: int
    health_ms: tuple
    median_latency: str


def try_load(server, body, connections, delay_ms=0):
    names = [f'requests_total{{model="go19-6x96",status="{status}"}}' for status in (200, 503)]
    names += ['batch_size_sum{model="go19-6x96"}', "worker_busy_seconds_total"]
    queues = []
    with wrk(server, body, connections, 8, delay_ms) as report:
        time.sleep(1)
        before, start = server.metrics(), time.perf_counter()
        health = median_ms(lambda: queues.append(server.get("/health")["counts"]["queued_positions"]), 200)
        after, seconds = server.metrics(), time.perf_counter() - start
    wait_until(lambda: server.metrics()["pending_bytes"] == 0)
    served, refused, computed, busy = (after.get(name, 0) - before.get(name, 0) for name in names)
    latency = re.search(r"50%\s+(\S+)", report[0])[1]
    return Trial(seconds, served, refused, computed, busy / seconds, max(queues), health, latency)


def test_ten_times_the_load_that_it_can_serve(towers):
    """One core computes, and the load and the refusals have the others."""
    body = {"input": harness.packed("bits", np.random.default_rng(0).random((17, 19, 19)) < 0.3)}
    with Server(towers["go19-6x96"], "--threads=1", "--cache-mb=0", "--max-queue=256") as server:
        calm = try_load(server, body, 128)
        peak = calm.served / calm.seconds
        assert calm.refused == 0

        # wrk's pauses only roughly set its rate, so they shrink until the load is what the name says.
        for factor in (11, 16, 32, 64):
            flood = try_load(server, body, 900, delay_ms=max(1, int(1000 * (900 - 320) / (factor * peak))))
            if flood.refused >= 9 * flood.served:
                break
        served, offered = flood.served / flood.seconds, (flood.served + flood.refused) / flood.seconds
        print(f"\npeak {peak:.0f}/s. At {offered / peak:.1f}x that: {served / peak:.0%} of it,", end=" ")
        print(f"refusals in {flood.median_latency}, /health in {flood.health_ms[0]:.1f} ms", end=" ")
        print(f"(at most {flood.health_ms[1]:.0f}), {peak_megabytes(server):.0f} MB")

        assert flood.refused >= 9 * flood.served > 0
        assert flood.busy_share > 0.8, "the refusals must not keep the worker from its batches"
        assert abs(flood.computed - flood.served) <= 2 * 64, "all but the batches at either end must be answers"
        assert 128 < flood.longest_queue <= 256, "/health must answer while the queue is long, and bounded"
        assert peak_megabytes(server) < 120


def test_idle_and_slow_connections_hold_nobody_up():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    body, pauses = harness.encode({"moves": []}), 10
    head = f"POST /evaluate HTTP/1.1\r\nHost: a\r\nContent-Length: {pauses + len(body)}\r\n\r\n".encode()
    with Server("--cache-mb=0") as server, contextlib.ExitStack() as stack:
        value = server.evaluate(moves=[])["value"]

        def ask():
            harness.assert_close(Client(server.port).evaluate(moves=[])["value"], value)

        alone = median_ms(ask, 100)[0]
        threads, megabytes = thread_count(server), server.resident_megabytes()
        links = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(2000)]
        slow, idle = links[:1000], links[1000:]
        for link in slow:
            link.sendall(head)
        wait_until(lambda: server.metrics()["connections"] >= 2001)
        crowded = []
        for _ in range(pauses):
            for link in slow:
                link.sendall(b" ")
            crowded.append(median_ms(ask, 10)[0])
        print(f"\n{alone:.2f} ms alone, and {statistics.median(crowded):.2f} ms beside 2,000,", end=" ")
        print(f"in {peak_megabytes(server):.0f} MB")

        assert thread_count(server) == threads
        assert peak_megabytes(server) - megabytes < 2000 * 40 / 1024, "32 KB each, and a request's own"
        assert server.counts()["computed_positions"] == 1 + 100 + 10 * pauses

        # They were all still waiting, so the others were not served by dropping them, or after them.
        for link in idle:
            link.sendall(head + b" " * pauses)
        for link in links[::2]:
            link.sendall(body)
        for link in links[::2]:
            with http.client.HTTPResponse(link) as reply:
                reply.begin()
                harness.assert_close(json.load(reply)["value"], value)
        stack.close()
        wait_until(lambda: server.metrics()["pending_bytes"] == 0 and server.metrics()["connections"] == 1)


def test_a_million_requests_leave_memory_flat(tmp_path):
    with Server(harness.echo_network(8).save(tmp_path / "echo.onnx"), "--cache-mb=0", "--threads=1") as server:
        sizes = []
        while len(sizes) < 2 or server.counts()["computed_positions"] < 1_100_000:
            with wrk(server, {"input": np.arange(8), "legal": [1, 2], "timeout_ms": 60000}, 64, 2):
                pass
            sizes.append(server.resident_megabytes())
    print(f"\n{sizes[0]:.1f} MB after two seconds, {sizes[-1]:.1f} MB after a million requests")
    assert sizes[-1] < sizes[0] + 1


def test_input_past_each_limit_is_refused_under_a_memory_cap(towers):
    position = harness.encode({"input": harness.packed("bits", np.zeros(17 * 19 * 19))})
    cases = [
        ("larger than 67108864 bytes", b" " * (65 << 20)),
        ("once it is decompressed", gzip.compress(b" " * (1 << 20)) * 2000),
        ("may have 8192", b'{"positions":[' + b",".join([position] * 8193) + b"]}"),
        ("500000 JSON elements", b'{"positions":[' + b"{}," * 20_000_000 + b"{}]}"),
        ("500000 JSON elements", b'{"a":' * 10_000_000),
        ("depth", b'{"a":' * 100_000),
        ("30000001 numbers", b'{"input":[' + b"0," * 30_000_000 + b"0]}"),
        ("45000000 bytes", b'{"input":{"bits":"' + b"A" * 60_000_000 + b'"}}'),
        ("more than 9 deep", b'{"input":' + b"[" * 30_000_000 + b"]" * 30_000_000 + b"}"),
        ("repeats action 1", position[:-1] + b',"legal":[' + b"1," * 30_000_000 + b"1]}"),
    ]
    with Server(towers["go19-6x96"], "--threads=1") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (400 << 20, 400 << 20))
        for words, body in cases:
            start = time.perf_counter()
            headers = {"Content-Encoding": "gzip"} if "decompressed" in words else {}
            status, reply = server.request("POST", "/evaluate", body, headers)
            print(f"\n{words}: {status} in {time.perf_counter() - start:.2f} s", end="")
            assert status in (400, 413) and words in reply["error"]["message"], reply
        wait_until(lambda: server.metrics()["pending_bytes"] == 0)
        assert server.request("POST", "/evaluate", position)[0] == 200
        print(f"\nat most {peak_megabytes(server):.0f} MB")


@pytest.mark.parametrize("usual", [64, 250])
def test_cost_grows_no_faster_than_the_request(towers, usual):
    random, costs = np.random.default_rng(0), []
    for count in (usual, 10 * usual):
        body = harness.encode({"positions": [{"input": (random.random(7168) < 0.1) * 1} for _ in range(count)]})
        with Server(towers["chess-6x64se"], "--cache-mb=0") as server:
            Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # forgets the peak of loading
            idle = server.resident_megabytes()
            milliseconds = median_ms(lambda body=body: server.request("POST", "/evaluate", body), 9)[0]
            costs.append((milliseconds, peak_megabytes(server) - idle))
    times, sizes = np.divide(costs[1], costs[0])
    print(f"\nten times {usual} positions: {times:.1f}x the time, {sizes:.1f}x the memory", end=" ")
    print(f"({costs[1][1]:.1f} MB against {costs[0][1]:.1f})")
    assert costs[1][1] <= 10 * costs[0][1]
