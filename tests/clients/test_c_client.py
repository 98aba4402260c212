"""Runs c_client_driver.c and the example search, from the same build as the server."""

import re
import shlex
import socket

import harness
import networks
import numpy as np
import pytest
from c_programs import run
from harness import assert_close, board
from scripted_server import BUSY, CUT_SHORT, DROP, HANG, WHO

ANSWER = (200, {"results": [{"value": 0.5}], **WHO})


def drive(url, scenario, stdin=b""):
    return run("c_client_driver", url, scenario, stdin=stdin).splitlines()


def numbers(line):
    return [float(word) for word in line.split()[1:]]


def test_a_batch_matches_onnx_runtime(url, expected):
    lines = drive(url + "/", "boards", b"".join(board(seed).tobytes() for seed in range(20)))
    assert len(lines) == 60
    for seed in range(20):
        actions, priors, value = map(numbers, lines[3 * seed : 3 * seed + 3])
        assert actions == [5, 0, 3]
        assert_close(priors, expected(seed, [5, 0, 3])[0][[5, 0, 3]])
        assert_close(value, expected(seed)[1])


def test_every_type_arrives_exact(url):
    copies = ["1 -2 3 4 5"] * 2 + ["1 254 3 4 255", f"1 -2 3 4 {2**31 - 1}", f"1 -2 3 4 {2**63 - 1}", "1 1 0 0 1"]
    assert drive(url, "types") == [f"copy {each}" for each in copies] * 2


def test_memory_and_short_buffers(url):
    assert drive(url, "memory") == ["total 3 0.75", "short 2 3 -1"]


def test_any_field_passes_through(scripted):
    scripted.script = [(200, {"results": [{"action_names": ["a", "b"], "wdl": [1, 0.5, 0], "value": None}], **WHO})]
    assert drive(scripted.url, "fields") == ["names 2 b", "wdl 1 0.5 0", "policy", "value nan"]
    position = {"board": ["..", "X."], "history": [["..", ".."]], "to_move": '"O"'}
    body = {"packed": True, "temperature": 0.5, "top_k": 2, "positions": [position]}
    assert scripted.seen[0][:3] == ("/evaluate", "Bearer secret", body)


def test_other_routes(url):
    version = harness.Client(int(url.rpartition(":")[2])).get("/models/small")["model_version"]
    assert drive(url, "routes") == [f"status {harness.SERVING}", f"version {version}", "actions 7"]


def test_mistakes_are_named(url):
    first, *local, last = drive(url, "mistakes")
    assert re.match(r"error 400 1 bad_shape positions\[1\].input.* 125 numbers", first)
    causes = ["input is NULL", "input has no BoardevalType", "temperature is NaN", "history is not JSON"]
    causes += ["fen is not UTF-8", "a field's name is NULL", "the method", "the request is NULL", "the client is NULL"]
    for line, cause in zip(local, [*causes, "localhost:8080 is no server's URL"], strict=True):
        assert line.startswith(f"error 0 -1 bad_argument {cause}")
    assert last == "recovered 1"


def test_503_and_dropped_connections_are_retried(scripted):
    scripted.script, scripted.otherwise = [DROP, BUSY, CUT_SHORT], ANSWER
    assert drive(scripted.url, "once") == ["value 0.5"]
    assert [seen.authorization for seen in scripted.seen] == [None] * 4


@pytest.mark.parametrize(
    ("step", "error", "retried"),
    [
        (BUSY, "503 -1 queue_full the queue is full", True),
        ((*BUSY, {"Retry-After": "1"}), "503 -1 queue_full", False),  # which is later than it may wait
        ((502, b"Bad Gateway"), "502 -1 http_error .*Bad Gateway", False),
        (HANG, "0 -1 transport .*timed out", False),
    ],
)
def test_it_gives_up(scripted, step, error, retried):
    scripted.otherwise = step
    assert re.match(f"error {error}", drive(scripted.url, "impatient")[0])
    assert (len(scripted.seen) > 1) == retried


def test_no_server():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert "Is `boardeval serve` running" in drive(f"http://127.0.0.1:{silent.getsockname()[1]}", "impatient")[0]


def test_a_forked_child_gets_its_own_connection(scripted):
    scripted.otherwise = ANSWER
    assert drive(scripted.url, "forks") == ["value 0.5"] * 3
    before, forked, after = (seen.port for seen in scripted.seen)
    assert before == after != forked


@pytest.mark.parametrize(("moves", "best"), [("616161", 6), ("61616", 6), ("001122", 3)])
def test_the_search_wins_and_blocks_with_a_random_network(url, moves, best):
    report = run("example_mcts", url, moves, 2000, "small")
    assert report.endswith(f"best: {best}\n")
    assert sum(map(int, re.findall(r"(\d+) visits", report))) == 1999


def test_virtual_loss_fills_batches(url, models):
    report = run("example_mcts", url, "3", 400, "small")
    positions, requests = map(int, re.search(r"(\d+) positions in (\d+) requests", report).groups())
    assert positions > 8 * requests
    planes = np.zeros((1, 3, 6, 7), np.float32)
    planes[0, 1, 5, 3] = 1
    logits = harness.Peer(models / "small.onnx")({"planes": planes})["policy"]
    assert_close(list(map(float, re.findall(r"prior (\S+),", report))), harness.masked_softmax(logits), 2e-4)
    assert "must take 2x6x7" in run("example_mcts", url, "", 10, "echo", status=1)


def test_the_search_takes_a_lone_network_of_two_planes(tmp_path):
    networks.tower(networks.TowerShape((2, 6, 7), actions=7, depth=1, width=4)).save(tmp_path / "two planes.onnx")
    with harness.Server(tmp_path) as server:
        url = f"http://127.0.0.1:{server.port}"
        assert run("example_mcts", url, "616161").endswith("best: 6\n")
        assert run("example_mcts", url, "616161", 800, "two planes").endswith("best: 6\n")
        assert "no such model" in run("example_mcts", url, "", 10, "two", status=1)


def test_with_no_visits_the_search_follows_the_priors():
    with harness.Server() as server:
        assert run("example_mcts", f"http://127.0.0.1:{server.port}", "", 1).endswith("best: 3\n")


@pytest.mark.release_only
def test_an_installed_copy_builds_the_example(url, tmp_path):
    run("cmake", "-S", harness.ROOT / "clients/c", "-B", tmp_path / "build", "-G", "Ninja")
    run("cmake", "--build", tmp_path / "build")
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    (library,) = tmp_path.glob("prefix/**/libboardeval.so")
    flags = run("pkg-config", "--cflags", "--libs", "boardeval", PKG_CONFIG_PATH=str(library.parent / "pkgconfig"))
    run("cc", "-std=c11", harness.ROOT / "examples/c-mcts/mcts.c", *shlex.split(flags), "-lm", "-o", tmp_path / "mcts")
    assert run(str(tmp_path / "mcts"), url, "616161", 800, "small", LD_LIBRARY_PATH=str(library.parent)).endswith(
        "best: 6\n"
    )
    exported = set(re.findall(r" T (\w+)", run("nm", "--dynamic", "--defined-only", library)))
    assert exported == set(re.findall(r"(boardeval_\w+)\(", (tmp_path / "prefix/include/boardeval.h").read_text()))


def test_a_429_is_retried_if_that_is_soon(scripted):
    limited = (429, {"error": {"code": "rate_limited", "message": "later"}})
    scripted.script = [limited, ANSWER, (*limited, {"Retry-After": "30"})]
    assert drive(scripted.url, "once") == ["value 0.5"]
    assert drive(scripted.url, "once") == ["error 429 -1 rate_limited later"]
