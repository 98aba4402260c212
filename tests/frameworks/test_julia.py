"""Runs the Julia package's tests, with servers to talk to and ONNX Runtime's answers."""

import itertools
import socket
import subprocess

import harness
import networks
import numpy as np
import pytest
from sample_networks import write_sample_networks
from scripted_server import BUSY, CUT_SHORT, DROP, WHO, ScriptedServer


@pytest.fixture(scope="module")
def url(folder):
    write_sample_networks(folder)
    networks.tower(networks.TowerShape((8, 16, 16), actions=2048, depth=1, width=8)).save(folder / "wide.onnx")
    with harness.Server(folder) as server:
        yield f"http://127.0.0.1:{server.port}"


def julia(root, *arguments, **variables):
    home = root / "build-frameworks/julia"
    environment = harness.environment(JULIA_DEPOT_PATH=f"{home}/depot:", JULIA_PKG_OFFLINE="true", **variables)
    command = [home / "bin/julia", "--startup-file=no", "--threads=2", f"--project={root}/clients/julia", *arguments]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, timeout=900)


def small_case(peer, seed):
    planes = harness.board(seed) * (1 + seed / 3)
    outputs = peer({"planes": planes[None]})
    return {
        "planes": planes,
        "policy": harness.masked_softmax(outputs["policy"], [0, 3, 5]),
        "value": outputs["value"][0],
    }


def wide_case(peer, seed):
    """The example's game again, row-major and counting from 0."""
    board, white = np.random.default_rng(seed).choice([-1, 0, 0, 0, 1], (16, 16)), seed % 2 == 0
    own = board == (1 if white else -1)
    planes = np.zeros((1, 8, 16, 16), np.float32)
    planes[0, :4] = [own, (board != 0) & ~own, board == 0, np.full((16, 16), white)]
    open_squares = np.pad(~own, 1)
    corners = [corner for corner in itertools.product(range(3), repeat=2) if corner != (1, 1)]
    legal = np.flatnonzero([own & open_squares[y : y + 16, x : x + 16] for y, x in corners])
    outputs = peer({"planes": planes})
    priors = harness.masked_softmax(outputs["policy"], legal)[legal]
    return {"board": board, "white": white, "legal": legal, "priors": priors, "value": outputs["value"][0]}


def test_the_package(root, folder, url, tmp_path):
    with ScriptedServer() as scripted, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        answer = {"action_names": ["a"], "terminal": "draw", "wdl": [0, 1, 0], "value": 0, "new": 1, **WHO}
        answer["state"] = {"fen": "8/8"}
        scripted.script = [DROP, BUSY, CUT_SHORT, (200, answer), (502, b"<html>Bad Gateway</html>")]
        cases = {
            "url": url,
            "scripted_url": scripted.url,
            "silent_url": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "examples": str(root / "examples"),
            "boards": [small_case(harness.Peer(folder / "small.onnx"), seed) for seed in range(3)],
            "wide": [wide_case(harness.Peer(folder / "wide.onnx"), seed) for seed in range(4)],
        }
        (tmp_path / "cases.json").write_bytes(harness.encode(cases))
        done = julia(root, root / "clients/julia/test/runtests.jl", BOARDEVAL_TEST_CASES=str(tmp_path / "cases.json"))
    print(done.stdout)
    assert done.returncode == 0
    *_, fields, last = scripted.seen
    common = {"packed": True, "model": None}
    sent = {"board": ["..", "X."], "to_move": "O", "history": [["..", ".."]], "symmetry": 0, "moves": ["a"]}
    assert (fields.authorization, fields.body) == ("Bearer secret", common | sent)
    assert last.body == common | {"fen": "8/8", "to_move": 1}
    assert last.port == fields.port, "the connection is kept alive"


def test_the_example(root, url):
    done = julia(root, root / "examples/julia-16x16/play.jl", url, "wide")
    assert done.returncode == 0 and done.stdout.count("of 2048 actions available") == 8


def test_search(root):
    with harness.Server() as server:
        done = julia(root, root / "clients/julia/test/search_tests.jl", f"http://127.0.0.1:{server.port}")
        print(done.stdout)
        assert done.returncode == 0
        harness.wait_until(lambda: server.metrics()["active_searches"] == 0)


def test_a_429_is_retried_if_that_is_soon(root):
    limited = (429, {"error": {"code": "rate_limited", "message": "later"}})
    script = """
    using Boardeval
    client = Client(ARGS[1])
    println(evaluate(client, [1]).value)
    try evaluate(client, [1]) catch error println(error.status, " ", error.code) end
    """
    with ScriptedServer() as scripted:
        scripted.script = [limited, scripted.otherwise, (*limited, {"Retry-After": "30"})]
        assert julia(root, "--eval", script, scripted.url).stdout == "0.5\n429 rate_limited\n"
