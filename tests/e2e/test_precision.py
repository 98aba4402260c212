"""`--precision fast`, against ONNX Runtime and KataGo."""

import json
import random
import re

import chess
import games
import go_records
import harness
import networks
import numpy as np
import pytest
from harness import Peer, Server

FAST = 0.02
INTEGERS = 0.005
KATAGO = "go/g170-b6c96-s175395328-d26788732.bin.gz"
TOWER = networks.TowerShape((17, 7, 9), actions=64, depth=2, width=48, gated=True)


def runs_here(isa):
    return harness.run("inspect", "connect4", "--isa", isa).returncode == 0


@pytest.fixture(scope="module")
def integer_flags():
    """Integers serve without a timing only on these."""
    isa = next(filter(runs_here, ["avx512-vnni", "avx2"]), None)
    if not isa:
        pytest.skip("this processor has neither AVX2 nor VNNI, so a timing decides whether integers serve")
    return ["--precision=fast", "--isa", isa]


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    return networks.tower(TOWER).save(tmp_path_factory.mktemp("models") / "tower.onnx")


def check_outputs(path, inputs, tolerance, *flags):
    peer = Peer(path)
    name = peer.session.get_inputs()[0].name
    body = {"positions": [{"inputs": {name: row.ravel()}} for row in inputs], "outputs": ["policy", "value"]}
    for row, result in zip(inputs, harness.evaluate(path, body, *flags)["results"], strict=True):
        for output, expected in peer({name: row[None]}).items():
            harness.assert_close(result["outputs"][output], expected, tolerance)


def planes(count, shape):
    return (np.random.default_rng(0).random((count, *shape)) < 0.3).astype(np.float32)


def products_of(path, *flags):
    return json.loads(harness.run("inspect", path, "--json", *flags).stdout)["products"]


@pytest.mark.parametrize("isa", ["amx", "avx512-vnni", "avx512", "avx2-vnni", "avx2", "neon", "portable"])
def test_fast_is_close_on_every_instruction_set_here(tower, isa):
    if not runs_here(isa):
        assert "this processor cannot run" in harness.run("inspect", tower, "--isa", isa).stderr
        return
    check_outputs(tower, planes(11, TOWER.position), FAST, "--precision=fast", "--isa", isa)


@pytest.mark.release_only
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("precision", "products", "tolerance"), [("auto", "bf16x3", 1e-4), ("fast", "bf16", FAST)])
def test_amx_serves_a_tower(tmp_path, threads, precision, products, tolerance):
    if not runs_here("amx"):
        pytest.skip("this processor has no AMX")
    shape = networks.TowerShape((17, 9, 11), actions=100, depth=3, width=64)
    path = networks.tower(shape).save(tmp_path / "tower.onnx")
    flags = ["--backend=cpu", f"--precision={precision}", f"--threads={threads}"]
    assert products_of(path, *flags) == products
    for count in (1, 7, 41):
        check_outputs(path, planes(count, shape.position), tolerance, *flags)


@pytest.mark.threads
@pytest.mark.parametrize("threads", [2, 6])
def test_threads_share_one_position(tmp_path, integer_flags, threads):
    shape = networks.TowerShape((17, 13, 13), actions=170, depth=1, width=96)
    path = networks.tower(shape).save(tmp_path / "wide.onnx")
    check_outputs(path, planes(2, shape.position), INTEGERS, *integer_flags, f"--threads={threads}", "--max-batch=1")


def test_a_transformer(tmp_path, integer_flags):
    path = networks.transformer(depth=1, width=64, heads=2).save(tmp_path / "transformer.onnx")
    assert products_of(path, *integer_flags) == "int16"
    check_outputs(path, planes(3, (64, 112)), INTEGERS, *integer_flags)


def test_everything_says_what_runs(tower, integer_flags):
    with Server(tower, *integer_flags) as server:
        health = server.get("/health")
        assert (health["status"], health["models"][0]["precision"]) == (harness.SERVING, "int16")
        assert (health["models"][0]["products"], health["models"][0]["fallback_reason"]) == ("int16", None)
    assert "on cpu in int16" in harness.run("inspect", tower, *integer_flags).stdout
    assert ", int16)" in harness.run("bench", tower, "--batch=1", "--seconds=0.01", *integer_flags).stdout
    assert harness.inspect(tower)["precision"] == "fp32"


def test_a_network_that_integers_would_spoil_stays_in_fp32(tmp_path, integer_flags):
    """Its second layer must find a small signal on top of a large constant."""
    net = networks.Network()
    raised = net.apply("Relu", net.apply("Add", net.linear(net.input("x", ["batch", 64]), 64, 64), 300.0))
    weights = np.asarray(net.weights(64, 64))
    weights -= weights.mean(axis=1, keepdims=True)
    net.output("policy", net.apply("Gemm", raised, weights * 0.3, transB=1))
    path = net.save(tmp_path / "offset.onnx")
    report = harness.run("inspect", path, *integer_flags).stdout
    assert "on cpu in fp32" in report and "int16 is off by" in report


@pytest.mark.parametrize(
    ("command", "flags", "precisions"),
    [
        ("selfplay", [], ["int16"]),
        ("match", [], ["int16", "int16"]),
        ("match", ["--precision=auto"], ["fp32", "fp32"]),
        ("match", ["--opponent-precision=fp32"], ["int16", "fp32"]),
    ],
)
def test_play_is_fast_by_default(tmp_path, integer_flags, command, flags, precisions):
    shape = networks.TowerShape((2, 6, 7), actions=7, depth=1, width=32)
    path = harness.write_manifest(networks.tower(shape).save(tmp_path / "net.onnx"), board=games.CONNECT_FOUR)
    arguments = [path, path] if command == "match" else [path, "--out", tmp_path / "shards"]
    done = harness.run(command, *arguments, "--games=2", "--visits=2", *integer_flags[1:], *flags)
    assert re.findall(r"on cpu in (\w+)", done.stderr) == precisions


@pytest.mark.release_only
@pytest.mark.parametrize(("command", "network"), [("uci", "lc0/maia-1900.pb.gz"), ("gtp", KATAGO)])
def test_engines_are_fast_by_default(integer_flags, command, network):
    assert "on cpu in int16" in harness.run(command, games.shared(network), *integer_flags[1:]).stderr


def test_with_a_gpu_the_cpu_stays_its_exact_check(gpu, tower):
    gpu.set(garbage="conv")
    report = gpu.doctor(tower, "--precision=fast", "--max-batch=1")[1]["model"]
    assert (report["backend"], report["precision"]) == ("cpu", "fp32")


@pytest.mark.release_only
def test_maia_on_game_positions(integer_flags):
    path = games.shared("nets/chess-lc0-maia1900.onnx")
    chooser, positions = random.Random(0), []
    for _ in range(4):
        board = chess.Board()
        while board.ply() < 60 and not board.is_game_over(claim_draw=True):
            positions.append({"moves": [move.uci() for move in board.move_stack]})
            board.push(chooser.choice(list(board.legal_moves)))
    assert products_of(path, *integer_flags) == "int16"
    results = harness.evaluate(path, {"positions": positions, "planes": True}, *integer_flags)["results"]
    peer = Peer(path)
    for result in results:
        ((name, encoded),) = result["planes"].items()
        expected = peer({name: np.reshape(encoded, (1, 112, 8, 8)).astype(np.float32)})
        legal = np.flatnonzero(result["policy"])
        weights = np.exp(expected["/output/policy"][legal].astype(float))
        assert np.array(result["policy"])[legal] == pytest.approx(weights / weights.sum(), abs=INTEGERS)
        assert result["value"] == pytest.approx(expected["/output/wdl"][0] - expected["/output/wdl"][2], abs=INTEGERS)


@pytest.mark.release_only
def test_katago_on_its_own_records(integer_flags):
    with Server(games.shared(KATAGO), *integer_flags) as server:
        assert server.get("/health")["models"][0]["products"] == "int16"
        for record in go_records.load(games.shared("go/g170-b6c96-katago.json")):
            reply = server.evaluate(**go_records.request_for(record), sparse=True, ownership=True)
            found = go_records.differences(record, reply)
            assert found["policy"] < INTEGERS and found.get("value", 0) < INTEGERS, record["kind"]
            assert found["ownership"] < FAST
