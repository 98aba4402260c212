"""Games from shared libraries. The judges are ONNX Runtime, Hex written again, and the built-in tic-tac-toe."""

import json
import shutil
import subprocess

import games
import harness
import jsonschema
import numpy as np
import pytest
from games import library
from harness import Peer, Server, assert_close, evaluate, masked_softmax

SIDE = 11
HEX_MANIFEST = harness.ROOT / "examples/hex/hex-pytorch-hexhex.json"
HEADER = harness.ROOT / "games/library/boardeval_game.h"


def joins_top_to_bottom(stones):
    reached = stones & (np.arange(SIDE) == 0)[:, None]
    while True:
        around = np.pad(reached, 1)
        steps = [(0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (2, 0), (2, 1)]
        grown = stones & np.any([around[row : row + SIDE, column : column + SIDE] for row, column in steps], axis=0)
        if np.array_equal(grown, reached):
            return reached[-1].any()
        reached = grown


class Hex:
    """`view` is the board as the mover sees it, with 1 for the mover's stones, which join top to bottom."""

    def __init__(self):
        self.view, self.moves = np.zeros((SIDE, SIDE), int), []

    def as_written(self, array):
        return array.T if len(self.moves) % 2 else array

    def is_lost(self):
        return joins_top_to_bottom(self.view.T == -1)

    def legal(self):
        is_free = (self.as_written(self.view) == 0) | (len(self.moves) == 1)
        return [] if self.is_lost() else np.flatnonzero(is_free).tolist()

    def play(self, action):
        """After a swap the other player is in just the position that the swapper was in."""
        row, column = divmod(action, SIDE)
        if not self.as_written(self.view)[row, column]:
            self.as_written(self.view)[row, column] = 1
            self.view = -self.view.T
        self.moves = [*self.moves, f"{'abcdefghijk'[column]}{row + 1}"]

    def planes(self):
        planes = np.float32([np.pad(self.view == owner, 1) for owner in (1, -1)])
        planes[0, [0, -1], 1:-1] = planes[1, 1:-1, [0, -1]] = 1
        return planes

    def state(self):
        symbols = ".OX" if len(self.moves) % 2 else ".XO"
        return {"board": [[symbols[cell] for cell in row] for row in self.as_written(self.view)], "to_move": symbols[1]}


def hex_positions(count):
    """Every other game has a swap."""
    random = np.random.default_rng(4)
    for number in range(count):
        yield (game := Hex())
        played = []
        while legal := game.legal():
            played.append(played[0] if len(played) == 1 and number % 2 else int(random.choice(legal)))
            game.play(played[-1])
            yield game


@pytest.fixture(scope="module")
def hex_model(tmp_path_factory):
    return games.model(tmp_path_factory.mktemp("hex") / "hex.onnx", {"rules": "hex"}, (2, 13, 13), SIDE * SIDE)


@pytest.fixture(scope="module")
def noughts(tmp_path_factory):
    return games.model(tmp_path_factory.mktemp("noughts") / "net.onnx", {"rules": "Noughts"}, (2, 3, 3), 9)


def check_hex(model, count, stride):
    peer, positions, expected = Peer(model), [], []
    for index, game in enumerate(hex_positions(count)):
        if index % stride and len(game.moves) > 2 and game.legal():
            continue
        logits = next(iter(peer({peer.session.get_inputs()[0].name: game.planes()[None]}).values()))
        policy = masked_softmax(game.as_written(logits.reshape(SIDE, SIDE)).ravel(), game.legal())
        for position in ({"moves": game.moves}, game.state()):
            positions.append(position)
            expected.append((game.legal(), policy, game.state()))

    reply = evaluate(model, {"positions": positions, "sparse": True, "state": True}, "--game", library("hex"))
    for result, (legal, policy, state) in zip(reply["results"], expected, strict=True):
        assert (result["actions"], result["state"]) == (legal, state)
        assert result.get("terminal") == (None if legal else "loss")
        assert result["action_names"] == [f"{'abcdefghijk'[a % SIDE]}{a // SIDE + 1}" for a in legal]
        assert_close(result["priors"], policy[legal])


def test_hex_has_the_rules_and_planes_of_hex(hex_model):
    check_hex(hex_model, count=4, stride=2)


@pytest.mark.release_only
def test_hexhex_answers_as_in_onnx_runtime_and_beats_a_network_that_knows_nothing(tmp_path, hex_model):
    jsonschema.validate(
        json.loads(HEX_MANIFEST.read_text()), json.loads((harness.ROOT / "docs/manifest.schema.json").read_text())
    )
    shutil.copy(HEX_MANIFEST, tmp_path)
    model = shutil.copyfile(games.shared("nets/hex-pytorch-hexhex.onnx"), tmp_path / "hex-pytorch-hexhex.onnx")
    check_hex(model, count=2, stride=20)
    done = harness.run("match", model, hex_model, "--game", library("hex"), "--games=6", "--visits=1", "--json")
    assert json.loads(done.stdout)["wins"] == 6


def test_bad_hex_positions_name_the_cause(hex_model):
    empty = ["." * SIDE] * SIDE
    causes = {
        'moves[2] is "f6", which is illegal': {"moves": "f6 f6 f6"},
        'such as "a1" or "k11"': {"moves": ["z9"]},
        "from 0 to 120": {"moves": [121]},
        "the game is over": {"moves": [f"{column}{row}" for row in range(1, 12) for column in "ac"]},
        'to_move is missing; set it to "X" or "O"': {"board": empty},
        "no position of hex: the player to move must": {"board": ["XX" + "." * 9, *empty[1:]], "to_move": "O"},
        "fen is given, but hex plays hex": {"fen": "startpos"},
    }
    bodies = b"\n".join(map(harness.encode, causes.values()))
    replies = harness.run("eval", hex_model, "--game", library("hex"), stdin=bodies).stdout.splitlines()
    for cause, reply in zip(causes, replies, strict=True):
        assert cause in json.loads(reply)["error"]["message"]


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_library_answers_as_the_built_in_rules_do(tmp_path, dtype):
    built_in = games.model(tmp_path / "a.onnx", games.TIC_TAC_TOE, (2, 3, 3), 9, dtype=dtype, mask=True)
    own = games.model(tmp_path / "b.onnx", {"rules": "noughts"}, (2, 3, 3), 9, dtype=dtype, mask=True)
    positions = [{"moves": game.moves} for game in games.random_games(games.TIC_TAC_TOE, 8)]
    for command, options in [("eval", {"sparse": True, "planes": True}), ("search", {"visits": 100, "seed": 1})]:
        body = harness.encode({"positions": positions, "state": True, **options})
        replies = [harness.run(command, net, "--game", library("faulty_game"), stdin=body) for net in (built_in, own)]
        expected, results = (json.loads(reply.stdout)["results"] for reply in replies)
        assert results == [one | {"reason": "rules"} if "terminal" in one else one for one in expected]


@pytest.mark.threads
def test_several_libraries_in_one_server(hex_model, noughts):
    flags = [f"--game={library(name)}" for name in ("hex", "faulty_game", "hex")]
    with Server(hex_model, noughts, *flags) as server:
        for name, rules, actions in [("hex", "hex", 121), ("net", "noughts", 9)]:
            report = server.get(f"/models/{name}")
            assert (report["board"]["rules"], report["board"]["actions"]) == (rules, "cells")
            assert len(server.evaluate(**report["example"])["policy"]) == actions
        status, reply = server.request("POST", "/search", {"model": "net", "moves": "a1 b1 a2 b2", "visits": 50})
        assert (status, reply["move"], reply["proven"]) == (200, "a3", "win")


def test_a_library_with_only_what_is_required(noughts, tmp_path):
    variables = {"BOARDEVAL_GAME": str(library("faulty_game")), "FAULT": "bare"}
    reply = evaluate(noughts, {"moves": "048", "sparse": True, "state": True}, **variables)
    assert (reply["action_names"], reply["state"]) == (list("123567"), {"to_move": "O"})
    assert "send `moves`" in evaluate(noughts, {"board": "." * 9}, **variables)["error"]["message"]
    done = harness.run("selfplay", noughts, "--games=4", "--visits=8", "--out", tmp_path, **variables)
    assert done.returncode == 0 and list(tmp_path.glob("*.npz")), done.stderr


def test_a_game_that_never_ends_is_drawn(noughts):
    body = {"positions": [{"moves": [0] * 4095}, {"moves": [0] * 4096}]}
    reply = evaluate(noughts, body, "--game", library("faulty_game"), FAULT="endless")
    assert [result.get("terminal") for result in reply["results"]] == [None, "draw"]


def test_numbers_out_of_range_after_the_load_do_no_harm(noughts):
    position = {"board": ["XO.", "...", "..!"], "to_move": "X", "state": True}
    flags = ("--game", library("faulty_game"))
    assert evaluate(noughts, position | {"sparse": True}, *flags)["actions"] == [2, 3, 4, 5, 6, 7]
    done = harness.run("search", noughts, *flags, stdin=harness.encode(position))
    assert sorted(one["action"] for one in json.loads(done.stdout)["candidates"]) == [2, 3, 4, 5, 6, 7]


FAULTS = {
    "null": "boardeval_game returned NULL",
    "version": "version is 2, but this boardeval knows 1",
    "no_name": 'name is ""',
    "chess": '"chess", which is a built-in game\'s',
    "state_bytes": "state_bytes is -1",
    "action_count": "action_count is 268435456",
    "input_shape": "input_shape is 0",
    "no_play": "play is NULL",
    "rows": "rows is 0",
    "twin_symbols": "a symbol already",
    "same_names": '"a3" for both action',
    "spaced_name": '"c 2" for action 5, which would not read back',
    "mover": "mover returned -268435456; expected 0 or 1. That was at the start",
    "result": "result returned 268435456",
    "stuck": "legal_actions returned 0",
    "out_of_range": "legal_actions gave 9, but action_count is 9. That was after the actions ",
    "repeated": "twice",
    "policy_index": "policy_index gave 0 twice",
    "nan": "encode wrote nan at 7",
    "symbol": "get_board wrote 255",
    "set_board": "set_board made another board or mover",
    "start_overruns": "start wrote outside the state",
    "play_overruns": "play wrote outside the state",
    "list_overruns": "legal_actions wrote outside the list",
    "input_overruns": "encode wrote outside the input",
    "input_underruns": "encode wrote outside the input",
    "changes_const": "changed a state that is const",
    "chance": "play is not repeatable",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_library_that_breaks_the_contract_is_refused(noughts, fault):
    done = harness.run("inspect", noughts, "--game", library("faulty_game"), FAULT=fault)
    assert done.returncode == 1 and f"--game {library('faulty_game')}: " in done.stderr and FAULTS[fault] in done.stderr


def test_files_that_are_no_game_or_clash(noughts, tmp_path):
    causes = {
        tmp_path / "absent.so": "No such file",
        noughts: "cannot be loaded as a shared library",
        tmp_path / "empty.so": "exports no function boardeval_game",
        shutil.copy(library("hex"), tmp_path): '"hex", which an earlier library has',
    }
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "empty.so"], check=True)
    for path, cause in causes.items():
        done = harness.run("inspect", noughts, "--game", library("hex"), "--game", path)
        assert done.returncode == 1 and f"--game {path}: " in done.stderr and cause in done.stderr


@pytest.mark.parametrize(
    ("board", "shape", "actions", "cause"),
    [
        ({"rules": "hex"}, (13, 13, 2), 121, "input_shape of 2x13x13"),
        ({"rules": "hex"}, (2, 13, 13), 122, "action_count of 121, but the policy has 122"),
        ({"rules": "hex", "rows": 11}, (2, 13, 13), 121, "board.rows does not apply to hex"),
        ({"rules": "noughts"}, (2, 3, 3), 9, "load its library with --game FILE"),
        ({"rules": str(library("faulty_game"))}, (2, 3, 3), 9, "load its library with --game FILE"),
    ],
)
def test_a_model_that_does_not_suit(tmp_path, board, shape, actions, cause):
    done = harness.run("inspect", games.model(tmp_path / "net.onnx", board, shape, actions), "--game", library("hex"))
    assert done.returncode == 1 and cause in done.stderr


@pytest.mark.release_only
def test_the_installed_header_alone_builds_the_example(tmp_path, hex_model, monkeypatch):
    shutil.copy(HEADER, tmp_path)
    monkeypatch.chdir(tmp_path)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"]
    source = harness.ROOT / "examples/hex/hex.c"
    subprocess.run(["cc", *strict, "-shared", "-fPIC", "-I.", source, "-o", "hex.so"], check=True)
    assert len(evaluate(hex_model, {"moves": "f6"}, "--game", "hex.so")["policy"]) == 121
