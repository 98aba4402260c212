"""The test of the heads at load. Trained networks are given a known fault, which it must name and mend."""

import json
import shutil

import games
import numpy as np
import onnx
import pytest
from harness import assert_close, evaluate, inspect, write_manifest
from networks import Network, TowerShape, tower

BOARD = games.CONNECT_FOUR
POSITIONS = {"positions": [{"moves": moves} for moves in ("", "4", "44556", "4455662", "112233")]}


def altered(source, output, path, change, **heads):
    """The network with `change(net, tensor)` of that output as its "value". Its other outputs stay."""
    model, net = onnx.load(source), Network()
    net.graph.CopyFrom(model.graph)
    del net.graph.output[:]
    net.graph.output.extend(port for port in model.graph.output if port.name != output)
    for node in net.graph.node:
        node.input[:] = ["original" if name == output else name for name in node.input]
        node.output[:] = ["original" if name == output else name for name in node.output]
    net.output("value", change(net, "original"))
    model.graph.CopyFrom(net.graph)
    onnx.save(model, path)
    return write_manifest(path, **heads)


def weighed(matrix, bias=0.0):
    return lambda net, wdl: net.apply("Add", net.apply("MatMul", wdl, np.float32(matrix)), np.float32(bias))


def first_players(mover, other):
    """`mover` while the first player moves, when both have as many pieces, and otherwise `other`."""

    def change(net, wdl):
        pieces = net.apply("Flatten", net.graph.input[0].name)
        lag = net.apply("MatMul", pieces, np.float32([[-1]] * 42 + [[1]] * 42))
        return net.apply("Where", net.apply("Less", lag, 0.5), mover(net, wdl), other(net, wdl))

    return change


VALUE, NEGATED = weighed([[1], [0], [-1]]), weighed([[-1], [0], [1]])
WDL, LDW, WLD = (weighed(np.eye(3)[:, order]) for order in ([0, 1, 2], [2, 1, 0], [0, 2, 1]))
BOTH, SWAPPED = weighed([[1, -1], [0, 0], [-1, 1]]), weighed([[-1, 1], [0, 0], [1, -1]])


def complaints(path):
    return [note for note in inspect(path)["notes"] if "looks wrong" in note]


def mend(path):
    """Follows the note's advice, and returns the note."""
    (note,) = complaints(path)
    line = json.loads("{" + note[note.index('"value": ') :] + "}")
    assert inspect(path)["manifest"]["value"] == line["value"]
    write_manifest(path, **json.loads(path.with_suffix(".json").read_text()) | line)
    assert not complaints(path)
    return note


def values(path, body, guessed=None):
    results = evaluate(path, body)["results"]
    assert [result.get("guessed") for result in results] == [guessed] * len(results)
    return [result["value"] for result in results]


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("change", "stated", "fault"),
    [
        (NEGATED, None, "sign"),
        (VALUE, {"range": [1, -1]}, "sign"),
        (weighed([[0.5], [0], [-0.5]], 0.5), None, "range"),
        (weighed([[-0.5], [0], [0.5]], 0.5), None, "range"),
        (LDW, None, "order"),
        (WLD, None, "order"),
        (WLD, {"kind": "wdl", "indices": [1, 2, 0]}, "order"),
        (first_players(VALUE, NEGATED), None, "view"),
        (first_players(NEGATED, VALUE), None, "view"),
        (first_players(WDL, LDW), None, "view"),
        (VALUE, {"view": 0}, "view"),
        (BOTH, None, "view"),
        (first_players(SWAPPED, BOTH), None, "order"),
    ],
)
def test_a_misread_value_is_named_with_the_line_that_mends_it(tmp_path, change, stated, fault):
    value = stated and {"tensor": "value"} | stated
    path = altered(games.BUILTIN, "wdl", tmp_path / "net.onnx", change, board=BOARD, value=value)
    right = values(games.BUILTIN, POSITIONS)
    assert not np.allclose(values(path, POSITIONS, ["value"]), right, atol=0.1)
    assert f"the value's {fault} looks wrong" in mend(path)
    assert_close(values(path, POSITIONS), right)


@pytest.mark.parametrize("change", [WDL, first_players(BOTH, SWAPPED)])
def test_a_right_guess_is_confirmed(tmp_path, change):
    path = altered(games.BUILTIN, "wdl", tmp_path / "net.onnx", change, board=BOARD)
    assert not complaints(path)
    assert_close(values(path, POSITIONS), values(games.BUILTIN, POSITIONS))
    tensor = {"input": np.zeros(84), "to_move": 0}
    assert evaluate(write_manifest(path), tensor)["guessed"] == ["value"]


def test_a_policy_that_takes_the_wins_is_confirmed(tmp_path):
    model = onnx.load(games.BUILTIN)
    model.graph.node.append(onnx.helper.make_node("Identity", ["policy"], ["207"]))
    next(port for port in model.graph.output if port.name == "policy").name = "207"
    onnx.save(model, path := tmp_path / "net.onnx")
    assert evaluate(path, {"input": np.zeros(84)})["guessed"] == ["policy"]
    assert "guessed" not in evaluate(write_manifest(path, board=BOARD), {"moves": []})


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("name", "output", "change"),
    [
        ("connect4-pytorch-skyzero", "value", weighed([[-1]])),
        ("gomoku-pytorch-skyzero15", "value_logits", LDW),
        ("chess-lc0-maia1900", "/output/wdl", LDW),
    ],
)
def test_published_networks_pass_and_fail_when_reversed(tmp_path, name, output, change):
    path, manifest = shutil.copyfile(games.shared(f"nets/{name}.onnx"), tmp_path / "net.onnx"), {}
    if (example := games.EXAMPLES / f"{name}.json").exists():
        manifest = {"board": json.loads(example.read_text())["board"]}
    start = {"positions": [{"moves": []}]}
    right = values(write_manifest(path, **manifest), start)
    assert not complaints(path)
    mend(altered(path, output, path, change, **manifest))
    assert_close(values(path, start), right)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("board", "position", "actions"),
    [(games.TIC_TAC_TOE, (2, 3, 3), 9), (BOARD, (2, 6, 7), 7), (games.REVERSI, (1, 8, 8), 65)],
)
def test_untrained_networks_raise_no_alarm(tmp_path, board, position, actions):
    for seed in range(10):
        net = tower(TowerShape(position, actions, depth=1, width=8), seed)
        assert not complaints(write_manifest(net.save(tmp_path / "net.onnx"), board=board))


@pytest.mark.parametrize(
    "change",
    [
        {"in_a_row": 1},
        {"in_a_row": 2},
        {"pass": True},
        {"rows": 1, "columns": 1, "in_a_row": 1},
        {"rows": 4, "columns": 4, "rules": "drop"},
        {"rows": 4, "columns": 4, "rules": "reversi", "in_a_row": None},
        {"rows": 64, "columns": 64, "in_a_row": 4},
        {"start": "XX./OO./..."},
    ],
)
def test_unusual_rules_load(tmp_path, change):
    board = games.TIC_TAC_TOE | change
    path = games.model(tmp_path / "net.onnx", board, (2, board["rows"], board["columns"]), 0)
    assert "value" in evaluate(path, {"moves": []})
