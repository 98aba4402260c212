"""Compressed bodies, and binary ones that lack their header."""

import gzip
import zlib

import games
import pytest
from harness import Peer, Server, assert_close, board, encode, wait_until

BODY = encode({"input": board(0)})
TENSOR = board(0).tobytes()
HEAD = encode(
    {"inputs": [{"name": "planes", "shape": [1, 3, 6, 7], "datatype": "FP32", "parameters": {"binary_data_size": 504}}]}
)
INFER, LENGTH = "/v2/models/small/infer", "Inference-Header-Content-Length"


@pytest.fixture(scope="module")
def server(small):
    with Server(small) as server:
        yield server
        wait_until(lambda: server.metrics()["pending_bytes"] == 0)


@pytest.fixture(scope="module")
def value(small):
    return Peer(small)({"planes": board(0)[None]})["value"]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("X-GZIP", lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:])),
        ("deflate", zlib.compress),
    ],
)
def test_a_compressed_body_is_read(server, value, encoding, compress):
    headers = {"Content-Encoding": encoding}
    assert_close(server.request("POST", "/evaluate", compress(b" " * 100_000 + BODY), headers)[1]["value"], value)
    reply = server.request("POST", INFER, compress(HEAD + TENSOR), headers | {LENGTH: len(HEAD)})[1]
    assert_close(next(output["data"] for output in reply["outputs"] if output["name"] == "value"), value)


@pytest.mark.parametrize(
    ("encoding", "body", "words"),
    [
        ("gzip", gzip.compress(BODY)[:-5], "ends too soon"),
        ("gzip", gzip.compress(BODY)[:-8] + bytes(8), "incorrect data check"),
        ("gzip", gzip.compress(BODY) + b"more", "not soundly compressed"),
        ("gzip", BODY, "drop Content-Encoding"),
        ("gzip", gzip.compress(b""), "is empty"),
        ("br", BODY, "use gzip or deflate"),
        ("identity", gzip.compress(BODY), "Content-Encoding: gzip"),
    ],
    ids=range(7),
)
def test_bad_compression_is_named(server, encoding, body, words):
    status, reply = server.request("POST", "/evaluate", body, {"Content-Encoding": encoding})
    assert status == 400 and words in reply["error"]["message"]


@pytest.mark.release_only
def test_the_limit_on_a_body_counts_what_it_holds(server):
    padding = gzip.compress(b" " * (1 << 20))
    for extra, status in [(0, 200), (1, 413)]:
        body = padding * 63 + gzip.compress(BODY.ljust((1 << 20) + extra))
        assert server.request("POST", "/evaluate", body, {"Content-Encoding": "gzip"})[0] == status


def test_so_does_the_limit_on_memory(small):
    with Server(small, "--max-pending-mb=2") as server:
        status, reply = server.request("POST", "/evaluate", gzip.compress(bytes(8 << 20)), {"Content-Encoding": "gzip"})
        assert status == 413 and "--max-pending-mb" in reply["error"]["message"]
        wait_until(lambda: server.metrics()["pending_bytes"] == 0)


@pytest.mark.release_only
def test_a_body_that_waits_for_its_size_of_board_is_decompressed_once():
    with Server(games.shared("go/g170-b6c96-s175395328-d26788732.bin.gz")) as server:
        body = {"size": 7, "moves": ["D4"]}
        status, reply = server.request("POST", "/evaluate", gzip.compress(encode(body)), {"Content-Encoding": "gzip"})
        assert status == 200 and len(reply["policy"]) == 50


@pytest.mark.parametrize(
    ("body", "headers"),
    [(HEAD + TENSOR, {}), (HEAD + b"\x11" * 504, {}), (HEAD, {}), (TENSOR, {}), (TENSOR, {LENGTH: 0})],
    ids=range(5),
)
def test_a_binary_body_is_told_of_its_header(server, body, headers):
    status, reply = server.request("POST", INFER, body, headers)
    assert status == 400 and LENGTH in reply["error"]


def test_bad_json_is_not_taken_for_binary(server):
    assert LENGTH not in server.request("POST", INFER, b'{"inputs": [}')[1]["error"]
